/* tracewire snapshot and tracewire stop: two ways to collect a running session's trace, into a file
 * or into the catalog. */
#include <inttypes.h>
#include <poll.h>

#include "common/base/clock.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/daemon/lookup.h"
#include "consumer/cli/daemon/transfer.h"
#include "consumer/cli/live/target.h"
#include "consumer/cli/process/resolver.h"
#include "consumer/cli/summary/sources.h"
#include "consumer/cli/summary/summary.h"
#include "consumer/cli/support/message.h"
#include "proto/tracewire/catalog.pb.h"
#include "proto/tracewire/owned.pb.h"

enum {
    FLAG_RECONNECT = TW_FLAG_LONG_ONLY,
    STORING_CHECK_MS = 100,
};

static const struct tw_flag flags[] = {
    {'o', "out", "FILE", "Write the trace here, or to standard output for '-'"},
    {FLAG_RECONNECT, "reconnect", "DURATION", TW_ABOUT_RECONNECT},
    {0},
};

static const struct tw_usage snapshot_usage = {
    .name = "snapshot",
    .synopsis = "NAME [-o FILE]",
    .about =
        "Copies what a session holds into a file or, without -o, into the catalog. The session\n"
        "goes on. " TW_ABOUT_NAME,
    .flags = flags,
    .examples = "  tracewire snapshot always -o now.pftrace\n",
};

static const struct tw_usage stop_usage = {
    .name = "stop",
    .synopsis = "NAME [-o FILE]",
    .about =
        "Ends a session that the daemon owns, and stores its trace in the catalog.\n" TW_ABOUT_NAME,
    .flags = flags,
    .examples = "  tracewire stop always -o always.pftrace\n",
};

struct collection {
    struct tw_target target;
    struct tw_output output;     /* has no descriptor without -o */
    struct tw_transfer transfer; /* between those two */
    struct tw_summary summary;
    struct tw_sources sources;
    int64_t session_id; /* these two are the catalog's, and 0 unless the trace is stored */
    int64_t trace_id;
};

static void collection_deinit(struct collection *collection) {
    tw_sources_deinit(&collection->sources);
    tw_summary_deinit(&collection->summary);
    tw_output_deinit(&collection->output);
    tw_target_deinit(&collection->target);
}

/* The output is opened first, so that a bad path costs nothing. */
static int prepare(struct collection *collection, const struct tw_usage *usage, int argc,
                   char **argv) {
    const char *name = NULL, *path = NULL;
    collection->transfer = (struct tw_transfer){.consumer = &collection->target.consumer,
                                                .output = &collection->output,
                                                .patience_ms = tw_outage_default_patience_ms()};
    struct tw_arguments arguments = tw_arguments_of(usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == 'o')
            path = arguments.value;
        else if (key == FLAG_RECONNECT)
            collection->transfer.patience_ms = tw_arguments_duration_ms(&arguments, "--reconnect");
        else if (name)
            tw_usage_fail_operand(&arguments);
        else
            name = arguments.value;
    }
    if (!name || !name[0])
        tw_usage_fail(usage, TW_NAME_A_SESSION);
    if (path)
        tw_output_check_path(usage, path);
    struct tw_error error;
    if (path && tw_output_open(&collection->output, path, &error) < 0)
        return tw_fail("%s", error.text);
    return tw_target_find(&collection->target, name);
}

/* Says what was lost, and which data sources never ran. */
static void review(struct collection *collection) {
    tw_summary_print_problems(&collection->summary);
    tw_sources_init_from_summary(&collection->sources, &collection->summary.stats.summary);
    tw_sources_note_state(&collection->sources, tw_bytes_span(&collection->target.state));
    tw_sources_explain(&collection->sources, false);
}

static int commit(struct collection *collection) {
    struct tw_output *output = &collection->output;
    struct tw_error error;
    if (!tw_service_is_remote()) /* where the binaries are */
        tw_resolver_rewrite(output);
    if (tw_output_commit(output, &error) < 0)
        return tw_fail("%s", error.text);
    tw_summary_print_totals(&collection->summary, "Wrote", output->name.text, output->size,
                            collection->target.age_ms);
    return TW_EXIT_SUCCESS;
}

/* ---- From the catalog ---- */

/* Takes the OwnedSessionResponse of the latest operation. */
static void note_stored(struct collection *collection) {
    tracewire_OwnedSessionResponse response = {0};
    tw_message_decode(TW_MESSAGE(tracewire_OwnedSessionResponse, &response),
                      tw_service_answer(collection->target.consumer));
    collection->session_id = response.catalog_session_id;
    collection->trace_id = response.catalog_trace_id;
    tw_summary_update(&collection->summary, response.trace_stats);
}

static void note_removed_parts(struct collection *collection) {
    if (collection->session_id &&
        tw_transfer_describe(&collection->transfer, collection->session_id) == 0)
        tw_summary_note_removed(
            &collection->summary,
            tw_lookup_described(tw_service_answer(collection->target.consumer)).removed_parts);
}

/* The size of what `sessions get` gives. */
static uint64_t stored_size(const struct collection *collection) {
    tw_consumer_describe_session(collection->target.consumer, collection->session_id, NULL, NULL);
    uint64_t size = 0;
    struct tw_wire_reader reader =
        tw_wire_reader_of(tw_service_answer(collection->target.consumer));
    for (tracewire_CatalogTrace trace;
         TW_NEXT_ENTRY(&reader, tracewire_DescribeSessionResponse_traces_tag,
                       tracewire_CatalogTrace, &trace);)
        if (collection->trace_id ? trace.id == collection->trace_id
                                 : !tw_span_is(trace.kind, "snapshot"))
            size += trace.bytes;
    return size;
}

static int announce_stored(const struct collection *collection) {
    char place[64], flag[48] = "";
    snprintf(place, sizeof place, "session %" PRId64, collection->session_id);
    if (collection->trace_id)
        snprintf(flag, sizeof flag, " --trace %" PRId64, collection->trace_id);
    tw_summary_print_totals(&collection->summary,
                            collection->trace_id ? "Stored a snapshot of" : "Stored", place,
                            stored_size(collection), collection->target.age_ms);
    tw_say("Get it with: %s sessions get %" PRId64 "%s", tw_service_command(),
           collection->session_id, flag);
    return TW_EXIT_SUCCESS;
}

static int fail_but_stored(const struct collection *collection) {
    return tw_fail("the trace is stored; get it with '%s sessions get %" PRId64 "'",
                   tw_service_command(), collection->session_id);
}

static int download(struct collection *collection) {
    struct tw_output *output = &collection->output;
    const bool is_empty =
        collection->sources.count > 0 && tw_sources_count_run(&collection->sources) == 0;
    if (is_empty && output->replaces_data)
        return tw_fail("no requested data source ever ran, so %s is left as it was",
                       output->name.text);
    const int status = tw_transfer_stored(&collection->transfer, collection->session_id, 0) < 0
                           ? tw_transfer_fail(&collection->transfer)
                           : commit(collection);
    if (status != TW_EXIT_SUCCESS)
        return fail_but_stored(collection);
    if (is_empty)
        return tw_fail("no requested data source ever ran, so %s holds no events",
                       output->name.text);
    return TW_EXIT_SUCCESS;
}

/* ---- From the buffers ---- */

/* Reads the ended session that the transfer's consumer has been given. */
static int read_buffers(struct collection *collection, struct tw_transfer *transfer) {
    if (tw_transfer_buffers(transfer) < 0)
        return tw_transfer_fail(transfer);
    int rc;
    do
        rc = tw_consumer_get_stats(*transfer->consumer, NULL, NULL);
    while (transfer->key && tw_transfer_recovers(transfer, rc));
    struct tw_consumer *consumer = *transfer->consumer;
    if (rc == 0) {
        tw_summary_update(&collection->summary, tw_service_answer(consumer));
        review(collection);
    }
    if (rc == 0 && transfer->key)
        tw_consumer_free_session(consumer, NULL, NULL);
    return commit(collection);
}

#define STILL_HELD "the daemon still holds the trace; stop the session again, with -o FILE"

/* The daemon could not store the trace, and keeps the session until it is freed. A read uses the
 * data up, and our disk may be as full as the daemon's, so read a clone if one can be had. */
static int rescue(struct collection *collection) {
    struct tw_consumer *holder = collection->target.consumer;
    struct tw_output *output = &collection->output;
    tw_warn("%s", tw_consumer_last_result(holder)->message);
    if (output->fd < 0)
        return tw_fail(STILL_HELD);
    TW_AUTO_CONSUMER struct tw_consumer *cloner = NULL;
    struct tw_transfer cloning = collection->transfer;
    cloning.consumer = &cloner;
    const bool has_clone = tw_service_open(&cloner, (struct tw_consumer_options){0}, NULL) == 0 &&
                           tw_transfer_clone(&cloning, &collection->target.which) == 0;
    if (read_buffers(collection, has_clone ? &cloning : &collection->transfer) == TW_EXIT_SUCCESS) {
        tw_consumer_free_session(holder, NULL, NULL);
        return TW_EXIT_SUCCESS;
    }
    if (has_clone)
        return tw_fail(STILL_HELD);
    char path[PATH_MAX];
    if (!output->is_direct && output->size > 0 && tw_output_set_aside(output, path, NULL) == 0)
        tw_fail("what had arrived is kept in %s", tw_shown(path).text);
    return tw_fail("the daemon holds what it had not sent; stop the session again for that");
}

/* ---- Stopping ---- */

/* A stop that reached the daemon goes on without its caller, and ends in the catalog. Returns
 * -EAGAIN until then. */
static int find_stopped(struct collection *collection) {
    struct tw_consumer *consumer = collection->target.consumer;
    tracewire_CatalogSession entry;
    int rc = tw_lookup_name(consumer, collection->target.which.name, &entry);
    if (rc < 0 || !entry.has_ended_ns)
        return rc < 0 ? rc : -EAGAIN;
    if ((rc = tw_consumer_describe_session(consumer, entry.id, NULL, NULL)) < 0)
        return rc;
    collection->session_id = entry.traces > 0 ? entry.id : 0;
    tw_summary_update(&collection->summary,
                      tw_wire_find(tw_service_answer(collection->target.consumer),
                                   tracewire_DescribeSessionResponse_trace_stats_tag)
                          .bytes);
    return 0;
}

static int stop(struct collection *collection) {
    struct tw_target *target = &collection->target;
    uint64_t until_ms = 0; /* set once an answer may have been lost */
    for (;;) {
        int rc = tw_consumer_stop_session(target->consumer, &target->which, NULL, NULL);
        if (rc == 0)
            note_stored(collection);
        else if (rc == -EINVAL && target->which.name && tw_monotonic_ms() < until_ms)
            rc = find_stopped(collection);
        if (rc == -EAGAIN && until_ms != 0)
            poll(NULL, 0, STORING_CHECK_MS);
        else if (tw_transfer_recovers(&collection->transfer, rc))
            until_ms = tw_monotonic_ms() + collection->transfer.patience_ms;
        else
            return rc;
    }
}

/* ---- The commands ---- */

int tw_command_snapshot(int argc, char **argv) {
    TW_AUTO(collection_deinit) struct collection collection = {.output.fd = -1};
    if (prepare(&collection, &snapshot_usage, argc, argv) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    const struct tw_target *target = &collection.target;
    if (collection.output.fd >= 0)
        return tw_transfer_clone(&collection.transfer, &target->which) == 0
                   ? read_buffers(&collection, &collection.transfer)
                   : tw_transfer_fail(&collection.transfer);
    if (tw_consumer_store_snapshot(target->consumer, &target->which, NULL, NULL) < 0)
        return tw_service_fail(target->consumer);
    note_stored(&collection);
    review(&collection);
    return announce_stored(&collection);
}

int tw_command_stop(int argc, char **argv) {
    TW_AUTO(collection_deinit) struct collection collection = {.output.fd = -1};
    if (prepare(&collection, &stop_usage, argc, argv) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    const int rc = stop(&collection);
    if (rc < 0)
        return rc == -EREMOTEIO ? rescue(&collection) : tw_transfer_fail(&collection.transfer);
    note_removed_parts(&collection);
    if (!collection.target.consumer)
        return fail_but_stored(&collection);
    review(&collection);
    collection.trace_id = 0; /* the earlier parts belong to it too */
    if (collection.session_id)
        return collection.output.fd >= 0 ? download(&collection) : announce_stored(&collection);
    if (collection.output.fd >= 0)
        return tw_fail("the session has ended with no trace to store, so %s was not written",
                       collection.output.name.text);
    tw_say("Stopped; there was no trace to store.");
    return TW_EXIT_SUCCESS;
}
