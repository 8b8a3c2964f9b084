/* tracewire sessions get: copies a stored trace out of the catalog. */
#include <inttypes.h>

#include "common/text/units.h"
#include "consumer/cli/catalog/actions.h"
#include "consumer/cli/catalog/entry.h"
#include "consumer/cli/daemon/lookup.h"
#include "consumer/cli/daemon/transfer.h"
#include "consumer/cli/process/resolver.h"
#include "consumer/cli/summary/summary.h"
#include "consumer/cli/support/message.h"

enum {
    FLAG_TRACE = TW_FLAG_LONG_ONLY,
    FLAG_RECONNECT,
};

static const struct tw_usage usage = {
    .name = "sessions get",
    .synopsis = "ID [-o FILE] [--trace N]",
    .about =
        "Copies a session's trace to a file, with its parts joined. If it has only snapshots,\n"
        "copies the newest.\n" TW_ABOUT_ID,
    .flags =
        (const struct tw_flag[]){
            {'o', "out", "FILE", "Write here, or to standard output for '-'"},
            {FLAG_TRACE, "trace", "N", "Only this trace, as 'tracewire sessions show' numbers it"},
            {FLAG_RECONNECT, "reconnect", "DURATION", TW_ABOUT_RECONNECT},
            {0},
        },
    .examples = "  tracewire sessions get 12 -o crash.pftrace\n"
                "  tracewire sessions get always --trace 3\n",
};

/* Asked after the copy, so that no removal goes untold. */
static void warn_if_partial(struct tw_transfer *transfer, int64_t session_id) {
    const int rc = tw_transfer_describe(transfer, session_id);
    const struct tw_consumer *consumer = *transfer->consumer;
    if (rc < 0) {
        tw_warn("cannot tell whether the trace is whole: %s",
                consumer ? tw_consumer_last_result(consumer)->message : "the link is down");
        return;
    }
    const tracewire_CatalogSession session = tw_lookup_described(tw_service_answer(consumer));
    TW_AUTO(tw_summary_deinit) struct tw_summary summary = {0};
    tw_summary_note_removed(&summary, session.removed_parts);
    tw_summary_print_problems(&summary);
    if (tw_entry_is_waiting(&session))
        tw_warn("this is only what has been stored so far: the session " TW_WAITS_FOR_DAEMON
                "; start tracewired, and get the rest once the session has ended");
}

static int copy(struct tw_transfer transfer, int64_t session_id, int64_t trace_id,
                const char *path) {
    char stem[32], name[NAME_MAX];
    snprintf(stem, sizeof stem, "session-%" PRId64, session_id);
    tw_output_choose_name(name, sizeof name, stem);
    TW_AUTO(tw_output_deinit) struct tw_output output;
    struct tw_error error;
    if (tw_output_open(&output, path ? path : name, &error) < 0)
        return tw_fail("%s", error.text);
    transfer.output = &output;
    if (tw_transfer_stored(&transfer, session_id, trace_id) < 0)
        return tw_transfer_fail(&transfer);
    if (!tw_service_is_remote()) /* where the binaries are */
        tw_resolver_rewrite(&output);
    if (tw_output_commit(&output, &error) < 0)
        return tw_fail("%s", error.text);
    if (trace_id == 0)
        warn_if_partial(&transfer, session_id);
    tw_say("Wrote %s: %s of session %" PRId64 ".", output.name.text,
           tw_format_size(output.size).text, session_id);
    return TW_EXIT_SUCCESS;
}

int tw_sessions_get(int argc, char **argv) {
    const char *which = NULL, *path = NULL;
    int64_t trace_id = 0;
    struct tw_transfer transfer = {.patience_ms = tw_outage_default_patience_ms()};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == 'o')
            path = arguments.value;
        else if (key == FLAG_TRACE)
            trace_id = (int64_t)tw_arguments_count(&arguments, "--trace");
        else if (key == FLAG_RECONNECT)
            transfer.patience_ms = tw_arguments_duration_ms(&arguments, "--reconnect");
        else if (which)
            tw_usage_fail_operand(&arguments);
        else
            which = arguments.value;
    }
    if (!which)
        tw_usage_fail(&usage, TW_NAME_A_PAST_SESSION);
    if (path)
        tw_output_check_path(&usage, path);
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    if (tw_lookup_connect(&consumer, &error) < 0)
        return tw_fail("%s", error.text);
    const int64_t session_id = tw_lookup_id(consumer, which);
    transfer.consumer = &consumer;
    return session_id ? copy(transfer, session_id, trace_id, path) : TW_EXIT_FAILURE;
}
