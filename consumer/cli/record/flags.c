#include "consumer/cli/record/flags.h"

#include "consumer/cli/config/flags.h"
#include "consumer/cli/daemon/outage.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/support/output.h"
#include "consumer/cli/support/usage.h"

enum {
    FLAG_STRICT = TW_FLAG_AFTER_CONFIG,
    FLAG_NO_CLOBBER,
    FLAG_RECONNECT,
};

#define ANDROID_ONLY "it is for Android's own services, so leave it out, and write a file with -o"
#define USE_STATUS "use 'tracewire status', with --json for scripts"
#define USE_START                                                                                  \
    "leave a session running with 'tracewire start NAME', and end it with 'tracewire stop NAME'"
#define USE_SNAPSHOTS "use 'tracewire snapshot NAME -o FILE'"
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
    {"detach", USE_START},
    {"attach", USE_START},
    {"stop", USE_START},
    {"is_detached", USE_STATUS},
    {"clone", USE_SNAPSHOTS},
    {"clone-by-name", USE_SNAPSHOTS},
    {"clone-for-bugreport", USE_SNAPSHOTS},
    {"notify-fd", "use --background-wait, which returns once the data sources have started"},
    {"txt-lossy", "use --txt, and remove any field that 'tracewire config check' does not know"},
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
    .about =
        "Records from the daemon until the time is up, or until SIGINT or SIGTERM. With a\n"
        "COMMAND, records it and its descendants on a private service: no daemon, no root.\n"
        "Without -c or -b it streams every track event to the file, so none is overwritten.\n"
        "Each GROUP/EVENT adds a kernel event. Those and --system need root; tracewire-probes\n"
        "is started for them, and for --sample, unless the daemon has it.",
    .flags =
        (const struct tw_flag[]){
            {'o', "out", "FILE", "Write here, or to standard output for '-'"},
            TW_CONFIG_FLAGS,
            {'s', "size", "SIZE", "Stop when the file has reached SIZE"},
            TW_COMPRESS_FLAG,
            {FLAG_STRICT, "strict", NULL, "Fail if data was lost or a data source never ran"},
            {'d', "background", NULL, "Print a process id, and record in the background"},
            {'D', "background-wait", NULL,
             "The same, but return once the data sources have started"},
            {FLAG_NO_CLOBBER, "no-clobber", NULL, "Never replace a file"},
            {FLAG_RECONNECT, "reconnect", "DURATION",
             "Wait this long for a lost daemon; the default is 10s, or 1m if remote"},
            {0},
        },
    .foreign_flags = perfetto_flags,
    .examples = "  tracewire record -o app.pftrace -- ./app --port 8080\n"
                "  tracewire record -t 10s --categories 'db,net*'\n"
                "  tracewire record --sample timer:1000hz -- ./app\n"
                "  sudo tracewire record --system -- make\n"
                "  sudo tracewire record -b 64mb sched/sched_switch\n"
                "  tracewire record -c system.txtpb -o system.pftrace\n",
    .takes_command = true,
};

static void apply(struct tw_record_request *request, int key,
                  const struct tw_arguments *arguments) {
    switch (key) {
    case 'o':
        request->output_path = arguments->value;
        break;
    case 's':
        request->config.max_file_bytes = tw_arguments_size(arguments, "-s");
        break;
    case 'd':
        request->placement = TW_MAX(request->placement, (enum tw_placement)TW_BACKGROUND);
        break;
    case 'D':
        request->placement = TW_BACKGROUND_ONCE_STARTED;
        break;
    case FLAG_STRICT:
        request->is_strict = true;
        break;
    case FLAG_NO_CLOBBER:
        request->keeps_files = true;
        break;
    case FLAG_RECONNECT:
        request->reconnect_ms = tw_arguments_duration_ms(arguments, "--reconnect");
        break;
    default:
        tw_config_flags_apply(&request->config, key, arguments);
    }
}

static void check_output_path(const struct tw_record_request *request) {
    const bool is_stdout = tw_output_is_stdout(request->output_path);
    if (is_stdout && request->command)
        tw_usage_fail(&usage, "standard output is the command's; give -o a file");
    if (is_stdout && request->placement != TW_FOREGROUND)
        tw_usage_fail(&usage, "standard output gets the background process's id; give -o a file");
    tw_output_check_path(&usage, request->output_path);
}

void tw_record_request_take_command(struct tw_record_request *request,
                                    const struct tw_arguments *arguments) {
    if (!arguments->has_separator)
        return;
    request->command = arguments->argv + arguments->index;
    if (!request->command[0])
        tw_usage_fail(arguments->usage, "there is no command after --");
    request->config.default_name = basename(request->command[0]);
}

void tw_record_request_parse(struct tw_record_request *request, int argc, char **argv) {
    request->reconnect_ms = tw_outage_default_patience_ms();
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;)
        apply(request, key, &arguments);
    tw_record_request_take_command(request, &arguments);
    if (request->command && tw_service_is_remote())
        tw_usage_fail(&usage, "a command is recorded on its own machine, so it cannot go with "
                              "--remote; run tracewire there, or record the whole daemon");
    if (request->command && request->placement != TW_FOREGROUND)
        tw_usage_fail(&usage, "a command is recorded in the foreground; use the shell's &");
    if (request->output_path)
        check_output_path(request);
}

void tw_record_request_deinit(struct tw_record_request *request) {
    tw_config_request_deinit(&request->config);
}
