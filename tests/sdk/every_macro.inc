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

/* Not static, and in C never defined out of line. */
inline __attribute__((always_inline)) void detail(const char *text, const void *address,
                                                  float ratio) {
    const unsigned only_traced = 1;
    TW_DYNAMIC_SLICE(TABLE, text, TW_UINT("u", only_traced), TW_DOUBLE("d", ratio), TW_HERE);
    TW_SLICE("more", "scope", TW_NAME(text), TW_PTR("p", address), TW_BOOL("b", address),
             TW_TRACK("t", 1));
    TW_DYNAMIC_BEGIN(text, text, TW_GLOBAL_TRACK("g", 0), TW_FLOW(tw_flow_from_traceparent(text)));
    TW_DYNAMIC_END(text, TW_GLOBAL_TRACK("g", 0), TW_FLOW_END(1));
    TW_DYNAMIC_INSTANT(text, TABLE, TW_THREAD_TRACK("t", 0), TW_PTR("p", NONE));
    TW_DYNAMIC_COUNTER(text, text, ratio);
    TW_COUNTER("more", "size", 1, TW_UNIT("bytes"), TW_AT(1));
    if (TW_DYNAMIC_ENABLED(text))
        TW_END("more", TW_INT("i", 1));
}

int main(int argc, char **argv) {
    if (tw_init(NONE) != 0 || !TW_ENABLED("db"))
        return 1;
    if (argc > 1) {
        detail(argv[1], argv, 0.5F);
        return tw_category_describe("more", NONE, "io") + tw_set_process_name("p") +
               tw_set_thread_name("t");
    }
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
