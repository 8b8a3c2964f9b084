/* tracewire-probes: the producer of what only the kernel knows. It holds the privileges, so that
 * the daemon needs none. */
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "common/ipc/socket.h"
#include "common/system/log.h"
#include "common/system/process.h"
#include "common/text/suggest.h"
#include "common/text/text.h"
#include "producer/probes/ftrace/ftrace.h"
#include "producer/probes/host/host.h"
#include "producer/probes/procfs/procfs.h"
#include "producer/probes/resolve/filter.h"
#include "producer/probes/sampler/sampler.h"

enum {
    EXIT_USAGE = 2,
    MAX_DEBUG_FOLDERS = 64,
    /* Sparse. A flush may empty the kernel's buffers into it in one go. */
    SHARED_MEMORY_BYTES = 128 << 20,
};

static const struct tw_probe_type *const types[] = {
    &tw_ftrace_probe,
    &tw_process_stats_probe,
    &tw_sys_stats_probe,
    &tw_system_info_probe,
#ifdef TW_HAS_PROFILER
    &tw_sampler_probe,
    &tw_perf_probe,
#endif
    NULL,
};

static const char usage[] =
    "Usage: tracewire-probes [FLAG...]\n"
    "\n"
    "Records kernel events, system statistics and stack samples for the tracing service.\n"
    "It runs until SIGTERM or SIGINT. Kernel events need root, or the right to write tracefs.\n"
    "\n"
    "Flags:\n"
    "  --background        Detach once running, and print the pid\n"
    "  --exit-with-parent  End when the process that started it does\n"
    "  --resolve           Instead, copy a trace from standard input to standard output, and\n"
    "                      unwind and name the raw samples of the in-process agent in it\n"
    "  --debug-folder DIR  With --resolve, look here for debug files first; may be repeated\n"
    "  --version           Print the version\n"
    "  -h, --help          Print this help\n"
    "\n"
    "Environment:\n"
    "  PERFETTO_PRODUCER_SOCK_NAME  The service's socket\n"
    "  TRACED_PROBES_NOTIFY_FD      Gets a '1' once a running service knows the data sources\n"
    "  TRACEWIRE_LOG_LEVEL          The least that is logged: error, warning or info\n"
    "  NOTIFY_SOCKET                Where to report readiness to systemd\n"
    "\n"
    "Examples:\n"
    "  sudo tracewire-probes &\n"
    "  tracewire record -t 5s --system\n"
    "  tracewire-probes --resolve < raw.pftrace > resolved.pftrace\n";

struct flags {
    bool goes_to_background, exits_with_parent, resolves;
    const char *debug_folders[MAX_DEBUG_FOLDERS];
    size_t n_debug_folders;
};

static _Noreturn void refuse(const char *word, const char *fault) {
    fprintf(stderr, "tracewire-probes: '%s' %s; see tracewire-probes --help\n",
            tw_printable(tw_span_of_text(word)).text, fault);
    exit(EXIT_USAGE);
}

static _Noreturn void refuse_unknown(const char *word, const struct option *options) {
    const char *name = word + strspn(word, "-");
    struct tw_suggestion nearest = tw_suggestion_for(tw_span_of(name, strcspn(name, "=")));
    for (const struct option *option = options; option->name; option++)
        tw_suggestion_offer(&nearest, tw_span_of_text(option->name));
    if (!tw_suggestion_is_close(&nearest))
        refuse(word, "is not an option");
    fprintf(stderr, "tracewire-probes: '%s' is not an option; did you mean --%.*s?\n",
            tw_printable(tw_span_of_text(word)).text, TW_SPAN_FORMAT(nearest.best));
    exit(EXIT_USAGE);
}

static struct flags parse_flags(int argc, char **argv) {
    static const struct option options[] = {
        {"background", no_argument, NULL, 'b'},
        {"exit-with-parent", no_argument, NULL, 'p'},
        {"resolve", no_argument, NULL, 'r'},
        {"debug-folder", required_argument, NULL, 'd'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct flags flags = {0};
    int at = 1;
    for (int flag; (flag = getopt_long(argc, argv, "+:h", options, NULL)) > 0 && flag != '?';
         at = optind) {
        if (flag == 'h' || flag == 'V') {
            fputs(flag == 'h' ? usage : "tracewire-probes " TW_VERSION "\n", stdout);
            exit(EXIT_SUCCESS);
        }
        flags.goes_to_background |= flag == 'b';
        flags.exits_with_parent |= flag == 'p';
        flags.resolves |= flag == 'r';
        if (flag == ':')
            refuse(argv[at], "needs a folder");
        if (flag == 'd' && flags.n_debug_folders == MAX_DEBUG_FOLDERS)
            refuse(optarg, "is one debug folder too many");
        if (flag == 'd')
            flags.debug_folders[flags.n_debug_folders++] = optarg;
    }
    if (at < argc)
        refuse_unknown(argv[at], options);
    if (flags.n_debug_folders > 0 && !flags.resolves)
        refuse("--debug-folder", "goes only with --resolve");
    if (flags.resolves && (flags.goes_to_background || flags.exits_with_parent))
        refuse("--resolve", "ends with its input, and takes no option but --debug-folder");
    if (flags.resolves && (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO)))
        refuse("--resolve", "needs a file or pipe as standard input and as standard output");
    return flags;
}

static int resolve(const struct flags *flags __attribute__((unused))) {
    struct tw_error error = {.text = "this build has no profiler; use one with TRACEWIRE_PROFILER"};
#ifdef TW_HAS_PROFILER
    /* Ctrl-C ends the recording that feeds us, whose last samples are still to come. */
    signal(SIGINT, SIG_IGN);
    const struct tw_text_list folders = {flags->debug_folders, flags->n_debug_folders};
    if (tw_resolve_stream(STDIN_FILENO, stdout, folders, &error) == 0)
        return EXIT_SUCCESS;
#endif
    fprintf(stderr, "tracewire-probes: %s\n", error.text);
    return EXIT_FAILURE;
}

static int connect_to_service(struct tw_error *error) {
    const struct tw_options options = {
        .size = sizeof options, .name = "tracewire-probes", .shm_bytes = SHARED_MEMORY_BYTES};
    const int rc = tw_init(&options);
    if (rc < 0)
        return tw_error_set(error, rc,
                            "cannot record for '%s': %s; check " TW_PRODUCER_SOCKET_VARIABLE
                            " and TRACEWIRE_SHM_SIZE",
                            tw_printable(tw_span_of_text(tw_producer_socket_name())).text,
                            strerror(-rc));
    return 0;
}

int main(int argc, char **argv) {
    tw_process_prepare();
    const struct flags flags = parse_flags(argc, argv);
    if (flags.resolves)
        return resolve(&flags);
    const int parent_fd = flags.goes_to_background ? tw_process_fork_to_background() : -1;

    /* Every thread inherits the mask, so these come only here. */
    sigset_t stop_signals;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGINT);
    sigaddset(&stop_signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &stop_signals, NULL);
    const pid_t parent = getppid();
    if (flags.exits_with_parent && (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent))
        return EXIT_FAILURE;

    struct tw_error error;
    if (tw_host_start(types, &error) < 0 || connect_to_service(&error) < 0) {
        tw_log_line(TW_LOG_ERROR, "%s", error.text);
        return EXIT_FAILURE;
    }
    tw_process_announce_ready("TRACED_PROBES_NOTIFY_FD", parent_fd);
    sigwait(&stop_signals, &(int){0});
    tw_shutdown();
    tw_host_stop();
    return EXIT_SUCCESS;
}
