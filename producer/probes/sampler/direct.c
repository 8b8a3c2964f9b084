#include "producer/probes/sampler/direct.h"

static int start(struct tw_trigger *trigger, struct tw_error *error) {
    (void)error;
    tw_trigger_request_event(trigger,
                             &(struct tw_event_request){.counter = trigger->plan->event,
                                                        .frequency_hz = trigger->plan->frequency_hz,
                                                        .period = trigger->plan->period,
                                                        .has_action = true});
    return 0;
}

static void take_record(struct tw_trigger *trigger, uint32_t tag, const struct tw_record *record) {
    (void)tag;
    if (record->kind != TW_RECORD_SAMPLE || !tw_trigger_chooses(trigger, record->pid, record->tid))
        return;
    struct tw_sample sample = tw_trigger_make_sample(trigger, record);
    tw_trigger_emit(trigger, &sample);
}

const struct tw_trigger_type tw_direct_trigger = {.start = start, .take_record = take_record};
