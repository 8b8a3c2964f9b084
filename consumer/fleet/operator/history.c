#include "consumer/fleet/operator/history.h"

#include "common/base/clock.h"
#include "common/text/text.h"
#include "common/wire/reader.h"
#include "consumer/fleet/incident.h"
#include "proto/perfetto/config/trace_config.pb.h"

enum {
    MAX_INCIDENT_BYTES = 4096,
};

static void free_job(struct tw_job *job) {
    tw_message_release(TW_MESSAGE(tracewire_FleetOrder, &job->order));
    tw_bytes_deinit(&job->storage);
    free(job);
}

void tw_history_deinit(struct tw_history *history) {
    struct tw_job *job = history->jobs;
    HASH_CLEAR(hh, history->jobs);
    for (struct tw_job *next; job; job = next) {
        next = job->hh.next;
        free_job(job);
    }
}

static struct tw_job *find_by_id(const struct tw_history *history, struct tw_span id) {
    struct tw_job *job = NULL;
    if (id.size > 0)
        HASH_FIND(hh, history->jobs, id.data, id.size, job);
    return job;
}

/* Applies the order in `job` to the history, and returns whether it begins something new. */
static bool interpret(struct tw_history *history, struct tw_job *job,
                      const struct tw_bus_record *record) {
    const tracewire_FleetOrder_Kind kind = job->order.kind;
    struct tw_job *known = find_by_id(history, job->order.job);
    job->sequence = record->sequence;
    job->issued_ns = record->fleet_ns;
    if (!job->order.has_kind)
        return false;
    if (kind == tracewire_FleetOrder_Kind_TRIGGER) {
        if (!known || !tw_job_is_standing(known) ||
            !tw_incident_begins(&known->order, known->incident_ns, record))
            return false;
        known->incident_ns = record->fleet_ns;
        job->kind = TW_JOB_INCIDENT;
        job->id = tw_bus_incident_id(known->id.text, record->sequence);
        job->standing = known;
        job->raised_by = record->address.host;
        return true;
    }
    if (record->address.topic != TW_TOPIC_ORDER)
        return false;
    if (kind == tracewire_FleetOrder_Kind_RECORD || kind == tracewire_FleetOrder_Kind_START) {
        job->kind = kind == tracewire_FleetOrder_Kind_START ? TW_JOB_STANDING : TW_JOB_RECORDING;
        job->id = record->address.id;
        return !known;
    }
    if (known && kind == tracewire_FleetOrder_Kind_CANCEL)
        known->is_cancelled = true;
    if (known && !known->stopped_ns &&
        (known->is_cancelled || kind == tracewire_FleetOrder_Kind_STOP))
        known->stopped_ns = record->fleet_ns;
    return false;
}

static int take_order(struct tw_history *history, struct tw_bus_record *record,
                      struct tw_error *error) {
    const bool is_from_host = record->address.topic != TW_TOPIC_ORDER;
    if (is_from_host && record->body.size > MAX_INCIDENT_BYTES)
        return 0;
    struct tw_job *job = calloc(1, sizeof *job);
    if (!job)
        return tw_error_no_memory(error);
    if (tw_bus_decode(record, TW_MESSAGE(tracewire_FleetOrder, &job->order), NULL) < 0) {
        history->n_unreadable += !is_from_host;
        free(job);
        return 0;
    }
    if (!interpret(history, job, record)) {
        free_job(job);
        return 0;
    }
    job->storage = record->storage;
    record->storage = (struct tw_bytes){0};
    HASH_ADD_STR(history->jobs, id.text, job);
    if (job->hh.tbl)
        return 0;
    free_job(job);
    return tw_error_no_memory(error);
}

int tw_history_read(struct tw_history *history, struct tw_operator *self, struct tw_error *error) {
    TW_AUTO_RECORD struct tw_bus_record record = {0};

    int rc;
    while ((rc = tw_bus_read_stream(self->bus, TW_STREAM_JOBS, &history->last_sequence, &record,
                                    error)) > 0)
        if (take_order(history, &record, error) < 0)
            return error->code;
    return rc;
}

int tw_history_find(const struct tw_history *history, const char *text, const struct tw_job **job,
                    struct tw_error *error) {
    if ((*job = find_by_id(history, tw_span_of_text(text))))
        return 0;
    for (const struct tw_job *each = history->jobs; each; each = each->hh.next)
        if (each->kind == TW_JOB_STANDING && tw_span_is(each->order.name, text))
            *job = each;
    if (*job)
        return 0;
    tw_error_set(error, -ENOENT,
                 "the fleet has no job or incident '%s'; 'tracewire fleet jobs' lists them",
                 tw_printable(tw_span_of_text(text)).text);
    return -ENOENT;
}

int tw_history_find_incident(const struct tw_history *history, const struct tw_job *standing,
                             const struct tw_job **incident, struct tw_error *error) {
    *incident = NULL;
    for (const struct tw_job *job = history->jobs; job; job = job->hh.next)
        if (job->standing == standing)
            *incident = job;
    if (*incident)
        return 0;
    const struct tw_printable name = tw_printable(standing->order.name);
    tw_error_set(error, -ENOENT, "'%s' has had no incident; 'tracewire fleet trigger %s' makes one",
                 name.text, name.text);
    return -ENOENT;
}

/* An incident need not be asked, as its standing job came before it and ended after it. */
const struct tw_job *tw_history_oldest_since(const struct tw_history *history, uint64_t since_ns) {
    for (const struct tw_job *job = history->jobs; job; job = job->hh.next)
        if (tw_job_is_standing(job) || TW_MAX(job->issued_ns, job->stopped_ns) > since_ns ||
            (job->kind == TW_JOB_RECORDING && tw_job_end_ns(job) > since_ns))
            return job;
    return NULL;
}

uint64_t tw_job_end_ns(const struct tw_job *job) {
    if (job->kind == TW_JOB_INCIDENT) {
        const struct tw_span recorder = tw_config_recorder(job->standing->order.trace_config);
        const uint64_t after_ms =
            tw_wire_find(recorder, tracewire_SessionOptions_FlightRecorder_after_ms_tag).value;
        return job->issued_ns + after_ms * TW_NS_PER_MS;
    }
    const uint64_t end_ns = job->order.start_ns + job->order.duration_ms * TW_NS_PER_MS;
    return job->stopped_ns ? TW_MIN(job->stopped_ns, end_ns) : end_ns;
}

const char *tw_job_kind_name(const struct tw_job *job) {
    return (const char *const[]){"recording", "standing", "incident"}[job->kind];
}

const char *tw_job_state_name(const struct tw_job *job, uint64_t now_ns) {
    if (job->is_cancelled)
        return "cancelled";
    if (job->kind == TW_JOB_STANDING)
        return job->stopped_ns ? "stopped" : "running";
    if (job->stopped_ns || now_ns >= tw_job_end_ns(job))
        return "ended";
    return job->kind == TW_JOB_RECORDING && now_ns < job->order.start_ns ? "scheduled" : "running";
}
