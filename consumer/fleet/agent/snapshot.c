/* A snapshot of a standing recorder: one that a trigger here stored, which is raised with the
 * fleet, or one that is taken for an incident that began elsewhere. */
#include "common/text/units.h"
#include "consumer/fleet/agent/model.h"

enum {
    NOTABLE_DELAY_MS = 2000
};

/* On this host's clock, which it measures. 0, for the whole ring, if there is no telling. */
static uint64_t locate_trigger(struct tw_agent *agent, struct tw_task *task) {
    if (!task->order.start_ns || !tw_task_measure_clock(agent, task))
        return 0;
    const tracewire_FleetTask_Clock *clock = tw_task_latest_clock(task);
    const uint64_t age_ns = clock->fleet_ns - TW_MIN(task->order.start_ns, clock->fleet_ns);
    return clock->boot_ns - TW_MIN(age_ns, clock->boot_ns);
}

static void take_snapshot(struct tw_agent *agent, struct tw_task *task) {
    memcpy(task->saved.boot_id, agent->boot_id, sizeof agent->boot_id);
    task->saved.clocks_count = 0; /* an earlier try may have been in another boot */
    struct tw_daemon_trace trace;
    struct tw_error error;
    const int rc = tw_daemon_snapshot(&agent->daemon, tw_task_session_name(agent, task).text,
                                      locate_trigger(agent, task), &trace, &error);
    if (rc == -EAGAIN) {
        tw_task_show(task, TW_PHASE(ACCEPTED));
        tw_task_put_off(agent, task, &error);
    } else if (rc < 0) {
        tw_task_end(agent, task, TW_PHASE(FAILED), error.text);
    } else {
        tw_daemon_pin(&agent->daemon, trace.session_id, trace.id);
        task->saved.session_id = trace.session_id;
        task->saved.trace_id = trace.id;
        const int64_t late_ms =
            tw_task_measure_clock(agent, task) ? tw_task_ms_since_start(task) : 0;
        if (late_ms >= NOTABLE_DELAY_MS)
            tw_task_note(task, "the snapshot was stored %s after the trigger",
                         tw_format_duration((uint64_t)late_ms * TW_NS_PER_MS).text);
        tw_task_enter(agent, task, TW_STEP(SENDING));
    }
}

static void raise_incident(struct tw_agent *agent, struct tw_task *task) {
    tracewire_FleetOrder order = {.job = tw_span_of_text(task->saved.job),
                                  .trigger = tw_span_of_text(task->saved.trigger)};
    TW_SET(order, kind, tracewire_FleetOrder_Kind_TRIGGER);
    if (task->saved.trigger_boot_ns && tw_task_measure_clock(agent, task)) {
        const tracewire_FleetTask_Clock *clock = tw_task_latest_clock(task);
        TW_SET(order, start_ns, clock->fleet_ns - (clock->boot_ns - task->saved.trigger_boot_ns));
    }
    const struct tw_bus_address address =
        tw_bus_address_of(TW_TOPIC_INCIDENT, agent->options.bus.host, NULL);
    struct tw_error error;
    if (agent->is_online &&
        tw_agent_bus_worked(agent,
                            tw_bus_publish(agent->bus, address,
                                           TW_MESSAGE(tracewire_FleetOrder, &order), NULL, &error),
                            &error)) {
        tw_task_enter(agent, task, TW_STEP(RAISED));
        agent->read_due_ms = 0;
    } else {
        tw_task_put_off(agent, task, &agent->outage);
    }
}

void tw_snapshot_advance(struct tw_agent *agent, struct tw_task *task) {
    if (task->saved.outcome != 0)
        tw_task_end(agent, task, task->saved.outcome, NULL);
    else if (task->saved.step == TW_STEP(RAISING))
        raise_incident(agent, task);
    else if (task->saved.step == TW_STEP(RAISED))
        task->due_ms = TW_NEVER;
    else
        take_snapshot(agent, task);
}
