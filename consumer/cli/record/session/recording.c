#include "consumer/cli/record/session/recording.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "consumer/cli/daemon/lookup.h"
#include "consumer/cli/daemon/outage.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/process/background.h"
#include "consumer/cli/process/signals.h"
#include "consumer/cli/record/session/companions.h"
#include "consumer/cli/record/session/loop.h"
#include "consumer/cli/record/session/parts.h"
#include "consumer/cli/record/session/subject.h"
#include "consumer/cli/support/message.h"
#include "proto/tracewire/ports.pb.h"

/* ---- Callbacks ---- */

static void on_set_up(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_pending--;
    if (result->code == -ECONNREFUSED && !tw_service_is_remote()) {
        char text[sizeof recording->error.text];
        snprintf(text, sizeof text, "%s\nOr record with no daemon: tracewire record -- COMMAND",
                 result->message);
        tw_recording_fail(recording, TW_RECORDING_FAILED, text);
    } else if (result->code < 0) {
        tw_recording_fail(recording, TW_RECORDING_FAILED, result->message);
    }
}

/* Not before the session is kept, so that whoever waits for this can count on that. */
static void announce(struct tw_recording *recording) {
    if (!recording->has_started || !recording->is_keep_answered || recording->has_announced)
        return;
    recording->has_announced = true;
    if (tw_sources_need_probes(&recording->sources))
        tw_recording_ask_for_first_notices(recording);
    const bool has_file = !recording->config.is_rotated || recording->wants_parts;
    if (!tw_background_note_start() && !tw_recording_is_private(recording))
        tw_say("Recording to %s; press Ctrl-C to stop.",
               has_file ? recording->output.name.text : "the catalog");
}

static void on_start(void *user, const struct tw_consumer_result *result) {
    (void)result;
    struct tw_recording *recording = user;
    recording->has_started = true;
    announce(recording);
}

static void on_start_done(void *user, const struct tw_consumer_result *result) {
    tw_recording_on_done_either_way(user, result);
    if (result->code == 0)
        on_start(user, result);
}

static void on_kept(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_pending--;
    recording->is_keep_answered = true;
    recording->is_kept =
        result->code == 0 && (recording->reconnect_ms > 0 || !tw_service_is_remote());
    recording->key = tw_wire_find(tw_result_span(result), tracewire_ResumeResponse_key_tag).value;
    if (result->code == -ENOTSUP) /* traced, which ignores `rotation` too */
        recording->config.is_rotated = false;
    announce(recording);
}

static void on_catalog_checked(void *user, const struct tw_consumer_result *result) {
    tw_recording_on_done_either_way(user, result);
    const char *effect = "this recording may be missing from 'tracewire sessions'";
    tw_progress_erase();
    if (result->code == -EIO)
        tw_warn("%s: %s", effect, result->message);
    else
        tw_lookup_warn_if_behind(tw_result_span(result), effect);
}

/* Comes before the failures that it causes. */
static void on_error(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    if (result->code == -ECONNRESET && recording->outcome == TW_RECORDING_WHOLE)
        recording->was_cut_off = !tw_recording_is_private(recording);
}

static void on_stop(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    if (result->code < 0)
        tw_recording_fail(recording, TW_RECORDING_CUT_SHORT, result->message);
    recording->is_live = false;
    recording->elapsed_ms = tw_monotonic_ms() - recording->began_ms;
}

static void on_events(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    tw_sources_note_events(&recording->sources, tw_result_span(result));
    tw_snapshots_note_events(&recording->snapshots, tw_result_span(result));
}

/* ---- The stages ---- */

static struct tw_consumer_options callbacks_for(struct tw_recording *recording) {
    return (struct tw_consumer_options){
        .user = recording,
        .on_start = on_start,
        .on_stop = on_stop,
        .on_error = on_error,
        .on_events = on_events,
    };
}

static bool connect_to_service(struct tw_recording *recording) {
    struct tw_consumer_options options = callbacks_for(recording);
    if (tw_recording_is_private(recording)) {
        options.backend = TW_CONSUMER_PRIVATE;
        options.flags = TW_CONSUMER_CATALOG;
        options.address = recording->private_socket;
    }
    struct tw_error *error = &recording->error;
    recording->signal_fd = tw_signals_catch(recording->has_command, error);
    const struct tw_span config = tw_bytes_span(&recording->config.encoded);
    if (tw_sources_init(&recording->sources, config) < 0 ||
        tw_categories_init(&recording->categories, config) < 0)
        tw_error_no_memory(error);
    tw_sources_mark_extras(&recording->sources, recording->config.extras);
    if (error->code < 0 || tw_service_open(&recording->consumer, options, error) < 0)
        recording->outcome = TW_RECORDING_FAILED;
    return recording->consumer != NULL;
}

static bool sit_out_start_delay(struct tw_recording *recording) {
    const uint64_t until_ms = tw_monotonic_ms() + recording->config.start_delay_ms;
    struct pollfd signals = {.fd = recording->signal_fd, .events = POLLIN};
    if (recording->config.start_delay_ms > 0)
        tw_background_note_set_up();
    for (uint64_t now_ms; (now_ms = tw_monotonic_ms()) < until_ms;) {
        poll(&signals, 1, (int)TW_MIN(until_ms - now_ms, (uint64_t)TW_TICK_MS));
        tw_signals_acknowledge();
        tw_consumer_dispatch(recording->consumer, 0);
        if (tw_signals_want_stop()) {
            tw_recording_fail(
                recording, TW_RECORDING_FAILED,
                "stopped during the config's cmd_trace_start_delay, so nothing was recorded");
            return false;
        }
    }
    return true;
}

static void read_trace(struct tw_recording *recording, uint64_t flags) {
    tw_recording_track(recording, &recording->n_pending,
                       tw_consumer_read(recording->consumer, flags, tw_recording_write_trace,
                                        tw_recording_on_done, recording));
}

static void start_session(struct tw_recording *recording) {
    if (recording->config.triggers != TW_CONFIG_START_TRIGGERS)
        tw_recording_track(recording, &recording->n_pending,
                           tw_consumer_start(recording->consumer, on_start_done, recording));
}

static bool begin_session(struct tw_recording *recording) {
    const struct tw_session_config *config = &recording->config;
    const bool passes_output = config->service_writes && recording->output.fd >= 0;
    const int *output_fd =
        recording->resolver.pid ? &recording->resolver.feed_fd : &recording->output.fd;
    const struct tw_consumer_setup_options options = {
        .size = sizeof options,
        .config = config->encoded.data,
        .config_size = config->encoded.size,
        .output_fd = passes_output ? output_fd : NULL,
    };
    recording->is_live = true;
    recording->began_ms = tw_monotonic_ms();
    tw_recording_track(recording, &recording->n_pending,
                       tw_consumer_setup(recording->consumer, &options, on_set_up, recording));
    /* What has gone through the resolver cannot be taken back to where a daemon had got. */
    if (recording->resolver.pid && !config->is_rotated)
        recording->is_keep_answered = true;
    else
        tw_recording_track(recording, &recording->n_pending,
                           tw_consumer_hold_session(recording->consumer,
                                                    tw_outage_grace_ms(recording->reconnect_ms),
                                                    on_kept, recording));
    if (!tw_recording_finish_operations(recording) || recording->outcome != TW_RECORDING_WHOLE)
        return false;
    tw_background_note_set_up();
    if (config->triggers == TW_CONFIG_START_TRIGGERS)
        tw_say("Waiting for the config's start trigger.");
    start_session(recording);
    /* A private service has only our probes to wait for. */
    return !tw_recording_is_private(recording) || tw_recording_finish_operations(recording);
}

static bool is_wanted(const struct tw_recording *recording) {
    return recording->has_command ? recording->is_command_running
                                  : !recording->has_watched_ended && !tw_signals_want_stop();
}

/* Nothing else ends a read that follows the session, so if there is no memory it asks again. */
static bool ask_to_stop(struct tw_recording *recording) {
    while (recording->is_live) {
        if (tw_consumer_stop(recording->consumer, tw_recording_on_done, recording) == 0) {
            recording->n_pending++;
            break;
        }
        if (!tw_recording_turn(recording))
            return false;
    }
    return true;
}

static bool record_until_stopped(struct tw_recording *recording) {
    if (recording->config.is_streamed)
        read_trace(recording, TW_CONSUMER_FOLLOW);
    recording->tick_at_ms = tw_monotonic_ms() + TW_TICK_MS;
    while (recording->is_live && recording->outcome == TW_RECORDING_WHOLE && is_wanted(recording)) {
        if (!tw_recording_turn(recording))
            return false;
        tw_recording_tick(recording);
    }
    if (!ask_to_stop(recording))
        return false;
    if (recording->config.is_rotated)
        return tw_recording_finish_operations(recording) && tw_recording_collect_parts(recording);
    if (!recording->config.is_streamed && !recording->config.service_writes &&
        recording->config.triggers != TW_CONFIG_SNAPSHOT_TRIGGERS)
        read_trace(recording, 0);
    return tw_recording_finish_operations(recording);
}

/* ---- Outliving the daemon, or the link to it ---- */

static void forget_failure(void *user) {
    struct tw_recording *recording = user;
    recording->outcome = TW_RECORDING_WHOLE;
    recording->was_cut_off = false;
    recording->is_live = true;
}

static bool reconnect(struct tw_recording *recording) {
    if (!recording->was_cut_off || !recording->is_kept || recording->reconnect_ms == 0 ||
        recording->resolver.pid)
        return false;
    const struct tw_outage outage = {
        .key = recording->key,
        .patience_ms = recording->reconnect_ms,
        .history = &recording->outages,
        .signal_fd = recording->signal_fd,
        .output = &recording->output,
        .reads_buffers = !recording->config.service_writes && !recording->config.is_rotated,
        .options = callbacks_for(recording),
        .before_attempt = forget_failure,
    };
    if (tw_outage_sit_out(&outage, &recording->consumer, &recording->error) < 0) {
        recording->outcome = TW_RECORDING_CUT_SHORT;
        recording->was_cut_off = true;
        return false;
    }
    return true;
}

/* Returns whether the recording was cut off, and can now go on. */
static bool resume(struct tw_recording *recording) {
    if (recording->outcome != TW_RECORDING_CUT_SHORT || !reconnect(recording))
        return false;
    start_session(recording);
    return true;
}

static bool record_across_restarts(struct tw_recording *recording) {
    while (record_until_stopped(recording)) {
        if (!resume(recording))
            return !recording->was_cut_off ||
                   (recording->outcome == TW_RECORDING_WHOLE && tw_service_is_remote());
    }
    return false;
}

/* ---- The end ---- */

/* The rows that a private service has not written end with it. A listing waits for the attempt. */
static void check_catalog(struct tw_recording *recording) {
    const struct tw_consumer_list_options newest = {.size = sizeof newest, .limit = 1};
    tw_recording_track(
        recording, &recording->n_pending,
        tw_consumer_list_sessions(recording->consumer, &newest, on_catalog_checked, recording));
}

static bool take_stock(struct tw_recording *recording) {
    tw_recording_ask_for_stats(recording);
    tw_recording_ask_about_absent_names(recording);
    tw_recording_ask_about_agent(recording);
    if (tw_recording_is_private(recording))
        check_catalog(recording);
    return tw_recording_finish_operations(recording);
}

static void on_freed(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_pending--;
    recording->is_kept &= result->code < 0;
}

/* A link that fails for good by now costs only the summary. The session would go on waiting for us
 * unless it were freed. */
static void take_stock_remotely(struct tw_recording *recording) {
    const enum tw_recording_outcome outcome = recording->outcome;
    const struct tw_error error = recording->error;
    while (take_stock(recording) && reconnect(recording))
        continue;
    if (recording->consumer) {
        tw_recording_track(recording, &recording->n_pending,
                           tw_consumer_free_session(recording->consumer, on_freed, recording));
        tw_recording_finish_operations(recording);
    }
    recording->outcome = outcome;
    recording->error = error;
    recording->was_cut_off = false;
}

void tw_recording_run(struct tw_recording *recording) {
    if (connect_to_service(recording) && sit_out_start_delay(recording) &&
        tw_recording_provide_probes(recording) && tw_recording_provide_resolver(recording) &&
        begin_session(recording) && tw_recording_check_sampler(recording) &&
        tw_recording_provide_agent(recording) && tw_recording_start_subject(recording) &&
        record_across_restarts(recording)) {
        if (tw_service_is_remote())
            take_stock_remotely(recording);
        else
            take_stock(recording);
    }
    tw_recording_dismiss_resolver(recording);
    tw_recording_dismiss_agent(recording);
    tw_consumer_drop(&recording->consumer);
    if (recording->outcome == TW_RECORDING_FAILED && tw_recording_is_held(recording))
        tw_outage_abandon(recording->key);
    tw_recording_dismiss_probes(recording);
    tw_progress_erase();
}

void tw_recording_deinit(struct tw_recording *recording) {
    tw_held_command_deinit(&recording->held);
    tw_close_slot(&recording->watched_fd);
    tw_close_slot(&recording->copy_fd);
    tw_consumer_download_free(recording->download);
    tw_summary_deinit(&recording->summary);
    tw_sources_deinit(&recording->sources);
    tw_categories_deinit(&recording->categories);
    tw_snapshots_deinit(&recording->snapshots);
    tw_output_deinit(&recording->output);
    tw_bytes_deinit(&recording->config.encoded);
}
