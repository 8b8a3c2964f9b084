#include "consumer/cli/record/flags.h"

#include "common/base/units.h"
#include "common/wire/writer.h"
#include "consumer/cli/support/output.h"
#include "consumer/cli/support/usage.h"

enum {
    FLAG_CATEGORIES = TW_FLAG_LONG_ONLY,
    FLAG_STRICT,
    FLAG_NO_CLOBBER,
    FLAG_TXT,
};

#define ANDROID_ONLY "it is for Android's own services, so leave it out, and write a file with -o"
#define USE_STATUS "use 'tracewire status', with --json for scripts"
#define USE_BACKGROUND "record with --background, and end it with SIGTERM to the id that it prints"
#define USE_SNAPSHOTS                                                                              \
    "give the config a CLONE_SNAPSHOT trigger, and send it with 'tracewire trigger'"
#define USE_ATRACE_APPS "atrace is Android's, so name the program's categories with --categories"
#define USE_ATTRIBUTES                                                                             \
    "put trace_attributes { attribute { key: ... string_value: ... } } in the config"

static const struct tw_foreign_flag perfetto_flags[] = {
    {"a", USE_ATRACE_APPS},
    {"app", USE_ATRACE_APPS},
    {"add-attribute", USE_ATTRIBUTES},
    {"add-note", USE_ATTRIBUTES},
    {"query", USE_STATUS},
    {"query-raw", USE_STATUS},
    {"long", USE_STATUS},
    {"detach", USE_BACKGROUND},
    {"attach", USE_BACKGROUND},
    {"stop", USE_BACKGROUND},
    {"is_detached", USE_STATUS},
    {"clone", USE_SNAPSHOTS},
    {"clone-by-name", USE_SNAPSHOTS},
    {"clone-for-bugreport", USE_SNAPSHOTS},
    {"notify-fd", "use --background-wait, which returns once the data sources have started"},
    {"txt-lossy", "use --txt, and remove any field that 'tracewire config check' does not know"},
    {"version", "use 'tracewire --version'"},
    {"upload", ANDROID_ONLY},
    {"dropbox", ANDROID_ONLY},
    {"alert-id", ANDROID_ONLY},
    {"config-id", ANDROID_ONLY},
    {"config-uid", ANDROID_ONLY},
    {"subscription-id", ANDROID_ONLY},
    {"save-for-bugreport", ANDROID_ONLY},
    {"save-all-for-bugreport", ANDROID_ONLY},
    {"no-guardrails", ANDROID_ONLY},
    {"reset-guardrails", ANDROID_ONLY},
    {0},
};

static const struct tw_usage usage = {
    .name = "record",
    .synopsis = "[FLAG...] [GROUP/EVENT...] [-- COMMAND...]",
    .about = "Records from the daemon until the time is up, or until SIGINT or SIGTERM. With a\n"
             "COMMAND, records it and its descendants on a private service: no daemon, no root.\n"
             "Without -c or -b it streams every track event to the file, so none is overwritten.\n"
             "Each GROUP/EVENT adds an ftrace event.",
    .flags =
        (const struct tw_flag[]){
            {'o', "out", "FILE", "Write here, or to standard output for '-'"},
            {'c', "config", "FILE",
             "Use this Perfetto config, text or binary; '-' is standard input"},
            {'t', "time", "DURATION", "Stop after this long, such as 500ms, 10s or 5m"},
            {'b', "buffer", "SIZE", "Keep only the latest SIZE, such as 64mb"},
            {'s', "size", "SIZE", "Stop when the file has reached SIZE"},
            {FLAG_CATEGORIES, "categories", "LIST", "Record only these, such as 'db,net*'"},
            {FLAG_STRICT, "strict", NULL, "Fail if data was lost or a data source never ran"},
            {'d', "background", NULL, "Print a process id, and record in the background"},
            {'D', "background-wait", NULL,
             "The same, but return once the data sources have started"},
            {FLAG_NO_CLOBBER, "no-clobber", NULL, "Never replace a file"},
            {FLAG_TXT, "txt", NULL, "Insist that the config is text"},
            {0},
        },
    .foreign_flags = perfetto_flags,
    .examples = "  tracewire record -o app.pftrace -- ./app --port 8080\n"
                "  tracewire record -t 10s --categories 'db,net*'\n"
                "  tracewire record -b 64mb sched/sched_switch\n"
                "  tracewire record -c system.txtpb -o system.pftrace\n",
    .takes_command = true,
};

/* For -t and -s, 0 means no limit and needs no unit. */
static uint32_t parse_duration_ms(const char *text) {
    struct tw_error error;
    uint64_t ms = 0;
    if (strcmp(text, "0") != 0 && tw_parse_duration(text, &ms, &error) < 0)
        tw_usage_fail(&usage, "-t: %s", error.text);
    if (ms > UINT32_MAX)
        tw_usage_fail(&usage, "-t is out of range; leave it out to record until stopped");
    return (uint32_t)ms;
}

static uint64_t parse_file_bytes(const char *text) {
    struct tw_error error;
    uint64_t bytes = 0;
    if (strcmp(text, "0") != 0 && tw_parse_size(text, &bytes, &error) < 0)
        tw_usage_fail(&usage, "-s: %s", error.text);
    return bytes;
}

static uint32_t parse_buffer_kib(const char *text) {
    struct tw_error error;
    uint64_t bytes;
    if (tw_parse_size(text, &bytes, &error) < 0)
        tw_usage_fail(&usage, "-b: %s", error.text);
    if (bytes < 16 * TW_KIB || bytes > UINT32_MAX)
        tw_usage_fail(&usage, "-b must be at least 16kb and less than 4gb");
    return (uint32_t)(bytes / TW_KIB);
}

static const char *parse_ftrace_event(const char *text) {
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-*";
    const char *slash = text + strspn(text, letters);
    const bool has_form =
        slash > text && *slash == '/' && slash[1] && !slash[1 + strspn(slash + 1, letters)];
    if (!has_form || access(text, X_OK) == 0)
        tw_usage_fail(&usage,
                      "'%s' is not an ftrace event such as sched/sched_switch; put a command after "
                      "--, the output file after -o, and atrace categories in a config",
                      tw_printable(tw_span_of_text(text)).text);
    return text;
}

static void parse_categories(const char *list, struct tw_bytes *out) {
    const size_t size_before = out->size;
    for (const char *at = list; *(at += strspn(at, ", ")); at += strcspn(at, ",")) {
        struct tw_span name = tw_span_of(at, strcspn(at, ","));
        while (name.data[name.size - 1] == ' ')
            name.size--;
        if (memchr(name.data, '*', name.size - 1))
            tw_usage_fail(&usage, "--categories: in '%s', '*' must come last, as in 'net*'",
                          tw_printable(name).text);
        tw_wire_put_bytes(out, TW_ENABLED_CATEGORIES, name);
    }
    if (out->size == size_before)
        tw_usage_fail(&usage, "--categories is empty; leave it out to record them all");
}

static void apply(struct tw_record_request *request, int key, const char *value) {
    struct tw_config_request *config = &request->config;
    switch (key) {
    case 'o':
        request->output_path = value;
        break;
    case 'c':
        config->path = value;
        break;
    case 't':
        config->has_duration = true;
        config->duration_ms = parse_duration_ms(value);
        break;
    case 'b':
        config->buffer_kib = parse_buffer_kib(value);
        break;
    case 's':
        config->max_file_bytes = parse_file_bytes(value);
        break;
    case 'd':
        request->placement = TW_MAX(request->placement, (enum tw_placement)TW_BACKGROUND);
        break;
    case 'D':
        request->placement = TW_BACKGROUND_ONCE_STARTED;
        break;
    case FLAG_CATEGORIES:
        parse_categories(value, &config->categories);
        break;
    case FLAG_STRICT:
        request->is_strict = true;
        break;
    case FLAG_NO_CLOBBER:
        request->keeps_files = true;
        break;
    case FLAG_TXT:
        config->is_text = true;
        break;
    default:
        tw_wire_put_bytes(&config->ftrace_events, TW_FTRACE_EVENTS,
                          tw_span_of_text(parse_ftrace_event(value)));
    }
}

static void check_output_path(const struct tw_record_request *request) {
    if (!request->output_path[0])
        tw_usage_fail(&usage, "the path after -o is empty");
    if (!tw_output_is_stdout(request->output_path))
        return;
    if (request->command)
        tw_usage_fail(&usage, "standard output is the command's; give -o a file");
    if (request->placement != TW_FOREGROUND)
        tw_usage_fail(&usage, "standard output gets the background process's id; give -o a file");
    if (isatty(STDOUT_FILENO))
        tw_usage_fail(&usage, "a trace is binary and standard output is a terminal; redirect it");
}

void tw_record_request_parse(struct tw_record_request *request, int argc, char **argv) {
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;)
        apply(request, key, arguments.value);
    if (arguments.has_separator) {
        request->command = argv + arguments.index;
        if (!request->command[0])
            tw_usage_fail(&usage, "there is no command after --");
        if (request->placement != TW_FOREGROUND)
            tw_usage_fail(&usage, "a command is recorded in the foreground; use the shell's &");
        request->config.default_name = basename(request->command[0]);
    }
    if (request->config.path && request->config.categories.size > 0)
        tw_usage_fail(&usage, "the config chooses the categories; drop --categories, and set "
                              "enabled_categories in its track_event_config");
    if (request->output_path)
        check_output_path(request);
}

void tw_record_request_deinit(struct tw_record_request *request) {
    tw_bytes_deinit(&request->config.categories);
    tw_bytes_deinit(&request->config.ftrace_events);
}
