#include "service/catalog/catalog.h"

#include <utlist.h>

#include "common/base/backoff.h"
#include "common/base/clock.h"
#include "service/catalog/clerk.h"
#include "service/catalog/db/retention.h"
#include "service/catalog/db/updates.h"
#include "service/catalog/strays.h"

enum {
    /* A database that stays locked must not make the service grow without end. Details are given
     * up first, then states; a stored trace's row never is. */
    MAX_QUEUED_DETAIL_BYTES = 32 << 20,
    MAX_QUEUED_BYTES = 64 << 20,
    DETAIL_DELAY_MS = 1000,
    MAX_UPDATES_AT_ONCE = 4096,
    LOCK_WAIT_MS = 1000,
    LAST_LOCK_WAIT_MS = 2000,
};

#define LONGEST_SLEEP_MS (UINT64_C(365) * 24 * 3600 * 1000)

struct tw_catalog {
    struct tw_loop *loop;
    struct tw_path folder;
    bool is_daemon;
    struct tw_retention retention;
    tw_catalog_failure_fn *on_failure;
    uint64_t started_ns;

    struct tw_worker *clerk, *filer; /* the filer is started when it is first needed */
    size_t n_rounds, n_filer_jobs;   /* under way */
    struct tw_update *pending;       /* for the next round */
    size_t queued_bytes;
    struct tw_timer batch, upkeep; /* upkeep: another try, or the next removal */
    struct tw_backoff backoff;
    bool is_batch_held, is_upkeep_due, is_failing, is_failure_told, is_closing;
    struct tw_job closing;

    struct tw_job search; /* for strays */
    struct tw_bytes strays;
    bool is_searching, is_search_due, has_swept;
    atomic_bool gives_up_search;

    /* The clerk's. */
    struct tw_store store;
    struct tw_update *backlog; /* not yet written */
    struct tw_update *live;    /* the last state of each live session, for a new database */
};

struct round {
    struct tw_job job;
    struct tw_catalog *catalog;
    struct tw_update *updates;
    struct tw_errand *errand; /* or NULL */
    bool does_upkeep;
    int wait_ms;

    bool has_written, needs_search;
    size_t written_bytes;
    uint64_t due_ns;
    struct tw_error failure, damage;
};

static void free_updates(struct tw_update *list) {
    struct tw_update *update, *following;
    DL_FOREACH_SAFE(list, update, following)
        free(update);
}

/* ---- On the clerk's thread ---- */

static void apply_some(struct tw_store *store, void *context) {
    const struct tw_catalog *catalog = context;
    if (store->is_reopened) {
        tw_retention_note(store, catalog->retention);
        for (const struct tw_update *each = catalog->live; each; each = each->next)
            tw_update_apply(store, each);
    }
    const struct tw_update *each = catalog->backlog;
    for (int i = 0; each && i < MAX_UPDATES_AT_ONCE; i++, each = each->next)
        tw_update_apply(store, each);
    if (!each)
        tw_mark_interrupted(store);
}

static void retire(struct tw_catalog *catalog, struct tw_update *update) {
    struct tw_update *earlier = NULL;
    DL_DELETE(catalog->backlog, update);
    if (update->kind == TW_UPDATE_SESSION)
        DL_SEARCH_SCALAR(catalog->live, earlier, session_key, update->session_key);
    if (earlier)
        DL_DELETE(catalog->live, earlier);
    free(earlier);
    if (update->kind == TW_UPDATE_SESSION && update->session.ended_ns == 0)
        DL_APPEND(catalog->live, update);
    else
        free(update);
}

static int write_backlog(struct round *round) {
    struct tw_catalog *catalog = round->catalog;
    struct tw_store *store = &catalog->store;
    round->has_written = true;
    do {
        const int rc = tw_store_write(store, round->wait_ms, apply_some, catalog, &round->failure);
        if (rc < 0)
            return rc;
        round->needs_search |= (store->is_created || (store->is_reopened && store->is_daemon));
        store->is_reopened = store->is_created = false;
        for (int i = 0; catalog->backlog && i < MAX_UPDATES_AT_ONCE; i++) {
            round->written_bytes += catalog->backlog->size;
            retire(catalog, catalog->backlog);
        }
    } while (catalog->backlog);
    return tw_retention_enforce(store, catalog->retention, round->wait_ms, &round->due_ns,
                                &round->failure);
}

static void run_round(struct tw_job *job) {
    struct round *round = TW_CONTAINER_OF(job, struct round, job);
    struct tw_catalog *catalog = round->catalog;
    struct tw_store *store = &catalog->store;
    DL_CONCAT(catalog->backlog, round->updates);
    if (catalog->backlog || round->does_upkeep)
        write_backlog(round);
    if (round->errand)
        round->errand->run(round->errand, store, &round->failure);
    /* The errand may have found the database gone, or cleared a pin. */
    if ((store->is_reopened || (round->errand && round->errand->frees_traces)) &&
        round->failure.code == 0)
        write_backlog(round);
    round->damage = store->damage;
    store->damage.code = 0;
}

/* Nobody is left to hear of a failure. A consumer learns of it beforehand, from a listing. */
static void run_closing(struct tw_job *job) {
    struct tw_catalog *catalog = TW_CONTAINER_OF(job, struct tw_catalog, closing);
    if (catalog->backlog)
        write_backlog(&(struct round){.catalog = catalog, .wait_ms = LAST_LOCK_WAIT_MS});
    tw_store_deinit(&catalog->store);
    free_updates(catalog->backlog);
    free_updates(catalog->live);
}

/* ---- On the filer's ---- */

static void run_search(struct tw_job *job) {
    struct tw_catalog *catalog = TW_CONTAINER_OF(job, struct tw_catalog, search);
    if (catalog->is_daemon && !catalog->has_swept)
        tw_strays_sweep(catalog->folder.text, catalog->started_ns);
    catalog->has_swept = true;
    tw_strays_find(catalog->folder.text, &catalog->gives_up_search, &catalog->strays);
}

/* ---- On the loop's ---- */

static void on_closed(struct tw_job *job) {
    struct tw_catalog *catalog = TW_CONTAINER_OF(job, struct tw_catalog, closing);
    free_updates(catalog->pending);
    free(catalog);
}

static void close_when_idle(struct tw_catalog *catalog) {
    if (!catalog->is_closing || catalog->n_rounds > 0 || catalog->n_filer_jobs > 0)
        return;
    if (catalog->pending && tw_clerk_send(catalog, NULL) == 0)
        return;
    tw_timer_stop(&catalog->batch);
    tw_timer_stop(&catalog->upkeep);
    catalog->closing = (struct tw_job){.run = run_closing, .done = on_closed};
    tw_worker_submit(catalog->clerk, &catalog->closing);
    tw_worker_close(catalog->clerk);
    tw_worker_close(catalog->filer);
}

int tw_filer_send(struct tw_catalog *catalog, struct tw_job *job) {
    const int rc = catalog->filer ? 0 : tw_worker_new(&catalog->filer, catalog->loop);
    if (rc < 0)
        return rc;
    catalog->n_filer_jobs++;
    tw_worker_submit(catalog->filer, job);
    return 0;
}

void tw_filer_release(struct tw_catalog *catalog) {
    catalog->n_filer_jobs--;
    close_when_idle(catalog);
}

static void search_if_due(struct tw_catalog *catalog) {
    if (!catalog->is_search_due || catalog->is_searching)
        return;
    catalog->is_searching = tw_filer_send(catalog, &catalog->search) == 0;
    catalog->is_search_due = !catalog->is_searching;
}

void tw_clerk_look_for_strays(struct tw_catalog *catalog) {
    catalog->is_search_due = true;
    search_if_due(catalog);
}

static void on_searched(struct tw_job *job) {
    struct tw_catalog *catalog = TW_CONTAINER_OF(job, struct tw_catalog, search);
    const struct tw_trace_file *files = (const void *)catalog->strays.data;
    const size_t count = catalog->strays.size / sizeof *files;
    for (size_t i = 0; i < count; i++)
        tw_clerk_list_trace(catalog, &files[i]);
    tw_bytes_deinit(&catalog->strays);
    catalog->is_searching = false;
    search_if_due(catalog);
    tw_filer_release(catalog);
}

/* Sessions keep this as a notice, which may be read long after the catalog has caught up. */
static void tell_failure(const struct tw_catalog *catalog, const struct tw_error *failure) {
    struct tw_error told;
    tw_error_set(&told, failure->code,
                 "a write failed, and is retried until it succeeds; the failure was: %s",
                 failure->text);
    catalog->on_failure(catalog->loop, &told);
}

static void note_outcome(struct tw_catalog *catalog, const struct round *round) {
    const bool was_failing = catalog->is_failing;
    catalog->is_failing = round->failure.code != 0;
    if (catalog->is_failing) {
        if (!catalog->is_failure_told)
            tell_failure(catalog, &round->failure);
        catalog->is_failure_told = true;
        if (!was_failing || !tw_timer_is_started(&catalog->upkeep))
            tw_timer_start(&catalog->upkeep, tw_backoff_next_ms(&catalog->backoff));
        return;
    }
    if (was_failing)
        tw_log(catalog->loop, TW_LOG_INFO, "the catalog can be written again, and has caught up");
    catalog->is_failure_told = false;
    tw_backoff_reset(&catalog->backoff);
    const uint64_t now_ns = tw_clock_ns(CLOCK_REALTIME);
    const uint64_t delay_ms = (TW_MAX(round->due_ns, now_ns) - now_ns) / TW_NS_PER_MS + 1;
    if (round->due_ns != 0)
        tw_timer_start(&catalog->upkeep, TW_MIN(delay_ms, LONGEST_SLEEP_MS));
    else
        tw_timer_stop(&catalog->upkeep);
}

static void on_round_done(struct tw_job *job) {
    struct round *round = TW_CONTAINER_OF(job, struct round, job);
    struct tw_catalog *catalog = round->catalog;
    catalog->queued_bytes -= round->written_bytes;
    if (round->damage.code != 0 && catalog->is_daemon)
        tw_log(catalog->loop, TW_LOG_ERROR, "%s", round->damage.text);
    else if (round->damage.code != 0)
        catalog->on_failure(catalog->loop, &round->damage);
    if (round->has_written)
        note_outcome(catalog, round);
    catalog->is_search_due |= round->needs_search;
    search_if_due(catalog);
    if (round->errand)
        round->errand->done(round->errand);
    free(round);
    if (--catalog->n_rounds == 0 && catalog->is_batch_held)
        tw_timer_soon(&catalog->batch);
    close_when_idle(catalog);
}

int tw_clerk_send(struct tw_catalog *catalog, struct tw_errand *errand) {
    struct round *round = malloc(sizeof *round);
    if (!round)
        return -ENOMEM;
    *round = (struct round){.job = {.run = run_round, .done = on_round_done},
                            .catalog = catalog,
                            .updates = catalog->pending,
                            .errand = errand,
                            .does_upkeep = catalog->is_upkeep_due,
                            .wait_ms = catalog->is_failing ? 0 : LOCK_WAIT_MS};
    catalog->pending = NULL;
    catalog->is_upkeep_due = catalog->is_batch_held = false;
    tw_timer_stop(&catalog->batch);
    catalog->n_rounds++;
    tw_worker_submit(catalog->clerk, &round->job);
    return 0;
}

/* What comes while a round is under way shares the next. */
static void send_batch(struct tw_catalog *catalog) {
    catalog->is_batch_held = catalog->n_rounds > 0;
    if (!catalog->is_batch_held && tw_clerk_send(catalog, NULL) < 0)
        tw_timer_start(&catalog->batch, DETAIL_DELAY_MS);
}

static void on_batch(struct tw_timer *timer) {
    send_batch(TW_CONTAINER_OF(timer, struct tw_catalog, batch));
}

static void on_upkeep(struct tw_timer *timer) {
    struct tw_catalog *catalog = TW_CONTAINER_OF(timer, struct tw_catalog, upkeep);
    catalog->is_upkeep_due = true;
    send_batch(catalog);
}

/* Fails only for want of memory. */
static int enqueue(struct tw_catalog *catalog, struct tw_update update) {
    const bool is_detail = update.kind != TW_UPDATE_SESSION && update.kind != TW_UPDATE_TRACE;
    if (update.kind != TW_UPDATE_TRACE &&
        catalog->queued_bytes >= (is_detail ? MAX_QUEUED_DETAIL_BYTES : MAX_QUEUED_BYTES))
        return 0;
    update.time_ns = tw_clock_ns(CLOCK_REALTIME);
    struct tw_update *copy = tw_update_copy(&update);
    if (!copy) {
        tw_log(catalog->loop, TW_LOG_ERROR,
               "the catalog missed an update, for want of memory; free some");
        return -ENOMEM;
    }
    catalog->queued_bytes += copy->size;
    DL_APPEND(catalog->pending, copy);
    if (!is_detail)
        tw_timer_start(&catalog->batch, 0);
    else if (!tw_timer_is_started(&catalog->batch))
        tw_timer_start(&catalog->batch, DETAIL_DELAY_MS);
    return 0;
}

void tw_catalog_record(struct tw_catalog *catalog, uint64_t key, struct tw_session_entry entry) {
    if (entry.started_ns == 0 && entry.ended_ns == 0)
        catalog->is_failure_told = false;
    enqueue(catalog,
            (struct tw_update){.kind = TW_UPDATE_SESSION, .session_key = key, .session = entry});
}

void tw_catalog_record_event(struct tw_catalog *catalog, uint64_t key,
                             struct tw_event_entry entry) {
    enqueue(catalog,
            (struct tw_update){.kind = TW_UPDATE_EVENT, .session_key = key, .event = entry});
}

void tw_catalog_record_instance(struct tw_catalog *catalog, uint64_t key,
                                struct tw_instance_entry entry) {
    enqueue(catalog,
            (struct tw_update){.kind = TW_UPDATE_INSTANCE, .session_key = key, .instance = entry});
}

void tw_catalog_record_attach(struct tw_catalog *catalog, struct tw_attach_entry entry) {
    enqueue(catalog, (struct tw_update){.kind = TW_UPDATE_ATTACH, .attach = entry});
}

void tw_catalog_record_audit(struct tw_catalog *catalog, struct tw_audit_entry entry) {
    enqueue(catalog, (struct tw_update){.kind = TW_UPDATE_AUDIT, .audit = entry});
}

int tw_clerk_list_trace(struct tw_catalog *catalog, const struct tw_trace_file *file) {
    return enqueue(catalog, (struct tw_update){.kind = TW_UPDATE_TRACE,
                                               .session_key = file->label.session_key,
                                               .trace = tw_span_of(file, sizeof *file)});
}

const char *tw_clerk_folder(const struct tw_catalog *catalog) {
    return catalog->folder.text;
}

struct tw_loop *tw_clerk_loop(const struct tw_catalog *catalog) {
    return catalog->loop;
}

int tw_catalog_new(struct tw_catalog **out, struct tw_loop *loop, const char *service_kind,
                   struct tw_retention retention, tw_catalog_failure_fn *on_failure) {
    struct tw_catalog *catalog = malloc(sizeof *catalog);
    if (!catalog)
        return -ENOMEM;
    *catalog = (struct tw_catalog){.loop = loop,
                                   .folder = tw_state_folder(),
                                   .is_daemon = strcmp(service_kind, "daemon") == 0,
                                   .retention = retention,
                                   .on_failure = on_failure,
                                   /* as coarse as the times of files */
                                   .started_ns = tw_clock_ns(CLOCK_REALTIME_COARSE),
                                   .search = {.run = run_search, .done = on_searched}};
    const int rc = tw_worker_new(&catalog->clerk, loop);
    if (rc < 0) {
        free(catalog);
        return rc;
    }
    tw_store_init(&catalog->store, catalog->folder.text, catalog->is_daemon);
    tw_backoff_init(&catalog->backoff, (uint64_t)catalog->store.run);
    tw_timer_init(&catalog->batch, loop, on_batch);
    tw_timer_init(&catalog->upkeep, loop, on_upkeep);
    catalog->is_upkeep_due = catalog->is_daemon;
    if (catalog->is_daemon)
        tw_timer_soon(&catalog->batch);
    *out = catalog;
    return 0;
}

void tw_catalog_close(struct tw_catalog *catalog) {
    if (!catalog)
        return;
    catalog->is_closing = true;
    catalog->gives_up_search = catalog->is_daemon; /* the next one looks again */
    close_when_idle(catalog);
}
