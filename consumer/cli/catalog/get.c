/* tracewire sessions get: copies a stored trace out of the catalog. */
#include <inttypes.h>

#include "common/base/units.h"
#include "consumer/cli/catalog/actions.h"
#include "consumer/cli/catalog/entry.h"
#include "consumer/cli/catalog/lookup.h"
#include "consumer/cli/process/resolver.h"
#include "consumer/cli/summary/summary.h"
#include "consumer/cli/support/message.h"

enum {
    FLAG_TRACE = TW_FLAG_LONG_ONLY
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
            {0},
        },
    .examples = "  tracewire sessions get 12 -o crash.pftrace\n"
                "  tracewire sessions get always --trace 3\n",
};

/* Asked after the copy, so that no removal goes untold. */
static void warn_if_partial(struct tw_consumer *consumer, int64_t session_id) {
    if (tw_consumer_describe_session(consumer, session_id, NULL, NULL) < 0) {
        tw_warn("cannot tell whether the trace is whole: %s",
                tw_consumer_last_result(consumer)->message);
        return;
    }
    const tracewire_CatalogSession session =
        tw_lookup_described(tw_result_span(tw_consumer_last_result(consumer)));
    TW_AUTO(tw_summary_deinit) struct tw_summary summary = {0};
    tw_summary_note_removed(&summary, session.removed_parts);
    tw_summary_print_problems(&summary);
    if (tw_entry_is_waiting(&session))
        tw_warn("this is only what has been stored so far: the session " TW_WAITS_FOR_DAEMON
                "; start tracewired, and get the rest once the session has ended");
}

static int copy(struct tw_consumer *consumer, int64_t session_id, int64_t trace_id,
                const char *path) {
    char stem[32], name[NAME_MAX];
    snprintf(stem, sizeof stem, "session-%" PRId64, session_id);
    tw_output_choose_name(name, sizeof name, stem);
    TW_AUTO(tw_output_deinit) struct tw_output output;
    struct tw_error error;
    if (tw_output_open(&output, path ? path : name, &error) < 0)
        return tw_fail("%s", error.text);
    if (tw_consumer_read_stored_trace(consumer, session_id, trace_id, tw_output_sink, NULL,
                                      &output) < 0)
        return tw_service_fail_read(consumer, &output);
    tw_resolver_rewrite(&output);
    if (tw_output_commit(&output, &error) < 0)
        return tw_fail("%s", error.text);
    if (trace_id == 0)
        warn_if_partial(consumer, session_id);
    tw_say("Wrote %s: %s of session %" PRId64 ".", output.name.text,
           tw_format_size(output.size).text, session_id);
    return TW_EXIT_SUCCESS;
}

int tw_sessions_get(int argc, char **argv) {
    const char *which = NULL, *path = NULL;
    int64_t trace_id = 0;
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == 'o')
            path = arguments.value;
        else if (key == FLAG_TRACE)
            trace_id = (int64_t)tw_arguments_count(&arguments, "--trace");
        else if (which)
            tw_usage_fail_operand(&arguments);
        else
            which = arguments.value;
    }
    if (!which)
        tw_usage_fail(&usage, "name a session; 'tracewire sessions' lists them");
    if (path)
        tw_output_check_path(&usage, path);
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    if (tw_lookup_connect(&consumer, &error) < 0)
        return tw_fail("%s", error.text);
    const int64_t session_id = tw_lookup_id(consumer, which);
    return session_id ? copy(consumer, session_id, trace_id, path) : TW_EXIT_FAILURE;
}
