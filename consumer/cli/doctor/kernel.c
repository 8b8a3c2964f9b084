/* The checks of what the kernel offers, and allows this user. */
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <mntent.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/system/path.h"
#include "consumer/cli/doctor/checks.h"
#include "consumer/cli/process/probes.h"
#include "consumer/cli/support/message.h"

#define CLOCK_SOURCES "/sys/devices/system/clocksource/clocksource0/"

struct setting {
    char text[4096];
};

/* Empty if it cannot be read. */
static struct setting read_setting(const char *path) {
    struct setting setting = {0};
    TW_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t size = fd < 0 ? 0 : read(fd, setting.text, sizeof setting.text - 1);
    if (size > 0 && setting.text[size - 1] == '\n')
        setting.text[size - 1] = '\0';
    return setting;
}

static long read_number(const char *path) {
    return strtol(read_setting(path).text, NULL, 10);
}

/* What this user lacks may not matter, as it is the probes that need it. */
static const char *way_around(const struct tw_examination *examination) {
    if (examination->has_probes)
        return " (recordings through the daemon have its probes' rights)";
    return tw_probes_are_privileged() ? " (tracewire-probes has capabilities of its own)" : "";
}

/* ---- tracefs ---- */

/* Looks for a mount in which instances can be made. -ENOENT if none is in sight. */
static int find_tracefs(struct tw_path *found) {
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return -ENOENT;
    int rc = -ENOENT;
    for (const struct mntent *entry; rc < 0 && (entry = getmntent(mounts));) {
        if (strcmp(entry->mnt_type, "tracefs") != 0)
            continue;
        const struct tw_path instances = tw_path_of("%s/instances", entry->mnt_dir);
        const int code =
            faccessat(AT_FDCWD, instances.text, R_OK | W_OK | X_OK, AT_EACCESS) < 0 ? -errno : 0;
        if (code == -ENOENT)
            continue;
        rc = code;
        *found = tw_path_of("%s", entry->mnt_dir);
    }
    endmntent(mounts);
    return rc;
}

struct tw_finding tw_check_tracefs(struct tw_examination *examination) {
    struct tw_path path = {0};
    const int rc = find_tracefs(&path);
    const struct tw_printable shown = tw_shown(path.text);
    if (rc == 0)
        return tw_finding_ok("this user can record kernel events through %s", shown.text);
    if (rc == -EROFS)
        return tw_finding_limited("as root, remount it with `mount -o remount,rw`",
                                  "%s is read-only, so there are no kernel events", shown.text);
    if (rc != -ENOENT)
        return tw_finding_limited("for kernel events, record with sudo, or run tracewire-probes as "
                                  "root beside the daemon",
                                  "%s is closed to user %u%s", shown.text, geteuid(),
                                  way_around(examination));
    const struct setting known = read_setting("/proc/filesystems");
    if (known.text[0] && !strstr(known.text, "tracefs"))
        return tw_finding_limited("use a kernel with CONFIG_FTRACE",
                                  "this kernel has none, so there are no kernel events");
    return tw_finding_limited("run `sudo mount -t tracefs nodev /sys/kernel/tracing`",
                              "it is not mounted here, so there are no kernel events");
}

/* ---- perf ---- */

/* The event counts nothing, and is never enabled. */
static int try_perf(pid_t pid, int cpu, bool includes_kernel) {
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .disabled = true,
                                    .exclude_kernel = !includes_kernel,
                                    .exclude_hv = true};
    TW_AUTO_CLOSE int fd =
        (int)syscall(SYS_perf_event_open, &event, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : 0;
}

static struct tw_finding explain_no_perf(const struct tw_examination *examination, int code) {
    const long paranoid = read_number("/proc/sys/kernel/perf_event_paranoid");
    if (code == -EACCES && paranoid > 2)
        return tw_finding_limited("run `sudo sysctl kernel.perf_event_paranoid=2`, or use "
                                  "`tracewire profile --in-process`",
                                  "kernel.perf_event_paranoid is %ld, so this user cannot sample%s",
                                  paranoid, way_around(examination));
    const char *fix =
        "look for an SELinux or AppArmor rule against it, or use `tracewire profile --in-process`";
    if (prctl(PR_GET_SECCOMP) > 0)
        fix = "allow the call in the seccomp filter (in a container: --cap-add PERFMON), or use "
              "`tracewire profile --in-process`";
    else if (code == -ENOSYS)
        fix = "use a kernel with CONFIG_PERF_EVENTS, or `tracewire profile --in-process`";
    return tw_finding_limited(fix, "perf_event_open fails: %s", strerror(-code));
}

struct tw_finding tw_check_perf(struct tw_examination *examination) {
    const int rc = try_perf(0, -1, false);
    if (rc < 0)
        return explain_no_perf(examination, rc);
    if (try_perf(0, -1, true) < 0)
        return tw_finding_limited(
            "run `sudo sysctl kernel.perf_event_paranoid=1`, or give tracewire-probes CAP_PERFMON",
            "this user can sample its own programs, but not kernel stacks or waits%s",
            way_around(examination));
    if (try_perf(-1, sched_getcpu(), true) < 0)
        return tw_finding_limited(
            "run `sudo sysctl kernel.perf_event_paranoid=0`, or give tracewire-probes CAP_PERFMON",
            "this user can sample its own programs, but not whole CPUs%s", way_around(examination));
    return tw_finding_ok("this user can sample programs, the kernel and whole CPUs");
}

/* ---- ptrace ---- */

/* One child seizes another, since Yama would let a parent do what `attach` may not. */
static int try_ptrace(void) {
    int lifeline[2];
    if (pipe2(lifeline, O_CLOEXEC) < 0)
        return -errno;
    signal(SIGCHLD, SIG_DFL);
    const pid_t target = fork();
    if (target == 0) {
        close(lifeline[1]);
        _exit(read(lifeline[0], &(char){0}, 1) < 0);
    }
    const pid_t tracer = target < 0 ? -1 : fork();
    if (tracer == 0)
        _exit(ptrace(PTRACE_SEIZE, target, NULL, NULL) < 0 ? errno : 0);
    int status;
    int rc = tracer < 0 || waitpid(tracer, &status, 0) < 0 ? -errno : 0;
    if (tracer > 0 && rc == 0)
        rc = WIFEXITED(status) ? -WEXITSTATUS(status) : -EPERM;
    close(lifeline[0]);
    close(lifeline[1]);
    if (target > 0)
        waitpid(target, NULL, 0);
    return rc;
}

struct tw_finding tw_check_ptrace(struct tw_examination *examination) {
    (void)examination;
    const int rc = try_ptrace();
    if (rc == 0)
        return tw_finding_ok(
            "this user can trace its running programs, as `tracewire attach` does");
    const long scope = read_number("/proc/sys/kernel/yama/ptrace_scope");
    if (rc == -EPERM && scope > 0)
        return tw_finding_limited(
            scope >= 3 ? "that lasts until the next boot; start the program with `tracewire "
                         "profile --in-process`"
                       : "attach with sudo, or run `sudo sysctl kernel.yama.ptrace_scope=0`",
            "kernel.yama.ptrace_scope is %ld, so this user cannot `tracewire attach`", scope);
    return tw_finding_limited("look for a seccomp, SELinux or AppArmor rule against it (in a "
                              "container: --cap-add SYS_PTRACE)",
                              "`tracewire attach` cannot work: %s", strerror(-rc));
}

/* ---- The clock ---- */

struct tw_finding tw_check_clock(struct tw_examination *examination) {
    (void)examination;
    const struct setting source = read_setting(CLOCK_SOURCES "current_clocksource");
    const struct tw_printable shown = tw_shown(source.text);
    if (!source.text[0])
        return tw_finding_limited(
            "mount sysfs at /sys",
            "it is unknown, so each event calls clock_gettime and costs more");
    if (strcmp(source.text, "tsc") == 0 || strcmp(source.text, "arch_sys_counter") == 0)
        return tw_finding_ok("%s, so events read the CPU's counter directly", shown.text);
    const bool has_tsc = strstr(
        tw_path_of(" %s ", read_setting(CLOCK_SOURCES "available_clocksource").text).text, " tsc ");
    return tw_finding_limited(
        has_tsc ? "run `echo tsc | sudo tee " CLOCK_SOURCES "current_clocksource`"
                : "see why the kernel offers no faster one with `sudo dmesg | grep -i clocksource`",
        "%s, so each event calls clock_gettime and costs more", shown.text);
}
