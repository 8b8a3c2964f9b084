/* A standing recorder. The daemon's flight recorder answers local triggers by itself, even while
 * the agent is down or cut off; the agent finds those snapshots in the catalog, and makes tasks of
 * them. */
#include <stdio.h>

#include "common/base/checksum.h"
#include "common/wire/reader.h"
#include "consumer/fleet/agent/model.h"
#include "consumer/fleet/incident.h"
#include "consumer/fleet/selector.h"
#include "proto/tracewire/config.pb.h"

enum {
    TRIGGER_WATCH_MS = 250,
    STORING_MS = 1000, /* allowed for flushing and writing a snapshot */
};

static bool is_selected(const struct tw_agent *agent, const struct tw_task *task) {
    const struct tw_agent_options *options = &agent->options;
    const tracewire_FleetSelector *selector = &task->order.selector;
    return tw_selector_matches(selector, options->bus.host, options->labels, options->n_labels) &&
           tw_selector_draws(selector, task->saved.job, options->bus.host);
}

/* The catalog has only the time of storing, so this errs on the early side. 0 if it is unknown, or
 * if the job's snapshots are of whole rings. */
static uint64_t trigger_boot_ns(const struct tw_task *standing,
                                const struct tw_daemon_trace *trace) {
    const struct tw_span recorder = tw_config_recorder(standing->order.trace_config);
    if (!tw_wire_find(recorder, tracewire_SessionOptions_FlightRecorder_before_ms_tag).value)
        return 0;
    const uint32_t after_ms =
        (uint32_t)tw_wire_find(recorder, tracewire_SessionOptions_FlightRecorder_after_ms_tag)
            .value;
    const uint64_t delay_ns = ((uint64_t)after_ms + STORING_MS) * TW_NS_PER_MS;
    return trace->stored_boot_ns - TW_MIN(delay_ns, trace->stored_boot_ns);
}

/* Returns 1 if it found one, and may have more. */
static int adopt_triggered(struct tw_agent *agent, struct tw_task *standing,
                           struct tw_error *error) {
    struct tw_daemon_trace trace;
    const int rc = tw_daemon_next_triggered(&agent->daemon, standing->saved.session_id,
                                            standing->saved.trace_id, &trace, error);
    if (rc < 0 || trace.id == 0)
        return rc;
    tracewire_FleetTask saved = standing->saved; /* for its boot, and if that is over its clocks */
    saved.kind = TW_KIND(SNAPSHOT);
    saved.step = TW_STEP(RAISING);
    saved.capture[0] = '\0';
    saved.order = (struct tw_span){0};
    saved.trace_id = trace.id;
    saved.trace_bytes = trace.bytes;
    saved.trigger_boot_ns = trigger_boot_ns(standing, &trace);
    memcpy(saved.trigger, trace.trigger, sizeof saved.trigger);
    if (strcmp(saved.boot_id, agent->boot_id) == 0)
        saved.clocks_count = 0;
    if (!tw_ledger_add(&agent->ledger, &saved))
        return tw_error_no_memory(error);
    tw_daemon_pin(&agent->daemon, trace.session_id, trace.id);
    standing->saved.trace_id = trace.id;
    return 1;
}

static int look_for_triggers(struct tw_agent *agent, struct tw_task *task,
                             const struct tw_daemon_session *session, struct tw_error *error) {
    if (!task->order.spreads_triggers || session->id != task->saved.session_id ||
        session->n_traces_ever == task->n_traces_seen)
        return 0;
    int rc;
    while ((rc = adopt_triggered(agent, task, error)) == 1)
        continue;
    if (rc == 0)
        task->n_traces_seen = session->n_traces_ever;
    return rc;
}

static void settle_in(struct tw_agent *agent, struct tw_task *task, int64_t session_id) {
    if (task->saved.session_id != session_id)
        task->saved.trace_id = 0;
    task->saved.session_id = session_id;
    task->saved.clocks_count = 0;
    task->n_traces_seen = 0;
    memcpy(task->saved.boot_id, agent->boot_id, sizeof agent->boot_id);
    tw_task_measure_clock(agent, task);
    tw_task_enter(agent, task, TW_STEP(RUNNING));
    tw_log_line(TW_LOG_INFO, "%s: recording", task->saved.job);
    agent->announcement_due_ms = 0;
}

static int start(struct tw_agent *agent, struct tw_task *task, const struct tw_permit *permit,
                 struct tw_error *error) {
    task->saved.config_checksum = tw_checksum(tw_bytes_span(&permit->config));
    task->saved.detail[0] = '\0';
    if (permit->changes.size > 0)
        tw_task_note(task, "%s", (const char *)permit->changes.data);
    if (task->saved.step != TW_STEP(STARTING))
        tw_task_enter(agent, task, TW_STEP(STARTING));
    const int rc = tw_ledger_save(&agent->ledger, error);
    return rc < 0 ? rc
                  : tw_daemon_start(&agent->daemon, tw_task_session_name(agent, task).text,
                                    tw_bytes_span(&permit->config), error);
}

/* A lost ledger started it. Its ring is kept, and its earlier triggers are not raised again. */
static int take_up(struct tw_agent *agent, struct tw_task *task, const struct tw_permit *permit,
                   int64_t session_id, struct tw_error *error) {
    struct tw_daemon_trace trace = {0};
    int64_t last_id;
    do {
        last_id = trace.id;
        const int rc = tw_daemon_next_triggered(&agent->daemon, session_id, last_id, &trace, error);
        if (rc < 0)
            return rc;
    } while (trace.id != 0);
    task->saved.session_id = session_id;
    task->saved.trace_id = last_id;
    task->saved.config_checksum = tw_checksum(tw_bytes_span(&permit->config));
    return 0;
}

/* Starts it again whenever it is gone, as after a reboot, or the policy has changed. */
static int keep_running(struct tw_agent *agent, struct tw_task *task,
                        const struct tw_permit *permit, struct tw_error *error) {
    const struct tw_session_name name = tw_task_session_name(agent, task);
    struct tw_daemon_session session = {0};
    int rc = tw_daemon_find(&agent->daemon, name.text, &session, error);
    if (rc == 0)
        rc = look_for_triggers(agent, task, &session, error);
    if (session.is_live && task->saved.step == TW_STEP(WAITING) && task->saved.session_id == 0)
        rc = take_up(agent, task, permit, session.id, error);
    if (rc == 0 && (!session.is_live ||
                    task->saved.config_checksum != tw_checksum(tw_bytes_span(&permit->config)))) {
        rc = session.is_live ? tw_daemon_stop(&agent->daemon, name.text, error) : 0;
        if (rc == 0)
            rc = start(agent, task, permit, error);
        if (rc == 0)
            rc = tw_daemon_find(&agent->daemon, name.text, &session, error);
    }
    if (rc < 0)
        return rc;
    if (task->saved.step != TW_STEP(RUNNING) || strcmp(task->saved.boot_id, agent->boot_id) != 0)
        settle_in(agent, task, session.id);
    task->obstacle[0] = '\0';
    task->n_failures = 0;
    tw_task_show(task, TW_PHASE(RECORDING));
    task->due_ms =
        tw_monotonic_ms() + TW_MIN(agent->options.announce_every_ms,
                                   task->order.spreads_triggers ? TRIGGER_WATCH_MS : UINT32_MAX);
    return 0;
}

/* Returns whether it is not running. */
static bool halt(struct tw_agent *agent, struct tw_task *task) {
    struct tw_error error;
    const bool was_started = task->saved.step != TW_STEP(WAITING);
    if (!was_started && !task->saved.is_history) /* or else a lost ledger may have started it */
        return true;
    if (tw_daemon_stop(&agent->daemon, tw_task_session_name(agent, task).text, &error) == -EAGAIN) {
        tw_task_put_off(agent, task, &error);
        return false;
    }
    tw_task_enter(agent, task, TW_STEP(WAITING));
    if (was_started) {
        tw_task_show(task, TW_PHASE(STOPPED));
        agent->announcement_due_ms = 0;
    }
    return true;
}

void tw_standing_advance(struct tw_agent *agent, struct tw_task *task) {
    TW_AUTO(tw_permit_deinit) struct tw_permit permit = {0};
    struct tw_error error;
    int rc = 0;
    if (task->saved.outcome != 0) {
        if (!halt(agent, task))
            return;
        if (task->phase != 0)
            tw_task_end(agent, task, task->saved.outcome, NULL);
        else
            task->is_forgotten = true;
    } else if (!is_selected(agent, task) ||
               (rc = tw_policy_apply(&agent->options.policy, task->order.trace_config, 0, &permit,
                                     &error)) < 0) {
        if (!halt(agent, task))
            return;
        task->due_ms = TW_NEVER;
        if (rc < 0) {
            snprintf(task->obstacle, sizeof task->obstacle, "%s", error.text);
            tw_task_show(task, rc == -EPERM ? TW_PHASE(REFUSED) : TW_PHASE(FAILED));
            tw_log_line(TW_LOG_WARNING, "%s: refused: %s", task->saved.job, error.text);
        }
    } else if (keep_running(agent, task, &permit, &error) < 0) {
        tw_task_show(task, TW_PHASE(FAILED));
        tw_task_put_off(agent, task, &error);
    }
}
