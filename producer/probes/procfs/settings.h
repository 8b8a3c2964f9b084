/* A source's block of the config, read by the names that the schema gives its fields. */
#pragma once

#include "common/config/schema.h"
#include "producer/probes/host/probe.h"

/* A set of enum values. Larger ones than it holds are in no schema, and are left out. */
struct tw_choices {
    bool has[256];
    bool is_empty;
};

/* `name` must be a field of the block. */
const struct tw_schema_field *tw_setting_field(const struct tw_probe_type *type, const char *name);

/* A number or flag; 0 if it is not set. */
uint32_t tw_setting(const struct tw_probe *probe, const char *name);

/* A period, raised with a notice if it is set and below `least_ms`. */
uint32_t tw_setting_period_ms(const struct tw_probe *probe, const char *name, uint32_t least_ms);

/* A repeated enum, packed or not. */
struct tw_choices tw_setting_choices(const struct tw_probe *probe, const char *name);
