/* A user's instrumented program, which writes 42 events. */
#include <tracewire.h>

int main(void) {
    if (tw_init(NULL) != 0)
        return 1;
    for (int i = 0; i < 21; i++) {
        TW_SLICE("db", "query", TW_INT("i", i));
    }
    return 0;
}
