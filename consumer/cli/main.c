/* tracewire: finds the subcommand and runs it. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "common/base/suggest.h"
#include "common/base/text.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/usage.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"record", tw_command_record, "Record a trace of a command, or from the daemon"},
    {"profile", tw_command_profile, "Sample a program's stacks, and show its hottest functions"},
    {"attach", tw_command_attach, "Load the sampling agent into a running process"},
    {"detach", tw_command_detach, "Stop the agent in a process"},
    {"report", tw_command_report, "Show where the time went in a trace"},
    {"start", tw_command_start, "Start a session that the daemon owns"},
    {"snapshot", tw_command_snapshot, "Copy what a session holds, and leave it running"},
    {"stop", tw_command_stop, "End a session that the daemon owns"},
    {"status", tw_command_status, "Show the daemon's producers, data sources and sessions"},
    {"sessions", tw_command_sessions, "List, show, get or remove past and present recordings"},
    {"flush", tw_command_flush, "Make a session's producers hand over their events"},
    {"stats", tw_command_stats, "Show what a session has recorded and lost so far"},
    {"trigger", tw_command_trigger, "Tell the daemon's sessions that something has happened"},
    {"config", tw_command_config, "Explain a config, or write its binary form"},
    {"cert", tw_command_cert, "Make an authority, and issue or revoke credentials"},
};

enum {
    FLAG_VERSION = 'V'
};

static void list_commands(FILE *out) {
    fputs("\nSubcommands:\n", out);
    for (size_t i = 0; i < TW_COUNT(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
}

static const struct tw_usage usage = {
    .synopsis = "SUBCOMMAND [ARGUMENT...]",
    .about = "Records what programs are doing as one timeline, and shows where the time went.",
    .print_more = list_commands,
    .flags = (const struct tw_flag[]){{FLAG_VERSION, "version", NULL, "Print the version"}, {0}},
    .examples = "  tracewire record -o app.pftrace -- ./app\n"
                "  tracewire report app.pftrace\n"
                "  tracewire profile -- ./app\n"
                "  tracewire record --help\n",
};

static const struct command *find_command(const char *name) {
    struct tw_suggestion suggestion = tw_suggestion_for(tw_span_of_text(name));
    for (size_t i = 0; i < TW_COUNT(commands); i++) {
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
        tw_suggestion_offer(&suggestion, tw_span_of_text(commands[i].name));
    }
    if (tw_suggestion_is_close(&suggestion))
        tw_usage_fail(&usage, "unknown subcommand '%s'; did you mean '%.*s'?",
                      tw_printable(suggestion.typed).text, TW_SPAN_FORMAT(suggestion.best));
    tw_usage_fail(&usage, "unknown subcommand '%s'", tw_printable(suggestion.typed).text);
}

static int run_help(int argc, char **argv) {
    if (argc > 1)
        return find_command(argv[1])->run(2, (char *[]){argv[1], "--help", NULL});
    tw_usage_print(&usage, stdout);
    return TW_EXIT_SUCCESS;
}

static int run(int argc, char **argv) {
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    switch (tw_arguments_next(&arguments)) {
    case FLAG_VERSION:
        puts("tracewire " TW_VERSION);
        return TW_EXIT_SUCCESS;
    case TW_ARGUMENT_OPERAND:
        argc -= arguments.index - 1;
        argv += arguments.index - 1;
        return strcmp(argv[0], "help") == 0 ? run_help(argc, argv)
                                            : find_command(argv[0])->run(argc, argv);
    default:
        tw_usage_print(&usage, stderr);
        return TW_EXIT_USAGE;
    }
}

/* Were a standard stream closed, the trace could take its number and receive our messages. The
 * stand-ins fail as a closed stream would, and a recorded command does not inherit them. */
static void reserve_standard_streams(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

int main(int argc, char **argv) {
    reserve_standard_streams();
    const int status = run(argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == TW_EXIT_SUCCESS)
        return tw_fail("cannot write to standard output: %s", strerror(errno));
    return status;
}
