#include "producer/probes/procfs/settings.h"

const struct tw_schema_field *tw_setting_field(const struct tw_probe_type *type, const char *name) {
    const struct tw_schema_message *block = tw_schema_trace_config;
    block = tw_schema_field_named(block, tw_span_of_text("data_sources"))->message;
    block = tw_schema_field_named(block, tw_span_of_text("config"))->message;
    block = tw_schema_field_numbered(block, type->config_field)->message;
    return tw_schema_field_named(block, tw_span_of_text(name));
}

uint32_t tw_setting(const struct tw_probe *probe, const char *name) {
    return (uint32_t)tw_wire_find(probe->config, tw_setting_field(probe->type, name)->number).value;
}

uint32_t tw_setting_period_ms(const struct tw_probe *probe, const char *name, uint32_t least_ms) {
    const uint32_t period_ms = tw_setting(probe, name);
    if (period_ms == 0 || period_ms >= least_ms)
        return period_ms;
    tw_probe_warn(probe, "%s is %u, below the shortest period, so %u is used; ask for that or more",
                  name, period_ms, least_ms);
    return least_ms;
}

static void choose(struct tw_choices *choices, uint64_t value) {
    choices->is_empty = false;
    if (value < TW_COUNT(choices->has))
        choices->has[value] = true;
}

struct tw_choices tw_setting_choices(const struct tw_probe *probe, const char *name) {
    const uint32_t number = tw_setting_field(probe->type, name)->number;
    struct tw_choices choices = {.is_empty = true};
    struct tw_wire_reader reader = tw_wire_reader_of(probe->config);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number != number)
            continue;
        if (field.type == TW_WIRE_VARINT)
            choose(&choices, field.value);
        struct tw_wire_reader packed = tw_wire_reader_of(field.bytes);
        for (uint64_t value; packed.at != packed.end &&
                             (packed.at = tw_varint_read(packed.at, packed.end, &value));)
            choose(&choices, value);
    }
    return choices;
}
