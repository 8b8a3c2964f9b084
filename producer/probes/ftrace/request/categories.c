#include "producer/probes/ftrace/request/categories.h"

#include "common/base/util.h"

#define EVENTS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct {
    const char *name;
    const char *const *events;
} categories[] = {
    {"binder_driver", EVENTS("binder/binder_transaction", "binder/binder_transaction_received",
                             "binder/binder_transaction_alloc_buf", "binder/binder_set_priority")},
    {"binder_lock", EVENTS("binder/binder_lock", "binder/binder_locked", "binder/binder_unlock")},
    {"disk", EVENTS("block/block_bio_queue", "block/block_bio_complete", "ext4/ext4_da_write_begin",
                    "ext4/ext4_da_write_end", "ext4/ext4_sync_file_*", "f2fs/f2fs_iostat*",
                    "f2fs/f2fs_sync_file_*", "f2fs/f2fs_write_begin", "f2fs/f2fs_write_end",
                    "ufs/ufshcd_command")},
    {"freq", EVENTS("power/cpu_frequency", "power/cpu_frequency_limits", "power/gpu_frequency",
                    "power/suspend_resume", "power/clock_*", "clk/clk_enable", "clk/clk_disable",
                    "clk/clk_set_rate", "cpuhp/cpuhp_enter", "cpuhp/cpuhp_exit")},
    {"i2c", EVENTS("i2c/*", "smbus/*")},
    {"idle", EVENTS("power/cpu_idle")},
    {"irq", EVENTS("irq/*", "ipi/ipi_raise", "ipi/ipi_entry", "ipi/ipi_exit")},
    {"irqoff", EVENTS("preemptirq/irq_*")},
    {"memory", EVENTS("kmem/rss_stat", "gpu_mem/gpu_mem_total")},
    {"memreclaim", EVENTS("vmscan/mm_vmscan_direct_reclaim_*", "vmscan/mm_vmscan_kswapd_wake",
                          "vmscan/mm_vmscan_kswapd_sleep")},
    {"mmc", EVENTS("mmc/*")},
    {"pagecache", EVENTS("filemap/mm_filemap_add_to_page_cache",
                         "filemap/mm_filemap_delete_from_page_cache", "filemap/*_wb_err")},
    {"preemptoff", EVENTS("preemptirq/preempt_*")},
    {"regulators", EVENTS("regulator/*")},
    {"sched", EVENTS("sched/sched_switch", "sched/sched_waking", "sched/sched_blocked_reason",
                     "sched/sched_pi_setprio", "sched/sched_process_exit", "task/task_newtask",
                     "task/task_rename", "oom/oom_score_adj_update", "cgroup/cgroup_attach_task",
                     "cgroup/cgroup_transfer_tasks", "cgroup/cgroup_*dir", "cgroup/cgroup_re*",
                     "cgroup/cgroup_*_root")},
    {"sync", EVENTS("dma_fence/*")},
    {"thermal", EVENTS("thermal/thermal_temperature", "thermal/cdev_update")},
    {"workq", EVENTS("workqueue/*")},
};

const char *const *tw_category_events(struct tw_span category) {
    for (size_t i = 0; i < TW_COUNT(categories); i++)
        if (tw_span_is(category, categories[i].name))
            return categories[i].events;
    return NULL;
}
