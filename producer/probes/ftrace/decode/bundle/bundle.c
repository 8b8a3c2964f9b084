#include "producer/probes/ftrace/decode/bundle/bundle.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"

enum bundle_field {
    BUNDLE_CPU = 1,
    BUNDLE_LOST_EVENTS = 3,
    BUNDLE_COMPACT_SCHED = 4,
    BUNDLE_CLOCK = 5,
    BUNDLE_FTRACE_TIME = 6,
    BUNDLE_BOOT_TIME = 7,
    BUNDLE_LAST_READ_TIME = 9, /* what older readers know of the next */
    BUNDLE_PREVIOUS_END_TIME = 10,
};

enum {
    COMPACT_NAME = 5,
    INTERNED_KERNEL_SYMBOL = 26
};

static const struct tw_ftrace_column_fields switch_fields = {
    .times = 1,
    .numbers = {[TW_FTRACE_COLUMN_DETAIL] = 2,
                [TW_FTRACE_COLUMN_TID] = 3,
                [TW_FTRACE_COLUMN_PRIORITY] = 4,
                [TW_FTRACE_COLUMN_NAME] = 6},
};

static const struct tw_ftrace_column_fields waking_fields = {
    .times = 7,
    .numbers = {[TW_FTRACE_COLUMN_TID] = 8,
                [TW_FTRACE_COLUMN_DETAIL] = 9,
                [TW_FTRACE_COLUMN_PRIORITY] = 10,
                [TW_FTRACE_COLUMN_NAME] = 11,
                [TW_FTRACE_COLUMN_FLAGS] = 12},
};

void tw_ftrace_bundle_deinit(struct tw_ftrace_bundle *bundle) {
    tw_bytes_deinit(&bundle->fields);
    tw_bytes_deinit(&bundle->symbols);
}

/* A function without a name gets its alias for one, so that its work still stands together. */
uint64_t tw_ftrace_bundle_function_id(struct tw_ftrace_bundle *bundle,
                                      const struct tw_ftrace_addresses *addresses,
                                      uint64_t address) {
    const uint32_t n_known = bundle->functions.n_keys;
    const uint32_t id =
        tw_ftrace_intern(&bundle->functions, (struct tw_ftrace_interned){{address}}) + 1;
    if (id <= n_known)
        return id;

    char alias[32];
    const char *name = tw_ftrace_address_name(addresses, address);
    if (!name)
        snprintf(alias, sizeof alias, "function_%012" PRIx64,
                 tw_ftrace_address_alias(addresses, address));
    const size_t entry = tw_wire_begin(&bundle->symbols, INTERNED_KERNEL_SYMBOL);
    tw_wire_put_varint(&bundle->symbols, TW_ENTRY_ID, id);
    tw_wire_put_bytes(&bundle->symbols, TW_ENTRY_TEXT, tw_span_of_text(name ? name : alias));
    tw_wire_end(&bundle->symbols, entry);
    return id;
}

static void put_compact_sched(struct tw_ftrace_bundle *bundle) {
    struct tw_bytes *out = &bundle->fields;
    const size_t compact = tw_wire_begin(out, BUNDLE_COMPACT_SCHED);
    for (uint32_t i = 0; i < bundle->names.n_keys; i++) {
        const char *name = (const char *)&bundle->names.keys[i];
        const size_t length = strnlen(name, sizeof bundle->names.keys[i]);
        tw_wire_put_bytes(out, COMPACT_NAME, tw_span_of(name, length));
    }
    tw_ftrace_columns_put(out, &bundle->switches, &switch_fields);
    tw_ftrace_columns_put(out, &bundle->wakings, &waking_fields);
    tw_wire_end(out, compact);
}

static void put_context(struct tw_bytes *out, const struct tw_ftrace_decoder_options *options,
                        uint32_t cpu, const struct tw_ftrace_cpu *state) {
    tw_wire_put_varint(out, BUNDLE_CPU, cpu);
    if (state->has_lost_events)
        tw_wire_put_varint(out, BUNDLE_LOST_EVENTS, true);
    if (options->clock.id != 0) {
        tw_wire_put_varint(out, BUNDLE_CLOCK, options->clock.id);
        tw_wire_put_varint(out, BUNDLE_FTRACE_TIME, options->clock.ftrace_ns);
        tw_wire_put_varint(out, BUNDLE_BOOT_TIME, options->clock.boot_ns);
    }
    tw_wire_put_varint(out, BUNDLE_LAST_READ_TIME, state->previous_end_ns);
    tw_wire_put_varint(out, BUNDLE_PREVIOUS_END_TIME, state->previous_end_ns);
}

static bool write_packet(const struct tw_ftrace_bundle *bundle,
                         const struct tw_ftrace_decoder_options *options) {
    if (bundle->fields.failed || bundle->symbols.failed)
        return false;
    struct tw_packet *packet = tw_packet_begin(options->source, options->instance);
    if (!packet)
        return false;
    if (bundle->symbols.size > 0) {
        tw_packet_varint(packet, TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_STATE_CLEARED);
        tw_packet_bytes(packet, TW_PACKET_INTERNED_DATA, bundle->symbols.data,
                        bundle->symbols.size);
    }
    tw_packet_bytes(packet, TW_PACKET_FTRACE_EVENTS, bundle->fields.data, bundle->fields.size);
    return tw_packet_end(packet) == 0;
}

void tw_ftrace_bundle_clear(struct tw_ftrace_bundle *bundle) {
    bundle->n_events = 0;
    tw_bytes_clear(&bundle->fields);
    tw_bytes_clear(&bundle->symbols);
    tw_ftrace_interner_clear(&bundle->names);
    tw_ftrace_interner_clear(&bundle->functions);
    tw_ftrace_columns_clear(&bundle->switches);
    tw_ftrace_columns_clear(&bundle->wakings);
}

bool tw_ftrace_bundle_write(struct tw_ftrace_bundle *bundle,
                            const struct tw_ftrace_decoder_options *options, uint32_t cpu,
                            struct tw_ftrace_cpu *state) {
    put_context(&bundle->fields, options, cpu, state);
    if (bundle->names.n_keys > 0)
        put_compact_sched(bundle);
    const bool is_written = write_packet(bundle, options);
    state->has_lost_events = !is_written;
    if (bundle->n_events > 0)
        state->previous_end_ns = bundle->last_ns;
    tw_ftrace_bundle_clear(bundle);
    return is_written;
}
