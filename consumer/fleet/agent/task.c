/* What tasks of every kind share: steps, clocks, reports and their end. */
#include <stdarg.h>
#include <stdio.h>

#include "consumer/fleet/agent/model.h"
#include "consumer/fleet/bus/jetstream/clock.h"

enum {
    FIRST_RETRY_MS = 50,
    MAX_DOUBLINGS = 7,
};

struct tw_session_name tw_task_session_name(const struct tw_agent *agent,
                                            const struct tw_task *task) {
    struct tw_session_name name;
    snprintf(name.text, sizeof name.text, "fleet-%s-%s", task->saved.job, agent->options.bus.host);
    return name;
}

static const char *title_of(const struct tw_task *task) {
    return task->saved.capture[0] ? task->saved.capture : task->saved.job;
}

void tw_task_enter(struct tw_agent *agent, struct tw_task *task, tracewire_FleetTask_Step step) {
    task->saved.step = step;
    task->due_ms = 0;
    task->n_failures = 0;
    task->obstacle[0] = '\0';
    agent->ledger.is_dirty = true;
}

void tw_task_note(struct tw_task *task, const char *format, ...) {
    char note[sizeof task->saved.detail], *detail = task->saved.detail;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    if (strstr(detail, note))
        return;
    const size_t used = strlen(detail);
    if (snprintf(detail + used, sizeof note - used, "%s%s", used ? "; " : "", note) < 0)
        detail[used] = '\0';
}

void tw_task_show(struct tw_task *task, uint32_t phase) {
    task->is_reported &= phase == task->phase;
    task->phase = phase;
}

static enum tw_log_level level_of(uint32_t outcome) {
    if (outcome == TW_PHASE(FAILED))
        return TW_LOG_ERROR;
    return outcome == TW_PHASE(REFUSED) ? TW_LOG_WARNING : TW_LOG_INFO;
}

void tw_task_end(struct tw_agent *agent, struct tw_task *task, uint32_t outcome,
                 const char *detail) {
    static const char *const words[] = {
        [TW_PHASE(DELIVERED)] = "delivered", [TW_PHASE(FAILED)] = "failed",
        [TW_PHASE(REFUSED)] = "refused",     [TW_PHASE(CANCELLED)] = "cancelled",
        [TW_PHASE(STOPPED)] = "stopped",     [TW_PHASE(IDLE)] = "idle"};
    if (detail)
        tw_task_note(task, "%s", detail);
    task->saved.outcome = outcome;
    tw_task_enter(agent, task, TW_STEP(ENDED));
    tw_task_show(task, outcome);
    tw_log_line(level_of(outcome), "%s: %s%s%s", title_of(task),
                outcome < TW_COUNT(words) && words[outcome] ? words[outcome] : "ended",
                task->saved.detail[0] ? ": " : "", task->saved.detail);
}

void tw_task_put_off(struct tw_agent *agent, struct tw_task *task, const struct tw_error *why) {
    task->due_ms =
        tw_monotonic_ms() + ((uint64_t)FIRST_RETRY_MS << TW_MIN(task->n_failures, MAX_DOUBLINGS));
    task->n_failures++;
    if (strcmp(task->obstacle, why->text) == 0 || agent->is_stopped)
        return;
    snprintf(task->obstacle, sizeof task->obstacle, "%s", why->text);
    task->is_reported = false;
    tw_log_line(TW_LOG_WARNING, "%s: waiting: %s", title_of(task), why->text);
}

bool tw_task_measure_clock(struct tw_agent *agent, struct tw_task *task) {
    tracewire_FleetTask *saved = &task->saved;
    struct tw_bus_clock clock;
    struct tw_error error;
    if (!agent->is_online || strcmp(saved->boot_id, agent->boot_id) != 0 ||
        !tw_agent_bus_worked(agent, tw_bus_measure_clock(agent->bus, &clock, &error), &error))
        return false;
    if (saved->clocks_count < TW_COUNT(saved->clocks))
        saved->clocks_count++;
    tracewire_FleetTask_Clock *last = &saved->clocks[saved->clocks_count - 1];
    *last = (tracewire_FleetTask_Clock){
        .boot_ns = clock.boot_ns, .fleet_ns = clock.fleet_ns, .error_ns = clock.error_ns};
    snprintf(last->server, sizeof last->server, "%s", clock.server);
    return true;
}

int64_t tw_task_ms_since_start(const struct tw_task *task) {
    const tracewire_FleetTask_Clock *clock = tw_task_latest_clock(task);
    const uint64_t now_ns = clock->fleet_ns + (tw_clock_ns(CLOCK_BOOTTIME) - clock->boot_ns);
    return (int64_t)(now_ns - task->saved.start_ns) / (int64_t)TW_NS_PER_MS;
}

/* A snapshot that never became part of an incident has nobody to tell. */
static void wind_up(struct tw_agent *agent, struct tw_task *task) {
    struct tw_error error;
    tw_task_show(task, task->saved.outcome);
    if (!task->is_reported && task->saved.capture[0])
        task->due_ms = TW_NEVER;
    else if (tw_uploader_release(agent, task, &error) == -ECONNREFUSED)
        tw_task_put_off(agent, task, &error);
    else
        task->is_forgotten = true;
}

void tw_task_advance(struct tw_agent *agent, struct tw_task *task) {
    if (task->saved.step == TW_STEP(ENDED))
        wind_up(agent, task);
    else if (task->saved.step == TW_STEP(SENDING))
        tw_uploader_advance(agent, task);
    else if (task->saved.kind == TW_KIND(RECORDING))
        tw_recording_advance(agent, task);
    else if (task->saved.kind == TW_KIND(STANDING))
        tw_standing_advance(agent, task);
    else
        tw_snapshot_advance(agent, task);
}

void tw_task_report(struct tw_agent *agent, struct tw_task *task) {
    const tracewire_FleetTask *saved = &task->saved;
    if (!agent->is_online || task->is_reported || task->phase == 0 || !saved->capture[0])
        return;
    const bool is_ended = saved->step == TW_STEP(ENDED);
    const char *detail = task->obstacle[0] && !is_ended ? task->obstacle : saved->detail;
    tracewire_FleetReport report = {.job = tw_span_of_text(saved->job),
                                    .detail = tw_span_of_text(detail[0] ? detail : NULL)};
    TW_SET(report, phase, (tracewire_FleetReport_Phase)task->phase);
    TW_SET(report, trace_bytes, saved->trace_bytes);
    TW_SET(report, uploaded_bytes,
           task->phase == TW_PHASE(DELIVERED) ? saved->trace_bytes
                                              : tw_uploader_progress(agent, task));
    struct tw_error error;
    const int rc = tw_bus_publish(
        agent->bus, tw_bus_address_of(TW_TOPIC_REPORT, agent->options.bus.host, saved->capture),
        TW_MESSAGE(tracewire_FleetReport, &report), NULL, &error);
    task->is_reported = tw_agent_bus_worked(agent, rc, &error);
    if (task->is_reported && is_ended && task->due_ms == TW_NEVER)
        task->due_ms = 0;
}
