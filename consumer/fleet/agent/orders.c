/* Turns the jobs stream into tasks. Nothing is done here but to change the ledger, so a job that
 * was started and stopped while the agent was away never runs. */
#include <inttypes.h>
#include <stdio.h>

#include "consumer/fleet/agent/model.h"
#include "consumer/fleet/bus/jetstream/streams.h"
#include "consumer/fleet/incident.h"
#include "consumer/fleet/selector.h"

#define ORDER(name) tracewire_FleetOrder_Kind_##name

struct arrival {
    const struct tw_bus_record *record;
    const tracewire_FleetOrder *order;
    struct tw_bus_name job;
    bool is_history;
};

static tracewire_FleetTask task_for(const struct arrival *arrival, tracewire_FleetTask_Kind kind,
                                    const char *capture) {
    tracewire_FleetTask saved = {
        .kind = kind, .is_history = arrival->is_history, .start_ns = arrival->record->fleet_ns};
    snprintf(saved.job, sizeof saved.job, "%s", arrival->job.text);
    snprintf(saved.capture, sizeof saved.capture, "%s", capture);
    return saved;
}

static bool is_for_us(const struct tw_agent_options *options, const tracewire_FleetOrder *order) {
    const char *host = options->bus.host;
    if (order->hosts_count == 0)
        return tw_selector_matches(&order->selector, host, options->labels, options->n_labels);
    for (size_t i = 0; i < order->hosts_count; i++)
        if (strcmp(order->hosts[i], host) == 0)
            return true;
    return false;
}

static int on_record(struct tw_agent *agent, const struct arrival *arrival) {
    if (!is_for_us(&agent->options, arrival->order) ||
        tw_ledger_find(&agent->ledger, arrival->job.text))
        return 0;
    tracewire_FleetOrder brief = *arrival->order;
    brief.hosts_count = 0; /* which may be thousands */
    TW_AUTO_BYTES struct tw_bytes encoded = {0};
    tw_message_encode(&encoded, TW_MESSAGE(tracewire_FleetOrder, &brief));
    tracewire_FleetTask saved = task_for(arrival, TW_KIND(RECORDING), arrival->job.text);
    saved.order = tw_bytes_span(&encoded);
    if (brief.start_ns != 0)
        saved.start_ns = brief.start_ns;
    return !encoded.failed && tw_ledger_add(&agent->ledger, &saved) ? 0 : -ENOMEM;
}

/* It is kept even if it does not select this host, whose labels may change. */
static int on_start(struct tw_agent *agent, const struct arrival *arrival) {
    struct tw_task *known = tw_ledger_find(&agent->ledger, arrival->job.text);
    if (known) {
        known->is_orphan = false;
        return 0;
    }
    tracewire_FleetTask saved = task_for(arrival, TW_KIND(STANDING), arrival->job.text);
    saved.order = arrival->record->body;
    return tw_ledger_add(&agent->ledger, &saved) ? 0 : -ENOMEM;
}

static void order_end(struct tw_task *task, uint32_t outcome) {
    const bool is_stop = outcome == TW_PHASE(STOPPED);
    if (is_stop ? task->saved.outcome == 0 && task->saved.step <= TW_STEP(RUNNING)
                : task->saved.step != TW_STEP(ENDED)) {
        task->saved.outcome = outcome;
        task->due_ms = 0;
    }
}

/* What is merely stopped is still delivered: a recording, or the incidents of a recorder. */
static void on_end(struct tw_agent *agent, const struct arrival *arrival) {
    const bool is_cancel = arrival->order->kind == ORDER(CANCEL);
    for (struct tw_task *task = agent->ledger.tasks; task; task = task->next) {
        if (strcmp(task->saved.capture, arrival->job.text) == 0 ||
            (is_cancel && strcmp(task->saved.job, arrival->job.text) == 0))
            order_end(task, is_cancel ? TW_PHASE(CANCELLED) : TW_PHASE(STOPPED));
    }
}

/* The snapshot that this host's own trigger is about. */
static struct tw_task *find_raised(const struct tw_agent *agent, const struct arrival *arrival) {
    if (arrival->is_history ||
        strcmp(arrival->record->address.host.text, agent->options.bus.host) != 0)
        return NULL;
    for (struct tw_task *task = agent->ledger.tasks; task; task = task->next)
        if ((task->saved.step == TW_STEP(RAISING) || task->saved.step == TW_STEP(RAISED)) &&
            !task->is_forgotten && strcmp(task->saved.job, arrival->job.text) == 0)
            return task;
    return NULL;
}

/* Of the order, which any host may have written, it keeps only when the trigger came. That cannot
 * be later than the order itself. */
static int add_snapshot(struct tw_agent *agent, const struct arrival *arrival,
                        const char *capture) {
    tracewire_FleetOrder brief = {0};
    TW_SET(brief, start_ns, TW_MIN(arrival->order->start_ns, arrival->record->fleet_ns));
    TW_AUTO_BYTES struct tw_bytes encoded = {0};
    tw_message_encode(&encoded, TW_MESSAGE(tracewire_FleetOrder, &brief));
    tracewire_FleetTask saved = task_for(arrival, TW_KIND(SNAPSHOT), capture);
    saved.order = tw_bytes_span(&encoded);
    return !encoded.failed && tw_ledger_add(&agent->ledger, &saved) ? 0 : -ENOMEM;
}

static int on_trigger(struct tw_agent *agent, const struct arrival *arrival) {
    struct tw_task *standing = tw_ledger_find(&agent->ledger, arrival->job.text);
    struct tw_task *raised = find_raised(agent, arrival);
    if (!standing || standing->saved.kind != TW_KIND(STANDING) || standing->saved.outcome != 0 ||
        !tw_incident_begins(&standing->order, standing->saved.incident_ns, arrival->record)) {
        if (raised)
            tw_task_end(agent, raised, TW_PHASE(CANCELLED),
                        "its trigger began no incident, and the snapshot stays in the catalog");
        return 0;
    }
    const struct tw_bus_name id = tw_bus_incident_id(arrival->job.text, arrival->record->sequence);
    if (raised) {
        snprintf(raised->saved.capture, sizeof raised->saved.capture, "%s", id.text);
        tw_task_enter(agent, raised, TW_STEP(SENDING));
    } else if (standing->saved.step == TW_STEP(RUNNING) && !arrival->is_history &&
               add_snapshot(agent, arrival, id.text) < 0) {
        return -ENOMEM;
    }
    standing->saved.incident_ns = arrival->record->fleet_ns;
    return 0;
}

static int obey(struct tw_agent *agent, const struct tw_bus_record *record,
                const tracewire_FleetOrder *order) {
    struct arrival arrival = {.record = record,
                              .order = order,
                              .is_history = record->sequence <= agent->ledger.saved.history_end};
    snprintf(arrival.job.text, sizeof arrival.job.text, "%.*s", TW_SPAN_FORMAT(order->job));
    if (!order->has_kind || !tw_span_is(order->job, arrival.job.text) ||
        tw_bus_check_name(arrival.job.text, "job", NULL) < 0)
        return 0;
    if (order->kind == ORDER(TRIGGER))
        return on_trigger(agent, &arrival);
    if (record->address.topic != TW_TOPIC_ORDER)
        return 0; /* hosts give no orders */
    if (order->kind == ORDER(STOP) || order->kind == ORDER(CANCEL))
        on_end(agent, &arrival);
    return order->kind == ORDER(RECORD)  ? on_record(agent, &arrival)
           : order->kind == ORDER(START) ? on_start(agent, &arrival)
                                         : 0;
}

static int take(struct tw_agent *agent, const struct tw_bus_record *record) {
    tracewire_FleetOrder order = {0};
    const struct tw_message message = TW_MESSAGE(tracewire_FleetOrder, &order);
    struct tw_error error;
    if (tw_bus_decode(record, message, &error) < 0) {
        if (record->address.topic == TW_TOPIC_ORDER)
            tw_log_line(TW_LOG_WARNING, "skipped order %" PRIu64 ": %s", record->sequence,
                        error.text);
        return 0;
    }
    const int rc = obey(agent, record, &order);
    tw_message_release(message);
    return rc;
}

/* If orders were pruned unread, every job that is known here began before those, so it has ended.
 */
static void note_pruning(struct tw_ledger *ledger, const struct tw_bus_stream_state *state) {
    if (state->first_sequence > ledger->saved.cursor + 1)
        for (struct tw_task *task = ledger->tasks; task; task = task->next)
            task->is_orphan = task->saved.kind == TW_KIND(STANDING);
}

/* Before the cursor passes a gap, which the next check of the stream could no longer see. */
static int look_into_gap(struct tw_agent *agent, struct tw_error *error) {
    struct tw_bus_stream_state state;
    const int rc = tw_bus_stream_state(agent->bus, TW_STREAM_JOBS, &state, error);
    if (rc == 0)
        note_pruning(&agent->ledger, &state);
    return rc;
}

int tw_orders_read(struct tw_agent *agent, struct tw_error *error) {
    struct tw_ledger *ledger = &agent->ledger;
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    for (int rc = 1; rc != 0;) {
        uint64_t cursor = ledger->saved.cursor;
        rc = tw_bus_read_stream(agent->bus, TW_STREAM_JOBS, &cursor, &record, error);
        if (rc < 0)
            return rc;
        if (cursor > ledger->saved.cursor + 1 && look_into_gap(agent, error) < 0)
            return error->code;
        if (rc == 1 && take(agent, &record) < 0)
            return tw_error_no_memory(error);
        ledger->is_dirty |= cursor != ledger->saved.cursor;
        ledger->saved.cursor = cursor;
    }
    /* Nobody could stop a recorder that the fleet has forgotten. */
    for (struct tw_task *task = ledger->tasks; task; task = task->next)
        if (task->is_orphan)
            order_end(task, TW_PHASE(STOPPED));
    return 0;
}

int tw_orders_check_stream(struct tw_agent *agent, struct tw_error *error) {
    struct tw_bus_stream_state state;
    const int rc = tw_bus_stream_state(agent->bus, TW_STREAM_JOBS, &state, error);
    if (rc < 0)
        return rc;
    tracewire_FleetLedger *saved = &agent->ledger.saved;
    if (state.created_ns != saved->stream_created_ns || state.last_sequence < saved->cursor) {
        saved->stream_created_ns = state.created_ns;
        saved->cursor = 0;
        saved->history_end = state.last_sequence;
        agent->ledger.is_dirty = true;
        for (struct tw_task *task = agent->ledger.tasks; task; task = task->next) {
            task->is_orphan = task->saved.kind == TW_KIND(STANDING);
            task->saved.incident_ns = 0;
            if (task->saved.step == TW_STEP(RAISED))
                tw_task_enter(agent, task, TW_STEP(RAISING));
        }
        agent->read_due_ms = 0;
    } else {
        note_pruning(&agent->ledger, &state);
    }
    if (state.last_sequence > saved->cursor)
        agent->read_due_ms = 0;
    return 0;
}
