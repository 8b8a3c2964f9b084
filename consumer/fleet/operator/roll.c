#include "consumer/fleet/operator/roll.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "consumer/fleet/bus/jetstream/streams.h"

enum {
    FIRST_ANSWER_MS = 5000, /* after the latest other host's, so that it allows for a busy fleet */
    READING_MS = 200,
    OUTAGE_MS = 1000, /* a read that takes this long has met an election, and so have the hosts */
};

const char *tw_part_phase_name(enum tw_part_phase phase) {
    return (const char *const[TW_N_PART_PHASES]){"waiting",   "accepted", "recording", "uploading",
                                                 "delivered", "idle",     "stopped",   "cancelled",
                                                 "refused",   "failed",   "missing"}[phase];
}

void tw_part_set(struct tw_part *part, enum tw_part_phase phase, struct tw_span detail) {
    TW_AUTO_BYTES struct tw_bytes text = {0};
    tw_text_append_printable(&text,
                             tw_span_of(detail.data, TW_MIN(detail.size, sizeof part->detail)));
    size_t size = text.failed ? 0 : TW_MIN(text.size, sizeof part->detail - 1);
    while (size > 0 && size < text.size && (text.data[size] & 0xc0) == 0x80)
        size--;
    snprintf(part->detail, sizeof part->detail, "%.*s",
             TW_SPAN_FORMAT(tw_span_of(text.data, size)));
    part->phase = phase;
}

void tw_roll_deinit(struct tw_roll *roll) {
    struct tw_part *part = roll->parts;
    HASH_CLEAR(hh, roll->parts);
    for (struct tw_part *next; part; part = next) {
        next = part->hh.next;
        free(part);
    }
}

static struct tw_part *find_part(const struct tw_roll *roll, const char *host) {
    struct tw_part *part;
    HASH_FIND_STR(roll->parts, host, part);
    return part;
}

static const char *absence_of(const struct tw_known_host *host) {
    if (!host)
        return "no agent has announced that name";
    if (host->state == TW_HOST_LEFT)
        return "its agent was stopped";
    return host->state == TW_HOST_SILENT ? "its agent is down or cut off" : NULL;
}

static int enrol(struct tw_roll *roll, const struct tw_roster *roster, const char *host,
                 struct tw_error *error) {
    if (find_part(roll, host) || tw_bus_check_name(host, "host name", NULL) < 0)
        return 0;
    struct tw_part *part = calloc(1, sizeof *part);
    if (!part)
        return tw_error_no_memory(error);
    snprintf(part->host.text, sizeof part->host.text, "%s", host);
    part->absence = absence_of(tw_roster_find(roster, host));
    HASH_ADD_STR(roll->parts, host.text, part);
    if (part->hh.tbl)
        return 0;
    free(part);
    return tw_error_no_memory(error);
}

static int skip_to_present(struct tw_roll *roll, struct tw_operator *self, struct tw_error *error) {
    struct tw_bus_stream_state stream;
    if (tw_bus_stream_state(self->bus, TW_STREAM_REPORTS, &stream, error) < 0)
        return error->code;
    roll->cursor = stream.last_sequence;
    return 0;
}

int tw_roll_begin(struct tw_roll *roll, struct tw_operator *self, const struct tw_roster *roster,
                  const tracewire_FleetSelector *selector, struct tw_error *error) {
    for (const struct tw_known_host *host = roster->hosts; host; host = host->hh.next)
        if (host->is_chosen && enrol(roll, roster, host->name.text, error) < 0)
            return error->code;
    for (size_t i = 0; i < selector->hosts_count; i++)
        if (!tw_roster_find(roster, selector->hosts[i]) &&
            enrol(roll, roster, selector->hosts[i], error) < 0)
            return error->code;
    return skip_to_present(roll, self, error);
}

int tw_roll_list(const struct tw_roll *roll, char ***names, pb_size_t *count,
                 struct tw_error *error) {
    if (HASH_COUNT(roll->parts) > PB_SIZE_MAX)
        return tw_error_set(error, -E2BIG, "a job takes %u hosts at most; add --max-hosts",
                            (unsigned)PB_SIZE_MAX);
    *count = 0;
    if (!(*names = calloc(HASH_COUNT(roll->parts) + 1, sizeof **names)))
        return tw_error_no_memory(error);
    for (struct tw_part *part = roll->parts; part; part = part->hh.next)
        (*names)[(*count)++] = part->host.text;
    return 0;
}

int tw_roll_publish(const struct tw_roll *roll, struct tw_operator *self, struct tw_error *error) {
    tracewire_FleetOrder list = {0};
    if (tw_roll_list(roll, &list.hosts, &list.hosts_count, error) < 0)
        return error->code;
    const int rc =
        tw_bus_publish(self->bus, tw_bus_address_of(TW_TOPIC_ROLL, NULL, roll->capture.text),
                       TW_MESSAGE(tracewire_FleetOrder, &list), NULL, error);
    free(list.hosts);
    return rc;
}

/* Only a manifest makes a delivery, and a phase from a later version is some sort of activity. */
static enum tw_part_phase phase_of(const tracewire_FleetReport *report) {
    switch (report->phase) {
    case tracewire_FleetReport_Phase_RECORDING:
        return TW_PART_RECORDING;
    case tracewire_FleetReport_Phase_UPLOADING:
    case tracewire_FleetReport_Phase_DELIVERED:
        return TW_PART_UPLOADING;
    case tracewire_FleetReport_Phase_IDLE:
        return TW_PART_IDLE;
    case tracewire_FleetReport_Phase_FAILED:
        return TW_PART_FAILED;
    case tracewire_FleetReport_Phase_REFUSED:
        return TW_PART_REFUSED;
    case tracewire_FleetReport_Phase_CANCELLED:
        return TW_PART_CANCELLED;
    case tracewire_FleetReport_Phase_STOPPED:
        return TW_PART_STOPPED;
    default:
        return TW_PART_ACCEPTED;
    }
}

static void take_manifest(struct tw_part *part, const struct tw_bus_record *record) {
    tracewire_FleetManifest manifest = {0};
    struct tw_error error;
    if (tw_bus_decode(record, TW_MESSAGE(tracewire_FleetManifest, &manifest), &error) < 0) {
        tw_part_set(part, TW_PART_FAILED, tw_span_of_text(error.text));
        return;
    }
    tw_part_set(part, TW_PART_DELIVERED, manifest.detail);
    part->uploaded_bytes = part->trace_bytes = manifest.trace_bytes;
    tw_message_release(TW_MESSAGE(tracewire_FleetManifest, &manifest));
}

static void take_report(struct tw_part *part, const struct tw_bus_record *record, uint64_t at_ns) {
    tracewire_FleetReport report = {0};
    struct tw_error error;
    if (tw_bus_decode(record, TW_MESSAGE(tracewire_FleetReport, &report), &error) < 0) {
        tw_part_set(part, TW_PART_FAILED, tw_span_of_text(error.text));
        return;
    }
    if (phase_of(&report) != part->phase || report.uploaded_bytes > part->uploaded_bytes)
        part->heard_ns = at_ns;
    tw_part_set(part, phase_of(&report), report.detail);
    part->uploaded_bytes = report.uploaded_bytes;
    part->trace_bytes = report.trace_bytes;
}

static void take(struct tw_roll *roll, const struct tw_bus_record *record, uint64_t at_ns) {
    struct tw_part *part = find_part(roll, record->address.host.text);
    if (!part || part->phase == TW_PART_DELIVERED ||
        strcmp(record->address.id.text, roll->capture.text) != 0)
        return;
    if (part->phase == TW_PART_UNANSWERED)
        roll->answered_ns = TW_MAX(roll->answered_ns, at_ns);
    if (record->address.topic == TW_TOPIC_MANIFEST)
        take_manifest(part, record);
    else
        take_report(part, record, at_ns);
}

static int enrol_recording(struct tw_roll *roll, struct tw_operator *self,
                           const struct tw_roster *roster, struct tw_error *error) {
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    tracewire_FleetOrder list = {0};
    int rc = tw_bus_read_last(self->bus, tw_bus_address_of(TW_TOPIC_ROLL, NULL, roll->capture.text),
                              &record, error);
    if (rc == 0)
        return tw_error_set(error, -ENOENT,
                            "the traces of %s have expired; 'tracewire fleet init --max-age' keeps "
                            "later ones longer",
                            roll->capture.text);
    if (rc < 0 || tw_bus_decode(&record, TW_MESSAGE(tracewire_FleetOrder, &list), error) < 0)
        return error->code;
    for (size_t i = 0; rc >= 0 && i < list.hosts_count; i++)
        rc = enrol(roll, roster, list.hosts[i], error);
    tw_message_release(TW_MESSAGE(tracewire_FleetOrder, &list));
    return TW_MIN(rc, 0);
}

/* Whether the host had taken the standing job up by the time of the incident, and not ended it.
 * Reports expire while a job stands, so for a host with none its announcement decides. */
static int was_standing_by(const struct tw_known_host *host, struct tw_operator *self,
                           const struct tw_job *standing, uint64_t at_ns, struct tw_error *error) {
    const struct tw_bus_address address =
        tw_bus_address_of(TW_TOPIC_REPORT, host->name.text, standing->id.text);
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    uint64_t cursor = 0;
    int rc = tw_bus_read_next(self->bus, address, &cursor, &record, error);
    for (size_t i = 0; rc == 0 && i < host->says.standing_jobs_count; i++)
        if (tw_span_is(standing->order.name, host->says.standing_jobs[i]))
            return !standing->stopped_ns;
    if (rc <= 0 || record.fleet_ns > at_ns)
        return TW_MIN(rc, 0);
    if ((rc = tw_bus_read_last(self->bus, address, &record, error)) <= 0)
        return rc;
    struct tw_part part = {0};
    take_report(&part, &record, 0);
    return part.phase < TW_PART_DELIVERED || record.fleet_ns > at_ns;
}

static int has_part_in(const struct tw_known_host *host, struct tw_operator *self,
                       const struct tw_job *job, struct tw_error *error) {
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    const int rc = tw_bus_read_last(
        self->bus, tw_bus_address_of(TW_TOPIC_REPORT, host->name.text, job->id.text), &record,
        error);
    if (rc != 0)
        return rc;
    if (job->kind == TW_JOB_STANDING)
        return was_standing_by(host, self, job, UINT64_MAX, error);
    return was_standing_by(host, self, job->standing, job->issued_ns, error);
}

static int enrol_by_reports(struct tw_roll *roll, struct tw_operator *self,
                            const struct tw_roster *roster, const struct tw_job *job,
                            struct tw_error *error) {
    for (const struct tw_known_host *host = roster->hosts; host; host = host->hh.next) {
        const int rc = has_part_in(host, self, job, error);
        if (rc < 0 || (rc > 0 && enrol(roll, roster, host->name.text, error) < 0))
            return error->code;
    }
    return 0;
}

/* By exact subjects, since the server answers a wildcard by trying every subject that it has. */
static int catch_up(struct tw_roll *roll, struct tw_operator *self, struct tw_error *error) {
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    for (struct tw_part *part = roll->parts; part; part = part->hh.next) {
        struct tw_bus_address address =
            tw_bus_address_of(TW_TOPIC_MANIFEST, part->host.text, roll->capture.text);
        int rc = tw_bus_read_last(self->bus, address, &record, error);
        address.topic = TW_TOPIC_REPORT;
        if (rc == 0)
            rc = tw_bus_read_last(self->bus, address, &record, error);
        if (rc < 0)
            return rc;
        if (rc > 0)
            take(roll, &record, record.fleet_ns);
    }
    return 0;
}

int tw_roll_resume(struct tw_roll *roll, struct tw_operator *self, const struct tw_job *job,
                   struct tw_error *error) {
    roll->capture = job->id;
    roll->answered_ns = job->issued_ns;
    roll->due_ns = job->kind == TW_JOB_STANDING ? job->issued_ns : tw_job_end_ns(job);
    TW_AUTO_ROSTER struct tw_roster roster = {0};
    if (skip_to_present(roll, self, error) < 0 || tw_roster_read(&roster, self, error) < 0)
        return error->code;
    const int rc = job->kind == TW_JOB_RECORDING
                       ? enrol_recording(roll, self, &roster, error)
                       : enrol_by_reports(roll, self, &roster, job, error);
    return rc < 0 ? rc : catch_up(roll, self, error);
}

void tw_roll_drop_finished(struct tw_roll *roll) {
    struct tw_part *part, *next;
    HASH_ITER(hh, roll->parts, part, next) {
        if (part->phase >= TW_PART_DELIVERED) {
            HASH_DEL(roll->parts, part); /* NOLINT(clang-analyzer-unix.Malloc): uthash */
            free(part);
        }
    }
}

bool tw_roll_has_succeeded(const struct tw_roll *roll, const struct tw_part *part) {
    if (roll->goal == TW_GOAL_END)
        return part->phase >= TW_PART_DELIVERED && part->phase != TW_PART_MISSING;
    return part->phase == (roll->goal == TW_GOAL_RUNNING ? TW_PART_RECORDING : TW_PART_DELIVERED);
}

static bool is_on_its_way(const struct tw_roll *roll, const struct tw_part *part) {
    return part->phase < TW_PART_DELIVERED && !tw_roll_has_succeeded(roll, part);
}

static uint64_t deadline_ns(const struct tw_roll *roll, const struct tw_part *part) {
    if (part->absence && (part->phase == TW_PART_UNANSWERED || roll->goal == TW_GOAL_END))
        return 0;
    if (part->phase == TW_PART_UNANSWERED)
        return TW_MAX(roll->due_ns, roll->answered_ns +
                                        TW_MIN(roll->patience_ms, FIRST_ANSWER_MS) * TW_NS_PER_MS);
    return TW_MAX(roll->due_ns, part->heard_ns) + roll->patience_ms * TW_NS_PER_MS;
}

int tw_roll_advance(struct tw_roll *roll, struct tw_operator *self, struct tw_error *error) {
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    const uint64_t began_ns = tw_operator_now_ns(self);
    int rc = 1;
    for (uint64_t now_ns = began_ns; rc > 0 && now_ns < began_ns + READING_MS * TW_NS_PER_MS;) {
        rc = tw_bus_read_stream(self->bus, TW_STREAM_REPORTS, &roll->cursor, &record, error);
        now_ns = tw_operator_now_ns(self);
        if (rc > 0)
            take(roll, &record, now_ns);
        if (now_ns > began_ns + OUTAGE_MS * TW_NS_PER_MS)
            roll->answered_ns = now_ns;
    }
    if (rc < 0)
        return rc;
    /* Nobody is late while its answer may be among the reports that are still unread. */
    const uint64_t read_up_to_ns = rc > 0 ? TW_MIN(record.fleet_ns, began_ns) : began_ns;
    for (const struct tw_part *part = roll->parts; part; part = part->hh.next)
        if (is_on_its_way(roll, part) && read_up_to_ns < deadline_ns(roll, part))
            return 0;
    return 1;
}

void tw_roll_close(struct tw_roll *roll) {
    for (struct tw_part *part = roll->parts; part; part = part->hh.next) {
        if (!is_on_its_way(roll, part))
            continue;
        char why[2 * sizeof part->detail];
        if (part->phase == TW_PART_UNANSWERED)
            snprintf(why, sizeof why, "%s", part->absence ? part->absence : "it did not answer");
        else
            snprintf(why, sizeof why, "it got no further than '%s'%s%s",
                     tw_part_phase_name(part->phase), part->detail[0] ? ": " : "", part->detail);
        tw_part_set(part, TW_PART_MISSING, tw_span_of_text(why));
    }
}
