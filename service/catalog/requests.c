/* What is asked of the catalog and answered later: keeping a trace, and consumers' calls. */
#include <inttypes.h>

#include "common/text/text.h"
#include "common/wire/message.h"
#include "common/wire/writer.h"
#include "service/catalog/clerk.h"
#include "service/catalog/db/audit.h"
#include "service/catalog/db/queries.h"
#include "service/catalog/db/retention.h"
#include "service/catalog/download.h"

struct tw_catalog_query {
    struct tw_catalog *catalog;
    struct tw_errand errand;
    struct tw_job job;
    void *context;
    bool is_busy; /* and so a worker's, but for this and the next */
    bool is_cancelled;
};

/* ---- Keeping a trace: the filer moves and checksums it, then the clerk lists it. ---- */

struct keeping {
    struct tw_catalog_query query;
    tw_catalog_filed_fn *done;
    struct tw_trace_file file;
    struct tw_filing filing;
};

int tw_catalog_open_trace(struct tw_catalog *catalog, const struct tw_trace_label *label,
                          struct tw_error *error) {
    return tw_file_open_unfinished(tw_clerk_folder(catalog), label, error);
}

bool tw_catalog_has_trace(struct tw_catalog *catalog, const struct tw_trace_label *label) {
    return tw_file_is_stored(tw_clerk_folder(catalog), label);
}

void tw_catalog_drop_trace(struct tw_catalog *catalog, const struct tw_trace_label *label) {
    unlink(tw_unfinished_path(tw_clerk_folder(catalog), label).text);
}

static void run_filing(struct tw_job *job) {
    struct keeping *keeping = TW_CONTAINER_OF(job, struct keeping, query.job);
    const char *folder = tw_clerk_folder(keeping->query.catalog);
    struct tw_filing *filing = &keeping->filing;
    filing->is_kept = tw_file_finish(folder, &keeping->file, &filing->error) == 0;
    if (filing->is_kept)
        tw_file_measure(folder, &keeping->file, NULL, &filing->error);
}

static void find_row(struct tw_store *store, void *context) {
    struct keeping *keeping = context;
    sqlite3_stmt *row = SQL_QUERY(&store->sql, "SELECT session_id, id FROM trace WHERE file = ?1",
                                  SQL_WORD(keeping->file.name.text));
    if (tw_sql_next(&store->sql, row)) {
        keeping->filing.session_id = sqlite3_column_int64(row, 0);
        keeping->filing.trace_id = sqlite3_column_int64(row, 1);
    }
}

static void run_listing(struct tw_errand *errand, struct tw_store *store,
                        const struct tw_error *failure) {
    struct keeping *keeping = TW_CONTAINER_OF(errand, struct keeping, query.errand);
    struct tw_error cause = *failure;
    tw_store_read(store, find_row, keeping, &cause);
    if (keeping->filing.trace_id != 0)
        return;
    const struct tw_path path = tw_stored_path(store->folder, keeping->file.name.text);
    if (cause.code != 0)
        tw_error_set(&keeping->filing.error, cause.code,
                     "the trace was saved as %s, but not listed at once; that is retried until it "
                     "succeeds, and the failure was: %s",
                     tw_printable(tw_span_of_text(path.text)).text, cause.text);
    else
        tw_error_set(&keeping->filing.error, -ENOENT,
                     "the trace was removed as soon as it was stored; raise tracewired's "
                     "--keep-bytes, --keep-sessions or --keep-for");
}

static void on_listed(struct tw_errand *errand) {
    struct keeping *keeping = TW_CONTAINER_OF(errand, struct keeping, query.errand);
    if (keeping->done && !keeping->query.is_cancelled)
        keeping->done(keeping->query.context, &keeping->filing);
    free(keeping);
}

static void on_filed(struct tw_job *job) {
    struct keeping *keeping = TW_CONTAINER_OF(job, struct keeping, query.job);
    struct tw_catalog *catalog = keeping->query.catalog;
    struct tw_error *error = &keeping->filing.error;
    const bool is_sent = error->code == 0 && tw_clerk_list_trace(catalog, &keeping->file) == 0 &&
                         tw_clerk_send(catalog, &keeping->query.errand) == 0;
    if (!is_sent) {
        if (error->code == 0)
            tw_error_no_memory(error);
        if (keeping->filing.is_kept)
            tw_clerk_look_for_strays(catalog);
        on_listed(&keeping->query.errand);
    }
    tw_filer_release(catalog);
}

struct tw_catalog_query *tw_catalog_keep_trace(struct tw_catalog *catalog,
                                               const struct tw_trace_label *label,
                                               tw_catalog_filed_fn *done, void *context) {
    struct keeping *keeping = malloc(sizeof *keeping);
    if (!keeping)
        return NULL;
    *keeping = (struct keeping){.query = {.catalog = catalog,
                                          .errand = {.run = run_listing, .done = on_listed},
                                          .job = {.run = run_filing, .done = on_filed},
                                          .context = context,
                                          .is_busy = true},
                                .done = done,
                                .file.label = *label};
    if (tw_filer_send(catalog, &keeping->query.job) == 0)
        return &keeping->query;
    free(keeping);
    return NULL;
}

/* ---- A consumer's call. The clerk answers it, but stored traces are read by a thread of the
 * call's own, which may outlive the catalog. ---- */

struct call {
    struct tw_catalog_query query;
    tw_catalog_page_fn *on_page;
    enum tw_method method;
    struct tw_asker asker;
    struct tw_bytes arguments;
    tracewire_CatalogRequest request;
    struct tw_listing listing; /* points into `arguments` */
    struct tw_audit_cursor audit;

    struct tw_download download;
    struct tw_worker *reader;
    struct tw_path folder;

    struct tw_bytes page;
    bool has_more;
    bool is_ahead; /* the page, read or being read, has not been asked for yet */
    struct tw_error error;
};

static void free_call(struct call *call) {
    tw_worker_close(call->reader);
    tw_download_deinit(&call->download);
    tw_bytes_deinit(&call->arguments);
    tw_bytes_deinit(&call->page);
    free(call);
}

static void run_call(struct tw_errand *errand, struct tw_store *store,
                     const struct tw_error *failure) {
    struct call *call = TW_CONTAINER_OF(errand, struct call, query.errand);
    const struct tw_asker *asker = &call->asker;
    switch (call->method) {
    case TW_RPC_LIST_SESSIONS:
        tw_query_list(store, asker, &call->listing, &call->page, &call->error);
        call->has_more = !call->listing.is_done;
        if (failure->code != 0) /* what has been written can still be read */
            tw_wire_put_bytes(&call->page, tracewire_ListSessionsResponse_write_error_tag,
                              tw_span_of_text(failure->text));
        break;
    case TW_RPC_LIST_AUDIT:
        tw_audit_table_list(store, &call->audit, &call->page, &call->error);
        call->has_more = call->audit.n_left > 0;
        break;
    case TW_RPC_DESCRIBE_SESSION:
        tw_query_describe(store, asker, call->request, &call->page, &call->error);
        break;
    case TW_RPC_READ_STORED_TRACE:
        if (tw_query_files(store, asker, call->request, &call->download.files, &call->error) == 0)
            tw_download_resume(&call->download, call->request.resume_sha256,
                               call->request.resume_offset, &call->error);
        call->download.caller_checks = call->request.caller_checks;
        call->has_more = true;
        break;
    case TW_RPC_PIN_TRACE:
        errand->frees_traces = tw_pin_trace(store, asker, call->request, &call->error) == 0 &&
                               !call->request.is_pinned;
        break;
    default:
        tw_remove_session(store, asker, call->request.session_id, &call->error);
    }
}

static void run_reading(struct tw_job *job) {
    struct call *call = TW_CONTAINER_OF(job, struct call, query.job);
    tw_download_next(&call->download, call->folder.text, &call->page, &call->error);
    call->has_more = !tw_download_is_done(&call->download);
}

static uint32_t error_field_of(enum tw_method method) {
    static const uint32_t fields[TW_N_METHODS] = {
        [TW_RPC_LIST_SESSIONS] = tracewire_ListSessionsResponse_error_tag,
        [TW_RPC_LIST_AUDIT] = tracewire_ListAuditResponse_error_tag,
        [TW_RPC_READ_STORED_TRACE] = tracewire_ReadStoredTraceResponse_error_tag,
        [TW_RPC_DESCRIBE_SESSION] = tracewire_DescribeSessionResponse_error_tag,
        [TW_RPC_REMOVE_SESSION] = tracewire_DescribeSessionResponse_error_tag,
        [TW_RPC_PIN_TRACE] = tracewire_DescribeSessionResponse_error_tag,
    };
    return fields[method];
}

static bool may_pass(int code) {
    return code != -ENOENT && code != -EBADMSG && code != -ESTALE && code != TW_TRESPASS;
}

static int fetch_page(struct call *call) {
    call->query.is_busy = true;
    tw_bytes_clear(&call->page);
    if (call->method != TW_RPC_READ_STORED_TRACE)
        return tw_clerk_send(call->query.catalog, &call->query.errand);
    const int rc =
        call->reader ? 0 : tw_worker_new(&call->reader, tw_clerk_loop(call->query.catalog));
    if (rc == 0)
        tw_worker_submit(call->reader, &call->query.job);
    return rc;
}

static void deliver(struct call *call) {
    if (call->error.code == 0 && call->page.failed)
        tw_error_no_memory(&call->error);
    /* Without the heap, since an empty page would pass for a success. */
    uint8_t storage[2 * sizeof call->error.text];
    struct tw_bytes refusal = tw_bytes_fixed(storage, sizeof storage);
    if (call->error.code != 0) {
        call->has_more = false;
        tw_wire_put_bytes(&refusal, error_field_of(call->method),
                          tw_span_of_text(call->error.text));
        if (call->method == TW_RPC_READ_STORED_TRACE && may_pass(call->error.code))
            tw_wire_put_varint(&refusal, tracewire_ReadStoredTraceResponse_may_pass_tag, true);
    }
    char trespass[64];
    snprintf(trespass, sizeof trespass, "catalog session %" PRId64 " is another user's",
             call->request.session_id);
    if (!call->query.is_cancelled)
        call->on_page(call->query.context,
                      tw_bytes_span(call->error.code != 0 ? &refusal : &call->page),
                      !call->has_more, call->error.code == TW_TRESPASS ? trespass : NULL);
    call->query.is_busy = false;
    if (call->query.is_cancelled || !call->has_more)
        free_call(call);
    else if (call->reader) /* the next page is read while this one is sent */
        call->is_ahead = fetch_page(call) == 0;
}

static void on_answered(struct tw_errand *errand) {
    deliver(TW_CONTAINER_OF(errand, struct call, query.errand));
}

static void on_read(struct tw_job *job) {
    struct call *call = TW_CONTAINER_OF(job, struct call, query.job);
    if (call->is_ahead && !call->query.is_cancelled)
        call->query.is_busy = false;
    else
        deliver(call);
}

void tw_catalog_ask_more(struct tw_catalog_query *query) {
    struct call *call = TW_CONTAINER_OF(query, struct call, query);
    const bool was_ahead = call->is_ahead;
    call->is_ahead = false;
    if (query->is_busy)
        return;
    if (was_ahead) {
        query->is_busy = true;
        deliver(call);
    } else if (fetch_page(call) < 0) {
        tw_error_no_memory(&call->error);
        deliver(call);
    }
}

static bool decode_arguments(struct call *call) {
    const struct tw_span arguments = tw_bytes_span(&call->arguments);
    if (call->method == TW_RPC_LIST_SESSIONS)
        return tw_message_decode(TW_MESSAGE(tracewire_ListSessionsRequest, &call->listing.request),
                                 arguments);
    if (call->method != TW_RPC_LIST_AUDIT)
        return tw_message_decode(TW_MESSAGE(tracewire_CatalogRequest, &call->request), arguments);
    tracewire_ListAuditRequest request = {0};
    const bool is_valid =
        tw_message_decode(TW_MESSAGE(tracewire_ListAuditRequest, &request), arguments);
    call->audit = (struct tw_audit_cursor){request.limit ? request.limit : UINT64_MAX, INT64_MAX};
    return is_valid;
}

struct tw_catalog_query *tw_catalog_ask(struct tw_catalog *catalog, const struct tw_asker *asker,
                                        enum tw_method method, struct tw_span arguments,
                                        tw_catalog_page_fn *on_page, void *context) {
    struct call *call = malloc(sizeof *call);
    if (!call)
        return NULL;
    *call = (struct call){.query = {.catalog = catalog,
                                    .errand = {.run = run_call, .done = on_answered},
                                    .job = {.run = run_reading, .done = on_read},
                                    .context = context,
                                    .is_busy = true},
                          .on_page = on_page,
                          .method = method,
                          .asker = *asker,
                          .download.fd = -1,
                          .folder = tw_path_of("%s", tw_clerk_folder(catalog))};
    tw_bytes_append(&call->arguments, arguments.data, arguments.size);
    if (!call->arguments.failed && decode_arguments(call) &&
        tw_clerk_send(catalog, &call->query.errand) == 0)
        return &call->query;
    free_call(call);
    return NULL;
}

void tw_catalog_cancel(struct tw_catalog_query *query) {
    if (query && query->is_busy)
        query->is_cancelled = true;
    else if (query)
        free_call(TW_CONTAINER_OF(query, struct call, query));
}
