/* Writes traces by hand, packet by packet. A writer is one thread's sequence, set up as an SDK
 * would set it up: an incremental clock, a default track, and interned names. */
#pragma once

#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "tests/support/report.h"

/* The trace so far. Each test has a process, and so a trace, of its own. */
extern struct tw_bytes built;

struct writer {
    uint32_t sequence;
    int pid;
    int tid;
    uint64_t now_ns;
    const char *names[64];
    size_t n_names;
};

struct event {
    enum tw_event_type type;
    uint64_t at_ns;
    const char *name;
    const char *categories[2];
    uint64_t track; /* 0 for the writer's own */
    bool is_late;
    char phase; /* in place of `type`, for a legacy event */
    uint64_t legacy_id;
    uint64_t duration_us;
};

/* Opens a packet; close it with tw_wire_end(&built, ...). */
size_t open_packet(uint32_t sequence);

/* Named "process PID" and "thread TID". Its sequence id is its tid. */
struct writer start_writer(int pid, int tid);

/* Clears the writer's state and sets it up again, after a gap with these causes if any. */
void restart(struct writer *writer, uint32_t gap, uint64_t dropped_events);

/* A packet that only marks a gap, after which the writer's state stays lost. */
void lose_state(const struct writer *writer);

/* A named track under a process. */
void describe_track(const struct writer *writer, uint64_t uuid, const char *name);

void emit(struct writer *writer, struct event event);

void begin(struct writer *writer, uint64_t at_ns, const char *name);

void end(struct writer *writer, uint64_t at_ns);

void slice(struct writer *writer, uint64_t at_ns, uint64_t duration_ns, const char *name);

/* Four threads in two processes, with random nesting, instants, counter values and restarts. */
void build_random_trace(uint64_t *random, unsigned n_events);

/* Replaces the packets so far with containers of this field, which hold them. */
void compress_built(enum tw_packet_field field);

/* Writes the first `size` bytes to "trace". */
void save(size_t size);

/* Moves the trace so far to a file of this name, and starts another. */
void save_as(const char *path);

struct tw_reported report_built(void);

/* Reports on "trace" with these flags. Only `events` and `json` are set. */
struct tw_reported report_with(const char *flags);
