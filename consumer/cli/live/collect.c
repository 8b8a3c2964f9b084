/* tracewire snapshot and tracewire stop: two ways to collect a running session's trace, into a file
 * or into the catalog. */
#include <inttypes.h>
#include <sys/stat.h>

#include "consumer/cli/catalog/lookup.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/live/target.h"
#include "consumer/cli/process/resolver.h"
#include "consumer/cli/summary/sources.h"
#include "consumer/cli/summary/summary.h"
#include "consumer/cli/support/message.h"
#include "proto/perfetto/consumer_port.pb.h"
#include "proto/tracewire/catalog.pb.h"
#include "proto/tracewire/owned.pb.h"

static const struct tw_flag flags[] = {
    {'o', "out", "FILE", "Write the trace here, or to standard output for '-'"}, {0}};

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
    struct tw_output output; /* has no descriptor without -o */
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
    struct tw_arguments arguments = tw_arguments_of(usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == 'o')
            path = arguments.value;
        else if (name)
            tw_usage_fail_operand(&arguments);
        else
            name = arguments.value;
    }
    if (!name || !name[0])
        tw_usage_fail(usage, "name a session; 'tracewire status' lists them");
    if (path)
        tw_output_check_path(usage, path);
    struct tw_error error;
    if (path && tw_output_open(&collection->output, path, &error) < 0)
        return tw_fail("%s", error.text);
    return tw_target_find(&collection->target, name);
}

static struct tw_span given(const struct collection *collection) {
    return tw_result_span(tw_consumer_last_result(collection->target.consumer));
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
    tw_message_decode(TW_MESSAGE(tracewire_OwnedSessionResponse, &response), given(collection));
    collection->session_id = response.catalog_session_id;
    collection->trace_id = response.catalog_trace_id;
    tw_summary_update(&collection->summary, response.trace_stats);
}

static void note_removed_parts(struct collection *collection) {
    if (collection->session_id &&
        tw_consumer_describe_session(collection->target.consumer, collection->session_id, NULL,
                                     NULL) == 0)
        tw_summary_note_removed(&collection->summary,
                                tw_lookup_described(given(collection)).removed_parts);
}

/* The size of what `sessions get` gives. */
static uint64_t stored_size(const struct collection *collection) {
    tw_consumer_describe_session(collection->target.consumer, collection->session_id, NULL, NULL);
    uint64_t size = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(given(collection));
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
    tw_say("Get it with: tracewire sessions get %" PRId64 "%s", collection->session_id, flag);
    return TW_EXIT_SUCCESS;
}

static int download(struct collection *collection) {
    struct tw_consumer *consumer = collection->target.consumer;
    struct tw_output *output = &collection->output;
    const bool is_empty =
        collection->sources.count > 0 && tw_sources_count_run(&collection->sources) == 0;
    if (is_empty && output->replaces_data)
        return tw_fail("no requested data source ever ran, so %s is left as it was",
                       output->name.text);
    const int status = tw_consumer_read_stored_trace(consumer, collection->session_id, 0,
                                                     tw_output_sink, NULL, output) < 0
                           ? tw_service_fail_read(consumer, output)
                           : commit(collection);
    if (status != TW_EXIT_SUCCESS)
        return tw_fail("the trace is stored; get it with 'tracewire sessions get %" PRId64 "'",
                       collection->session_id);
    if (is_empty)
        return tw_fail("no requested data source ever ran, so %s holds no events",
                       output->name.text);
    return TW_EXIT_SUCCESS;
}

/* ---- From the buffers ---- */

/* Reads the ended session that `consumer` has been given. */
static int read_buffers(struct collection *collection, struct tw_consumer *consumer) {
    if (tw_consumer_read(consumer, 0, tw_output_sink, NULL, &collection->output) < 0)
        return tw_service_fail_read(consumer, &collection->output);
    if (tw_consumer_get_stats(consumer, NULL, NULL) == 0) {
        tw_summary_update(&collection->summary, tw_result_span(tw_consumer_last_result(consumer)));
        review(collection);
    }
    return commit(collection);
}

static bool clone_target(struct collection *collection, struct tw_consumer *consumer) {
    const struct tw_consumer_clone_options options = {.size = sizeof options,
                                                      .name = collection->target.which.name,
                                                      .id = collection->target.which.id,
                                                      .output_fd = &collection->output.fd};
    if (tw_consumer_clone(consumer, &options, NULL, NULL) < 0)
        return false;
    const struct tw_span response = tw_result_span(tw_consumer_last_result(consumer));
    struct stat file;
    if (tw_wire_find(response, perfetto_CloneSessionResponse_was_write_into_file_tag).value &&
        fstat(collection->output.fd, &file) == 0)
        collection->output.size = (uint64_t)file.st_size;
    return true;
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
    const bool has_clone = tw_service_open(&cloner, (struct tw_consumer_options){0}, NULL) == 0 &&
                           clone_target(collection, cloner);
    if (read_buffers(collection, has_clone ? cloner : holder) == TW_EXIT_SUCCESS) {
        tw_consumer_free_session(holder, NULL, NULL);
        return TW_EXIT_SUCCESS;
    }
    if (has_clone)
        return tw_fail(STILL_HELD);
    char path[PATH_MAX];
    if (!output->is_direct && output->size > 0 && tw_output_set_aside(output, path, NULL) == 0)
        tw_fail("what had arrived is kept in %s", tw_printable(tw_span_of_text(path)).text);
    return tw_fail("the daemon holds what it had not sent; stop the session again for that");
}

/* ---- The commands ---- */

int tw_command_snapshot(int argc, char **argv) {
    TW_AUTO(collection_deinit) struct collection collection = {.output.fd = -1};
    if (prepare(&collection, &snapshot_usage, argc, argv) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    const struct tw_target *target = &collection.target;
    if (collection.output.fd >= 0)
        return clone_target(&collection, target->consumer)
                   ? read_buffers(&collection, target->consumer)
                   : tw_service_fail(target->consumer);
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
    const struct tw_target *target = &collection.target;
    const int rc = tw_consumer_stop_session(target->consumer, &target->which, NULL, NULL);
    if (rc < 0)
        return rc == -EREMOTEIO ? rescue(&collection) : tw_service_fail(target->consumer);
    note_stored(&collection);
    note_removed_parts(&collection);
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
