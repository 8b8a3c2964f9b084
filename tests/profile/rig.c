#include "tests/profile/rig.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>

void tw_require_sampling(void) {
    struct perf_event_attr timer = {.size = sizeof timer,
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .exclude_kernel = true};
    TW_AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &timer, 0, -1, -1, 0);
    if (fd < 0)
        tw_test_skip("perf events");
}

const char *tw_as_plain_user(void) {
    if (strcmp(tw_run_ok("cat /proc/sys/kernel/perf_event_paranoid"), "2\n") != 0)
        tw_test_skip("a perf_event_paranoid of 2");
    if (geteuid() != 0)
        return "";
    const char *prefix = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    tw_run_ok("chmod o+x .. && chmod -R a+rwX .");
    if (tw_run("%s sh -c 'tracewire --version'", prefix).status != 0)
        tw_test_skip("a build folder that other users can read");
    return prefix;
}

const json_t *tw_profile_of(const char *trace) {
    const json_t *profiles = json_object_get(tw_run_report(trace).json, "profiles");
    ck_assert_uint_eq(json_array_size(profiles), 1);
    return json_array_get(profiles, 0);
}

const json_t *tw_profile_row(const json_t *profile, const char *table, const char *name) {
    const json_t *rows = json_object_get(profile, table);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (strcmp(json_string_value(json_object_get(row, "name")), name) == 0)
            return row;
    }
    return NULL;
}

double tw_samples_under(const json_t *profile, const char *function) {
    const json_t *row = tw_profile_row(profile, "functions", function);
    return row ? (double)tw_json_number(row, "total_samples") : 0;
}

struct tw_process tw_start_profile(const char *prefix, pid_t pid, const char *flags) {
    const struct tw_process cli =
        tw_spawn("exec %s tracewire profile -p %d %s", prefix, pid, flags);
    TW_WAIT_UNTIL(tw_has_printed(cli, "Sampling to") || tw_has_printed(cli, "did not start"));
    return cli;
}

struct tw_process tw_start_work(const char *prefix, const char *times) {
    const struct tw_process work = tw_spawn("exec %s profile_work %s wait", prefix, times);
    TW_WAIT_UNTIL(tw_has_printed(work, "ready"));
    return work;
}
