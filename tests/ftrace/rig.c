#include "tests/ftrace/rig.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

void tw_hide_tracefs(void) {
    if (geteuid() != 0 || unshare(CLONE_NEWNS) < 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("none", "/sys/kernel", "tmpfs", 0, NULL) < 0)
        tw_test_skip("root, and a mount namespace");
    ck_assert_int_eq(mkdir(TW_TRACEFS, 0755), 0);
}

void tw_require_tracefs(void) {
    tw_hide_tracefs();
    if (mount("nodev", TW_TRACEFS, "tracefs", 0, NULL) < 0)
        tw_test_skip("a kernel with tracefs");
}

struct tw_process tw_start_probes(const char *prefix) {
    const struct tw_process probes = tw_spawn("exec %s tracewire-probes", prefix);
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire status"), "linux.ftrace"));
    return probes;
}

void tw_stop_probes(struct tw_process probes) {
    TW_ASSERT_STATUS(tw_signal_and_wait(probes, SIGTERM), 0);
}

const char *tw_ftrace_config(const char *fields) {
    return tw_text("buffers { size_kb: 65536 }\n"
                   "data_sources { config { name: 'linux.ftrace' ftrace_config { %s } } }\n",
                   fields);
}

struct tw_process tw_start_ftrace(const char *trace, const char *fields) {
    tw_write_file(tw_text("%s.config", trace), tw_ftrace_config(fields));
    return tw_start_recording(tw_text("-c %s.config -o %s", trace, trace));
}

const char *tw_finish(struct tw_process recording) {
    return TW_ASSERT_STATUS(tw_signal_and_wait(recording, SIGINT), 0).err;
}

const char *tw_instance_of(struct tw_process probes) {
    const char *paths =
        tw_run_ok("readlink /proc/%d/fd/* | sed -n 's,/free_buffer$,,p'", probes.pid);
    const size_t length = strcspn(paths, "\n");
    ck_assert_msg(strlen(paths) <= length + 1, "several instances: %s", paths);
    return length ? tw_text("%.*s", (int)length, paths) : NULL;
}

const char *tw_setting(const char *instance, const char *file) {
    return tw_run_ok("text=$(cat %s/%s) && printf %%s \"$text\"", instance, file);
}

int tw_open_marker(const char *instance) {
    const int fd = open(tw_text("%s/trace_marker", instance), O_WRONLY | O_CLOEXEC);
    ck_assert_int_ge(fd, 0);
    return fd;
}

void tw_mark(int marker_fd, const char *text, size_t count) {
    size_t n_written = 0;
    while (n_written < count && write(marker_fd, text, strlen(text)) > 0)
        n_written++;
    ck_assert_uint_eq(n_written, count);
}
