/* Config files, and what the CLI itself needs to know of an encoded TraceConfig. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "proto/perfetto/config/trace_config.pb.h"

#define TW_SAMPLER_SOURCE "tracewire.sampler"
#define TW_AGENT_SOURCE "tracewire.agent"

/* The few fields of the data sources' own blocks that the CLI sets or reads. */
enum {
    TW_SOURCE_FTRACE_CONFIG = 100,
    TW_FTRACE_EVENTS = 1,
    TW_SOURCE_TRACK_EVENT_CONFIG = 113,
    TW_DISABLED_CATEGORIES = 1,
    TW_ENABLED_CATEGORIES = 2,
};

enum tw_config_triggers {
    TW_CONFIG_NO_TRIGGERS,
    TW_CONFIG_START_TRIGGERS,
    TW_CONFIG_STOP_TRIGGERS,
    TW_CONFIG_SNAPSHOT_TRIGGERS,
};

/* Appends the encoded form of `path`, or of standard input for "-", and prints any warnings.
 * Unless `is_text`, it may be binary. */
int tw_config_file_load(const char *path, bool is_text, struct tw_bytes *binary,
                        struct tw_error *error);

enum tw_config_triggers tw_config_triggers_of(struct tw_span config);

/* The rules that are `record`'s rather than the service's. */
int tw_config_check_recordable(struct tw_span config, struct tw_error *error);

/* Appends a data source to a TraceConfig, with its own block under that field. */
void tw_config_put_source(struct tw_bytes *out, const char *name, uint32_t block_field,
                          const struct tw_bytes *block);

/* The first DataSourceConfig with that name, or an empty span. */
struct tw_span tw_config_find_source(struct tw_span config, struct tw_span name);

bool tw_config_has_source(struct tw_span config, struct tw_span name);
