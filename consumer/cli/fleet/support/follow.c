#include "consumer/cli/fleet/support/follow.h"

#include <signal.h>

#include "consumer/cli/fleet/support/board.h"
#include "consumer/cli/process/signals.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/print/json.h"

enum {
    POLL_MS = 20
};

bool tw_following_apply(struct tw_following *following, int key,
                        const struct tw_arguments *arguments) {
    if (key == TW_FLAG_WAIT)
        following->wait_ms = tw_arguments_duration_ms(arguments, "--wait");
    else if (key == TW_FLAG_JSON)
        following->wants_json = true;
    return key == TW_FLAG_WAIT || key == TW_FLAG_JSON;
}

int tw_follow_catch_signals(struct tw_error *error) {
    return tw_signals_catch(false, error) < 0 ? error->code : 0;
}

/* What follows leaves nothing behind if it is killed, and can be repeated with `pull`. */
static void release_signals(void) {
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
}

static size_t count_recording(const struct tw_roll *roll) {
    size_t count = 0;
    for (const struct tw_part *part = roll->parts; part; part = part->hh.next) {
        if (part->phase < TW_PART_RECORDING && !part->absence)
            return 0;
        count += part->phase >= TW_PART_RECORDING && part->phase <= TW_PART_DELIVERED;
    }
    return count;
}

static int end_early(struct tw_roll *roll, struct tw_operator *self, struct tw_error *error) {
    tw_say("Ending the recording. Interrupt again to go on with what has been delivered.");
    roll->due_ns = TW_MIN(roll->due_ns, tw_operator_now_ns(self));
    return tw_operator_issue(self, roll->capture.text,
                             (tracewire_FleetOrder){.kind = tracewire_FleetOrder_Kind_STOP}, NULL,
                             error);
}

int tw_follow(struct tw_roll *roll, struct tw_operator *self, const struct tw_following *following,
              bool is_our_recording, struct tw_error *error) {
    roll->patience_ms = following->wait_ms;
    struct tw_board board = {0};
    bool announces_start = is_our_recording, is_ending = false;
    int rc;
    while ((rc = tw_roll_advance(roll, self, error)) == 0) {
        if (is_our_recording ? tw_signals_want_to_give_up() : tw_signals_want_stop())
            break;
        if (tw_signals_want_stop() && !is_ending) {
            is_ending = true;
            tw_board_erase(&board);
            if ((rc = end_early(roll, self, error)) < 0)
                break;
        }
        const size_t n_recording = announces_start ? count_recording(roll) : 0;
        if (n_recording > 0) {
            announces_start = false;
            tw_board_erase(&board);
            tw_say("Recording on %zu host%s.", n_recording, n_recording == 1 ? "" : "s");
        }
        tw_board_draw(&board, roll, tw_operator_now_ns(self));
        tw_bus_wait(self->bus, POLL_MS);
    }
    tw_board_erase(&board);
    release_signals();
    tw_roll_close(roll);
    return TW_MIN(rc, 0);
}

json_t *tw_roll_json(const struct tw_roll *roll) {
    json_t *hosts = json_array();
    for (const struct tw_part *part = roll->parts; part; part = part->hh.next)
        tw_json_append(
            &hosts, json_pack("{ss ss so so so}", "name", part->host.text, "state",
                              tw_part_phase_name(part->phase), "detail",
                              tw_json_text(tw_span_of_text(part->detail)), "trace_bytes",
                              tw_json_count(part->trace_bytes), "clock_error_ns",
                              part->has_error_bound ? tw_json_count(part->error_ns) : json_null()));
    return hosts;
}

size_t tw_roll_count_successes(const struct tw_roll *roll) {
    size_t count = 0;
    for (const struct tw_part *part = roll->parts; part; part = part->hh.next)
        count += tw_roll_has_succeeded(roll, part);
    return count;
}

struct tw_printable tw_roll_score(const struct tw_roll *roll) {
    const unsigned total = HASH_COUNT(roll->parts);
    struct tw_printable score;
    snprintf(score.text, sizeof score.text, "%zu of %u host%s", tw_roll_count_successes(roll),
             total, total == 1 ? "" : "s");
    return score;
}

int tw_follow_conclude(const struct tw_roll *roll, const struct tw_following *following,
                       const char *path) {
    size_t n_idle = 0;
    for (const struct tw_part *part = roll->parts; part; part = part->hh.next) {
        const bool is_idle = part->phase == TW_PART_IDLE && roll->goal == TW_GOAL_DELIVERY;
        n_idle += is_idle;
        if (!is_idle && !tw_roll_has_succeeded(roll, part))
            tw_fail("%s: %s%s%s", part->host.text, tw_part_phase_name(part->phase),
                    part->detail[0] ? ": " : "", part->detail);
        else if (part->detail[0] && roll->goal != TW_GOAL_END)
            tw_warn("%s: %s", part->host.text, part->detail);
    }
    if (following->wants_json &&
        tw_json_print(json_pack("{ss so so}", "id", roll->capture.text, "path",
                                path ? tw_json_text(tw_span_of_text(path)) : json_null(), "hosts",
                                tw_roll_json(roll))) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    const size_t n_successes = tw_roll_count_successes(roll);
    if (n_successes == 0 && roll->parts)
        return TW_EXIT_FAILURE;
    /* Nothing is absent from the trace for a host that had nothing to record. */
    return n_successes + n_idle == HASH_COUNT(roll->parts) ? TW_EXIT_SUCCESS : TW_EXIT_PARTIAL;
}
