#include "consumer/cli/config/system.h"

#include "common/sampling/fields.h"
#include "common/wire/writer.h"
#include "consumer/cli/support/fields.h"

enum {
    SOURCE_PROCESS_STATS_CONFIG = 103,
    PROCESS_SCAN_AT_START = 2,
    PROCESS_THREAD_NAMES = 3,
    PROCESS_POLL_MS = 4,

    SOURCE_SYS_STATS_CONFIG = 104,
    SYS_MEMINFO_PERIOD_MS = 1,

    SOURCE_SYSTEM_INFO_CONFIG = 119,

    PROCESS_MEMORY_PERIOD_MS = 1000,
    SYSTEM_PERIOD_MS = 250,
};

/* With these a process has a name even if it is gone before /proc can be read, and an end. */
static const char *const lifetime_events[] = {"task/task_newtask", "task/task_rename",
                                              "sched/sched_process_exit",
                                              "sched/sched_process_free", NULL};

/* Every kernel with tracing has these, whether or not its hardware makes them fire. */
static const char *const preset_events[] = {"sched/sched_switch",
                                            "sched/sched_waking",
                                            "sched/sched_wakeup_new",
                                            "power/cpu_frequency",
                                            "power/cpu_idle",
                                            "power/suspend_resume",
                                            NULL};

static void add_events(struct tw_bytes *block, const char *const *events) {
    for (; *events; events++) {
        bool is_there = false;
        TW_FOR_EACH_FIELD(event, tw_bytes_span(block), TW_FTRACE_EVENTS)
            is_there |= tw_span_is(event, *events);
        if (!is_there)
            tw_wire_put_bytes(block, TW_FTRACE_EVENTS, tw_span_of_text(*events));
    }
}

/* Beside any other event they would make a success of a recording that lacks all it asked for. Our
 * probes name short-lived processes in any case. */
static bool needs_lifetimes(struct tw_span block) {
    TW_FOR_EACH_FIELD(event, block, TW_FTRACE_EVENTS)
        if (tw_span_is(event, "sched/sched_switch") || tw_span_is(event, "sched/sched_waking") ||
            tw_span_is(event, "sched/*"))
            return true;
    return false;
}

static void put_ftrace(struct tw_bytes *out, const struct tw_config_request *request) {
    TW_AUTO_BYTES struct tw_bytes block = {0};
    tw_bytes_append(&block, request->ftrace_events.data, request->ftrace_events.size);
    if (request->wants_system)
        add_events(&block, preset_events);
    if (needs_lifetimes(tw_bytes_span(&block)))
        add_events(&block, lifetime_events);
    tw_config_put_source(out, "linux.ftrace", TW_SOURCE_FTRACE_CONFIG, &block);
}

static void put_sampler(struct tw_bytes *out, const struct tw_config_request *request) {
    TW_AUTO_BYTES struct tw_bytes block = {0};
    tw_wire_put_bytes(&block, TW_SAMPLER_SAMPLE, tw_bytes_span(&request->sample_form));
    tw_bytes_append(&block, request->sampler.data, request->sampler.size);
    if (request->samples_in_process) {
        tw_config_put_source(out, TW_AGENT_SOURCE, TW_SOURCE_SAMPLER_CONFIG, &block);
        return;
    }
    if (request->sampled_pid) {
        const size_t filter = tw_wire_begin(&block, TW_SAMPLER_FILTER);
        tw_wire_put_varint(&block, TW_SAMPLER_FILTER_PID, (uint64_t)request->sampled_pid);
        tw_wire_end(&block, filter);
    }
    if (request->samples_from_exec)
        tw_wire_put_varint(&block, TW_SAMPLER_START_AT_EXEC, true);
    tw_config_put_source(out, TW_SAMPLER_SOURCE, TW_SOURCE_SAMPLER_CONFIG, &block);
}

static void put_unless_there(struct tw_bytes *out, struct tw_span base, const char *name,
                             uint32_t block_field, const struct tw_bytes *block) {
    if (!tw_config_has_source(base, tw_span_of_text(name)))
        tw_config_put_source(out, name, block_field, block);
}

void tw_config_put_system(struct tw_bytes *out, struct tw_span base,
                          const struct tw_config_request *request) {
    if (tw_request_wants_kernel(request))
        put_ftrace(out, request);
    if (tw_request_wants_samples(request))
        put_sampler(out, request);
    if (request->samples_in_process && !tw_request_wants_kernel(request))
        return; /* the agent names its own process and threads */

    TW_AUTO_BYTES struct tw_bytes processes = {0};
    if (tw_request_wants_kernel(request)) /* the sampler has those that it meets named */
        tw_wire_put_varint(&processes, PROCESS_SCAN_AT_START, true);
    tw_wire_put_varint(&processes, PROCESS_THREAD_NAMES, true);
    if (request->wants_system)
        tw_wire_put_varint(&processes, PROCESS_POLL_MS, PROCESS_MEMORY_PERIOD_MS);
    put_unless_there(out, base, "linux.process_stats", SOURCE_PROCESS_STATS_CONFIG, &processes);
    if (!request->wants_system)
        return;

    TW_AUTO_BYTES struct tw_bytes counters = {0};
    tw_wire_put_varint(&counters, SYS_MEMINFO_PERIOD_MS, SYSTEM_PERIOD_MS);
    put_unless_there(out, base, "linux.sys_stats", SOURCE_SYS_STATS_CONFIG, &counters);
    put_unless_there(out, base, "linux.system_info", SOURCE_SYSTEM_INFO_CONFIG,
                     &(struct tw_bytes){0});
}
