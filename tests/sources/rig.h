/* The test's own process as the SDK's host, with a scripted consumer to record it. */
#pragma once

#include <tracewire.h>

#include "tests/sdk/rig.h"
#include "tests/service/rig/consumer.h"

#define TRACK_CONFIG "buffers { size_kb: 8192 } data_sources { config { name: 'track_event' } }"

/* tw_init() with these options, and patience. */
void host_init(struct tw_options options);

/* Names it SOURCE unless it has a name. */
struct tw_data_source *host_register(struct tw_data_source_options options);

size_t count_instances(struct tw_data_source *source);

/* Returns once every data source has started. */
struct consumer *start_session(const char *config);

/* Writes packet_of(label, 0). Any thread may call these two. */
int write_to(struct tw_data_source *source, uint64_t instance, const char *label);

void write_to_all(struct tw_data_source *source, const char *label);

/* Stops the session, hangs up, and returns the trace. */
struct tw_span finish_session(struct consumer *consumer);

/* Its labels, without the mark that Perfetto's service puts on a sequence's first packet. */
const char *finish_with_labels(struct consumer *consumer);

/* The same, written to t.pftrace and reported on. */
struct tw_reported finish_with_report(struct consumer *consumer);

/* The session's notices, joined. */
const char *notices_of(struct consumer *consumer);
