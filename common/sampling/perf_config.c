/* Perfetto's PerfEventConfig, which is one trigger with one action. */
#include "common/sampling/counters.h"
#include "common/sampling/fields.h"
#include "common/sampling/translate.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"

enum {
    DEFAULT_FREQUENCY_HZ = 10,
    KB_PER_PAGE = 4
};

enum config_field {
    OLD_FREQUENCY = 2,
    RING_PAGES = 3,
    OLD_TARGET_PID = 4,
    OLD_TARGET_CMDLINE = 5,
    OLD_EXCLUDE_PID = 6,
    OLD_EXCLUDE_CMDLINE = 7,
    READ_PERIOD_MS = 8,
    OLD_KERNEL_FRAMES = 12,
    TIMEBASE = 15,
    CALLSTACK_SAMPLING = 16,
    MAX_ENQUEUED_KB = 17,
    FOLLOWERS = 19,
    TARGET_CPU = 20,
};

enum timebase_field {
    PERIOD = 1,
    FREQUENCY = 2,
    TRACEPOINT = 3,
    COUNTER = 4,
    RAW_EVENT = 5,
    POLL_PERIOD_MS = 6,
    NAME = 10,
    MODIFIERS = 12,
};

enum sampling_field {
    SCOPE = 1,
    KERNEL_FRAMES,
    USER_FRAMES
};

enum scope_field {
    TARGET_PID = 1,
    TARGET_CMDLINE,
    EXCLUDE_PID,
    EXCLUDE_CMDLINE,
    MORE_CMDLINES,
    SHARDS
};

enum unwind_mode {
    UNWIND_SKIP = 1,
    UNWIND_DWARF
};

/* Every occurrence of a field, under another number. */
static void copy_as(struct tw_bytes *out, uint32_t new_number, struct tw_span message,
                    uint32_t number) {
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == number && field.type == TW_WIRE_BYTES)
            tw_wire_put_bytes(out, new_number, field.bytes);
        else if (field.number == number)
            tw_wire_put_varint(out, new_number, field.value);
    }
}

static void put_trigger(struct tw_bytes *out, struct tw_span config, struct tw_span timebase) {
    const uint64_t counter = tw_wire_find(timebase, COUNTER).value,
                   period = tw_wire_find(timebase, PERIOD).value;
    const bool is_tracepoint = tw_wire_find(timebase, TRACEPOINT).number;
    const bool is_clock = !is_tracepoint && !tw_wire_find(timebase, RAW_EVENT).number &&
                          counter <= TW_COUNTER_CPU_CLOCK;
    uint64_t frequency = tw_wire_find(timebase, FREQUENCY).value;
    if (frequency == 0)
        frequency = tw_wire_find(config, OLD_FREQUENCY).value;

    const size_t trigger = tw_wire_begin(out, TW_SAMPLER_TRIGGERS);
    tw_wire_put_varint(out, TW_SAMPLER_TRIGGER_KIND,
                       is_tracepoint         ? TW_TRIGGER_EVENT
                       : is_clock && !period ? TW_TRIGGER_TIMER
                                             : TW_TRIGGER_COUNTER);
    if (period > 0)
        tw_wire_put_varint(out, TW_SAMPLER_TRIGGER_PERIOD, period);
    else
        tw_wire_put_varint(out, TW_SAMPLER_TRIGGER_FREQUENCY_HZ,
                           frequency ? frequency : DEFAULT_FREQUENCY_HZ);
    tw_wire_put_bytes(out, TW_SAMPLER_TRIGGER_ACTION, tw_span_of_text("only"));
    copy_as(out, TW_SAMPLER_TRIGGER_NAME, timebase, NAME);
    const size_t event = tw_wire_begin(out, TW_SAMPLER_TRIGGER_EVENT);
    if (is_clock || counter > 0)
        tw_wire_put_varint(out, TW_FOLLOWER_COUNTER, is_clock ? TW_COUNTER_CPU_CLOCK : counter);
    copy_as(out, TW_FOLLOWER_TRACEPOINT, timebase, TRACEPOINT);
    copy_as(out, TW_FOLLOWER_RAW_EVENT, timebase, RAW_EVENT);
    copy_as(out, TW_FOLLOWER_NAME, timebase, NAME);
    copy_as(out, TW_FOLLOWER_MODIFIERS, timebase, MODIFIERS);
    tw_wire_end(out, event);
    tw_wire_end(out, trigger);
}

/* A config from before there were timebases always meant call stacks. */
static void put_action(struct tw_bytes *out, struct tw_span config, struct tw_span sampling) {
    const uint64_t mode = tw_wire_find(sampling, USER_FRAMES).value;
    const size_t action = tw_wire_begin(out, TW_SAMPLER_ACTIONS);
    tw_wire_put_bytes(out, TW_SAMPLER_ACTION_NAME, tw_span_of_text("only"));
    if ((sampling.data || !tw_wire_find(config, TIMEBASE).number) && mode != UNWIND_SKIP)
        tw_wire_put_varint(out, TW_SAMPLER_ACTION_USER_STACK,
                           mode > UNWIND_DWARF ? TW_USER_STACK_FRAME_POINTERS
                                               : TW_USER_STACK_DWARF);
    copy_as(out, TW_SAMPLER_ACTION_KERNEL_STACK, config, OLD_KERNEL_FRAMES);
    copy_as(out, TW_SAMPLER_ACTION_KERNEL_STACK, sampling, KERNEL_FRAMES);
    copy_as(out, TW_SAMPLER_ACTION_COUNTERS, config, FOLLOWERS);
    tw_wire_end(out, action);
}

static void put_filter(struct tw_bytes *out, struct tw_span config, struct tw_span scope) {
    static const uint32_t ours[] = {TW_SAMPLER_FILTER_PID, TW_SAMPLER_FILTER_CMDLINE,
                                    TW_SAMPLER_FILTER_EXCLUDE_PID,
                                    TW_SAMPLER_FILTER_EXCLUDE_CMDLINE};
    const size_t filter = tw_wire_begin(out, TW_SAMPLER_FILTER);
    for (uint32_t i = 0; i < TW_COUNT(ours); i++) {
        copy_as(out, ours[i], config, OLD_TARGET_PID + i);
        copy_as(out, ours[i], scope, TARGET_PID + i);
    }
    tw_wire_end(out, filter);
}

static void list_ignored(struct tw_bytes *ignored, struct tw_span config, struct tw_span scope) {
    const struct {
        struct tw_span message;
        uint32_t number;
        const char *name;
    } fields[] = {
        {config, 11, "additional_cmdline_count"},
        {config, 13, "max_daemon_memory_kb"},
        {config, 18, "target_installed_by"},
        {config, 21, "ignore_open_failure"},
        {config, 22, "cpuid"},
        {scope, MORE_CMDLINES, "additional_cmdline_count"},
        {scope, SHARDS, "process_shard_count"},
    };
    for (size_t i = 0; i < TW_COUNT(fields); i++)
        if (tw_wire_find(fields[i].message, fields[i].number).number)
            tw_bytes_printf(ignored, "%s%s", ignored->size ? ", " : "", fields[i].name);
}

int tw_translate_perf_config(struct tw_span config, struct tw_bytes *out, struct tw_bytes *ignored,
                             struct tw_error *error) {
    const struct tw_span timebase = tw_wire_find(config, TIMEBASE).bytes;
    const struct tw_span sampling = tw_wire_find(config, CALLSTACK_SAMPLING).bytes;
    const struct tw_span scope = tw_wire_find(sampling, SCOPE).bytes;
    if (tw_wire_find(timebase, POLL_PERIOD_MS).number)
        return tw_error_set(error, -ENOTSUP,
                            "poll_period_ms is not supported; give the timebase a frequency, and "
                            "read the counters as followers");
    put_trigger(out, config, timebase);
    put_action(out, config, sampling);
    put_filter(out, config, scope);
    tw_wire_put_varint(out, TW_SAMPLER_RING_KB,
                       (uint32_t)tw_wire_find(config, RING_PAGES).value * (uint64_t)KB_PER_PAGE);
    copy_as(out, TW_SAMPLER_READ_PERIOD_MS, config, READ_PERIOD_MS);
    copy_as(out, TW_SAMPLER_MAX_QUEUE_KB, config, MAX_ENQUEUED_KB);
    copy_as(out, TW_SAMPLER_CPU, config, TARGET_CPU);
    list_ignored(ignored, config, scope);
    return 0;
}
