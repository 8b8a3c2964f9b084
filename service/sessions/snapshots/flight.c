/* The flight recorder's judgement: what counts as a trigger, and which triggers get a snapshot. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/wire/writer.h"
#include "proto/tracewire/saved_triggers.pb.h"
#include "service/sessions/keeping/chronicle.h"
#include "service/sessions/sessions.h"
#include "service/sessions/snapshots/snapshots.h"

enum {
    DAY_S = 24 * 3600,
    MAX_ADMITTED = 16384,
    DEFAULT_MIN_INTERVAL_MS = 60000,
    SUPPRESSED_REPORT_MS = 1000, /* a storm of triggers must not become one of catalog rows */
    PF_EXITING = 0x4,            /* of the flags in /proc/PID/stat */
};

struct tw_flight {
    struct tw_session *session;
    struct tw_bytes admitted; /* times, as uint64_t, oldest first; only under max_per_24_h */

    struct tw_timer report_tick;
    uint64_t n_unreported; /* suppressed triggers, all of this name and by this limit */
    char name[TW_MAX_FLIGHT_TRIGGER_BYTES + 1];
    const char *limit;
};

static const tracewire_SessionOptions_FlightRecorder *
settings_of(const struct tw_session *session) {
    return &session->plan.config.tracewire.flight_recorder;
}

bool tw_flight_listens_for(const struct tw_session *session, struct tw_span name) {
    const tracewire_SessionOptions_FlightRecorder *settings = settings_of(session);
    for (size_t i = 0; i < settings->trigger_count; i++)
        if (tw_span_is(name, settings->trigger[i]))
            return session->state == TW_SESSION_STARTED;
    return false;
}

/* A dying process closes its sockets before it becomes a zombie, but is marked as exiting by then.
 */
static bool is_running(int32_t pid) {
    char path[32], status[256] = {0};
    snprintf(path, sizeof path, "/proc/%" PRId32 "/stat", pid);
    TW_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, status, sizeof status - 1) <= 0)
        return false;
    const char *field = strrchr(status, ')'); /* the end of the second; the flags are the ninth */
    for (int number = 2; field && number < 9; number++)
        field = strchr(field + 1, ' ');
    return field && !(strtoul(field, NULL, 10) & PF_EXITING);
}

bool tw_flight_mourns(const struct tw_member *member) {
    return settings_of(member->session)->on_producer_death &&
           member->session->state == TW_SESSION_STARTED &&
           !is_running(member->producer->identity.pid);
}

static void report_suppressed(struct tw_flight *flight) {
    if (flight->n_unreported == 0)
        return;
    char detail[64];
    snprintf(detail, sizeof detail, "%" PRIu64 " suppressed by %s", flight->n_unreported,
             flight->limit);
    tw_chronicle_trigger(flight->session, tw_span_of_text(flight->name), detail);
    flight->n_unreported = 0;
    tw_timer_start(&flight->report_tick, SUPPRESSED_REPORT_MS);
}

static void on_report_tick(struct tw_timer *timer) {
    report_suppressed(TW_CONTAINER_OF(timer, struct tw_flight, report_tick));
}

static void suppress(struct tw_flight *flight, struct tw_span name, const char *limit) {
    if (flight->n_unreported++ == 0)
        snprintf(flight->name, sizeof flight->name, "%.*s", TW_SPAN_FORMAT(name));
    else if (!tw_span_is(name, flight->name))
        snprintf(flight->name, sizeof flight->name, "(several)");
    flight->limit = limit;
    if (tw_timer_is_started(&flight->report_tick))
        return;
    report_suppressed(flight);
    char notice[160];
    snprintf(notice, sizeof notice,
             "some triggers got no snapshot, because of the flight recorder's %s; "
             "'tracewire sessions show' counts them",
             limit);
    tw_tally_add_notice(&flight->session->tally, NULL, tw_span_of_text(notice));
}

static size_t n_admitted(const struct tw_flight *flight) {
    return flight ? flight->admitted.size / sizeof(uint64_t) : 0;
}

static uint64_t *admitted_at(const struct tw_flight *flight, size_t index) {
    return (uint64_t *)(void *)flight->admitted.data + index;
}

static void forget_admitted(struct tw_flight *flight, size_t index) {
    flight->admitted.size -= sizeof(uint64_t);
    memmove(admitted_at(flight, index), admitted_at(flight, index + 1),
            (n_admitted(flight) - index) * sizeof(uint64_t));
}

/* The name of the field that forbids a snapshot now, or NULL. */
static const char *limit_reached(const struct tw_flight *flight, uint64_t now_ns) {
    const tracewire_SessionOptions_FlightRecorder *settings = settings_of(flight->session);
    const uint64_t interval_ms =
        settings->has_min_interval_ms ? settings->min_interval_ms : DEFAULT_MIN_INTERVAL_MS;
    const uint64_t last_ns = flight->session->last_snapshot_ns; /* ahead of now after a reboot */
    if (last_ns != 0 && last_ns <= now_ns && now_ns - last_ns < interval_ms * TW_NS_PER_MS)
        return "min_interval_ms";
    if (settings->max_per_24_h > 0 && n_admitted(flight) >= settings->max_per_24_h)
        return "max_per_24_h";
    return NULL;
}

static struct tw_flight *flight_of(struct tw_session *session) {
    if (!session->flight && (session->flight = calloc(1, sizeof *session->flight))) {
        session->flight->session = session;
        tw_timer_init(&session->flight->report_tick, session->broker->loop, on_report_tick);
    }
    return session->flight;
}

bool tw_flight_admit(struct tw_session *session, struct tw_span name, uint64_t now_ns,
                     const char *origin) {
    struct tw_flight *flight = flight_of(session);
    if (!flight)
        return false;
    while (n_admitted(flight) > 0 && now_ns - *admitted_at(flight, 0) >= DAY_S * TW_NS_PER_S)
        forget_admitted(flight, 0);
    const char *limit = limit_reached(flight, now_ns);
    if (limit) {
        suppress(flight, name, limit);
        return false;
    }
    report_suppressed(flight);
    tw_chronicle_trigger(session, name, origin);
    tw_flight_count(session, now_ns);
    session->last_snapshot_ns = now_ns;
    return true;
}

void tw_flight_count(struct tw_session *session, uint64_t admitted_ns) {
    struct tw_flight *flight = settings_of(session)->max_per_24_h > 0 ? flight_of(session) : NULL;
    if (!flight)
        return;
    if (n_admitted(flight) == MAX_ADMITTED)
        forget_admitted(flight, 0);
    tw_bytes_append(&flight->admitted, &admitted_ns, sizeof admitted_ns);
}

void tw_flight_refund(struct tw_session *session, uint64_t admitted_ns) {
    if (session->last_snapshot_ns == admitted_ns)
        session->last_snapshot_ns = 0; /* the interval of the one before had already passed */
    for (size_t i = n_admitted(session->flight); i-- > 0;)
        if (*admitted_at(session->flight, i) == admitted_ns)
            forget_admitted(session->flight, i);
}

void tw_flight_save(const struct tw_session *session, struct tw_bytes *out) {
    for (size_t i = 0; i < n_admitted(session->flight); i++)
        tw_wire_put_varint(out, tracewire_SavedTriggers_admitted_ns_tag,
                           *admitted_at(session->flight, i));
}

void tw_flight_end(struct tw_session *session) {
    struct tw_flight *flight = session->flight;
    if (!flight)
        return;
    report_suppressed(flight);
    tw_timer_stop(&flight->report_tick);
    tw_bytes_deinit(&flight->admitted);
    free(flight);
    session->flight = NULL;
}
