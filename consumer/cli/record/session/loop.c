#include "consumer/cli/record/session/loop.h"

#include <errno.h>
#include <poll.h>

#include "common/base/clock.h"
#include "consumer/cli/support/message.h"

enum {
    EXIT_TICKS = 4 /* how long a process that exits may outlive its agent */
};

void tw_recording_fail(struct tw_recording *recording, enum tw_recording_outcome outcome,
                       const char *text) {
    if (recording->outcome != TW_RECORDING_WHOLE)
        return;
    recording->outcome = outcome;
    tw_error_set(&recording->error, -EIO, "%s", text);
}

static void give_up(struct tw_recording *recording) {
    tw_recording_fail(recording, TW_RECORDING_CUT_SHORT,
                      "interrupted again, so stopped without waiting for the rest of the trace");
}

static void check_on_command(struct tw_recording *recording) {
    if (!recording->is_command_running || !tw_child_reap(false, &recording->command_end))
        return;
    recording->is_command_running = false;
    recording->has_outlasted_command = recording->is_live;
}

bool tw_recording_is_watched_alive(const struct tw_recording *recording) {
    return poll(&(struct pollfd){.fd = recording->watched_fd, .events = POLLIN}, 1, 0) <= 0;
}

/* ---- Callbacks ---- */

void tw_recording_on_done(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_pending--;
    if (result->code < 0)
        tw_recording_fail(recording, TW_RECORDING_CUT_SHORT, result->message);
}

void tw_recording_on_done_either_way(void *user, const struct tw_consumer_result *result) {
    (void)result;
    struct tw_recording *recording = user;
    recording->n_pending--;
}

/* A live line would garble the output of a command that writes to the terminal too. */
static bool shows_progress(const struct tw_recording *recording) {
    return recording->is_live && tw_can_show_progress() &&
           !(recording->has_command && isatty(STDOUT_FILENO));
}

static void on_stats(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_queries--;
    if (result->code < 0) {
        tw_summary_deinit(&recording->summary);
        return;
    }
    tw_summary_update(&recording->summary, tw_result_span(result));
    tw_sources_note_summary(&recording->sources, &recording->summary.stats.summary);
    tw_categories_note_stats(&recording->categories, tw_result_span(result));
    if (shows_progress(recording))
        tw_summary_show_progress(&recording->summary, tw_monotonic_ms() - recording->began_ms);
}

static void on_first_stats(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    on_stats(recording, result);
    tw_summary_print_notices(&recording->summary);
}

void tw_recording_on_state(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_queries--;
    tw_sources_note_state(&recording->sources, tw_result_span(result));
    tw_categories_note_state(&recording->categories, tw_result_span(result));
}

static void on_agent_state(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_queries--;
    if (result->code < 0 || tw_state_has_source(tw_result_span(result), TW_AGENT_SOURCE) ||
        !tw_recording_is_watched_alive(recording))
        return;
    if (++recording->n_agent_absences > EXIT_TICKS || !recording->is_live)
        recording->lost_agent = true;
}

/* ---- The output ---- */

int tw_recording_write_output(void *user, const void *data, size_t size) {
    struct tw_recording *recording = user;
    struct pollfd output = {.fd = recording->output.fd, .events = POLLOUT};
    for (const uint8_t *at = data, *end = at + size; at < end;) {
        if (tw_signals_want_to_give_up()) {
            give_up(recording);
            return -EINTR;
        }
        const ssize_t written = write(output.fd, at, (size_t)(end - at));
        if (written >= 0) {
            at += written;
            recording->output.size += (uint64_t)written;
        } else if (errno == EAGAIN) {
            poll(&output, 1, -1);
        } else if (errno != EINTR) {
            recording->outcome = TW_RECORDING_FAILED;
            return tw_output_explain(&recording->output, -errno, &recording->error);
        }
        if (at < end) /* a signal may have cut the write short */
            check_on_command(recording);
    }
    if (recording->copy_fd >= 0 && write(recording->copy_fd, data, size) != (ssize_t)size)
        tw_close_slot(&recording->copy_fd);
    return 0;
}

int tw_recording_check_resolver(struct tw_recording *recording, int rc) {
    if (rc == -EINTR)
        give_up(recording);
    else if (rc < 0)
        tw_recording_fail(
            recording, TW_RECORDING_CUT_SHORT,
            "'tracewire-probes --resolve', which turns the agent's stacks into samples, failed; "
            "see its message above, or record again");
    return rc;
}

int tw_recording_write_trace(void *user, const void *data, size_t size) {
    struct tw_recording *recording = user;
    if (!recording->resolver.pid)
        return tw_recording_write_output(recording, data, size);
    return tw_recording_check_resolver(
        recording, tw_resolver_feed(&recording->resolver, tw_span_of(data, size)));
}

/* ---- The loop ---- */

void tw_recording_track(struct tw_recording *recording, unsigned *count, int rc) {
    if (rc == 0)
        ++*count;
    else
        tw_recording_fail(recording, TW_RECORDING_CUT_SHORT, strerror(-rc));
}

void tw_recording_ask_for_stats(struct tw_recording *recording) {
    tw_recording_track(recording, &recording->n_queries,
                       tw_consumer_get_stats(recording->consumer, on_stats, recording));
}

void tw_recording_ask_for_first_notices(struct tw_recording *recording) {
    tw_recording_track(recording, &recording->n_queries,
                       tw_consumer_get_stats(recording->consumer, on_first_stats, recording));
}

void tw_recording_ask_about_absent_names(struct tw_recording *recording) {
    if (!tw_sources_have_all_run(&recording->sources) || recording->categories.n_unknown > 0)
        tw_recording_track(
            recording, &recording->n_queries,
            tw_consumer_get_state(recording->consumer, tw_recording_on_state, recording));
}

void tw_recording_ask_about_agent(struct tw_recording *recording) {
    if (recording->needs_agent && !recording->has_command && !recording->lost_agent)
        tw_recording_track(recording, &recording->n_queries,
                           tw_consumer_get_state(recording->consumer, on_agent_state, recording));
}

void tw_recording_tick(struct tw_recording *recording) {
    const uint64_t now_ms = tw_monotonic_ms();
    if (now_ms < recording->tick_at_ms || recording->n_queries > 0)
        return;
    recording->tick_at_ms = now_ms + TW_TICK_MS;
    if (shows_progress(recording))
        tw_recording_ask_for_stats(recording);
    tw_recording_ask_about_agent(recording);
    /* A command's producers, and the names that they had, are gone by the end. */
    if (recording->has_command)
        tw_recording_ask_about_absent_names(recording);
}

static void check_on_agent(struct tw_recording *recording) {
    if (recording->agent_due_ms && tw_sources_has_run(&recording->sources, TW_AGENT_SOURCE))
        recording->agent_due_ms = 0;
    if (recording->agent_due_ms && tw_monotonic_ms() >= recording->agent_due_ms)
        tw_recording_fail(
            recording, TW_RECORDING_FAILED,
            "the agent did not acknowledge the start within 3 s, so nothing was recorded; check "
            "that the process is not stopped, and that it is a dynamically linked glibc program");
}

bool tw_recording_turn(struct tw_recording *recording) {
    struct pollfd ready[] = {
        {.fd = recording->signal_fd, .events = POLLIN},
        {.fd = tw_consumer_fd(recording->consumer), .events = POLLIN},
        {.fd = tw_snapshots_fd(&recording->snapshots), .events = POLLIN},
        {.fd = recording->has_watched_ended ? -1 : recording->watched_fd, .events = POLLIN},
        {.fd = recording->resolver.pid ? recording->resolver.result_fd : -1, .events = POLLIN},
    };
    poll(ready, TW_COUNT(ready), TW_TICK_MS);
    recording->has_watched_ended |= ready[3].revents != 0;
    if (ready[0].revents) {
        tw_signals_acknowledge();
        check_on_command(recording);
    }
    tw_consumer_dispatch(recording->consumer, 0);
    tw_snapshots_advance(&recording->snapshots);
    if (ready[4].revents)
        tw_recording_check_resolver(recording, tw_resolver_drain(&recording->resolver));
    check_on_agent(recording);
    if (tw_signals_want_to_give_up())
        give_up(recording);
    return !tw_signals_want_to_give_up() && recording->outcome != TW_RECORDING_FAILED;
}

bool tw_recording_finish_operations(struct tw_recording *recording) {
    while (recording->n_pending + recording->n_queries > 0 ||
           tw_snapshots_fd(&recording->snapshots) >= 0)
        if (!tw_recording_turn(recording))
            return false;
    return recording->outcome != TW_RECORDING_FAILED;
}
