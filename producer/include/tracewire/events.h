/* Trace points. Include <tracewire.h> rather than this file.
 *
 * Every trace point may be used on any thread, in a signal handler, before tw_init() and after
 * fork(). It leaves errno alone, and evaluates its arguments only if a session wants its category.
 * An event is safe once its macro has returned: there is nothing to flush. A category and a name
 * are constants: string literals, or __func__. Names that end in an underscore belong to the
 * macros. */
#ifndef TRACEWIRE_EVENTS_H
#define TRACEWIRE_EVENTS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* TW_SLICE(category, name, arguments...): a slice from here to the end of the scope. */
#define TW_SLICE(...)                                                                              \
    __attribute__((cleanup(tw_scope_leave_), unused)) const uint32_t TW_JOIN_(                     \
        tw_scope_, __COUNTER__) = TW_EVENT_(TW_SITE_BEGIN, __VA_ARGS__, tw_arg_none_())

/* TW_BEGIN(category, name, arguments...) opens a slice, and TW_END(category) closes the innermost
 * one of its thread. Give both the same category. */
#define TW_BEGIN(...) ((void)TW_EVENT_(TW_SITE_BEGIN, __VA_ARGS__, tw_arg_none_()))
#define TW_END(category)                                                                           \
    ((void)__extension__({                                                                         \
        TW_SITE_(TW_SITE_CATEGORY, category, "");                                                  \
        if (tw_site_is_wanted_(&tw_site_))                                                         \
            tw_scope_end(tw_site_gate_(&tw_site_));                                                \
    }))

/* TW_INSTANT(category, name, arguments...) */
#define TW_INSTANT(...) ((void)TW_EVENT_(TW_SITE_INSTANT, __VA_ARGS__, tw_arg_none_()))

/* The present value, integer or floating-point, of a quantity of this process. */
#define TW_COUNTER(category, name, value)                                                          \
    ((void)TW_EVENT_(TW_SITE_COUNTER, category, name, TW_NUMBER_(value), tw_arg_none_()))

/* Whether a session is recording this category. */
#define TW_ENABLED(category)                                                                       \
    (__extension__({                                                                               \
        TW_SITE_(TW_SITE_CATEGORY, category, "");                                                  \
        tw_site_gate_(&tw_site_) != 0 && tw_site_query(&tw_site_);                                 \
    }))

/* Arguments. Names and strings are copied before the trace point returns. */
#define TW_INT(name, value) tw_arg_bits_(name, TW_ARG_INT, TW_CAST_(uint64_t, value))
#define TW_STR(name, value) tw_arg_string_(name, value)

/* ---- What the macros are made of ----
 *
 * Compiled programs depend on these layouts and functions, so they never change; new abilities
 * come as new types. Since 0.1. */

enum tw_site_type {
    TW_SITE_CATEGORY = 0, /* has a gate, and no event of its own */
    TW_SITE_BEGIN = 1,
    TW_SITE_INSTANT = 3,
    TW_SITE_COUNTER = 4
};

/* A gate is 0 for off and less than this for on. Otherwise, tw_site_query() knows. */
#define TW_GATE_ASK UINT32_C(0x80000000)

/* One per trace point. It points into the library and never the reverse, so the code that holds
 * it may be unloaded at any time. */
struct tw_site {
    const uint32_t *gate; /* its category's, or `first_gate` until it has run */
    const void *symbol;   /* the library's record of this trace point */
    const char *category;
    const char *name;
    uint32_t type;
    uint32_t first_gate;
};

/* The library skips an argument whose type it does not know. */
enum tw_arg_type {
    TW_ARG_NONE = 0,
    TW_ARG_INT = 1,
    TW_ARG_DOUBLE = 2,
    TW_ARG_STRING = 3
};

struct tw_arg {
    const char *name;
    const void *data; /* of a string */
    uint64_t bits;    /* a number, or the size of `data` */
    uint32_t name_size;
    uint32_t type;
};

/* Saves a jump in each event, and keeps the dynamic linker out of signal handlers. */
#if __has_attribute(noplt)
#define TW_DIRECT_ __attribute__((noplt))
#else
#define TW_DIRECT_
#endif

/* For a site that is on. Both return the sessions that the event was meant for, which is what
 * tw_scope_end() takes. A counter has one argument, its value. */
TW_DIRECT_ uint32_t tw_site_emit(struct tw_site *site);
TW_DIRECT_ uint32_t tw_site_emit_args(struct tw_site *site, const struct tw_arg *args,
                                      size_t n_args);

TW_DIRECT_ int tw_site_query(struct tw_site *site);

TW_DIRECT_ void tw_scope_end(uint32_t sessions);

#ifdef __cplusplus
}
#define TW_CAST_(type, value) static_cast<type>(value)
#define TW_NULL_ nullptr
#else
#define TW_CAST_(type, value) ((type)(value))
#define TW_NULL_ NULL
#endif

#define TW_INLINE_ static inline __attribute__((always_inline, unused))
#define TW_PASTE_(a, b) a##b
#define TW_JOIN_(a, b) TW_PASTE_(a, b)

TW_INLINE_ uint32_t tw_site_gate_(const struct tw_site *site) {
    /* Acquire, paired with the library's release when it points the gate at a category. */
    return __atomic_load_n(__atomic_load_n(&site->gate, __ATOMIC_ACQUIRE), __ATOMIC_RELAXED);
}

TW_INLINE_ int tw_site_is_wanted_(struct tw_site *site) {
    const uint32_t gate = tw_site_gate_(site);
    return __builtin_expect(gate != 0, 0) && (gate < TW_GATE_ASK || tw_site_query(site));
}

TW_INLINE_ void tw_scope_leave_(const uint32_t *sessions) {
    if (__builtin_expect(*sessions != 0, 0))
        tw_scope_end(*sessions);
}

TW_INLINE_ struct tw_arg tw_arg_bits_(const char *name, uint32_t type, uint64_t bits) {
    const struct tw_arg arg = {name ? name : "", TW_NULL_, bits,
                               name ? TW_CAST_(uint32_t, __builtin_strlen(name)) : 0, type};
    return arg;
}

TW_INLINE_ struct tw_arg tw_arg_none_(void) {
    return tw_arg_bits_("", TW_ARG_NONE, 0);
}

TW_INLINE_ struct tw_arg tw_arg_double_(const char *name, double value) {
    uint64_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return tw_arg_bits_(name, TW_ARG_DOUBLE, bits);
}

TW_INLINE_ struct tw_arg tw_arg_string_(const char *name, const char *value) {
    const char *text = value ? value : "(null)";
    struct tw_arg arg = tw_arg_bits_(name, TW_ARG_STRING, __builtin_strlen(text));
    arg.data = text;
    return arg;
}

/* Every list of arguments ends in tw_arg_none_(), so that it is never empty. */
TW_INLINE_ uint32_t tw_emit_(struct tw_site *site, const struct tw_arg *args, size_t n_listed) {
    return n_listed == 1 ? tw_site_emit(site) : tw_site_emit_args(site, args, n_listed - 1);
}

#ifdef __cplusplus
extern "C++" {
/* The list is part of the call's own expression, so temporaries in it outlive the event. */
template <size_t n_listed>
TW_INLINE_ uint32_t tw_emit_list_(tw_site *site, const tw_arg (&args)[n_listed]) {
    return tw_emit_(site, args, n_listed);
}

template <typename Number> TW_INLINE_ tw_arg tw_arg_number_(const Number &value) {
    if constexpr (static_cast<decltype(+value)>(0.5) > 0)
        return tw_arg_double_("", static_cast<double>(value));
    else
        return TW_INT("", value);
}
}
#define TW_EMIT_(...) tw_emit_list_(&tw_site_, {__VA_ARGS__})
#define TW_NUMBER_(value) tw_arg_number_(value)
/* C++ would initialise the site from a variable, once, and keep a stale name. C refuses to. */
#define TW_REQUIRE_CONSTANT_(category, name)                                                       \
    [[maybe_unused]] constexpr const char *tw_must_be_constant_[] = {category, name};
#else
#define TW_EMIT_(...)                                                                              \
    tw_emit_(&tw_site_, (const struct tw_arg[]){__VA_ARGS__},                                      \
             sizeof((const struct tw_arg[]){__VA_ARGS__}) / sizeof(struct tw_arg))
#define TW_NUMBER_(value)                                                                          \
    __builtin_choose_expr(__builtin_classify_type(value) == __builtin_classify_type(0.5),          \
                          tw_arg_double_("", (double)(value)), TW_INT("", value))
#define TW_REQUIRE_CONSTANT_(category, name)
#endif

#define TW_SITE_(kind, category, name)                                                             \
    TW_REQUIRE_CONSTANT_(category, name)                                                           \
    static struct tw_site tw_site_ = {&tw_site_.first_gate, TW_NULL_, category, name, kind,        \
                                      TW_GATE_ASK}

#define TW_EVENT_(kind, category, name, ...)                                                       \
    __extension__({                                                                                \
        TW_SITE_(kind, category, name);                                                            \
        tw_site_is_wanted_(&tw_site_) ? TW_EMIT_(__VA_ARGS__) : 0;                                 \
    })

#endif
