/* tracewire: finds the subcommand and runs it. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "common/ipc/route.h"
#include "common/text/suggest.h"
#include "common/text/text.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/usage.h"

#define ON_A_PROCESS "acts on a process of this machine; run it on the other one, as through ssh"
#define ON_FILES "works on files, and talks to no daemon"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
    const char *why_local; /* NULL if it goes with --remote */
} commands[] = {
    {"record", tw_command_record, "Record a trace of a command, or from the daemon", NULL},
    {"profile", tw_command_profile, "Sample a program's stacks, and show its hottest functions",
     ON_A_PROCESS},
    {"attach", tw_command_attach, "Load the sampling agent into a running process", ON_A_PROCESS},
    {"detach", tw_command_detach, "Stop the agent in a process", ON_A_PROCESS},
    {"report", tw_command_report, "Show where the time went in a trace", ON_FILES},
    {"export", tw_command_export, "Convert a trace to JSON, a flame graph or SQLite", ON_FILES},
    {"open", tw_command_open, "Open a trace in Perfetto's UI", ON_FILES},
    {"merge", tw_command_merge, "Join traces of several machines into one timeline", ON_FILES},
    {"start", tw_command_start, "Start a session that the daemon owns", NULL},
    {"snapshot", tw_command_snapshot, "Copy what a session holds, and leave it running", NULL},
    {"stop", tw_command_stop, "End a session that the daemon owns", NULL},
    {"status", tw_command_status, "Show the daemon's producers, data sources and sessions", NULL},
    {"sessions", tw_command_sessions, "List, show, get or remove past and present recordings",
     NULL},
    {"flush", tw_command_flush, "Make a session's producers hand over their events", NULL},
    {"stats", tw_command_stats, "Show what a session has recorded and lost so far", NULL},
    {"trigger", tw_command_trigger, "Tell the daemon's sessions that something has happened", NULL},
    {"fleet", tw_command_fleet, "Record on many hosts at once, or join this one to a fleet",
     "reaches hosts through NATS, and its agent serves only this machine's daemon"},
    {"doctor", tw_command_doctor, "Say what works on this machine, and how to fix the rest",
     "examines this machine; run it on the other one, as through ssh"},
    {"config", tw_command_config, "Explain a config, or write its binary form", ON_FILES},
    {"cert", tw_command_cert, "Make an authority, and issue or revoke credentials", ON_FILES},
    {"bridge", tw_command_bridge, "Join standard input and output to the daemon, for ssh",
     "is the far end of a remote link, and serves only this machine's daemon"},
};

enum {
    FLAG_REMOTE = TW_FLAG_LONG_ONLY,
    FLAG_CREDENTIALS,
    FLAG_LINK_TIMEOUT,
};

static void list_commands(FILE *out) {
    fputs("\nSubcommands:\n", out);
    for (size_t i = 0; i < TW_COUNT(commands); i++)
        fprintf(out, "  %-8s  %s\n", commands[i].name, commands[i].summary);
}

static const struct tw_usage usage = {
    .synopsis = "[FLAG...] SUBCOMMAND [ARGUMENT...]",
    .about = "Records what programs are doing as one timeline, and shows where the time went.",
    .print_more = list_commands,
    .flags =
        (const struct tw_flag[]){
            {FLAG_REMOTE, "remote", "ADDRESS", "Use the daemon at HOST:PORT or ssh://HOST"},
            {FLAG_CREDENTIALS, "credentials", "DIR", "For HOST:PORT: a folder from 'cert issue'"},
            {FLAG_LINK_TIMEOUT, "link-timeout", "DURATION",
             "Take this much silence for a lost link (15s)"},
            {0},
        },
    .examples = "  tracewire record -o app.pftrace -- ./app\n"
                "  tracewire report app.pftrace\n"
                "  tracewire profile -- ./app\n"
                "  tracewire --remote ssh://db1 record --system -t 10s\n"
                "  tracewire record --help\n",
};

static const struct command *find_command(const char *name) {
    struct tw_suggestion suggestion = tw_suggestion_for(tw_span_of_text(name));
    for (size_t i = 0; i < TW_COUNT(commands); i++) {
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
        tw_suggestion_offer(&suggestion, tw_span_of_text(commands[i].name));
    }
    tw_suggestion_offer(&suggestion, tw_span_of_text("help"));
    if (tw_suggestion_is_close(&suggestion))
        tw_usage_fail(&usage, "unknown subcommand '%s'; did you mean '%.*s'?",
                      tw_printable(suggestion.typed).text, TW_SPAN_FORMAT(suggestion.best));
    tw_usage_fail(&usage, "unknown subcommand '%s'", tw_printable(suggestion.typed).text);
}

static int run_help(int argc, char **argv) {
    if (argc > 2)
        return find_command(argv[1])->run(3, (char *[]){argv[1], argv[2], "--help", NULL});
    if (argc > 1 && argv[1][0] != '-')
        return find_command(argv[1])->run(2, (char *[]){argv[1], "--help", NULL});
    tw_usage_print(&usage, stdout);
    return TW_EXIT_SUCCESS;
}

static void check_route(struct tw_service_choice choice) {
    struct tw_route route;
    struct tw_error error;
    if (tw_route_parse(&route, choice.remote, &error) < 0 ||
        tw_route_check_credentials(&route, choice.remote, choice.credentials, &error) < 0)
        tw_usage_fail(&usage, "%s", error.text);
}

static int run_command(struct tw_service_choice choice, int argc, char **argv) {
    if (strcmp(argv[0], "help") == 0)
        return run_help(argc, argv);
    const struct command *command = find_command(argv[0]);
    if (!choice.remote && (choice.credentials || choice.link_timeout_ms))
        tw_usage_fail(&usage, "%s is for a daemon on another machine; name that with --remote",
                      choice.credentials ? "--credentials" : "--link-timeout");
    if (choice.remote && command->why_local)
        tw_usage_fail(&usage, "--remote cannot go with '%s', which %s", command->name,
                      command->why_local);
    if (choice.remote)
        check_route(choice);
    tw_service_choose(choice);
    return command->run(argc, argv);
}

static int run(int argc, char **argv) {
    struct tw_service_choice choice = {0};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        switch (key) {
        case FLAG_REMOTE:
            choice.remote = arguments.value;
            break;
        case FLAG_CREDENTIALS:
            choice.credentials = arguments.value;
            break;
        case FLAG_LINK_TIMEOUT:
            choice.link_timeout_ms = tw_arguments_duration_ms(&arguments, "--link-timeout");
            if (choice.link_timeout_ms == 0)
                tw_usage_fail(&usage, "--link-timeout must be above 0");
            break;
        default:
            return run_command(choice, argc - arguments.index + 1, argv + arguments.index - 1);
        }
    }
    tw_usage_print(&usage, stderr);
    return TW_EXIT_USAGE;
}

/* Were a standard stream closed, the trace could take its number and receive our messages. The
 * stand-ins fail as a closed stream would, and a recorded command does not inherit them. */
static void reserve_standard_streams(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

static void do_nothing(int number) {
    (void)number;
}

/* A write past `ulimit -f` then fails, and is reported. A recorded command would inherit SIG_IGN.
 */
static void survive_file_size_limit(void) {
    if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
        signal(SIGXFSZ, SIG_IGN);
}

int main(int argc, char **argv) {
    reserve_standard_streams();
    survive_file_size_limit();
    const int status = run(argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == TW_EXIT_SUCCESS)
        return tw_fail("cannot write to standard output: %s", strerror(errno));
    return status;
}
