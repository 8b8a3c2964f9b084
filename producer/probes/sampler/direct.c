#include "producer/probes/sampler/direct.h"

#include <inttypes.h>

#include "common/base/hash.h"

enum {
    TOLERATED_UNSAMPLED_THREADS = 20,
};

struct sampled_thread {
    UT_hash_handle hh;
    int32_t tid;
};

/* A timer that follows tasks starts a full period in each new one, and so misses the brief ones.
 * Only such a trigger has this state. */
struct census {
    struct sampled_thread *living;
    uint64_t n_ended, n_unsampled;
};

static void count_sample(struct census *census, int32_t tid) {
    struct sampled_thread *thread;
    HASH_FIND_INT(census->living, &tid, thread);
    if (thread || !(thread = calloc(1, sizeof *thread)))
        return;
    thread->tid = tid;
    HASH_ADD_INT(census->living, tid, thread);
    if (!thread->hh.tbl)
        free(thread);
}

static int start(struct tw_trigger *trigger, struct tw_error *error) {
    if (trigger->plan->kind == TW_TRIGGER_TIMER && tw_trigger_follows_tasks(trigger) &&
        !(trigger->state = calloc(1, sizeof(struct census))))
        return tw_error_no_memory(error);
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
    if (trigger->state)
        count_sample(trigger->state, record->tid);
}

static void note_record(struct tw_trigger *trigger, const struct tw_record *record) {
    struct census *const census = trigger->state;
    if (!census || record->kind != TW_RECORD_EXIT)
        return;
    struct sampled_thread *thread;
    HASH_FIND_INT(census->living, &record->tid, thread);
    if (thread) {
        HASH_DEL(census->living, thread);
        free(thread);
        census->n_ended++;
    } else if (tw_trigger_chooses(trigger, record->pid, record->tid)) {
        census->n_ended++;
        census->n_unsampled++;
    }
}

static void stop(struct tw_trigger *trigger) {
    struct census *const census = trigger->state;
    if (!census)
        return;
    if (census->n_unsampled > TOLERATED_UNSAMPLED_THREADS &&
        2 * census->n_unsampled > census->n_ended)
        tw_probe_warn(trigger->probe,
                      "%" PRIu64 " of the %" PRIu64
                      " threads and processes that ended were too brief for %s to sample, so their "
                      "work is missing; sample at a higher frequency (profile's -F)",
                      census->n_unsampled, census->n_ended, trigger->plan->name);
    struct sampled_thread *thread = census->living;
    HASH_CLEAR(hh, census->living);
    for (struct sampled_thread *next; thread; thread = next) {
        next = thread->hh.next;
        free(thread);
    }
    free(census);
}

const struct tw_trigger_type tw_direct_trigger = {
    .start = start, .take_record = take_record, .note_record = note_record, .stop = stop};
