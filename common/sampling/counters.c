#include "common/sampling/counters.h"

#include <linux/perf_event.h>

#include "common/text/suggest.h"
#include "common/text/text.h"

#define SOFTWARE(number, text, id)                                                                 \
    { text, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id, .perfetto_counter = (number) }
#define HARDWARE(number, text, id)                                                                 \
    { text, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id, .perfetto_counter = (number) }

static const struct tw_counter counters[] = {
    SOFTWARE(TW_COUNTER_CPU_CLOCK, "cpu-clock", CPU_CLOCK),
    SOFTWARE(2, "page-faults", PAGE_FAULTS),
    SOFTWARE(3, "task-clock", TASK_CLOCK),
    SOFTWARE(4, "context-switches", CONTEXT_SWITCHES),
    SOFTWARE(5, "cpu-migrations", CPU_MIGRATIONS),
    SOFTWARE(6, "minor-faults", PAGE_FAULTS_MIN),
    SOFTWARE(7, "major-faults", PAGE_FAULTS_MAJ),
    SOFTWARE(8, "alignment-faults", ALIGNMENT_FAULTS),
    SOFTWARE(9, "emulation-faults", EMULATION_FAULTS),
    HARDWARE(10, "cycles", CPU_CYCLES),
    HARDWARE(11, "instructions", INSTRUCTIONS),
    HARDWARE(12, "cache-references", CACHE_REFERENCES),
    HARDWARE(13, "cache-misses", CACHE_MISSES),
    HARDWARE(14, "branches", BRANCH_INSTRUCTIONS),
    HARDWARE(15, "branch-misses", BRANCH_MISSES),
    HARDWARE(16, "bus-cycles", BUS_CYCLES),
    HARDWARE(17, "stalled-cycles-frontend", STALLED_CYCLES_FRONTEND),
    HARDWARE(18, "stalled-cycles-backend", STALLED_CYCLES_BACKEND),
    HARDWARE(19, "ref-cycles", REF_CPU_CYCLES),
    SOFTWARE(20, "dummy", DUMMY),
};

const struct tw_counter *tw_counter_by_number(uint64_t number) {
    for (size_t i = 0; i < TW_COUNT(counters); i++)
        if (counters[i].perfetto_counter == number)
            return &counters[i];
    return NULL;
}

const struct tw_counter *tw_counter_by_name(struct tw_span name, struct tw_error *error) {
    struct tw_suggestion nearest = tw_suggestion_for(name);
    for (size_t i = 0; i < TW_COUNT(counters); i++) {
        if (tw_span_is(name, counters[i].name))
            return &counters[i];
        tw_suggestion_offer(&nearest, tw_span_of_text(counters[i].name));
    }
    tw_error_set(error, -EINVAL, "there is no counter '%s'; %s '%.*s'%s", tw_printable(name).text,
                 tw_suggestion_is_close(&nearest) ? "did you mean" : "name one such as",
                 TW_SPAN_FORMAT(nearest.best), tw_suggestion_is_close(&nearest) ? "?" : "");
    return NULL;
}
