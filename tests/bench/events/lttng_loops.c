#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tests/bench/events/lttng_events.h"

#include "tests/bench/events/harness.h"

/* LTTng-UST has registered before main(). */
bool bench_connect(void) {
    return lttng_ust_tracepoint_enabled(bench, begin);
}

void bench_plain(long n_turns) {
    for (long i = 0; i < n_turns; i++) {
        lttng_ust_tracepoint(bench, begin);
        lttng_ust_tracepoint(bench, end);
    }
}

void bench_arguments(long n_turns, const char *text) {
    for (long i = 0; i < n_turns; i++) {
        lttng_ust_tracepoint(bench, query, i, text);
        lttng_ust_tracepoint(bench, query, i, text);
    }
}
