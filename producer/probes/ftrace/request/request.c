#include "producer/probes/ftrace/request/request.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/config/schema.h"
#include "producer/probes/ftrace/decode/syscalls.h"
#include "producer/probes/ftrace/request/categories.h"

enum config_field {
    FTRACE_EVENTS = 1,
    ATRACE_CATEGORIES = 2,
    ATRACE_APPS = 3,
    BUFFER_SIZE_KB = 10,
    DRAIN_PERIOD_MS = 11,
    COMPACT_SCHED = 12,
    SYMBOLIZE_KSYMS = 13,
    INITIALIZE_KSYMS_SYNCHRONOUSLY = 14,
    DISABLE_GENERIC_EVENTS = 16,
    SYSCALL_EVENTS = 18,
    PRINT_FILTER = 22,
    USE_MONOTONIC_RAW_CLOCK = 24,
    BUFFER_SIZE_LOWER_BOUND = 27,
    DRAIN_BUFFER_PERCENT = 29,
    ATRACE_USERSPACE_ONLY = 34,
    TIDS_TO_TRACE = 35,
    TRACING_CPUMASK = 37,

    COMPACT_SCHED_ENABLED = 1,
};

enum {
    MAX_NAMES = 4096,
    MAX_SUGGESTIONS = 8, /* each is a notice, of which a session keeps few */
    MIN_BUFFER_KIB = 16,
    DEFAULT_BUFFER_KIB = 8 << 10,
    MAX_BUFFER_KIB = 512 << 10,
    DEFAULT_MEMORY_SHARE = 64, /* the buffers of all CPUs take at most one part in so many */
    MAX_MEMORY_SHARE = 4,
    DEFAULT_DRAIN_PERIOD_MS = 100,
    MAX_DRAIN_PERIOD_MS = 60000,
    DEFAULT_DRAIN_PERCENT = 25,
};

struct parser {
    struct tw_ftrace_request *request;
    const struct tw_probe *probe;
    const struct tw_tracefs *tracefs;
    struct tw_bytes ignored_fields, ignored_categories;
    size_t n_unknown;
    bool uses_atrace, is_userspace_only;
};

static const char *field_name(uint32_t number) {
    const struct tw_schema_field *block =
        tw_schema_block_with(tw_schema_trace_config, tw_span_of_text("ftrace_events"));
    const struct tw_schema_field *field = tw_schema_field_numbered(block->message, number);
    return field ? field->name : NULL;
}

/* Adds to a list for a notice, once, and only while the notice has room. */
static void list(struct tw_bytes *names, const char *name) {
    char quoted[sizeof(struct tw_printable) + 2];
    snprintf(quoted, sizeof quoted, "'%s'", name);
    if (names->size < TW_NOTICE_MAX_BYTES && !(names->size && strstr((char *)names->data, quoted)))
        tw_bytes_printf(names, "%s%s", names->size ? ", " : "", quoted);
}

static void ignore_field(struct parser *parser, const struct tw_wire_field *field) {
    if (!field->value && !field->bytes.size)
        return;
    char unnamed[24];
    snprintf(unnamed, sizeof unnamed, "field %u", field->number);
    const char *name = field_name(field->number);
    list(&parser->ignored_fields, name ? name : unnamed);
}

static void add_event(struct parser *parser, struct tw_span name) {
    struct tw_event_selection *selection = &parser->request->selection;
    const struct tw_printable typed = tw_printable(name);
    if (tw_event_selection_add(selection, name,
                               strchr(typed.text, '*') ? TW_EVENT_IMPLIED : TW_EVENT_NAMED))
        return;
    tw_bytes_printf(&parser->request->unknown_events, "%s\n", typed.text);
    if (++parser->n_unknown > MAX_SUGGESTIONS)
        return;
    const struct tw_printable meant = tw_event_selection_suggest(selection, name);
    if (*meant.text)
        tw_probe_warn(parser->probe, "this kernel has no event '%s'; did you mean '%s'?",
                      typed.text, meant.text);
    else
        tw_probe_warn(parser->probe, "this kernel has no event '%s'; see %s/available_events",
                      typed.text, parser->tracefs->path);
}

static void add_category(struct parser *parser, struct tw_span name) {
    parser->uses_atrace = true;
    bool has_events = false;
    const char *const *pattern = parser->is_userspace_only ? NULL : tw_category_events(name);
    for (; pattern && *pattern; pattern++)
        has_events |= tw_event_selection_add(&parser->request->selection, tw_span_of_text(*pattern),
                                             TW_EVENT_IMPLIED);
    if (!has_events)
        list(&parser->ignored_categories, tw_printable(name).text);
}

static void add_syscall(struct parser *parser, struct tw_span name) {
    const struct tw_printable typed = tw_printable(name);
    const int number = tw_syscall_number(typed.text);
    if (number >= 0) {
        if (parser->request->syscalls.size == 0)
            add_event(parser, tw_span_of_text("raw_syscalls/*"));
        tw_bytes_append(&parser->request->syscalls, &(uint32_t){(uint32_t)number},
                        sizeof(uint32_t));
        return;
    }
    tw_bytes_printf(&parser->request->unknown_events, "%s\n", typed.text);
    if (++parser->n_unknown > MAX_SUGGESTIONS)
        return;
    const char *meant = tw_syscall_suggest(typed.text);
    if (meant)
        tw_probe_warn(parser->probe, "there is no system call '%s'; did you mean 'sys_%s'?",
                      typed.text, meant);
    else
        tw_probe_warn(parser->probe,
                      "there is no system call '%s'; write a name such as 'sys_read'", typed.text);
}

static void add_tid(struct tw_bytes *tids, uint64_t tid) {
    tw_bytes_append(tids, &(int32_t){(int32_t)tid}, sizeof(int32_t));
}

static void add_tids(struct tw_bytes *tids, const struct tw_wire_field *field) {
    if (field->type != TW_WIRE_BYTES) {
        add_tid(tids, field->value);
        return;
    }
    const uint8_t *at = field->bytes.data, *end = at + field->bytes.size;
    for (uint64_t tid; at < end && (at = tw_varint_read(at, end, &tid));)
        add_tid(tids, tid);
}

static void parse_field(struct parser *parser, const struct tw_wire_field *field) {
    struct tw_ftrace_request *request = parser->request;
    switch (field->number) {
    case FTRACE_EVENTS:
        add_event(parser, field->bytes);
        break;
    case ATRACE_CATEGORIES:
        add_category(parser, field->bytes);
        break;
    case SYSCALL_EVENTS:
        add_syscall(parser, field->bytes);
        break;
    case ATRACE_APPS:
        parser->uses_atrace = true;
        ignore_field(parser, field);
        break;
    case COMPACT_SCHED: {
        const struct tw_wire_field enabled = tw_wire_find(field->bytes, COMPACT_SCHED_ENABLED);
        if (enabled.number)
            request->compact_sched = enabled.value;
        break;
    }
    case SYMBOLIZE_KSYMS:
        request->symbolize_ksyms = field->value;
        break;
    case DISABLE_GENERIC_EVENTS:
        request->disable_generic_events = field->value;
        break;
    case USE_MONOTONIC_RAW_CLOCK:
        request->uses_raw_clock = field->value;
        break;
    case PRINT_FILTER:
        if (field->bytes.size)
            tw_bytes_append(&request->print_filter, field->bytes.data, field->bytes.size);
        break;
    case TIDS_TO_TRACE:
        add_tids(&request->tids, field);
        break;
    case TRACING_CPUMASK:
        tw_bytes_clear(&request->cpu_mask);
        tw_bytes_printf(&request->cpu_mask, "%.*s", TW_SPAN_FORMAT(field->bytes));
        break;
    case BUFFER_SIZE_KB: /* these are read on their own */
    case DRAIN_PERIOD_MS:
    case DRAIN_BUFFER_PERCENT:
    case ATRACE_USERSPACE_ONLY:
    case BUFFER_SIZE_LOWER_BOUND: /* and these always hold */
    case INITIALIZE_KSYMS_SYNCHRONOUSLY:
        break;
    default:
        ignore_field(parser, field);
    }
}

static uint32_t bounded(const struct tw_probe *probe, enum config_field field, uint32_t least,
                        uint32_t usual, uint32_t most) {
    const uint64_t asked = tw_wire_find(probe->config, field).value;
    const uint32_t granted = (uint32_t)TW_MAX(least, TW_MIN(asked ? asked : usual, most));
    if (asked && asked != granted)
        tw_probe_warn(probe, "%s is %" PRIu64 ", but here it must be from %u to %u; using %u",
                      field_name(field), asked, least, most, granted);
    return granted;
}

static void read_sizes(struct tw_ftrace_request *request, const struct tw_probe *probe) {
    const uint64_t memory_kib_per_cpu =
        uv_get_total_memory() / TW_KIB / (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    request->buffer_kib =
        bounded(probe, BUFFER_SIZE_KB, MIN_BUFFER_KIB,
                (uint32_t)TW_MIN(memory_kib_per_cpu / DEFAULT_MEMORY_SHARE, DEFAULT_BUFFER_KIB),
                (uint32_t)TW_MIN(memory_kib_per_cpu / MAX_MEMORY_SHARE, MAX_BUFFER_KIB));
    request->drain_period_ms =
        bounded(probe, DRAIN_PERIOD_MS, 1, DEFAULT_DRAIN_PERIOD_MS, MAX_DRAIN_PERIOD_MS);
    request->drain_percent = bounded(probe, DRAIN_BUFFER_PERCENT, 1, DEFAULT_DRAIN_PERCENT, 100);
}

static void warn_of_omissions(const struct parser *parser) {
    if (parser->n_unknown > MAX_SUGGESTIONS)
        tw_probe_warn(parser->probe, "%zu more names are unknown too; see %s/available_events",
                      parser->n_unknown - MAX_SUGGESTIONS, parser->tracefs->path);
    if (parser->ignored_categories.size)
        tw_probe_warn(parser->probe,
                      "ignored atrace categories that give no kernel events here; name events in "
                      "ftrace_events instead of %s",
                      (const char *)parser->ignored_categories.data);
    if (parser->ignored_fields.size)
        tw_probe_warn(parser->probe, "ignored what ftrace_config does not support; remove %s",
                      (const char *)parser->ignored_fields.data);
}

static size_t count_names(struct tw_span config) {
    size_t n_names = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(config);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        n_names += field.number == FTRACE_EVENTS || field.number == ATRACE_CATEGORIES ||
                   field.number == SYSCALL_EVENTS;
    return n_names;
}

static int parse(struct parser *parser, struct tw_error *error) {
    struct tw_ftrace_request *request = parser->request;
    struct tw_wire_reader reader = tw_wire_reader_of(parser->probe->config);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        parse_field(parser, &field);
    if (reader.is_malformed)
        return tw_error_set(error, -EINVAL, "ftrace_config is malformed; encode it again");
    if (request->syscalls.failed || request->print_filter.failed || request->tids.failed ||
        request->cpu_mask.failed)
        return tw_error_no_memory(error);
    warn_of_omissions(parser);
    /* Programs write their atrace slices as markers. */
    if (parser->uses_atrace)
        tw_event_selection_add(&request->selection, tw_span_of_text(TW_MARKER_EVENT),
                               TW_EVENT_IMPLIED);
    if (!tw_event_selection_has(&request->selection, "*"))
        return tw_error_set(error, -ENOENT,
                            "the config names no event of this kernel; put one in ftrace_events, "
                            "such as 'sched/sched_switch'");
    return 0;
}

int tw_ftrace_request_init(struct tw_ftrace_request *request, const struct tw_probe *probe,
                           const struct tw_tracefs *tracefs, struct tw_error *error) {
    *request = (struct tw_ftrace_request){.compact_sched = true};
    if (count_names(probe->config) > MAX_NAMES)
        return tw_error_set(error, -E2BIG, "the config has more than %d names; use 'GROUP/*'",
                            MAX_NAMES);
    int rc = tw_event_selection_init(&request->selection, tracefs, error);
    if (rc < 0)
        return rc;
    read_sizes(request, probe);
    struct parser parser = {.request = request,
                            .probe = probe,
                            .tracefs = tracefs,
                            .is_userspace_only =
                                tw_wire_find(probe->config, ATRACE_USERSPACE_ONLY).value};
    rc = parse(&parser, error);
    tw_bytes_deinit(&parser.ignored_fields);
    tw_bytes_deinit(&parser.ignored_categories);
    return rc;
}

void tw_ftrace_request_deinit(struct tw_ftrace_request *request) {
    tw_event_selection_deinit(&request->selection);
    tw_bytes_deinit(&request->unknown_events);
    tw_bytes_deinit(&request->syscalls);
    tw_bytes_deinit(&request->print_filter);
    tw_bytes_deinit(&request->tids);
    tw_bytes_deinit(&request->cpu_mask);
}
