#include "service/catalog/catalog.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/wire/writer.h"
#include "service/loop/worker.h"
#include "service/state/folders.h"

/* A database that somebody keeps locked must not make the service grow without end. */
enum {
    MAX_QUEUED_BYTES = 64 << 20
};

struct tw_catalog {
    struct tw_loop *loop;
    tw_catalog_failure_fn *on_failure;
    struct tw_retention retention;
    struct tw_worker *worker;
    struct tw_store store; /* the worker's */
    struct tw_job closing;
    size_t queued_bytes;
    bool is_failing;
};

struct update {
    struct tw_job job;
    struct tw_catalog *catalog;
    struct tw_catalog_entry entry; /* points into `copies` */
    struct tw_error error;
    size_t size;
    uint8_t copies[];
};

struct tw_catalog_query {
    struct tw_job job;
    struct tw_store *store;
    struct tw_catalog_range range;
    struct tw_bytes response;
    tw_catalog_page_fn *on_page;
    void *context;
    struct tw_trace_label label;
    struct tw_filing filing;
    tw_catalog_filed_fn *on_filed;
};

int tw_catalog_new(struct tw_catalog **out, struct tw_loop *loop, const char *service_kind,
                   struct tw_retention retention, tw_catalog_failure_fn *on_failure) {
    struct tw_catalog *catalog = calloc(1, sizeof *catalog);
    if (!catalog)
        return -ENOMEM;
    catalog->loop = loop;
    catalog->retention = retention;
    catalog->on_failure = on_failure;
    tw_store_init(&catalog->store, service_kind);
    const int rc = tw_worker_new(&catalog->worker, loop);
    if (rc < 0) {
        tw_store_deinit(&catalog->store);
        free(catalog);
        return rc;
    }
    *out = catalog;
    return 0;
}

static void run_closing(struct tw_job *job) {
    tw_store_deinit(&TW_CONTAINER_OF(job, struct tw_catalog, closing)->store);
}

static void on_closed(struct tw_job *job) {
    free(TW_CONTAINER_OF(job, struct tw_catalog, closing));
}

void tw_catalog_close(struct tw_catalog *catalog) {
    if (!catalog)
        return;
    catalog->closing = (struct tw_job){.run = run_closing, .done = on_closed};
    tw_worker_submit(catalog->worker, &catalog->closing);
    tw_worker_close(catalog->worker);
}

static void run_update(struct tw_job *job) {
    struct update *update = TW_CONTAINER_OF(job, struct update, job);
    tw_store_write(&update->catalog->store, &update->entry, &update->error);
}

static void on_updated(struct tw_job *job) {
    struct update *update = TW_CONTAINER_OF(job, struct update, job);
    struct tw_catalog *catalog = update->catalog;
    if (update->error.code != 0 && !catalog->is_failing)
        catalog->on_failure(catalog->loop, &update->error);
    catalog->is_failing = update->error.code != 0;
    catalog->queued_bytes -= update->size;
    free(update);
}

static uint8_t *move_span(struct tw_span *span, uint8_t *to) {
    if (!span->data)
        return to;
    span->data = memcpy(to, span->data, span->size);
    return to + span->size;
}

void tw_catalog_record(struct tw_catalog *catalog, const struct tw_catalog_entry *entry) {
    const size_t size =
        sizeof(struct update) + entry->name.size + entry->config.size + entry->error.size;
    struct update *update = catalog->queued_bytes < MAX_QUEUED_BYTES ? malloc(size) : NULL;
    if (!update)
        return;
    *update = (struct update){.job = {.run = run_update, .done = on_updated},
                              .catalog = catalog,
                              .entry = *entry,
                              .size = size};
    uint8_t *to = move_span(&update->entry.name, update->copies);
    to = move_span(&update->entry.config, to);
    move_span(&update->entry.error, to);
    catalog->queued_bytes += size;
    tw_worker_submit(catalog->worker, &update->job);
}

static void run_query(struct tw_job *job) {
    struct tw_catalog_query *query = TW_CONTAINER_OF(job, struct tw_catalog_query, job);
    struct tw_error error;
    if (tw_store_list(query->store, &query->range, &query->response, &error) == 0)
        return;
    query->range.limit = 0;
    tw_bytes_clear(&query->response);
    tw_wire_put_bytes(&query->response, tracewire_ListSessionsResponse_error_tag,
                      tw_span_of_text(error.text));
}

static void on_queried(struct tw_job *job) {
    struct tw_catalog_query *query = TW_CONTAINER_OF(job, struct tw_catalog_query, job);
    if (query->on_page)
        query->on_page(query->context, tw_bytes_span(&query->response), query->range);
    tw_bytes_deinit(&query->response);
    free(query);
}

struct tw_catalog_query *tw_catalog_list(struct tw_catalog *catalog, struct tw_catalog_range range,
                                         tw_catalog_page_fn *on_page, void *context) {
    struct tw_catalog_query *query = malloc(sizeof *query);
    if (!query)
        return NULL;
    *query = (struct tw_catalog_query){.job = {.run = run_query, .done = on_queried},
                                       .store = &catalog->store,
                                       .range = range,
                                       .on_page = on_page,
                                       .context = context};
    tw_worker_submit(catalog->worker, &query->job);
    return query;
}

static struct tw_path trace_path(const struct tw_store *store, const struct tw_trace_label *label,
                                 const char *folder) {
    return tw_path_of("%s/%s/%016" PRIx64 "-%s%" PRIu64 ".pftrace", store->folder, folder,
                      label->session_key, label->kind == TW_TRACE_SNAPSHOT ? "snapshot-" : "",
                      label->number);
}

int tw_catalog_open_trace(struct tw_catalog *catalog, const struct tw_trace_label *label,
                          struct tw_error *error) {
    tw_make_folder(catalog->store.folder);
    tw_make_folder(tw_path_of("%s/unfinished", catalog->store.folder).text);
    const int fd = open(trace_path(&catalog->store, label, "unfinished").text,
                        O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? tw_error_set(error, -errno, "cannot store a trace: %s", strerror(errno)) : fd;
}

static void run_keeping(struct tw_job *job) {
    struct tw_catalog_query *query = TW_CONTAINER_OF(job, struct tw_catalog_query, job);
    tw_make_folder(tw_path_of("%s/traces", query->store->folder).text);
    if (rename(trace_path(query->store, &query->label, "unfinished").text,
               trace_path(query->store, &query->label, "traces").text) < 0 &&
        errno != ENOENT)
        tw_error_set(&query->filing.error, -errno, "cannot store a trace: %s", strerror(errno));
}

static void on_kept(struct tw_job *job) {
    struct tw_catalog_query *query = TW_CONTAINER_OF(job, struct tw_catalog_query, job);
    if (query->on_filed)
        query->on_filed(query->context, &query->filing);
    free(query);
}

struct tw_catalog_query *tw_catalog_keep_trace(struct tw_catalog *catalog,
                                               const struct tw_trace_label *label,
                                               tw_catalog_filed_fn *done, void *context) {
    struct tw_catalog_query *query = malloc(sizeof *query);
    if (!query)
        return NULL;
    *query = (struct tw_catalog_query){.job = {.run = run_keeping, .done = on_kept},
                                       .store = &catalog->store,
                                       .label = *label,
                                       .on_filed = done,
                                       .context = context};
    tw_worker_submit(catalog->worker, &query->job);
    return query;
}

void tw_catalog_drop_trace(struct tw_catalog *catalog, const struct tw_trace_label *label) {
    unlink(trace_path(&catalog->store, label, "unfinished").text);
}

void tw_catalog_cancel(struct tw_catalog_query *query) {
    if (!query)
        return;
    query->on_page = NULL;
    query->on_filed = NULL;
}
