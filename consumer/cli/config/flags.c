#include "consumer/cli/config/flags.h"

#include "common/sampling/plan.h"
#include "common/text/text.h"
#include "common/wire/writer.h"
#include "consumer/cli/support/message.h"

enum {
    MAX_DURATION_MS = 7 * TW_DAY_MS /* the service's */
};

static uint32_t parse_buffer_kib(const struct tw_arguments *arguments) {
    const uint64_t bytes = tw_arguments_size(arguments, "-b");
    if (bytes < 16 * TW_KIB || bytes > UINT32_MAX)
        tw_usage_fail(arguments->usage, "-b must be at least 16kb and less than 4gb");
    return (uint32_t)(bytes / TW_KIB);
}

static const char *parse_ftrace_event(const struct tw_usage *usage, const char *text) {
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-*";
    /* Without a group, only its underscore tells an event from a command that lacks its "--". */
    const char *slash = text + strspn(text, letters);
    const bool has_form = slash > text && (*slash ? strchr("/:", *slash) && slash[1] &&
                                                        !slash[1 + strspn(slash + 1, letters)]
                                                  : strchr(text, '_') != NULL);
    if (!has_form || access(text, X_OK) == 0)
        tw_usage_fail(usage,
                      "'%s' is not an ftrace event such as sched/sched_switch; put %s, and atrace "
                      "categories in a config",
                      tw_shown(text).text,
                      usage->takes_command ? "a command after --, the output file after -o"
                                           : "a config file after -c");
    return text;
}

static void parse_categories(const struct tw_usage *usage, const char *list, struct tw_bytes *out) {
    const size_t size_before = out->size;
    for (const char *at = list; *(at += strspn(at, ", ")); at += strcspn(at, ",")) {
        struct tw_span name = tw_span_of(at, strcspn(at, ","));
        while (name.data[name.size - 1] == ' ')
            name.size--;
        if (memchr(name.data, '*', name.size - 1))
            tw_usage_fail(usage, "--categories: in '%s', '*' must come last, as in 'net*'",
                          tw_printable(name).text);
        tw_wire_put_bytes(out, TW_ENABLED_CATEGORIES, name);
    }
    if (out->size == size_before)
        tw_usage_fail(usage, "--categories is empty; leave it out to record them all");
}

static uint32_t parse_codec(const struct tw_arguments *arguments) {
    static const char *const names[] = {"zstd", "deflate"};
    static const uint32_t fields[] = {perfetto_TraceConfig_CompressionConfig_zstd_tag,
                                      perfetto_TraceConfig_CompressionConfig_deflate_tag};
    return fields[tw_arguments_choice(arguments, "--compress", names, TW_COUNT(names))];
}

void tw_config_flags_add_sample(struct tw_config_request *request, const struct tw_usage *usage,
                                const char *flag, const char *form) {
    struct tw_bytes *all = &request->sample_form;
    if (!form[0])
        tw_usage_fail(usage, "%s is empty; give a trigger, such as timer:1000hz", flag);
    tw_bytes_printf(all, "%s%s", all->size > 0 ? "," : "", form);
    struct tw_error error;
    if (!all->failed && tw_sample_form_check((const char *)all->data, &error) < 0)
        tw_usage_fail(usage, "%s: %s", flag, error.text);
}

void tw_config_flags_apply(struct tw_config_request *request, int key,
                           const struct tw_arguments *arguments) {
    const struct tw_usage *usage = arguments->usage;
    struct tw_bytes *recorder = &request->flight_recorder;
    switch (key) {
    case TW_FLAG_SNAPSHOT_ON:
        tw_wire_put_bytes(recorder, TW_RECORDER_TAG(trigger), tw_span_of_text(arguments->value));
        break;
    case TW_FLAG_SNAPSHOT_ON_CRASH:
        tw_wire_put_varint(recorder, TW_RECORDER_TAG(on_producer_death), true);
        break;
    case TW_FLAG_BEFORE:
        tw_wire_put_varint(recorder, TW_RECORDER_TAG(before_ms),
                           tw_arguments_duration_ms(arguments, "--before"));
        break;
    case TW_FLAG_AFTER:
        tw_wire_put_varint(recorder, TW_RECORDER_TAG(after_ms),
                           tw_arguments_duration_ms(arguments, "--after"));
        break;
    case TW_FLAG_MIN_INTERVAL:
        tw_wire_put_varint(recorder, TW_RECORDER_TAG(min_interval_ms),
                           tw_arguments_duration_ms(arguments, "--min-interval"));
        break;
    case 'c':
        request->path = arguments->value;
        break;
    case 't':
        request->has_duration = true;
        request->duration_ms = tw_arguments_duration_within(arguments, "-t", MAX_DURATION_MS);
        break;
    case 'b':
        request->buffer_kib = parse_buffer_kib(arguments);
        break;
    case TW_FLAG_CATEGORIES:
        parse_categories(usage, arguments->value, &request->categories);
        break;
    case TW_FLAG_COMPRESS:
        request->compression = parse_codec(arguments);
        break;
    case TW_FLAG_TXT:
        request->is_text = true;
        break;
    case TW_FLAG_SYSTEM:
        request->wants_system = true;
        break;
    case TW_FLAG_SAMPLE:
        tw_config_flags_add_sample(request, usage, "--sample", arguments->value);
        break;
    default:
        tw_wire_put_bytes(&request->ftrace_events, TW_FTRACE_EVENTS,
                          tw_span_of_text(parse_ftrace_event(usage, arguments->value)));
    }
    if (request->path && request->categories.size > 0)
        tw_usage_fail(usage, "the config chooses the categories; drop --categories, and set "
                             "enabled_categories in its track_event_config");
}
