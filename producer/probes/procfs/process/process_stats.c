/* linux.process_stats. Walks of /proc go a few milliseconds at a time, so that kernel events are
 * still drained on a machine with very many processes. */
#include <fcntl.h>

#include "common/base/clock.h"
#include "producer/probes/procfs/process/memory.h"
#include "producer/probes/procfs/process/names.h"
#include "producer/probes/procfs/process/task.h"
#include "producer/probes/procfs/procfs.h"
#include "producer/probes/procfs/settings.h"
#include "proto/perfetto/config/data_source_config.pb.h"

enum {
    SHORTEST_POLL_MS = 100,
    STEP_MS = 5,
    FIRST_STEP_MS = 50, /* whoever waits for the start may then let a process end at once */
    QUIRK_DISABLE_ON_DEMAND = 2,
};

struct process_stats {
    uv_timer_t timer;
    DIR *proc;
    struct tw_names *names;
    struct tw_memory *memory;
    bool scans_all, names_on_demand;
    uint32_t poll_ms, polls_per_cache;

    uint64_t n_polls, next_poll_ms;
    bool is_scan_due;
    bool is_scanning, is_polling; /* what the walk under way does */
};

static bool is_walking(const struct process_stats *stats) {
    return stats->is_scanning || stats->is_polling;
}

static void begin_walk(struct process_stats *stats, uint64_t now_ms) {
    stats->is_scanning = stats->is_scan_due;
    stats->is_scan_due = false;
    stats->is_polling = stats->poll_ms && now_ms >= stats->next_poll_ms;
    if (stats->is_polling) {
        stats->next_poll_ms =
            now_ms + stats->poll_ms - (now_ms - stats->next_poll_ms) % stats->poll_ms;
        if (stats->n_polls++ % stats->polls_per_cache == 0)
            tw_memory_forget(stats->memory);
    }
    rewinddir(stats->proc);
}

static void visit_next(struct process_stats *stats) {
    const int32_t pid = tw_task_next_id(stats->proc);
    if (pid < 0) {
        if (stats->is_polling)
            tw_memory_end_round(stats->memory);
        stats->is_scanning = stats->is_polling = false;
        return;
    }
    if (stats->is_scanning)
        tw_names_scan(stats->names, pid);
    struct tw_task task;
    if (stats->is_polling && tw_memory_sample(stats->memory, pid, &task))
        tw_names_meet(stats->names, &task);
}

/* In CPU time, so that a step goes as far on a busy machine. */
static void walk(struct process_stats *stats, uint64_t budget_ms) {
    const uint64_t began_ns = tw_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!is_walking(stats))
        begin_walk(stats, uv_now(stats->timer.loop));
    while (is_walking(stats) &&
           (tw_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) / TW_NS_PER_MS < budget_ms)
        visit_next(stats);
    tw_names_send(stats->names);
    tw_memory_send(stats->memory);
}

static void step(uv_timer_t *timer) {
    struct process_stats *const stats = timer->data;
    walk(stats, STEP_MS);
    uv_update_time(timer->loop);
    const uint64_t now_ms = uv_now(timer->loop);
    /* A timer of 0 ms would run again before the loop looks at anything else. */
    if (is_walking(stats) || stats->is_scan_due)
        uv_timer_start(timer, step, 1, 0);
    else if (stats->poll_ms)
        uv_timer_start(timer, step, TW_MAX(stats->next_poll_ms, now_ms + 1) - now_ms, 0);
}

static void free_stats(struct process_stats *stats) {
    tw_names_free(stats->names);
    tw_memory_free(stats->memory);
    tw_task_list_drop(&stats->proc);
    free(stats);
}

static void warn_of_limits(const struct tw_probe *probe, int proc_fd) {
    if (faccessat(proc_fd, "self", F_OK, 0) < 0)
        tw_probe_warn(probe, "/proc does not list the probes' own processes; mount procfs there");
    else if (faccessat(proc_fd, "1/stat", R_OK, AT_EACCESS) < 0)
        tw_probe_warn(probe, "other users' processes are left out: /proc is mounted with hidepid; "
                             "run the probes as root, or in the group of its gid option");
    if (tw_setting(probe, "record_process_dmabuf_rss"))
        tw_probe_warn(probe, "record_process_dmabuf_rss is not honoured: only Android's kernels "
                             "count it; remove it from the config");
}

static int start(struct tw_probe *probe, struct tw_error *error) {
    DIR *proc = opendir("/proc");
    if (!proc)
        return tw_error_set(error, -errno,
                            "not recorded: cannot open /proc: %s; mount procfs there",
                            strerror(errno));
    struct process_stats *const stats = calloc(1, sizeof *stats);
    if (!stats) {
        closedir(proc);
        return tw_error_no_memory(error);
    }
    stats->proc = proc;
    stats->names =
        tw_names_new(probe, dirfd(proc),
                     (struct tw_names_options){
                         .has_thread_names = tw_setting(probe, "record_thread_names"),
                         .has_start_times = tw_setting(probe, "record_process_age"),
                         .skips_main_threads = tw_setting(probe, "skip_main_thread_message")});
    stats->memory = tw_memory_new(
        probe, dirfd(proc),
        (struct tw_memory_options){.has_rollup = tw_setting(probe, "scan_smaps_rollup"),
                                   .has_runtime = tw_setting(probe, "record_process_runtime"),
                                   .has_files = tw_setting(probe, "resolve_process_fds")});
    if (!stats->names || !stats->memory) {
        free_stats(stats);
        return tw_error_no_memory(error);
    }
    stats->is_scan_due = stats->scans_all = tw_setting(probe, "scan_all_processes_on_start");
    stats->names_on_demand = !tw_setting_choices(probe, "quirks").has[QUIRK_DISABLE_ON_DEMAND];
    stats->poll_ms = tw_setting_period_ms(probe, "proc_stats_poll_ms", SHORTEST_POLL_MS);
    const uint32_t cache_ms = tw_setting(probe, "proc_stats_cache_ttl_ms");
    stats->polls_per_cache = stats->poll_ms ? TW_MAX(cache_ms / stats->poll_ms, 1) : 1;
    stats->next_poll_ms = uv_now(probe->loop);
    warn_of_limits(probe, dirfd(proc));

    uv_timer_init(probe->loop, &stats->timer);
    probe->state = stats->timer.data = stats;
    walk(stats, FIRST_STEP_MS);
    step(&stats->timer);
    return 0;
}

/* However short the session, it has every name and one whole poll. */
static void flush(struct tw_probe *probe) {
    struct process_stats *const stats = probe->state;
    while (is_walking(stats) || stats->is_scan_due)
        walk(stats, UINT64_MAX);
}

static void clear_state(struct tw_probe *probe) {
    struct process_stats *const stats = probe->state;
    tw_names_forget(stats->names);
    tw_memory_forget(stats->memory);
    stats->is_scan_due = stats->scans_all;
    step(&stats->timer);
}

static void meet_tasks(struct tw_probe *probe, const struct tw_task *tasks, size_t n_tasks) {
    struct process_stats *const stats = probe->state;
    for (size_t i = 0; i < n_tasks && stats->names_on_demand; i++)
        tw_names_meet(stats->names, &tasks[i]);
    tw_names_send(stats->names);
}

static void on_closed(uv_handle_t *timer) {
    free_stats(timer->data);
}

static void stop(struct tw_probe *probe) {
    struct process_stats *const stats = probe->state;
    uv_close((uv_handle_t *)&stats->timer, on_closed);
}

const struct tw_probe_type tw_process_stats_probe = {
    .name = "linux.process_stats",
    .config_field = perfetto_DataSourceConfig_process_stats_config_tag,
    .start = start,
    .flush = flush,
    .clear_state = clear_state,
    .stop = stop,
    .meet_tasks = meet_tasks,
};
