/* What the host says of itself: its labels and its health. */
#include <stdio.h>

#include "common/wire/reader.h"
#include "consumer/fleet/agent/model.h"
#include "proto/perfetto/service_state.pb.h"

enum {
    MAX_NAMED_JOBS = 64,
    RECHECK_MS = 1000, /* while the daemon is away, since nothing says when it is back */
};

/* An announcement that replaced ours is another agent's. Permissions usually keep a host from
 * looking, but then the twin needs this host's credentials. */
static bool has_twin(struct tw_agent *agent, struct tw_bus_address address) {
    if (!agent->has_joined || !agent->may_read_announcements || agent->is_stopped)
        return false;
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    struct tw_error error;
    const int rc = tw_bus_read_last(agent->bus, address, &record, &error);
    agent->may_read_announcements = rc != -EPERM;
    const struct tw_wire_field instance =
        tw_wire_find(record.body, tracewire_FleetAnnouncement_instance_tag);
    return rc == 1 && instance.number && instance.value != agent->ledger.saved.instance &&
           !tw_wire_find(record.body, tracewire_FleetAnnouncement_is_leaving_tag).value;
}

static int describe_daemon(struct tw_agent *agent, tracewire_FleetAnnouncement *announcement,
                           struct tw_error *problem) {
    struct tw_span state;
    const int rc = tw_daemon_get_state(&agent->daemon, &state, problem);
    if (rc < 0)
        return rc;
    announcement->has_n_producers = announcement->has_n_sessions = true;
    struct tw_wire_reader reader = tw_wire_reader_of(state);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        announcement->n_producers += field.number == perfetto_ServiceState_producers_tag;
        announcement->n_sessions += field.number == perfetto_ServiceState_tracing_sessions_tag;
    }
    return 0;
}

static void describe_tasks(const struct tw_agent *agent, tracewire_FleetAnnouncement *announcement,
                           char names[][sizeof(struct tw_bus_name)]) {
    announcement->has_n_pending_uploads = announcement->has_pending_bytes = true;
    for (struct tw_task *task = agent->ledger.tasks; task; task = task->next) {
        if (task->saved.step == TW_STEP(SENDING)) {
            announcement->n_pending_uploads++;
            announcement->pending_bytes += task->saved.trace_bytes;
        } else if (task->saved.kind == TW_KIND(STANDING) && task->saved.step == TW_STEP(RUNNING) &&
                   announcement->standing_jobs_count < MAX_NAMED_JOBS) {
            char *name = names[announcement->standing_jobs_count];
            snprintf(name, sizeof names[0], "%.*s", TW_SPAN_FORMAT(task->order.name));
            announcement->standing_jobs[announcement->standing_jobs_count++] = name;
        }
    }
}

static void note_problem(struct tw_agent *agent, const struct tw_error *problem) {
    if (problem->code != agent->problem.code)
        tw_log_line(problem->code ? TW_LOG_ERROR : TW_LOG_INFO, "%s",
                    problem->code ? problem->text : "the host can record again");
    agent->problem = *problem;
}

int tw_announce(struct tw_agent *agent, struct tw_error *error) {
    const struct tw_agent_options *options = &agent->options;
    const struct tw_bus_address address =
        tw_bus_address_of(TW_TOPIC_ANNOUNCEMENT, options->bus.host, NULL);
    char names[MAX_NAMED_JOBS][sizeof(struct tw_bus_name)], *name_list[MAX_NAMED_JOBS];
    tracewire_FleetAnnouncement announcement = {.labels = options->labels,
                                                .labels_count = (pb_size_t)options->n_labels,
                                                .version = tw_span_of_text(TW_VERSION),
                                                .standing_jobs = name_list};
    TW_SET(announcement, instance, agent->ledger.saved.instance);
    TW_SET(announcement, interval_ms, options->announce_every_ms);
    TW_SET(announcement, is_leaving, agent->is_stopped);
    describe_tasks(agent, &announcement, names);

    struct tw_error problem = agent->ledger_error;
    if (!agent->is_stopped) {
        if (describe_daemon(agent, &announcement, &problem) == 0 && has_twin(agent, address))
            tw_error_set(&problem, -EEXIST,
                         "another agent is named '%s' too; give each host a --name of its own",
                         options->bus.host);
        note_problem(agent, &problem);
    }
    if (problem.code != 0)
        announcement.problem = tw_span_of_text(problem.text);
    agent->announcement_due_ms =
        tw_monotonic_ms() +
        TW_MIN(options->announce_every_ms, problem.code == -EAGAIN ? RECHECK_MS : UINT32_MAX);
    return tw_bus_publish(agent->bus, address,
                          TW_MESSAGE(tracewire_FleetAnnouncement, &announcement), NULL, error);
}
