#include "consumer/cli/daemon/outage.h"

#include <inttypes.h>
#include <poll.h>

#include "common/base/clock.h"
#include "common/base/random.h"
#include "common/text/units.h"
#include "consumer/cli/process/signals.h"
#include "consumer/cli/support/message.h"
#include "proto/tracewire/ports.pb.h"

enum {
    DAEMON_PATIENCE_MS = 10000,
    LINK_PATIENCE_MS = 60000,
    DAEMON_REDIAL_MS = 20,
    LONGEST_LINK_REDIAL_MS = 5000,
    LINK_ATTEMPT_MS = 10000,
    RELAPSE_MS = 1000,
};

uint32_t tw_outage_default_patience_ms(void) {
    return tw_service_is_remote() ? LINK_PATIENCE_MS : DAEMON_PATIENCE_MS;
}

/* The daemon may see the link fail well before we do. */
uint32_t tw_outage_grace_ms(uint32_t patience_ms) {
    return tw_service_is_remote() ? 2 * TW_MIN(patience_ms, UINT32_MAX / 2) : 0;
}

bool tw_outage_may_pass(int code, uint32_t patience_ms) {
    return code == -ECONNRESET && patience_ms > 0 && tw_service_is_remote();
}

/* ---- One attempt ---- */

struct attempt {
    const struct tw_outage *outage;
    struct tw_error error;
    bool is_over;
};

static void on_answered(void *user, const struct tw_consumer_result *result) {
    struct attempt *attempt = user;
    attempt->is_over = true;
    if (result->code < 0)
        tw_error_set(&attempt->error, result->code, "cannot %s: %s",
                     attempt->outage->key ? "resume the session" : "reconnect", result->message);
}

/* A remote download of stored parts keeps its own place, and a local one begins again. */
static void on_resumed(void *user, const struct tw_consumer_result *result) {
    struct attempt *attempt = user;
    const struct tw_outage *outage = attempt->outage;
    struct tw_output *output = outage->output;
    const uint64_t offset =
        outage->reads_buffers
            ? tw_wire_find(tw_result_span(result), tracewire_ResumeResponse_offset_tag).value
        : tw_service_is_remote() ? output->size
                                 : 0;
    on_answered(attempt, result);
    if (result->code == 0 && !tw_output_rewind(output, offset))
        tw_error_set(&attempt->error, -ESPIPE,
                     "the daemon goes on from byte %" PRIu64 ", but %s has had %" PRIu64
                     " and cannot be moved there; only a regular file can go back",
                     offset, output->name.text, output->size);
}

static int begin_attempt(struct attempt *attempt, struct tw_consumer *consumer) {
    const struct tw_outage *outage = attempt->outage;
    if (outage->key == 0)
        return tw_consumer_get_capabilities(consumer, on_answered, attempt);
    const uint64_t received = outage->reads_buffers ? outage->output->size : 0;
    const struct tw_consumer_reclaim_options options = {
        .size = sizeof options,
        .key = outage->key,
        .grace_ms = tw_outage_grace_ms(outage->patience_ms),
        .received_bytes = received,
        .least_offset = lseek(outage->output->fd, 0, SEEK_CUR) >= 0 ? 0 : received};
    return tw_consumer_reclaim_session(consumer, &options, on_resumed, attempt);
}

/* Waits for a signal, the descriptor or the time. */
static void await(const struct tw_outage *outage, int fd, int timeout_ms) {
    struct pollfd ready[] = {{.fd = outage->signal_fd, .events = POLLIN},
                             {.fd = fd, .events = POLLIN}};
    poll(ready, TW_COUNT(ready), timeout_ms);
    if (ready[0].revents)
        tw_signals_acknowledge();
}

static int try_to_resume(const struct tw_outage *outage, uint64_t timeout_ms,
                         struct tw_consumer **consumer, struct tw_error *error) {
    struct tw_consumer_options options = outage->options;
    options.connect_timeout_ms =
        tw_service_is_remote() ? TW_MIN(timeout_ms, (uint64_t)LINK_ATTEMPT_MS) : timeout_ms;
    if (outage->before_attempt)
        outage->before_attempt(options.user);
    if (tw_service_open(consumer, options, error) < 0)
        return error->code;
    struct attempt attempt = {.outage = outage};
    if (begin_attempt(&attempt, *consumer) < 0) {
        tw_error_no_memory(&attempt.error);
        attempt.is_over = true;
    }
    while (!attempt.is_over && !tw_signals_want_to_give_up()) {
        await(outage, tw_consumer_fd(*consumer), -1);
        tw_consumer_dispatch(*consumer, 0);
    }
    if (attempt.is_over && attempt.error.code == 0)
        return 0;
    tw_consumer_drop(consumer);
    *error = attempt.error;
    return error->code;
}

/* ---- Attempts until one succeeds ---- */

static int redial_delay_ms(struct tw_backoff *backoff) {
    if (!tw_service_is_remote())
        return DAEMON_REDIAL_MS;
    const uint32_t delay_ms = tw_backoff_next_ms(backoff);
    return (int)TW_MIN(delay_ms, (uint32_t)LONGEST_LINK_REDIAL_MS);
}

static int time_out(const char *patience, struct tw_error *error) {
    const struct tw_error last = *error;
    if (tw_service_is_remote())
        return tw_error_set(error, -ETIMEDOUT, "gave up after %s without a link; %s", patience,
                            last.text);
    return tw_error_set(
        error, -ETIMEDOUT,
        "the daemon did not return within %s; see its log for why it died, and restart it",
        patience);
}

static bool is_relapse(const struct tw_outage *outage) {
    const struct tw_outage_history *history = outage->history;
    return tw_service_is_remote() && history->returned_at_ms != 0 &&
           tw_monotonic_ms() - history->returned_at_ms < RELAPSE_MS &&
           outage->output->size == history->output_size;
}

/* A quota may be taken up by our own lost connections, until the daemon sees them go. */
static bool is_worth_another_attempt(int code) {
    return code == -ECONNREFUSED || code == -ECONNRESET || code == -ETIMEDOUT || code == -EDQUOT;
}

/* Returns how much patience is left afterwards. */
static uint64_t back_off(const struct tw_outage *outage) {
    struct tw_outage_history *history = outage->history;
    await(outage, -1, redial_delay_ms(&history->backoff));
    const uint64_t now_ms = tw_monotonic_ms();
    return now_ms < history->until_ms ? history->until_ms - now_ms : 0;
}

/* Returns how much patience is left. */
static uint64_t begin_outage(const struct tw_outage *outage, const char *patience,
                             struct tw_error *error) {
    if (is_relapse(outage)) {
        tw_error_set(error, -ECONNRESET,
                     "each new one was cut before it had brought anything; check whatever lies "
                     "between here and the daemon, and the daemon's log");
        return back_off(outage);
    }
    outage->history->until_ms = tw_monotonic_ms() + outage->patience_ms;
    tw_backoff_init(&outage->history->backoff, tw_random_fresh());
    tw_warn("lost the connection to the daemon; waiting %s for it to return", patience);
    return outage->patience_ms;
}

int tw_outage_sit_out(const struct tw_outage *outage, struct tw_consumer **consumer,
                      struct tw_error *error) {
    const struct tw_quantity patience = tw_format_duration(outage->patience_ms * TW_NS_PER_MS);
    bool has_heeded_stop = false;
    tw_consumer_drop(consumer);
    for (uint64_t left_ms = begin_outage(outage, patience.text, error); left_ms > 0;
         left_ms = back_off(outage)) {
        const int rc = try_to_resume(outage, left_ms, consumer, error);
        if (rc == 0) {
            outage->history->returned_at_ms = tw_monotonic_ms();
            outage->history->output_size = outage->output->size;
            tw_say("The daemon is back, and the %s goes on.",
                   outage->before_attempt ? "recording" : "transfer");
            return 0;
        }
        if (tw_signals_want_to_give_up())
            return tw_error_set(error, -EINTR,
                                "interrupted again, so stopped waiting for the daemon");
        if (!is_worth_another_attempt(rc))
            return rc;
        if (tw_signals_want_stop() && !has_heeded_stop)
            tw_say("The recording ends once the daemon is back; press Ctrl-C again to give up.");
        has_heeded_stop = tw_signals_want_stop();
    }
    return time_out(patience.text, error);
}

void tw_outage_abandon(uint64_t key) {
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    const struct tw_consumer_options briefly = {.connect_timeout_ms = LINK_ATTEMPT_MS};
    const struct tw_consumer_reclaim_options options = {.size = sizeof options,
                                                        .key = key,
                                                        .grace_ms = LINK_ATTEMPT_MS,
                                                        .received_bytes = UINT64_MAX};
    struct tw_error ignored;
    if (tw_service_open(&consumer, briefly, &ignored) == 0 &&
        tw_consumer_reclaim_session(consumer, &options, NULL, NULL) == 0)
        tw_consumer_free_session(consumer, NULL, NULL);
}
