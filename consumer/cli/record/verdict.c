#include "consumer/cli/record/verdict.h"

#include <inttypes.h>
#include <stdio.h>

#include "consumer/cli/daemon/lookup.h"
#include "consumer/cli/record/destination.h"
#include "consumer/cli/record/review.h"
#include "consumer/cli/support/message.h"

static int conclude_parts(const struct tw_recording *recording) {
    char place[64];
    snprintf(place, sizeof place, "session %" PRId64, recording->parts.id);
    if (tw_sources_count_run(&recording->sources) == 0)
        return tw_fail("no requested data source ever ran, so %s holds no events", place);
    tw_summary_print_totals(&recording->summary, "Stored", place, recording->parts.trace_bytes,
                            recording->elapsed_ms);
    tw_say("Get it with: %s sessions get %" PRId64, tw_service_command(), recording->parts.id);
    return TW_EXIT_SUCCESS;
}

/* The file stays as it was, but track events that came unasked are not thrown away. */
static int spare_file(struct tw_recording *recording) {
    tw_fail("no requested data source ever ran, so %s is left as it was",
            recording->output.name.text);
    char path[PATH_MAX];
    if (tw_sources_has_run(&recording->sources, "track_event") &&
        tw_output_set_aside(&recording->output, path, &recording->error) == 0)
        tw_say("The track events are in %s.", tw_shown(path).text);
    return TW_EXIT_FAILURE;
}

static const char *name_what_was_asked(const struct tw_recording *recording) {
    const struct tw_session_config *config = &recording->config;
    if (tw_recording_has_agent(recording) ||
        tw_config_has_source(tw_bytes_span(&config->encoded), tw_span_of_text(TW_SAMPLER_SOURCE)))
        return "samples";
    return config->extras[0] ? "kernel events" : "events";
}

static int keep_trace(struct tw_recording *recording) {
    struct tw_output *output = &recording->output;
    const bool is_empty = tw_sources_count_run(&recording->sources) == 0;
    if (is_empty && output->replaces_data)
        return spare_file(recording);
    if (tw_output_commit(output, &recording->error) < 0)
        return tw_destination_salvage(recording);
    if (is_empty)
        return tw_fail("no requested data source ever ran, so %s holds no %s", output->name.text,
                       name_what_was_asked(recording));
    tw_review_categories(recording);
    const bool was_read = tw_review_trace(recording);
    tw_summary_print_totals(&recording->summary, "Wrote", output->name.text,
                            tw_destination_size(recording), recording->elapsed_ms);
    if (recording->prints_profile && !was_read)
        return tw_fail("cannot read the trace back; 'tracewire report' on it says why");
    return TW_EXIT_SUCCESS;
}

static int conclude_snapshots(struct tw_recording *recording) {
    if (recording->outcome == TW_RECORDING_CUT_SHORT)
        return tw_fail("%s", recording->error.text);
    if (recording->snapshots.n_begun == 0)
        tw_warn("no snapshot was taken: none of the config's triggers came in time; send one with "
                "'tracewire trigger'");
    tw_sources_explain(&recording->sources, false);
    if (tw_sources_count_run(&recording->sources) == 0)
        return tw_fail("no requested data source ever ran");
    tw_review_categories(recording);
    if (recording->snapshots.n_failed > 0)
        return tw_fail("not every snapshot was saved");
    return TW_EXIT_SUCCESS;
}

void tw_verdict_warn_of_kill(const struct tw_recording *recording) {
    const int number = recording->command_end.signal;
    if (recording->needs_agent && number)
        tw_warn("the command was killed by signal %d (%s); if it runs well alone, the manual's "
                "page on the agent (sources/agent.md) lists what it can upset",
                number, strsignal(number));
}

int tw_verdict_conclude(struct tw_recording *recording) {
    tw_verdict_warn_of_kill(recording);
    if (recording->outcome == TW_RECORDING_FAILED)
        return tw_fail("%s", recording->error.text);
    tw_summary_note_removed(&recording->summary, recording->parts.removed_parts);
    tw_summary_print_problems(&recording->summary);
    recording->summary.lacks_end = recording->lost_agent;
    if (recording->lost_agent)
        tw_warn("the agent was detached, or process %d called exec, so the samples end there; run "
                "'tracewire attach %d' and profile again for more",
                recording->watched_pid, recording->watched_pid);
    const enum tw_config_triggers triggers = recording->config.triggers;
    if (triggers == TW_CONFIG_SNAPSHOT_TRIGGERS)
        return conclude_snapshots(recording);
    if (recording->outcome == TW_RECORDING_CUT_SHORT)
        return tw_destination_salvage(recording);
    if (triggers != TW_CONFIG_NO_TRIGGERS && !recording->config.service_writes &&
        !recording->config.is_rotated && recording->output.size == 0) {
        tw_warn("none of the config's triggers came, so nothing was kept; send one with "
                "'tracewire trigger'");
        if (recording->output.replaces_data)
            return tw_fail("the trace is empty, so %s is left as it was",
                           recording->output.name.text);
    }
    tw_sources_explain(&recording->sources, tw_recording_is_private(recording));
    return recording->config.is_rotated && !recording->wants_parts ? conclude_parts(recording)
                                                                   : keep_trace(recording);
}

/* If the daemon died before it had listed the session, the next one lists it under its key. */
void tw_verdict_point_to_catalog(const struct tw_recording *recording) {
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    tracewire_CatalogSession session;
    char id[32];
    const bool is_remote = tw_service_is_remote(); /* and so out of reach */
    if (!is_remote && tw_lookup_connect(&consumer, &error) == 0 &&
        tw_lookup_key(consumer, recording->key, &session) == 0)
        snprintf(id, sizeof id, "%" PRId64, session.id);
    else
        snprintf(id, sizeof id, TW_KEY_PREFIX "%" PRIu64, recording->key);
    if (is_remote && recording->is_kept)
        tw_fail("the daemon stores the rest once it has waited for us; get it with '%s sessions "
                "get %s'",
                tw_service_command(), id);
    else if (is_remote && !recording->config.is_rotated)
        tw_fail("session %s ended with its link; without --reconnect 0 it would have waited", id);
    else if (recording->is_kept || recording->config.is_rotated)
        tw_fail("what the daemon saved is in session %s; once a daemon has run again, get it with "
                "'%s sessions get %s'",
                id, tw_service_command(), id);
    else
        tw_fail("session %s had its buffers in memory, so they are lost with the daemon", id);
}

int tw_verdict_judge_strictly(const struct tw_recording *recording) {
    if (!tw_sources_have_all_run(&recording->sources))
        return tw_fail("--strict: a requested data source never ran");
    if (!recording->summary.is_known)
        return tw_fail("--strict: the service gave no statistics, so data may have been lost");
    if (recording->summary.losses.count > 0 || recording->lost_probes ||
        recording->summary.stats.summary.is_file_cut)
        return tw_fail("--strict: data was lost");
    return TW_EXIT_SUCCESS;
}
