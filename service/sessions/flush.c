/* A flush asks each producer of a session to commit what it has, waits for their answers or a
 * time-out, and then scrapes. */
#include <utlist.h>

#include "common/ipc/rpc.h"
#include "service/sessions/keeping/chronicle.h"
#include "service/sessions/sessions.h"

enum {
    MAX_PENDING_FLUSHES = 1000,
    FLUSH_REASON_MASK = 0xf
};

struct tw_flush_wait {
    struct tw_flush_wait *prev, *next; /* of the member */
    struct tw_flush *flush;
    struct tw_member *member; /* NULL once it has answered */
};

struct tw_flush {
    struct tw_flush *prev, *next;
    struct tw_session *session;
    uint64_t id;
    struct tw_flush_request request;
    struct tw_timer end; /* the time-out, brought forward by the last answer */
    size_t n_asked, n_waiting;
    struct tw_flush_wait waits[];
};

bool tw_scope_includes(enum tw_flush_scope scope, const struct tw_target *target) {
    return scope == TW_FLUSH_ALL ||
           (scope == TW_FLUSH_TRANSFERRED_BUFFERS) == target->config->transfer_on_clone;
}

static bool is_asked(const struct tw_flush *flush, const struct tw_instance *instance) {
    return instance->takes_flushes &&
           tw_scope_includes(flush->request.scope,
                             &flush->session->targets[instance->wanted->buffer_index]);
}

static void note_slow_sources(const struct tw_flush *flush) {
    perfetto_SlowDataSource storage[TW_MAX_SLOW_SOURCES];
    perfetto_ServiceEvent event = {.has_last_flush_slow_data_sources = true,
                                   .last_flush_slow_data_sources.data_source = storage};
    for (size_t i = 0; i < flush->n_asked; i++) {
        const struct tw_member *member = flush->waits[i].member;
        for (const struct tw_instance *each = member ? member->instances : NULL; each;
             each = each->next)
            if (is_asked(flush, each))
                tw_slow_sources_add(&event.last_flush_slow_data_sources, each);
    }
    tw_journal_note_event(&flush->session->journal, &event);
}

static void stop_waiting(struct tw_flush_wait *wait) {
    DL_DELETE(wait->member->flush_waits, wait);
    wait->member = NULL;
    wait->flush->n_waiting--;
}

static void free_flush(struct tw_flush *flush) {
    for (size_t i = 0; i < flush->n_asked; i++)
        if (flush->waits[i].member)
            stop_waiting(&flush->waits[i]);
    tw_timer_stop(&flush->end);
    DL_DELETE(flush->session->flushes, flush);
    flush->session->n_flushes--;
    free(flush);
}

static void report(struct tw_session *session, const struct tw_flush_request *request,
                   bool succeeded) {
    if (request->done)
        request->done(session, request, succeeded);
}

static void on_end(struct tw_timer *timer) {
    struct tw_flush *flush = TW_CONTAINER_OF(timer, struct tw_flush, end);
    struct tw_session *session = flush->session;
    const struct tw_flush_request request = flush->request;
    const bool succeeded = flush->n_waiting == 0;
    const uint64_t reason = request.flags & FLUSH_REASON_MASK;
    if (!succeeded && (reason == TW_FLUSH_FOR_STOP || reason == TW_FLUSH_FOR_CLONE))
        note_slow_sources(flush);
    tw_chronicle_flush(session, (enum tw_flush_flag)reason, flush->n_asked, flush->n_waiting);
    free_flush(flush);

    session->tally.flushes_succeeded += succeeded;
    session->tally.flushes_failed += !succeeded;
    if (!tw_session_has_stopped(session)) {
        tw_session_scrape(session);
        tw_journal_note_clocks(&session->journal);
        TW_JOURNAL_FLAG(&session->journal, all_data_sources_flushed);
    }
    report(session, &request, succeeded);
}

static void ask(struct tw_flush *flush, struct tw_member *member) {
    TW_AUTO_BYTES struct tw_bytes ids = {0};
    for (const struct tw_instance *each = member->instances; each; each = each->next)
        if (is_asked(flush, each))
            tw_bytes_append(&ids, &each->id, sizeof each->id);
    if (ids.size == 0)
        return;
    perfetto_Command command = {
        .has_flush = true,
        .flush.data_source_ids = {(void *)ids.data, ids.size / sizeof(uint64_t)}};
    TW_SET(command.flush, request_id, flush->id);
    TW_SET(command.flush, flags, flush->request.flags);
    member->producer->send(member->producer, &command, -1);

    struct tw_flush_wait *wait = &flush->waits[flush->n_asked++];
    *wait = (struct tw_flush_wait){.flush = flush, .member = member};
    DL_APPEND(member->flush_waits, wait);
    flush->n_waiting++;
}

void tw_flush(struct tw_session *session, struct tw_flush_request request) {
    struct tw_flush *flush = NULL;
    if (session->state == TW_SESSION_STARTED && session->n_flushes < MAX_PENDING_FLUSHES)
        flush = malloc(sizeof *flush + session->n_members * sizeof flush->waits[0]);
    if (!flush) {
        report(session, &request, false);
        return;
    }
    *flush = (struct tw_flush){
        .session = session, .id = ++session->broker->last_flush_id, .request = request};
    DL_APPEND(session->flushes, flush);
    session->n_flushes++;
    session->tally.flushes_requested++;
    TW_JOURNAL_FLAG(&session->journal, flush_started);
    for (struct tw_member *member = session->members; member; member = member->next)
        ask(flush, member);
    tw_timer_init(&flush->end, session->broker->loop, on_end);
    if (flush->n_waiting == 0)
        on_end(&flush->end);
    else
        tw_timer_start(&flush->end,
                       request.timeout_ms ? request.timeout_ms : session->plan.flush_timeout_ms);
}

void tw_flush_acknowledge(struct tw_member *member, uint64_t flush_id) {
    while (member->flush_waits && member->flush_waits->flush->id <= flush_id) {
        struct tw_flush *flush = member->flush_waits->flush;
        stop_waiting(member->flush_waits);
        if (flush->n_waiting == 0)
            tw_timer_start(&flush->end, 0);
    }
}

void tw_flush_disown(struct tw_session *session, const void *owner) {
    for (struct tw_flush *flush = session->flushes; flush; flush = flush->next)
        if (flush->request.owner == owner)
            flush->request.done = NULL;
}

void tw_flush_cancel_all(struct tw_session *session) {
    while (session->flushes) {
        const struct tw_flush_request request = session->flushes->request;
        free_flush(session->flushes);
        if (request.owner)
            report(session, &request, false);
    }
}
