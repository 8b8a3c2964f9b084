#include "tests/recorder/rig.h"

#include <inttypes.h>

void pass_time(uint64_t ms) {
    const uint64_t until_ms = tw_monotonic_ms() + ms;
    TW_WAIT_UNTIL(tw_monotonic_ms() > until_ms);
}

struct tw_span call_once(enum tw_method method, struct tw_span request) {
    struct link *link = consumer_open()->link;
    const struct tw_span response = link_call(link, method, request);
    link_close(link);
    return response;
}

const char *try_start(const char *name, const char *config) {
    const struct tw_span request =
        JOIN(text_field(1, name), *config ? bytes_field(2, config_of(config)) : NOTHING);
    return text_in(call_once(TW_RPC_START_SESSION, request), ERROR);
}

void start(const char *name, const char *config) {
    ck_assert_str_eq(try_start(name, config), "");
}

/* The DescribeSessionResponses of the sessions with this name, oldest first, joined. */
static struct tw_span describe(const char *name) {
    const struct tw_span list = call_once(TW_RPC_LIST_SESSIONS, text_field(2, name));
    struct tw_span all = NOTHING;
    for (size_t i = count_in(list, 1); i > 0; i--) {
        const uint64_t id = number_in(nth_in(list, 1, i - 1).bytes, 1);
        all = JOIN(all, call_once(TW_RPC_DESCRIBE_SESSION, number_field(1, id)));
    }
    return all;
}

const char *store(enum tw_method method, const char *name) {
    const struct tw_span response = call_once(method, text_field(1, name));
    ck_assert_str_eq(text_in(response, ERROR), "");
    ck_assert_uint_gt(bytes_in(response, STATS).size, 0);
    const struct tw_span session =
        call_once(TW_RPC_DESCRIBE_SESSION, number_field(1, number_in(response, SESSION_ID)));
    for (size_t i = 0; i < count_in(session, 7); i++)
        if (number_in(nth_in(session, 7, i).bytes, 1) == number_in(response, TRACE_ID))
            return text_in(nth_in(session, 7, i).bytes, 6);
    ck_abort_msg("the catalog does not list the trace");
    return NULL;
}

static const char *add_word(const char *text, const char *word) {
    return tw_text("%s%s%s", text, *text ? " " : "", word);
}

static struct tw_span service_state(void) {
    struct consumer *consumer = consumer_open();
    const struct tw_span state = consumer_state(consumer);
    link_close(consumer->link);
    return state;
}

const char *recording_names(void) {
    const struct tw_span state = service_state();
    const char *names = "";
    for (size_t i = 0; i < count_in(state, 6); i++)
        if (tw_span_is(bytes_in(nth_in(state, 6, i).bytes, 3), "STARTED"))
            names = add_word(names, text_in(nth_in(state, 6, i).bytes, 4));
    return names;
}

uint64_t live_id(const char *name) {
    const struct tw_span state = service_state();
    for (size_t i = 0; i < count_in(state, 6); i++)
        if (tw_span_is(bytes_in(nth_in(state, 6, i).bytes, 4), name))
            return number_in(nth_in(state, 6, i).bytes, 1);
    return 0;
}

const char *traces_of(const char *name) {
    const struct tw_span all = describe(name);
    const char *text = "";
    for (size_t i = 0; i < count_in(all, 7); i++) {
        const struct tw_span trace = nth_in(all, 7, i).bytes;
        const char *trigger = text_in(trace, 7);
        text = add_word(text, tw_text("%s%s%s", text_in(trace, 2), *trigger ? ":" : "", trigger));
    }
    return text;
}

const char *trace_path(const char *name, size_t index) {
    return text_in(nth_in(describe(name), 7, index).bytes, 6);
}

const char *triggers_of(const char *name) {
    const struct tw_span all = describe(name);
    const char *text = "";
    for (size_t i = 0; i < count_in(all, 5); i++) {
        const struct tw_span event = nth_in(all, 5, i).bytes;
        if (tw_span_is(bytes_in(event, 2), "trigger"))
            text = add_word(text, tw_text("[%s: %s]", text_in(event, 3), text_in(event, 4)));
    }
    return text;
}

struct tw_process start_actor(const char *steps, const char *cue) {
    const struct tw_process actor = tw_spawn("exec recorder_actor %s", steps);
    TW_WAIT_UNTIL(tw_has_printed(actor, cue));
    return actor;
}

const char *events_in(const char *trace) {
    const struct tw_reported report = tw_run_report(trace);
    ck_assert_uint_eq(report.undecodable_events, 0);
    return tw_text("early=%" PRIu64 " late=%" PRIu64, tw_reported_count(report, "early"),
                   tw_reported_count(report, "late"));
}
