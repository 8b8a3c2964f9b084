/* linux.sys_stats. Each family has its own period, and those that are due together share a packet.
 */
#include "producer/probes/procfs/batch.h"
#include "producer/probes/procfs/procfs.h"
#include "producer/probes/procfs/system/counters.h"
#include "proto/perfetto/config/data_source_config.pb.h"

enum {
    PACKET_SYS_STATS = 7,
    STATS_END_TIME = 9,
    SHORTEST_PERIOD_MS = 10,
};

struct family {
    struct tw_counters counters;
    uint64_t period_ms, due_ms;
};

struct sys_stats {
    uv_timer_t timer;
    struct tw_batch batch;
    struct tw_bytes text;
    size_t n_families;
    struct family families[TW_N_COUNTER_FORMATS];
};

/* Samples that are overdue are not made up for, and the later ones keep to their beat. */
static void sample(uv_timer_t *timer) {
    struct sys_stats *const stats = timer->data;
    const uint64_t now_ms = uv_now(timer->loop);
    uint64_t next_ms = UINT64_MAX;
    struct tw_bytes *const out = tw_batch_begin(&stats->batch);
    for (struct family *each = stats->families; each < stats->families + stats->n_families;
         each++) {
        if (now_ms >= each->due_ms) {
            tw_counters_sample(&each->counters, &stats->text, out);
            each->due_ms = now_ms + each->period_ms - (now_ms - each->due_ms) % each->period_ms;
        }
        next_ms = TW_MIN(next_ms, each->due_ms);
    }
    tw_batch_send(&stats->batch);
    if (stats->n_families > 0)
        uv_timer_start(timer, sample, next_ms - now_ms, 0);
}

static void add_family(const struct tw_probe *probe, struct sys_stats *stats,
                       const struct tw_counter_format *format, uint32_t period_ms) {
    struct family *const family = &stats->families[stats->n_families];
    struct tw_error error;
    if (tw_counters_open(&family->counters, format, "", &error) < 0) {
        tw_probe_warn(probe, "%s", error.text);
        return;
    }
    if (format->list_setting)
        family->counters.choices = tw_setting_choices(probe, format->list_setting);
    family->period_ms = period_ms;
    family->due_ms = uv_now(probe->loop);
    stats->n_families++;
}

static int start(struct tw_probe *probe, struct tw_error *error) {
    struct sys_stats *const stats = calloc(1, sizeof *stats);
    if (!stats)
        return tw_error_no_memory(error);
    bool has_period = false;
    for (size_t i = 0; i < TW_N_COUNTER_FORMATS; i++) {
        const struct tw_counter_format *const format = &tw_counter_formats[i];
        const uint32_t period_ms =
            tw_setting_period_ms(probe, format->period_setting, SHORTEST_PERIOD_MS);
        has_period |= period_ms > 0;
        if (period_ms > 0)
            add_family(probe, stats, format, period_ms);
        else if (format->list_setting && !tw_setting_choices(probe, format->list_setting).is_empty)
            tw_probe_warn(probe, "%s records nothing without a period; set %s",
                          format->list_setting, format->period_setting);
    }
    if (!has_period)
        tw_probe_warn(probe, "nothing is recorded without a period; set one, as in "
                             "sys_stats_config { meminfo_period_ms: 1000 }");
    stats->batch = (struct tw_batch){
        .probe = probe, .packet_field = PACKET_SYS_STATS, .end_time_field = STATS_END_TIME};
    uv_timer_init(probe->loop, &stats->timer);
    probe->state = stats->timer.data = stats;
    sample(&stats->timer);
    return 0;
}

static void on_closed(uv_handle_t *timer) {
    struct sys_stats *const stats = timer->data;
    for (size_t i = 0; i < stats->n_families; i++)
        tw_counters_close(&stats->families[i].counters);
    tw_bytes_deinit(&stats->batch.fields);
    tw_bytes_deinit(&stats->text);
    free(stats);
}

static void stop(struct tw_probe *probe) {
    struct sys_stats *const stats = probe->state;
    uv_close((uv_handle_t *)&stats->timer, on_closed);
}

const struct tw_probe_type tw_sys_stats_probe = {
    .name = "linux.sys_stats",
    .config_field = perfetto_DataSourceConfig_sys_stats_config_tag,
    .start = start,
    .stop = stop,
};
