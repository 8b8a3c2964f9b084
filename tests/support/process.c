#include "tests/support/process.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

struct tw_process tw_spawn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    TW_AUTO_FREE char *command = NULL;
    ck_assert(vasprintf(&command, format, arguments) >= 0);
    va_end(arguments);

    static unsigned n_spawned;
    n_spawned++;
    struct tw_process process = {.out_path = tw_text(".%u.out", n_spawned),
                                 .err_path = tw_text(".%u.err", n_spawned)};
    /* Under qemu-user, posix_spawn() returns before the child has opened these. */
    tw_write_file(process.out_path, "");
    tw_write_file(process.err_path, "");
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, 1, process.out_path, O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_addopen(&files, 2, process.err_path, O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_addclosefrom_np(&files, 3);

    /* A shell ignores SIGINT in background jobs, and the tests may be one. */
    sigset_t all_signals;
    sigfillset(&all_signals);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

    char *const argv[] = {"sh", "-c", command, NULL};
    ck_assert_int_eq(posix_spawn(&process.pid, "/bin/sh", &files, &attributes, argv, environ), 0);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return process;
}

struct tw_outcome tw_wait(struct tw_process process) {
    int status;
    ck_assert_int_eq(waitpid(process.pid, &status, 0), process.pid);
    const struct tw_outcome outcome = {
        .status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
        .out = tw_read_file(process.out_path, NULL),
        .err = tw_read_file(process.err_path, NULL),
    };
    ck_assert_msg(!strstr(outcome.err, "Sanitizer") && !strstr(outcome.err, "runtime error:"),
                  "%.3500s", outcome.err);
    return outcome;
}

struct tw_outcome tw_signal_and_wait(struct tw_process process, int signal_number) {
    ck_assert_int_eq(kill(process.pid, signal_number), 0);
    return tw_wait(process);
}

struct tw_outcome tw_expect_status(struct tw_outcome outcome, int status, const char *file,
                                   int line) {
    ck_assert_msg(outcome.status == status, "%s:%d: status %d, not %d:\n%.3000s", file, line,
                  outcome.status, status, outcome.err);
    return outcome;
}

bool tw_has_printed(struct tw_process process, const char *text) {
    return strstr(tw_read_file(process.out_path, NULL), text) ||
           strstr(tw_read_file(process.err_path, NULL), text);
}
