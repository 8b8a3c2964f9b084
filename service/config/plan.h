/* A plan is a trace config that has been checked on its own merits, with names resolved, patterns
 * compiled and defaults filled in. It keeps the original bytes, which are what travels on. */
#pragma once

#include "common/base/bytes.h"
#include "proto/perfetto/config/trace_config.pb.h"
#include "service/config/pattern.h"

enum {
    TW_MAX_BUFFERS = 128,
    TW_MAX_WANTED_SOURCES = 1024,
    TW_MAX_TRIGGERS = 1024,
    TW_MAX_PATTERNS = 256,
    TW_MAX_NAME_BYTES = 1024,          /* of a producer, data source, session or trigger */
    TW_MAX_FLIGHT_TRIGGER_BYTES = 127, /* which the catalog keeps with a snapshot */
};

enum tw_trigger_mode {
    TW_TRIGGERS_NONE = 0,
    TW_TRIGGERS_START = 1,
    TW_TRIGGERS_STOP = 2,
    TW_TRIGGERS_CLONE = 4,
};

/* One entry of `data_sources`. */
struct tw_wanted {
    perfetto_TraceConfig_DataSource *entry;
    struct tw_span name;
    size_t buffer_index;
    size_t first_namesake; /* the first entry with the same name */
    struct tw_pattern **patterns;
    size_t n_patterns;
};

struct tw_plan {
    struct tw_bytes bytes;
    perfetto_TraceConfig config;          /* points into `bytes` */
    struct tw_wanted *wanted;             /* one per data source entry */
    struct tw_pattern **trigger_patterns; /* one per trigger; NULL accepts any producer */
    size_t n_patterns, n_pattern_elements;

    enum tw_trigger_mode trigger_mode;
    uint32_t duration_ms; /* a trigger's time-out or delay stands here too */
    uint32_t flush_timeout_ms, stop_timeout_ms;
    uint32_t flush_period_ms; /* 0 for none */
    uint32_t write_period_ms;
    bool flushes_before_write;
    uint32_t snapshot_period_ms;
};

/* `plan` starts as all zeros, and needs tw_plan_deinit() whatever the outcome. */
int tw_plan_load(struct tw_plan *plan, struct tw_span config, struct tw_error *error);

void tw_plan_deinit(struct tw_plan *plan);

/* Takes the producer filters of `update`, pairing entries by data source name. */
void tw_plan_take_filters(struct tw_plan *plan, struct tw_plan *update);

/* Loads just enough of a config for tw_plan_take_filters(). */
int tw_plan_load_filters(struct tw_plan *plan, struct tw_span config, struct tw_error *error);

/* Whether it records the machine, as the probes' sources do, rather than its own producer. */
bool tw_wanted_is_machine_wide(const struct tw_wanted *wanted);

/* Whether the entry's filters let a producer on this machine through. */
bool tw_wanted_accepts(const struct tw_wanted *wanted, const char *producer_name,
                       const char *machine_name);

struct tw_assignment {
    uint64_t session_id;
    uint16_t buffer_id;
    uint32_t duration_ms;
};

/* The config that a producer gets: the consumer's, with the service's fields put right. */
void tw_plan_write_source_config(const struct tw_plan *plan, const struct tw_wanted *wanted,
                                 struct tw_assignment assignment, struct tw_bytes *out);

/* The config as it stands in the trace. */
void tw_plan_write_config(const struct tw_plan *plan, struct tw_bytes *out);

/* Appends the names of the fields that are set but mean nothing here, joined by commas. */
void tw_plan_list_ignored(const struct tw_plan *plan, struct tw_bytes *out);
