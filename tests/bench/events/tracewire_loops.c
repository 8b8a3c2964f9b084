#include <tracewire.h>

#include "tests/bench/events/harness.h"

bool bench_connect(void) {
    return tw_init(NULL) == 0 && TW_ENABLED("bench");
}

void bench_plain(long n_turns) {
    for (long i = 0; i < n_turns; i++) {
        TW_BEGIN("bench", "work");
        TW_END("bench");
    }
}

void bench_arguments(long n_turns, const char *text) {
    for (long i = 0; i < n_turns; i++) {
        TW_INSTANT("bench", "query", TW_INT("rows", i), TW_STR("table", text));
        TW_INSTANT("bench", "reply", TW_INT("rows", i), TW_STR("table", text));
    }
}
