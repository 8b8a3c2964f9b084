#include "producer/probes/perf/refusal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/text/text.h"
#include "producer/probes/kernel/scan.h"

#define GRANT "give tracewire-probes CAP_PERFMON"

int tw_perf_setting(const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/sys/kernel/perf_event_%s", name);
    TW_AUTO_BYTES struct tw_bytes text = {0};
    tw_scan_read_at(AT_FDCWD, path, TW_KIB, &text);
    return (int)tw_scan_number_in(tw_bytes_span(&text));
}

/* Capabilities count only in the first user namespace, which alone maps every id. */
static bool has_capability(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    TW_AUTO_BYTES struct tw_bytes text = {0};
    const bool has_map = tw_scan_read_at(AT_FDCWD, "/proc/self/uid_map", TW_KIB, &text) == 0;
    struct tw_span map = tw_bytes_span(&text);
    tw_scan_skip(&map, 2);
    return (!has_map || tw_scan_number(&map) == UINT32_MAX) &&
           (sets[CAP_TO_INDEX(CAP_PERFMON)].effective & CAP_TO_MASK(CAP_PERFMON) ||
            sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN));
}

void tw_refusal_investigate(struct tw_refusal *refusal) {
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    refusal->max_open_files = files.rlim_cur;
    refusal->paranoid = tw_perf_setting("paranoid");
    refusal->max_frequency_hz = (uint64_t)tw_perf_setting("max_sample_rate");
    refusal->has_capability = has_capability();
    refusal->has_seccomp = prctl(PR_GET_SECCOMP) > 0;
    refusal->uid = refusal->target_uid = getuid();

    /* The files of a guarded process are root's. */
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", refusal->tid);
    TW_AUTO_BYTES struct tw_bytes status = {0};
    struct stat file;
    if (tw_scan_read_at(AT_FDCWD, path, 4 * TW_KIB, &status) < 0 || stat(path, &file) < 0)
        return;
    refusal->target_uid = (uint32_t)tw_scan_number_in(tw_scan_value(tw_bytes_span(&status), "Uid"));
    refusal->is_target_guarded = file.st_uid != refusal->target_uid;
}

static int explain_denial(const struct tw_refusal *facts, struct tw_error *error) {
    static const char *const needs[] = {"reading a tracepoint's fields",
                                        "sampling whole CPUs rather than a pid or tid",
                                        "sampling in the kernel", "sampling your own processes"};
    const int needed = facts->needs_raw_tracepoint ? -1
                       : facts->tid < 0            ? 0
                       : facts->needs_kernel       ? 1
                                                   : 2;
    const bool is_too_paranoid = !facts->has_capability && facts->paranoid > needed;
    /* The setting answers EACCES, but for the fields of a tracepoint. */
    if (facts->has_seccomp && facts->code != -EACCES && !(is_too_paranoid && needed < 0))
        return tw_error_set(error, facts->code,
                            "a seccomp filter blocks perf_event_open; allow that call, which in a "
                            "container takes --cap-add PERFMON");
    if (!facts->has_capability && facts->target_uid != facts->uid)
        return tw_error_set(error, facts->code,
                            "process %d belongs to user %u, and user %u lacks CAP_PERFMON; record "
                            "as its user, or " GRANT " and CAP_SYS_PTRACE",
                            facts->tid, facts->target_uid, facts->uid);
    if (is_too_paranoid)
        return tw_error_set(
            error, facts->code,
            "kernel.perf_event_paranoid is %d, and without CAP_PERFMON %s needs %d "
            "or less; as root, run 'sysctl kernel.perf_event_paranoid=%d', or " GRANT,
            facts->paranoid, needs[needed + 1], needed, needed);
    if (!facts->has_capability && facts->is_target_guarded)
        return tw_error_set(
            error, facts->code,
            "process %d is set-uid or not dumpable, and user %u lacks CAP_PERFMON; " GRANT
            " and CAP_SYS_PTRACE",
            facts->tid, facts->uid);
    return tw_error_set(
        error, facts->code,
        "perf_event_open is denied although kernel.perf_event_paranoid (%d) and our "
        "capabilities allow it; the target may hold capabilities that we lack, or "
        "else see the audit log for SELinux, AppArmor or lockdown",
        facts->paranoid);
}

int tw_refusal_explain(const struct tw_refusal *refusal, struct tw_error *error) {
    const int code = refusal->code;
    const struct tw_printable name = tw_printable(tw_span_of_text(refusal->counter->name));
    const bool is_hardware = refusal->counter->type != PERF_TYPE_SOFTWARE &&
                             refusal->counter->type != PERF_TYPE_TRACEPOINT;
    if (code == -EACCES || code == -EPERM || (code == -ENOSYS && refusal->has_seccomp))
        return explain_denial(refusal, error);
    if (code == -ENOSYS)
        return tw_error_set(error, code,
                            "this kernel cannot sample; build it with CONFIG_PERF_EVENTS");
    if (code == -ESRCH)
        return tw_error_set(error, code,
                            "there is no process or thread %d; check the id with ps, in the pid "
                            "namespace of tracewire-probes",
                            refusal->tid);
    if (code == -EMFILE || code == -ENFILE)
        return tw_error_set(
            error, code,
            "sampling takes a descriptor for each event, thread and CPU, and %" PRIu64
            " are allowed; raise 'ulimit -n', or choose fewer threads or CPUs",
            refusal->max_open_files);
    if (code == -EINVAL && refusal->frequency_hz > refusal->max_frequency_hz)
        return tw_error_set(error, code,
                            "%" PRIu64
                            " Hz is above kernel.perf_event_max_sample_rate, which is %" PRIu64
                            "; sample less often, or raise that with sysctl",
                            refusal->frequency_hz, refusal->max_frequency_hz);
    if (is_hardware && (code == -ENOENT || code == -ENODEV || code == -EOPNOTSUPP))
        return tw_error_set(error, code,
                            "this machine has no hardware counter '%s' to sample, as is usual in a "
                            "virtual one; use a timer, or a software counter such as page-faults",
                            name.text);
    if (code == -EINVAL && refusal->needs_inherited_counters)
        return tw_error_set(error, code,
                            "counter values for a pid's threads need Linux 6.12 or later; choose "
                            "the program by its command line instead");
    return tw_error_set(error, code,
                        "the kernel refuses the event '%s': %s; check its settings, or ask for "
                        "fewer counters at once",
                        name.text, strerror(-code));
}
