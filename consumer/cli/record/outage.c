#include "consumer/cli/record/outage.h"

#include <inttypes.h>
#include <poll.h>

#include "common/base/clock.h"
#include "common/base/units.h"
#include "consumer/cli/process/signals.h"
#include "consumer/cli/support/message.h"
#include "proto/tracewire/ports.pb.h"

enum {
    REDIAL_MS = 20
};

struct attempt {
    const struct tw_outage *outage;
    struct tw_error error;
    bool is_over;
};

static void on_resumed(void *user, const struct tw_consumer_result *result) {
    struct attempt *attempt = user;
    struct tw_output *output = attempt->outage->output;
    const uint64_t offset =
        !attempt->outage->reads_buffers
            ? 0
            : tw_wire_find(tw_result_span(result), tracewire_ResumeResponse_offset_tag).value;
    attempt->is_over = true;
    if (result->code < 0)
        tw_error_set(&attempt->error, result->code, "cannot resume the session: %s",
                     result->message);
    else if (!tw_output_rewind(output, offset))
        tw_error_set(&attempt->error, -ESPIPE,
                     "the daemon goes on from byte %" PRIu64 ", but %s has had %" PRIu64
                     " and cannot be moved there; only a regular file can go back",
                     offset, output->name.text, output->size);
}

static int try_to_resume(const struct tw_outage *outage, uint64_t timeout_ms,
                         struct tw_consumer **consumer, struct tw_error *error) {
    struct tw_consumer_options options = outage->options;
    options.connect_timeout_ms = timeout_ms;
    outage->before_attempt(options.user);
    if (tw_service_open(consumer, options, error) < 0)
        return error->code;
    struct attempt attempt = {.outage = outage};
    const bool is_seekable = lseek(outage->output->fd, 0, SEEK_CUR) >= 0;
    const uint64_t least_offset = outage->reads_buffers && !is_seekable ? outage->output->size : 0;
    if (tw_consumer_resume_session(*consumer, outage->key, least_offset, on_resumed, &attempt) <
        0) {
        tw_error_no_memory(&attempt.error);
        attempt.is_over = true;
    }
    struct pollfd ready[] = {{.fd = outage->signal_fd, .events = POLLIN},
                             {.fd = tw_consumer_fd(*consumer), .events = POLLIN}};
    while (!attempt.is_over && !tw_signals_want_to_give_up()) {
        poll(ready, TW_COUNT(ready), -1);
        tw_signals_acknowledge();
        tw_consumer_dispatch(*consumer, 0);
    }
    if (attempt.is_over && attempt.error.code == 0)
        return 0;
    tw_consumer_drop(consumer);
    *error = attempt.error;
    return error->code;
}

int tw_outage_sit_out(const struct tw_outage *outage, struct tw_consumer **consumer,
                      struct tw_error *error) {
    const struct tw_quantity patience = tw_format_duration(outage->patience_ms * TW_NS_PER_MS);
    const uint64_t until_ms = tw_monotonic_ms() + outage->patience_ms;
    bool has_heeded_stop = false;
    tw_consumer_drop(consumer);
    tw_warn("lost the connection to the daemon; waiting %s for it to return", patience.text);
    for (uint64_t now_ms; (now_ms = tw_monotonic_ms()) < until_ms; poll(NULL, 0, REDIAL_MS)) {
        const int rc = try_to_resume(outage, until_ms - now_ms, consumer, error);
        if (rc == 0) {
            tw_say("The daemon is back, and the recording goes on.");
            return 0;
        }
        if (tw_signals_want_to_give_up())
            return tw_error_set(error, -EINTR,
                                "interrupted again, so stopped waiting for the daemon");
        if (rc != -ECONNREFUSED && rc != -ECONNRESET && rc != -ETIMEDOUT)
            return rc;
        if (tw_signals_want_stop() && !has_heeded_stop)
            tw_say("The recording ends once the daemon is back; press Ctrl-C again to give up.");
        has_heeded_stop = tw_signals_want_stop();
    }
    return tw_error_set(
        error, -ETIMEDOUT,
        "the daemon did not return within %s; see its log for why it died, and restart it",
        patience.text);
}
