/* A job that records once. The daemon ends and stores the session by itself, so the limit on its
 * duration holds even if the agent dies. The session's name comes from the job's id, and so the
 * catalog shows whether the job has run, however often its order is seen. */
#include <stdio.h>

#include "common/text/units.h"
#include "consumer/fleet/agent/model.h"

enum {
    LEAST_GRACE_MS = 10000, /* how late a host may begin, if the job is shorter than this */
    NOTABLE_DELAY_MS = 1000,
    WATCH_MS = 1000,
    ENDING_WATCH_MS = 20,
};

static bool is_overdue(const struct tw_task *task) {
    const int64_t late_ms = tw_task_ms_since_start(task);
    const uint64_t grace_ms = task->saved.is_history ? 0 : LEAST_GRACE_MS;
    return late_ms > 0 && (uint64_t)late_ms > TW_MAX(task->order.duration_ms, grace_ms);
}

static void miss(struct tw_agent *agent, struct tw_task *task) {
    if (task->saved.is_history)
        task->is_forgotten = true;
    else
        tw_task_end(agent, task, TW_PHASE(FAILED),
                    task->obstacle[0] ? task->obstacle
                                      : "the job's time was over when the agent learnt of it; it "
                                        "was down or cut off");
}

static bool get_permit(struct tw_agent *agent, struct tw_task *task, struct tw_permit *permit) {
    const tracewire_FleetOrder *order = &task->order;
    struct tw_error error;
    const int rc = order->duration_ms == 0 || order->duration_ms > UINT32_MAX
                       ? tw_error_set(&error, -EINVAL, "the job needs a duration, of under 49 days")
                       : tw_policy_apply(&agent->options.policy, order->trace_config,
                                         (uint32_t)order->duration_ms, permit, &error);
    if (rc < 0)
        tw_task_end(agent, task, rc == -EPERM ? TW_PHASE(REFUSED) : TW_PHASE(FAILED), error.text);
    else if (permit->changes.size > 0)
        tw_task_note(task, "%s", (const char *)permit->changes.data);
    return rc == 0;
}

static void start(struct tw_agent *agent, struct tw_task *task, const struct tw_permit *permit) {
    struct tw_error error;
    if (task->saved.step != TW_STEP(STARTING))
        tw_task_enter(agent, task, TW_STEP(STARTING));
    if (tw_ledger_save(&agent->ledger, &error) < 0) {
        tw_task_put_off(agent, task, &error);
        return;
    }
    const int64_t late_ms = tw_task_ms_since_start(task);
    if (late_ms >= NOTABLE_DELAY_MS)
        tw_task_note(task, "began %s late",
                     tw_format_duration((uint64_t)late_ms * TW_NS_PER_MS).text);
    task->saved.end_boot_ns = tw_clock_ns(CLOCK_BOOTTIME) + permit->duration_ms * TW_NS_PER_MS;
    const int rc = tw_daemon_start(&agent->daemon, tw_task_session_name(agent, task).text,
                                   tw_bytes_span(&permit->config), &error);
    if (rc == -EAGAIN) {
        tw_task_put_off(agent, task, &error);
    } else if (rc < 0) {
        tw_task_end(agent, task, TW_PHASE(FAILED), error.text);
    } else {
        tw_log_line(TW_LOG_INFO, "%s: recording", task->saved.job);
        tw_task_enter(agent, task, TW_STEP(RUNNING));
        tw_task_show(task, TW_PHASE(RECORDING));
    }
}

static void start_when_due(struct tw_agent *agent, struct tw_task *task) {
    TW_AUTO(tw_permit_deinit) struct tw_permit permit = {0};
    if (!get_permit(agent, task, &permit))
        return;
    const int64_t late_ms = tw_task_ms_since_start(task);
    if (late_ms >= 0) {
        start(agent, task, &permit);
    } else {
        tw_task_show(task, TW_PHASE(ACCEPTED));
        task->due_ms = tw_monotonic_ms() + (uint64_t)-late_ms;
    }
}

static bool knows_time(struct tw_agent *agent, struct tw_task *task) {
    if (strcmp(task->saved.boot_id, agent->boot_id) != 0) {
        memcpy(task->saved.boot_id, agent->boot_id, sizeof agent->boot_id);
        task->saved.clocks_count = 0;
    }
    return task->saved.clocks_count > 0 || tw_task_measure_clock(agent, task);
}

static void prepare(struct tw_agent *agent, struct tw_task *task, int find_code,
                    const struct tw_error *error) {
    if (find_code < 0 && (task->saved.step == TW_STEP(STARTING) || task->saved.is_history)) {
        tw_task_put_off(agent, task, error); /* it may be recording, or have a trace to send */
    } else if (task->saved.outcome != 0) {
        task->is_forgotten = task->saved.is_history;
        tw_task_end(agent, task, TW_PHASE(CANCELLED), NULL);
    } else if (!knows_time(agent, task)) {
        tw_task_put_off(agent, task, &agent->outage);
    } else if (is_overdue(task)) {
        miss(agent, task);
    } else if (find_code < 0) {
        tw_task_show(task, TW_PHASE(ACCEPTED));
        tw_task_put_off(agent, task, error);
    } else {
        start_when_due(agent, task);
    }
}

static void keep_watching(struct tw_task *task) {
    const int64_t left_ms =
        (int64_t)(task->saved.end_boot_ns - tw_clock_ns(CLOCK_BOOTTIME)) / (int64_t)TW_NS_PER_MS;
    const int64_t pause_ms = ENDING_WATCH_MS + (left_ms >= 0 ? left_ms : -left_ms / 4);
    task->due_ms = tw_monotonic_ms() + (uint64_t)TW_MIN(pause_ms, WATCH_MS);
    task->is_reported &= !task->obstacle[0];
    task->obstacle[0] = '\0';
    tw_task_show(task, TW_PHASE(RECORDING));
}

/* Stopping waits for a trace that is still being stored, and says why if it cannot be. */
static void collect(struct tw_agent *agent, struct tw_task *task,
                    struct tw_daemon_session session) {
    const struct tw_session_name name = tw_task_session_name(agent, task);
    struct tw_error error;
    int rc = 0;
    if (session.is_live || session.n_traces == 0) {
        rc = tw_daemon_stop(&agent->daemon, name.text, &error);
        if (rc == 0)
            rc = tw_daemon_find(&agent->daemon, name.text, &session, &error);
    }
    if (rc == -EAGAIN) {
        tw_task_put_off(agent, task, &error);
    } else if (task->saved.outcome == TW_PHASE(CANCELLED)) {
        tw_task_end(agent, task, TW_PHASE(CANCELLED), NULL);
    } else if (rc < 0 || session.n_traces == 0) {
        tw_task_end(agent, task, TW_PHASE(FAILED),
                    rc < 0             ? error.text
                    : session.error[0] ? session.error
                                       : "the daemon stored no trace; see the host's catalog");
    } else if (session.n_producers == 0) {
        tw_task_end(agent, task, TW_PHASE(IDLE),
                    "none of the job's data sources ran; 'tracewire status' on the host lists "
                    "those that it has");
    } else {
        task->saved.outcome = 0;
        if (session.error[0])
            tw_task_note(task, "%s", session.error);
        task->saved.session_id = session.id;
        task->saved.trace_bytes = session.trace_bytes;
        tw_task_measure_clock(agent, task);
        tw_task_enter(agent, task, TW_STEP(SENDING));
    }
}

/* The job has run here before. Its pin is cleared only once it is delivered, so one that is left
 * shows that a ledger was lost first. */
static void recover(struct tw_agent *agent, struct tw_task *task,
                    const struct tw_daemon_session *session) {
    struct tw_error error;
    const int rc = session->is_live ? 1 : tw_daemon_has_pin(&agent->daemon, session->id, &error);
    if (rc == -EAGAIN) {
        tw_task_put_off(agent, task, &error);
    } else if (rc == 1) {
        if (session->is_live || session->is_of_this_boot)
            knows_time(agent, task);
        tw_task_enter(agent, task, TW_STEP(RUNNING));
    } else {
        task->is_forgotten = true;
    }
}

void tw_recording_advance(struct tw_agent *agent, struct tw_task *task) {
    struct tw_daemon_session session = {0};
    struct tw_error error;
    const int rc =
        tw_daemon_find(&agent->daemon, tw_task_session_name(agent, task).text, &session, &error);
    if (task->saved.step == TW_STEP(RUNNING)) {
        if (session.id != 0 && task->saved.session_id == 0 &&
            tw_daemon_pin(&agent->daemon, session.id, 0)) {
            task->saved.session_id = session.id;
            agent->ledger.is_dirty = true;
        }
        if (rc < 0)
            tw_task_put_off(agent, task, &error);
        else if (session.is_live && task->saved.outcome == 0)
            keep_watching(task);
        else
            collect(agent, task, session);
    } else if (session.id == 0) {
        prepare(agent, task, rc, &error);
    } else if (task->saved.step == TW_STEP(STARTING)) {
        tw_task_enter(agent, task, TW_STEP(RUNNING));
    } else {
        recover(agent, task, &session);
    }
}
