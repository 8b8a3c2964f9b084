/* A program that is both C11 and C++17, and uses every macro. header.c compiles and records it. */
#include <tracewire.h>

#ifdef __cplusplus
#include <string>
#define TABLE std::string("a temporary too long to be stored in place").c_str()
#define NONE nullptr
template <typename Count>
#else
#define TABLE "a temporary too long to be stored in place"
#define NONE NULL
typedef int Count;
#endif
static inline void commit(Count n_rows) {
    TW_SLICE("db", __func__, TW_INT("rows", n_rows), TW_STR("table", TABLE));
    TW_SLICE("db", "same scope");
}

int main(void) {
    if (tw_init(NONE) != 0 || !TW_ENABLED("db"))
        return 1;
    commit(-3);
    TW_BEGIN("net", "request");
    TW_INSTANT("net", "accepted", TW_STR("table", NONE));
    TW_END("net");
    unsigned char depth = 7;
    TW_COUNTER("net", "depth", depth++);
    TW_COUNTER("net", "depth", depth);
    TW_COUNTER("net", "load", -0.5);
    return tw_trigger("done");
}
