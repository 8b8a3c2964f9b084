#include "common/sampling/plan.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdalign.h>

#include "common/sampling/counters.h"
#include "common/sampling/fields.h"
#include "common/sampling/translate.h"
#include "common/text/text.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"

enum {
    MAX_LIST_ITEMS = 1024,
    MAX_FREQUENCY_HZ = 100000,
    MAX_EVERY_THREAD_HZ = 1000,
    DEFAULT_STACK_KB = 16,
    MAX_STACK_KB = 63, /* a record has under 64 KiB */
    MIN_RING_KB = 4,
    MAX_RING_KB = 1 << 20,
    DEFAULT_READ_PERIOD_MS = 100,
    MAX_READ_PERIOD_MS = 60000,
    DEFAULT_QUEUE_KB = 256 << 10,
    MAX_QUEUE_KB = 16 << 20,
};

#define MAX_THRESHOLD_US UINT64_C(3600000000)

enum raw_event_field {
    RAW_TYPE = 1,
    RAW_CONFIG,
    RAW_CONFIG1,
    RAW_CONFIG2,
    RAW_PMU
};

enum modifier {
    COUNTS_USER = 1,
    COUNTS_KERNEL
};

struct tw_plan_block {
    struct tw_plan_block *next;
    alignas(max_align_t) uint8_t data[];
};

/* The first failure is kept, and what follows it does no harm. */
struct loader {
    struct tw_sample_plan *plan;
    struct tw_span config;
    struct tw_error error;
};

#define REFUSE(loader, ...)                                                                        \
    ((loader)->error.code ? 0 : tw_error_set(&(loader)->error, -EINVAL, __VA_ARGS__))

/* Zeroed, and the plan's. */
static void *allocate(struct loader *loader, size_t size) {
    struct tw_plan_block *block = calloc(1, sizeof *block + size);
    if (!block) {
        tw_error_no_memory(&loader->error);
        return NULL;
    }
    block->next = loader->plan->blocks;
    loader->plan->blocks = block;
    return block->data;
}

/* NULL for one that is empty. */
static char *keep_text(struct loader *loader, struct tw_span text) {
    char *copy = text.size > 0 ? allocate(loader, text.size + 1) : NULL;
    return copy ? memcpy(copy, text.data, text.size) : NULL;
}

static void *keep_list(struct loader *loader, const struct tw_bytes *items, size_t item_size,
                       size_t *count) {
    if (items->failed)
        tw_error_no_memory(&loader->error);
    if (items->size > MAX_LIST_ITEMS * item_size)
        REFUSE(loader, "a list of the sampler's has over %d entries; shorten it", MAX_LIST_ITEMS);
    void *copy = keep_text(loader, tw_bytes_span(items));
    *count = copy ? items->size / item_size : 0;
    return copy;
}

static void add_id(struct loader *loader, struct tw_bytes *ids, uint64_t id, uint64_t least) {
    if (id < least || id > INT32_MAX)
        REFUSE(loader, "%" PRId64 " is not a process, thread or CPU; give its number", (int64_t)id);
    tw_bytes_append(ids, &(int32_t){(int32_t)id}, sizeof(int32_t));
}

/* Packed or not. */
static struct tw_id_list load_ids(struct loader *loader, struct tw_span message, uint32_t number,
                                  uint64_t least) {
    TW_AUTO_BYTES struct tw_bytes ids = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number != number)
            continue;
        struct tw_wire_reader packed = tw_wire_reader_of(field.bytes);
        if (!packed.at)
            add_id(loader, &ids, field.value, least);
        while (packed.at != packed.end &&
               (packed.at = tw_varint_read(packed.at, packed.end, &field.value)))
            add_id(loader, &ids, field.value, least);
    }
    struct tw_id_list list;
    list.ids = keep_list(loader, &ids, sizeof *list.ids, &list.count);
    return list;
}

static struct tw_text_list load_texts(struct loader *loader, struct tw_span message,
                                      uint32_t number) {
    TW_AUTO_BYTES struct tw_bytes texts = {0};
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number != number)
            continue;
        const char *text = keep_text(loader, field.bytes);
        if (text)
            tw_bytes_append(&texts, &text, sizeof text);
        else
            REFUSE(loader, "a command line or folder of the sampler's is empty; remove it");
    }
    struct tw_text_list list;
    list.texts = keep_list(loader, &texts, sizeof *list.texts, &list.count);
    return list;
}

/* `fallback` stands for 0 or none. */
static uint64_t load_number(struct loader *loader, struct tw_span message, uint32_t number,
                            const char *name, uint64_t fallback, uint64_t most) {
    const uint64_t value = tw_wire_find(message, number).value;
    if (value > most)
        REFUSE(loader, "the sampler's %s is %" PRIu64 "; give at most %" PRIu64, name, value, most);
    return value ? value : fallback;
}

static struct tw_task_filter load_filter(struct loader *loader, struct tw_span filter) {
    return (struct tw_task_filter){
        .pids = load_ids(loader, filter, TW_SAMPLER_FILTER_PID, 1),
        .tids = load_ids(loader, filter, TW_SAMPLER_FILTER_TID, 1),
        .excluded_pids = load_ids(loader, filter, TW_SAMPLER_FILTER_EXCLUDE_PID, 1),
        .cmdlines = load_texts(loader, filter, TW_SAMPLER_FILTER_CMDLINE),
        .excluded_cmdlines = load_texts(loader, filter, TW_SAMPLER_FILTER_EXCLUDE_CMDLINE)};
}

static struct tw_counter load_tracepoint(struct loader *loader, struct tw_span tracepoint) {
    char *name = keep_text(loader, tw_wire_find(tracepoint, TW_TRACEPOINT_NAME).bytes);
    char *slash = name ? strpbrk(name, "/:") : NULL;
    if (!slash || slash == name || !slash[1] || strpbrk(slash + 1, "/:") || strchr(name, '.'))
        REFUSE(loader, "'%s' is not a tracepoint; name one like sched/sched_switch",
               tw_printable(tw_span_of_text(name)).text);
    else
        *slash = '/';
    return (struct tw_counter){.name = name,
                               .type = PERF_TYPE_TRACEPOINT,
                               .tracepoint = name,
                               .tracepoint_filter = keep_text(
                                   loader, tw_wire_find(tracepoint, TW_TRACEPOINT_FILTER).bytes)};
}

static struct tw_counter load_counter(struct loader *loader, struct tw_span event) {
    const struct tw_counter *known =
        tw_counter_by_number(tw_wire_find(event, TW_FOLLOWER_COUNTER).value);
    const struct tw_span tracepoint = tw_wire_find(event, TW_FOLLOWER_TRACEPOINT).bytes;
    const struct tw_span raw = tw_wire_find(event, TW_FOLLOWER_RAW_EVENT).bytes;
    struct tw_counter counter = {0};
    if (known)
        counter = *known;
    else if (tracepoint.data)
        counter = load_tracepoint(loader, tracepoint);
    else if (raw.data)
        counter = (struct tw_counter){.name = "raw",
                                      .type = (uint32_t)tw_wire_find(raw, RAW_TYPE).value,
                                      .config = tw_wire_find(raw, RAW_CONFIG).value,
                                      .config1 = tw_wire_find(raw, RAW_CONFIG1).value,
                                      .config2 = tw_wire_find(raw, RAW_CONFIG2).value,
                                      .pmu = keep_text(loader, tw_wire_find(raw, RAW_PMU).bytes)};
    else
        REFUSE(
            loader,
            "an event of the sampler's is empty; give it a counter, a tracepoint or a raw_event");
    if (counter.pmu && (strchr(counter.pmu, '/') || counter.pmu[0] == '.'))
        REFUSE(loader, "pmu_name is a path; give a name from /sys/bus/event_source/devices");
    const char *name = keep_text(loader, tw_wire_find(event, TW_FOLLOWER_NAME).bytes);
    counter.name = name ? name : counter.name;

    const struct tw_id_list modifiers = load_ids(loader, event, TW_FOLLOWER_MODIFIERS, 0);
    counter.excludes_user = counter.excludes_kernel = modifiers.count > 0;
    for (size_t i = 0; i < modifiers.count; i++) {
        counter.excludes_user &= modifiers.ids[i] != COUNTS_USER;
        counter.excludes_kernel &= modifiers.ids[i] != COUNTS_KERNEL;
    }
    return counter;
}

static struct tw_span find_action(struct loader *loader, struct tw_span name) {
    struct tw_wire_reader reader = tw_wire_reader_of(loader->config);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number == TW_SAMPLER_ACTIONS &&
            tw_span_equal(tw_wire_find(field.bytes, TW_SAMPLER_ACTION_NAME).bytes, name))
            return field.bytes;
    if (name.size > 0)
        REFUSE(loader, "a trigger names the action '%s', and there is none; add it under actions",
               tw_printable(name).text);
    return (struct tw_span){0};
}

static void load_action(struct loader *loader, struct tw_span encoded,
                        struct tw_sample_action *action) {
    const struct tw_span filter = tw_wire_find(encoded, TW_SAMPLER_ACTION_FILTER).bytes;
    action->filter = filter.data ? load_filter(loader, filter) : loader->plan->filter;
    action->user_stack = (enum tw_user_stack)load_number(
        loader, encoded, TW_SAMPLER_ACTION_USER_STACK, "user_stack",
        encoded.data ? TW_USER_STACK_NONE : TW_USER_STACK_DWARF, TW_USER_STACK_FRAME_POINTERS);
    action->has_kernel_stack = tw_wire_find(encoded, TW_SAMPLER_ACTION_KERNEL_STACK).value;
    action->has_thread_state = tw_wire_find(encoded, TW_SAMPLER_ACTION_THREAD_STATE).value;
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number != TW_SAMPLER_ACTION_COUNTERS)
            continue;
        if (action->n_counters == TW_MAX_SAMPLE_COUNTERS)
            REFUSE(loader, "an action reads over %d counters; remove some", TW_MAX_SAMPLE_COUNTERS);
        else
            action->counters[action->n_counters++] = load_counter(loader, field.bytes);
    }
}

/* Checks that it has what its kind needs, and gives its short form. */
static void complete_trigger(struct loader *loader, struct tw_sample_trigger *trigger,
                             struct tw_bytes *form) {
    const char *event = trigger->event.name ? trigger->event.name : "";
    switch (trigger->kind) {
    case TW_TRIGGER_TIMER:
    case TW_TRIGGER_EVERY_THREAD:
        if (trigger->frequency_hz == 0 || trigger->period > 0)
            REFUSE(loader, "a TIMER or EVERY_THREAD trigger goes by time; give it a frequency_hz, "
                           "and no period");
        tw_bytes_printf(form, "%s:%uhz", trigger->kind == TW_TRIGGER_TIMER ? "timer" : "threads",
                        trigger->frequency_hz);
        return;
    case TW_TRIGGER_COUNTER:
    case TW_TRIGGER_EVENT:
        if (trigger->kind == TW_TRIGGER_EVENT && !trigger->event.tracepoint)
            REFUSE(loader,
                   "an EVENT trigger needs a tracepoint; for a counter, its kind is COUNTER");
        if (trigger->kind == TW_TRIGGER_EVENT && trigger->frequency_hz == 0 && trigger->period == 0)
            trigger->period = 1;
        if ((trigger->frequency_hz > 0) == (trigger->period > 0))
            REFUSE(loader,
                   "the trigger on %s needs a rate; give it either a period or a frequency_hz",
                   tw_printable(tw_span_of_text(event)).text);
        tw_bytes_printf(form, "%s:%s:%" PRIu64 "%s",
                        trigger->kind == TW_TRIGGER_EVENT ? "event" : "counter", event,
                        trigger->period + trigger->frequency_hz, trigger->period ? "" : "hz");
        return;
    case TW_TRIGGER_LAZY_WAIT:
    case TW_TRIGGER_LAZY_CPU:
        if (trigger->threshold_ns == 0)
            REFUSE(loader, "a lazy trigger needs a threshold; give it a threshold_us");
        tw_bytes_printf(form, "%s:%" PRIu64 "us",
                        trigger->kind == TW_TRIGGER_LAZY_WAIT ? "wait" : "cpu",
                        trigger->threshold_ns / 1000);
        return;
    }
    REFUSE(loader, "a trigger has no kind; give it one, such as TIMER");
}

static bool is_name_taken(const struct tw_sample_plan *plan, struct tw_span name) {
    for (size_t i = 0; i < plan->n_triggers; i++)
        if (plan->triggers[i].name && tw_span_is(name, plan->triggers[i].name))
            return true;
    return false;
}

/* A report has one table for each name, and would add up triggers that shared one. */
static const char *keep_unique_name(struct loader *loader, struct tw_span wanted) {
    TW_AUTO_BYTES struct tw_bytes name = {0};
    tw_bytes_append(&name, wanted.data, wanted.size);
    for (unsigned n = 2; !name.failed && is_name_taken(loader->plan, tw_bytes_span(&name)); n++) {
        tw_bytes_clear(&name);
        tw_bytes_printf(&name, "%.*s #%u", TW_SPAN_FORMAT(wanted), n);
    }
    if (name.failed)
        tw_error_no_memory(&loader->error);
    return keep_text(loader, tw_bytes_span(&name));
}

static void load_trigger(struct loader *loader, struct tw_span encoded,
                         struct tw_sample_trigger *trigger) {
    trigger->kind = (enum tw_trigger_kind)load_number(loader, encoded, TW_SAMPLER_TRIGGER_KIND,
                                                      "kind", 0, TW_TRIGGER_EVERY_THREAD);
    trigger->frequency_hz = (uint32_t)load_number(
        loader, encoded, TW_SAMPLER_TRIGGER_FREQUENCY_HZ, "frequency in Hz", 0,
        trigger->kind == TW_TRIGGER_EVERY_THREAD ? MAX_EVERY_THREAD_HZ : MAX_FREQUENCY_HZ);
    trigger->period =
        load_number(loader, encoded, TW_SAMPLER_TRIGGER_PERIOD, "period", 0, INT64_MAX);
    trigger->threshold_ns = 1000 * load_number(loader, encoded, TW_SAMPLER_TRIGGER_THRESHOLD_US,
                                               "threshold in microseconds", 0, MAX_THRESHOLD_US);
    const struct tw_span event = tw_wire_find(encoded, TW_SAMPLER_TRIGGER_EVENT).bytes;
    if (trigger->kind == TW_TRIGGER_TIMER && !event.data)
        trigger->event = *tw_counter_by_number(TW_COUNTER_CPU_CLOCK);
    else if (trigger->kind >= TW_TRIGGER_TIMER && trigger->kind <= TW_TRIGGER_EVENT)
        trigger->event = load_counter(loader, event);

    TW_AUTO_BYTES struct tw_bytes form = {0};
    complete_trigger(loader, trigger, &form);
    const struct tw_span name = tw_wire_find(encoded, TW_SAMPLER_TRIGGER_NAME).bytes;
    trigger->name = keep_unique_name(loader, name.size > 0 ? name : tw_bytes_span(&form));
    load_action(loader, find_action(loader, tw_wire_find(encoded, TW_SAMPLER_TRIGGER_ACTION).bytes),
                &trigger->action);
}

static void load_settings(struct loader *loader) {
    struct tw_sample_plan *plan = loader->plan;
    const struct tw_span config = loader->config;
    plan->filter = load_filter(loader, tw_wire_find(config, TW_SAMPLER_FILTER).bytes);
    plan->records_switches = tw_wire_find(config, TW_SAMPLER_RECORD_SWITCHES).value;
    plan->starts_at_exec = tw_wire_find(config, TW_SAMPLER_START_AT_EXEC).value;
    plan->fetches_debug_files = tw_wire_find(config, TW_SAMPLER_FETCH_DEBUG_FILES).value;
    plan->stack_bytes = (uint32_t)(TW_KIB * load_number(loader, config, TW_SAMPLER_STACK_KB,
                                                        "stack_kb (profile's --stack-size)",
                                                        DEFAULT_STACK_KB, MAX_STACK_KB));
    const uint64_t ring_kb = load_number(loader, config, TW_SAMPLER_RING_KB,
                                         "ring_kb (profile's --ring-size)", 0, MAX_RING_KB);
    if (ring_kb & (ring_kb - 1) || (ring_kb > 0 && ring_kb < MIN_RING_KB))
        REFUSE(loader,
               "the sampler's ring_kb (profile's --ring-size) is %" PRIu64
               " KiB; give a power of two, from %d up",
               ring_kb, MIN_RING_KB);
    plan->ring_bytes = (uint32_t)(ring_kb * TW_KIB);
    plan->read_period_ms =
        (uint32_t)load_number(loader, config, TW_SAMPLER_READ_PERIOD_MS, "read period in ms",
                              DEFAULT_READ_PERIOD_MS, MAX_READ_PERIOD_MS);
    plan->max_queue_bytes = TW_KIB * load_number(loader, config, TW_SAMPLER_MAX_QUEUE_KB,
                                                 "queue in KiB", DEFAULT_QUEUE_KB, MAX_QUEUE_KB);
    plan->cpus = load_ids(loader, config, TW_SAMPLER_CPU, 0);
    plan->debug_folders = load_texts(loader, config, TW_SAMPLER_DEBUG_FOLDER);
}

static int load(struct tw_sample_plan **out, const struct tw_bytes *config, struct tw_span ignored,
                struct tw_error *error) {
    struct tw_sample_plan *plan = config->failed ? NULL : calloc(1, sizeof *plan);
    if (!plan)
        return tw_error_no_memory(error);
    struct loader loader = {.plan = plan, .config = tw_bytes_span(config)};
    plan->ignored = keep_text(&loader, ignored);
    load_settings(&loader);
    struct tw_wire_reader reader = tw_wire_reader_of(loader.config);
    for (struct tw_wire_field field; loader.error.code == 0 && tw_wire_next(&reader, &field);) {
        if (field.number != TW_SAMPLER_TRIGGERS)
            continue;
        if (plan->n_triggers == TW_MAX_SAMPLE_TRIGGERS)
            REFUSE(&loader, "the sampler has over %d triggers; remove some",
                   TW_MAX_SAMPLE_TRIGGERS);
        else
            load_trigger(&loader, field.bytes, &plan->triggers[plan->n_triggers++]);
    }
    if (reader.is_malformed)
        REFUSE(
            &loader,
            "the sampler's config is not valid protobuf; encode it with 'tracewire config encode'");
    if (plan->n_triggers == 0 && !plan->records_switches)
        REFUSE(&loader, "the sampler has no trigger; give it one, such as timer:1000hz");
    if (loader.error.code == 0) {
        *out = plan;
        return 0;
    }
    tw_sample_plan_free(plan);
    return tw_error_set(error, loader.error.code, "%s", loader.error.text);
}

int tw_sample_plan_load(struct tw_sample_plan **out, struct tw_span config,
                        struct tw_error *error) {
    TW_AUTO_BYTES struct tw_bytes whole = {0};
    tw_bytes_append(&whole, config.data, config.size);
    const int rc = tw_translate_form(tw_wire_find(config, TW_SAMPLER_SAMPLE).bytes, &whole, error);
    return rc < 0 ? rc : load(out, &whole, (struct tw_span){0}, error);
}

int tw_sample_plan_load_perf(struct tw_sample_plan **out, struct tw_span config,
                             struct tw_error *error) {
    TW_AUTO_BYTES struct tw_bytes ours = {0}, ignored = {0};
    const int rc = tw_translate_perf_config(config, &ours, &ignored, error);
    return rc < 0 ? rc : load(out, &ours, tw_bytes_span(&ignored), error);
}

void tw_sample_plan_free(struct tw_sample_plan *plan) {
    for (struct tw_plan_block *block = plan ? plan->blocks : NULL, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    free(plan);
}

int tw_sample_form_check(const char *form, struct tw_error *error) {
    TW_AUTO_BYTES struct tw_bytes config = {0};
    tw_wire_put_bytes(&config, TW_SAMPLER_SAMPLE, tw_span_of_text(form));
    struct tw_sample_plan *plan = NULL;
    const int rc = tw_sample_plan_load(&plan, tw_bytes_span(&config), error);
    tw_sample_plan_free(plan);
    return rc;
}
