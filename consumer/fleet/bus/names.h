/* The fleet's streams and subjects. All that a host writes is under tracewire.host.HOST, so one
 * permission confines it. A capture is one trace from each host: a recording, which has its job's
 * id, or an incident of a standing job. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"

enum tw_bus_stream {
    TW_STREAM_JOBS, /* the only one that hosts may read */
    TW_STREAM_HOSTS,
    TW_STREAM_REPORTS,
    TW_STREAM_TRACES,
    TW_STREAM_CLOCK,
    TW_N_STREAMS,
};

enum tw_bus_topic {
    TW_TOPIC_ORDER,        /* JOBS     tracewire.order.JOB                   FleetOrder */
    TW_TOPIC_ROLL,         /* REPORTS  tracewire.roll.JOB                    FleetOrder: hosts */
    TW_TOPIC_INCIDENT,     /* JOBS     tracewire.host.HOST.incident          FleetOrder */
    TW_TOPIC_ANNOUNCEMENT, /* HOSTS    tracewire.host.HOST.announcement      FleetAnnouncement */
    TW_TOPIC_REPORT,       /* REPORTS  tracewire.host.HOST.report.CAPTURE    FleetReport */
    TW_TOPIC_MANIFEST,     /* REPORTS  tracewire.host.HOST.manifest.CAPTURE  FleetManifest */
    TW_TOPIC_CHUNK,        /* TRACES   tracewire.host.HOST.chunk.CAPTURE     FleetChunk */
    TW_TOPIC_PROBE,        /* CLOCK    tracewire.host.HOST.probe             nothing */
    TW_N_TOPICS,
};

/* Of a host, a job or a capture: letters, digits, '-', '_' and '.'. */
struct tw_bus_name {
    char text[101];
};

/* A subject, or a filter if a part that its topic has is left empty. */
struct tw_bus_address {
    enum tw_bus_topic topic;
    struct tw_bus_name host;
    struct tw_bus_name id;
};

struct tw_bus_subject {
    char text[256];
};

/* `what` is the kind of name, for the message: "host name". */
int tw_bus_check_name(const char *name, const char *what, struct tw_error *error);

/* Unique, and sorts by time: 20240131-154502-9f3ac1. */
struct tw_bus_name tw_bus_new_job_id(void);

/* The capture that the TRIGGER at `sequence` of the jobs stream begins: JOB.SEQUENCE. */
struct tw_bus_name tw_bus_incident_id(const char *job, uint64_t sequence);

/* NULL stands for any host or id. An invalid name gives an address that matches no record. */
struct tw_bus_address tw_bus_address_of(enum tw_bus_topic topic, const char *host, const char *id);

/* The dots of a name become '~', so that it is one token of a subject. Empty gives '*'. */
struct tw_bus_name tw_bus_token_of(const char *name);

struct tw_bus_subject tw_bus_subject_of(const struct tw_bus_address *address);

bool tw_bus_parse_subject(const char *subject, struct tw_bus_address *address);

enum tw_bus_stream tw_bus_stream_of(enum tw_bus_topic topic);

const char *tw_bus_stream_name(enum tw_bus_stream stream);
