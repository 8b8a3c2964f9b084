#include "consumer/cli/live/target.h"

#include <inttypes.h>

#include "common/base/clock.h"
#include "common/text/suggest.h"
#include "consumer/cli/daemon/lookup.h"
#include "consumer/cli/support/fields.h"
#include "consumer/cli/support/message.h"
#include "proto/perfetto/service_state.pb.h"

static int fail_absent(struct tw_consumer *consumer, const char *name,
                       const struct tw_suggestion *nearest) {
    const struct tw_printable typed = tw_printable(nearest->typed);
    tracewire_CatalogSession past;
    if (tw_lookup_name(consumer, name, &past) == 0 && past.traces > 0)
        return tw_fail("the session '%s' has ended; get its trace with '%s sessions get %" PRId64
                       "'",
                       typed.text, tw_service_command(), past.id);
    if (tw_suggestion_is_close(nearest))
        return tw_fail("there is no session '%s'; did you mean '%s'?", typed.text,
                       tw_printable(nearest->best).text);
    return tw_fail("there is no session '%s'; 'tracewire status' lists them", typed.text);
}

static uint64_t age_ms_of(struct tw_span session) {
    const uint64_t began_ns =
        tw_wire_find(session, perfetto_SessionState_start_realtime_ns_tag).value;
    const uint64_t now_ns = tw_clock_ns(CLOCK_REALTIME);
    return began_ns && began_ns < now_ns ? (now_ns - began_ns) / TW_NS_PER_MS : 0;
}

/* A session that has this very name comes before one that has it as its id. */
static int choose(struct tw_target *target, const char *name) {
    struct tw_suggestion nearest = tw_suggestion_for(tw_span_of_text(name));
    const uint64_t id = tw_is_whole_number(name) ? strtoull(name, NULL, 10) : 0;
    TW_FOR_EACH_FIELD(session, tw_bytes_span(&target->state),
                      perfetto_ServiceState_tracing_sessions_tag) {
        const struct tw_span its_name =
            tw_wire_find(session, perfetto_SessionState_unique_session_name_tag).bytes;
        if (tw_span_is(its_name, name)) {
            target->which = (struct tw_consumer_target){.size = sizeof target->which, .name = name};
            target->age_ms = age_ms_of(session);
            return TW_EXIT_SUCCESS;
        }
        if (its_name.size > 0)
            tw_suggestion_offer(&nearest, its_name);
        if (tw_wire_find(session, perfetto_SessionState_id_tag).value == id) {
            target->which = (struct tw_consumer_target){.size = sizeof target->which, .id = id};
            target->age_ms = age_ms_of(session);
        }
    }
    return target->which.id ? TW_EXIT_SUCCESS : fail_absent(target->consumer, name, &nearest);
}

int tw_target_find(struct tw_target *target, const char *name) {
    struct tw_error error;
    if (tw_service_open(&target->consumer, (struct tw_consumer_options){0}, &error) < 0)
        return tw_fail("%s", error.text);
    if (tw_consumer_get_state(target->consumer, NULL, NULL) < 0)
        return tw_service_fail(target->consumer);
    const struct tw_span state = tw_service_answer(target->consumer);
    tw_bytes_append(&target->state, state.data, state.size);
    if (target->state.failed)
        return tw_fail("out of memory for the daemon's state");
    return choose(target, name);
}

void tw_target_deinit(struct tw_target *target) {
    tw_consumer_drop(&target->consumer);
    tw_bytes_deinit(&target->state);
}
