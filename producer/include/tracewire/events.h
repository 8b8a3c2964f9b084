/* Trace points. Include <tracewire.h> rather than this file.
 *
 * Every trace point may be used on any thread, in a signal handler, before tw_init() and after
 * fork(). It leaves errno alone, and evaluates its arguments only if a session wants its category.
 * An event is safe once its macro has returned: there is nothing to flush. A category and a name
 * are constants, string literals or __func__, except in the TW_DYNAMIC macros.
 *
 * Defining TRACEWIRE_DISABLED removes every trace point. Names that end in an underscore belong to
 * the macros. Everything here was added in version 0.1. */
#ifndef TRACEWIRE_EVENTS_H
#define TRACEWIRE_EVENTS_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* TW_SLICE(category, name, arguments...): a slice from here to the end of the scope. */
#define TW_SLICE(...) TW_SCOPE_(TW_EVENT_(TW_SITE_BEGIN, __VA_ARGS__, tw_arg_none_()))

/* TW_BEGIN(category, name, arguments...) opens a slice, and TW_END(category, arguments...) closes
 * the innermost one of its track. Give both the same category and track. */
#define TW_BEGIN(...) ((void)TW_EVENT_(TW_SITE_BEGIN, __VA_ARGS__, tw_arg_none_()))
#define TW_END(...) ((void)TW_END_(TW_EVENT_, __VA_ARGS__, tw_arg_none_()))

/* TW_INSTANT(category, name, arguments...) */
#define TW_INSTANT(...) ((void)TW_EVENT_(TW_SITE_INSTANT, __VA_ARGS__, tw_arg_none_()))

/* TW_COUNTER(category, name, value, arguments...): the present value, integer or floating-point, of
 * a quantity. It takes TW_UNIT, TW_NAME, TW_AT and the tracks to be shown under. */
#define TW_COUNTER(...) ((void)TW_COUNTER_(TW_EVENT_, __VA_ARGS__, tw_arg_none_()))

/* Whether a session is recording this category. */
#define TW_ENABLED(category) TW_ENABLED_(category)

/* The same, for a category and a name that are chosen at run time. The category is always
 * evaluated, and is matched against each session's config every time. */
#define TW_DYNAMIC_SLICE(...) TW_SCOPE_(TW_DYNAMIC_(TW_SITE_BEGIN, __VA_ARGS__, tw_arg_none_()))
#define TW_DYNAMIC_BEGIN(...) ((void)TW_DYNAMIC_(TW_SITE_BEGIN, __VA_ARGS__, tw_arg_none_()))
#define TW_DYNAMIC_END(...) ((void)TW_END_(TW_DYNAMIC_, __VA_ARGS__, tw_arg_none_()))
#define TW_DYNAMIC_INSTANT(...) ((void)TW_DYNAMIC_(TW_SITE_INSTANT, __VA_ARGS__, tw_arg_none_()))
#define TW_DYNAMIC_COUNTER(...) ((void)TW_COUNTER_(TW_DYNAMIC_, __VA_ARGS__, tw_arg_none_()))
#define TW_DYNAMIC_ENABLED(category) TW_DYNAMIC_ENABLED_(category)

/* ---- Arguments ----
 *
 * In any order. All text may be chosen at run time, and is copied before the macro returns. */

#define TW_INT(name, value) tw_arg_bits_(name, TW_ARG_INT, TW_CAST_(uint64_t, value))
#define TW_UINT(name, value) tw_arg_bits_(name, TW_ARG_UINT, TW_CAST_(uint64_t, value))
#define TW_DOUBLE(name, value) tw_arg_double_(name, TW_CAST_(double, value))
#define TW_BOOL(name, value) tw_arg_bits_(name, TW_ARG_BOOL, (value) ? 1 : 0)
#define TW_PTR(name, value) tw_arg_bits_(name, TW_ARG_POINTER, TW_ADDRESS_(value))
#define TW_STR(name, value) tw_arg_string_(name, value)

/* Replaces the event's name, unless the session sets filter_dynamic_event_names. */
#define TW_NAME(text) tw_arg_bits_(text, TW_ARG_NAME, 0)

/* Puts the event on the track of this name and id, which any thread may use. The first is a track
 * of the process, and each further one lies inside the one before. */
#define TW_TRACK(name, id) tw_arg_bits_(name, TW_ARG_TRACK, TW_CAST_(uint64_t, id))

/* In place of the first TW_TRACK: a track of the calling thread, or one that processes share. */
#define TW_THREAD_TRACK(name, id) tw_arg_bits_(name, TW_ARG_THREAD_TRACK, TW_CAST_(uint64_t, id))
#define TW_GLOBAL_TRACK(name, id) tw_arg_bits_(name, TW_ARG_GLOBAL_TRACK, TW_CAST_(uint64_t, id))

/* Links the events that share an id, in any process. TW_FLOW_END is the last. 0 is no flow. */
#define TW_FLOW(id) tw_arg_bits_("", TW_ARG_FLOW, TW_CAST_(uint64_t, id))
#define TW_FLOW_END(id) tw_arg_bits_("", TW_ARG_FLOW_END, TW_CAST_(uint64_t, id))

/* When it happened, in nanoseconds of CLOCK_BOOTTIME. */
#define TW_AT(time_ns) tw_arg_bits_("", TW_ARG_TIME, TW_CAST_(uint64_t, time_ns))

/* Where it happened. */
#define TW_LOCATION(file, function, line) tw_arg_location_(file, function, TW_CAST_(uint32_t, line))
#define TW_HERE TW_LOCATION(__FILE__, __func__, __LINE__)

/* Of a counter. Viewers know "ns", "count" and "bytes", and show any other as it is. */
#define TW_UNIT(text) tw_arg_bits_(text, TW_ARG_UNIT, 0)

/* ---- Functions ----
 *
 * They work before or after tw_init(), and copy their text. */

#ifdef __cplusplus
#define TW_INLINE_ inline __attribute__((always_inline))
#else
/* Not static, which an inline function of the program's could not call. */
#define TW_INLINE_ extern inline __attribute__((always_inline, gnu_inline))
#endif

#ifndef TRACEWIRE_DISABLED

/* Gives a category a description, and tags by which a config can choose it, as in "io,slow". Either
 * may be NULL. Returns 0, -EINVAL for a name that is empty or has a comma, or -ENOSPC. */
int tw_category_describe(const char *category, const char *description, const char *tags);

/* Name the process, in up to 127 bytes, or the calling thread, in up to 63, from the thread's next
 * event on. Only traces see the name. Not for signal handlers. They return 0, -EINVAL for
 * none, or -ENOMEM. */
int tw_set_process_name(const char *name);
int tw_set_thread_name(const char *name);

/* The flow id of the request that a W3C `traceparent` header's value belongs to, which is the same
 * at every hop. 0 if it is NULL or malformed. */
uint64_t tw_flow_from_traceparent(const char *traceparent);

#else /* These stand in for the library, as if there were no service. */

struct tw_options;

#define TW_STUB_(type, declarator, result)                                                         \
    TW_INLINE_ type declarator {                                                                   \
        return result;                                                                             \
    }
#define TW_UNUSED_ __attribute__((unused))
TW_STUB_(int, tw_init(TW_UNUSED_ const struct tw_options *options), 0)
TW_STUB_(int, tw_shutdown(void), 0)
TW_STUB_(int, tw_trigger(TW_UNUSED_ const char *name), -ENOTCONN)
TW_STUB_(int,
         tw_category_describe(TW_UNUSED_ const char *category, TW_UNUSED_ const char *description,
                              TW_UNUSED_ const char *tags),
         0)
TW_STUB_(int, tw_set_process_name(TW_UNUSED_ const char *name), 0)
TW_STUB_(int, tw_set_thread_name(TW_UNUSED_ const char *name), 0)
TW_STUB_(uint64_t, tw_flow_from_traceparent(TW_UNUSED_ const char *traceparent), 0)

#endif

/* ---- What the macros are made of ----
 *
 * Compiled programs depend on these layouts and functions, so they never change; new abilities
 * come as new types. */

enum tw_site_type {
    TW_SITE_CATEGORY = 0, /* has a gate, and no event of its own */
    TW_SITE_BEGIN = 1,
    TW_SITE_END = 2,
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
    TW_ARG_STRING = 3,
    TW_ARG_UINT = 4,
    TW_ARG_BOOL = 5,
    TW_ARG_POINTER = 6,
    TW_ARG_NAME = 7,
    TW_ARG_TRACK = 8,
    TW_ARG_THREAD_TRACK = 9,
    TW_ARG_GLOBAL_TRACK = 10,
    TW_ARG_FLOW = 11,
    TW_ARG_FLOW_END = 12,
    TW_ARG_TIME = 13,
    TW_ARG_LOCATION = 14, /* `name` is the function, `data` the file's C string, `bits` the line */
    TW_ARG_UNIT = 15
};

struct tw_arg {
    const char *name;
    const void *data; /* of a string */
    uint64_t bits;    /* a number, or the size of `data` */
    uint32_t name_size;
    uint32_t type;
};

/* What ends a slice. */
struct tw_scope {
    uint64_t track;    /* 0 for the thread's own */
    uint64_t sessions; /* that its begin was meant for; all but 16 bits are the library's */
};

/* Saves a jump in each event, and keeps the dynamic linker out of signal handlers. */
#if __has_attribute(noplt)
#define TW_DIRECT_ __attribute__((noplt))
#else
#define TW_DIRECT_
#endif

/* For a site that is on. Both return the sessions that the event was meant for, which is what
 * tw_scope_end() takes. A counter's first argument is its value. */
TW_DIRECT_ uint32_t tw_site_emit(struct tw_site *site);
TW_DIRECT_ uint32_t tw_site_emit_args(struct tw_site *site, const struct tw_arg *args,
                                      size_t n_args);

/* The same for a begin, whose arguments may choose a track. */
TW_DIRECT_ struct tw_scope tw_site_begin(struct tw_site *site, const struct tw_arg *args,
                                         size_t n_args);

TW_DIRECT_ int tw_site_query(struct tw_site *site);

TW_DIRECT_ void tw_scope_end(uint32_t sessions);
TW_DIRECT_ void tw_scope_end_on_track(struct tw_scope scope);

/* For an event with no site: the sessions that want its category, and then the event. */
TW_DIRECT_ uint32_t tw_dynamic_query(const char *category);
TW_DIRECT_ struct tw_scope tw_dynamic_emit(uint32_t sessions, uint32_t type, const char *category,
                                           const char *name, const struct tw_arg *args,
                                           size_t n_args);

#ifdef __cplusplus
}
#define TW_CAST_(type, value) static_cast<type>(value)
#define TW_ADDRESS_(value) tw_address_(value)
#define TW_NULL_ nullptr
#else
#define TW_CAST_(type, value) ((type)(value))
#define TW_ADDRESS_(value) ((uintptr_t)(value))
#define TW_NULL_ NULL
#endif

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

TW_INLINE_ struct tw_scope tw_scope_of_(uint32_t sessions) {
    const struct tw_scope scope = {0, sessions};
    return scope;
}

TW_INLINE_ void tw_scope_leave_(const struct tw_scope *scope) {
    if (__builtin_expect(scope->sessions == 0, 1))
        return;
    if (scope->track)
        tw_scope_end_on_track(*scope);
    else
        tw_scope_end(TW_CAST_(uint32_t, scope->sessions));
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

TW_INLINE_ struct tw_arg tw_arg_location_(const char *file, const char *function, uint32_t line) {
    struct tw_arg arg = tw_arg_bits_(function, TW_ARG_LOCATION, line);
    arg.data = file ? file : "";
    return arg;
}

/* Every list of arguments ends in tw_arg_none_(), so that it is never empty. */
struct tw_arg_list_ {
    const struct tw_arg *args;
    size_t n_args;
};

TW_INLINE_ struct tw_arg_list_ tw_list_of_(const struct tw_arg *args, size_t n_listed) {
    const struct tw_arg_list_ list = {n_listed > 1 ? args : TW_NULL_, n_listed - 1};
    return list;
}

TW_INLINE_ struct tw_scope tw_emit_(struct tw_site *site, uint32_t type, struct tw_arg_list_ list) {
    if (list.n_args == 0 && type == TW_SITE_END) {
        tw_scope_end(tw_site_gate_(site));
        return tw_scope_of_(0);
    }
    if (list.n_args == 0)
        return tw_scope_of_(tw_site_emit(site));
    return type == TW_SITE_BEGIN ? tw_site_begin(site, list.args, list.n_args)
                                 : tw_scope_of_(tw_site_emit_args(site, list.args, list.n_args));
}

TW_INLINE_ struct tw_scope tw_emit_dynamic_(uint32_t sessions, uint32_t type, const char *category,
                                            const char *name, struct tw_arg_list_ list) {
    return tw_dynamic_emit(sessions, type, category, name, list.args, list.n_args);
}

#ifdef __cplusplus
extern "C++" {
/* The list is part of the call's own expression, so temporaries in it outlive the event. */
template <size_t n_listed> TW_INLINE_ tw_arg_list_ tw_list_(const tw_arg (&args)[n_listed]) {
    return tw_list_of_(args, n_listed);
}

template <typename Number> TW_INLINE_ tw_arg tw_arg_number_(const Number &value) {
    if constexpr (static_cast<decltype(+value)>(0.5) > 0)
        return tw_arg_double_("", static_cast<double>(value));
    else
        return TW_INT("", value);
}

template <typename Pointer> TW_INLINE_ uint64_t tw_address_(Pointer pointer) {
    return reinterpret_cast<uintptr_t>(pointer);
}
}
#define TW_LIST_(...) tw_list_({__VA_ARGS__})
#define TW_NUMBER_(value) tw_arg_number_(value)
#else
#define TW_LIST_(...)                                                                              \
    tw_list_of_((const struct tw_arg[]){__VA_ARGS__},                                              \
                sizeof((const struct tw_arg[]){__VA_ARGS__}) / sizeof(struct tw_arg))
#define TW_NUMBER_(value)                                                                          \
    __builtin_choose_expr(__builtin_classify_type(value) == __builtin_classify_type(0.5),          \
                          tw_arg_double_("", (double)(value)), TW_INT("", value))
#endif

#define TW_END_(event, category, ...) event(TW_SITE_END, category, "", __VA_ARGS__)
#define TW_COUNTER_(event, category, name, value, ...)                                             \
    event(TW_SITE_COUNTER, category, name, TW_NUMBER_(value), __VA_ARGS__)

#ifdef TRACEWIRE_DISABLED

/* Arguments are checked and count as used, in a branch that is never compiled into code. */
TW_INLINE_ int tw_ignore_(TW_UNUSED_ const char *category, TW_UNUSED_ const char *name,
                          TW_UNUSED_ struct tw_arg_list_ list) {
    return 0;
}

#define TW_EVENT_(kind, category, name, ...)                                                       \
    (0 ? tw_ignore_(category, name, TW_LIST_(__VA_ARGS__)) : 0)
#define TW_DYNAMIC_ TW_EVENT_
#define TW_SCOPE_(begin) TW_UNUSED_ const int TW_JOIN_(tw_scope_, __COUNTER__) = begin
#define TW_ENABLED_(category) (TW_EVENT_(TW_SITE_CATEGORY, category, "", tw_arg_none_()) != 0)
#define TW_DYNAMIC_ENABLED_ TW_ENABLED_

#else

#define TW_EVENT_(kind, category, name, ...)                                                       \
    __extension__({                                                                                \
        TW_SITE_(kind, category, name)                                                             \
        tw_site_is_wanted_(&tw_site_) ? tw_emit_(&tw_site_, kind, TW_LIST_(__VA_ARGS__))           \
                                      : tw_scope_of_(0);                                           \
    })

/* One expression, so that a temporary that holds the category outlives the event. */
#define TW_DYNAMIC_(kind, category, name, ...)                                                     \
    __extension__({                                                                                \
        const char *tw_category_;                                                                  \
        uint32_t tw_sessions_;                                                                     \
        (tw_sessions_ = tw_dynamic_query(tw_category_ = (category))) != 0                          \
            ? tw_emit_dynamic_(tw_sessions_, kind, tw_category_, name, TW_LIST_(__VA_ARGS__))      \
            : tw_scope_of_(0);                                                                     \
    })

#define TW_SCOPE_(begin)                                                                           \
    __attribute__((cleanup(tw_scope_leave_), unused)) const struct tw_scope TW_JOIN_(              \
        tw_scope_, __COUNTER__) = begin

#define TW_ENABLED_(category)                                                                      \
    (__extension__({                                                                               \
        TW_SITE_(TW_SITE_CATEGORY, category, "")                                                   \
        tw_site_gate_(&tw_site_) != 0 && tw_site_query(&tw_site_);                                 \
    }))
#define TW_DYNAMIC_ENABLED_(category) (tw_dynamic_query(category) != 0)

#ifdef __cplusplus

/* GCC makes a static variable of an inline function or template a unique symbol, and a library that
 * has one can never be unloaded. So a site lives here, private to its file, under a local type. */
extern "C++" {
namespace {
template <typename Point> tw_site tw_site_of_ = Point::at(&tw_site_of_<Point>.first_gate);
}
}

#define TW_SITE_(kind, category, name)                                                             \
    [[maybe_unused]] constexpr const char *tw_constant_category_ = category;                       \
    [[maybe_unused]] constexpr const char *tw_constant_name_ = name;                               \
    struct tw_point_ {                                                                             \
        static constexpr tw_site at(const uint32_t *tw_gate_) {                                    \
            return {                                                                               \
                tw_gate_, nullptr, tw_constant_category_, tw_constant_name_, kind, TW_GATE_ASK};   \
        }                                                                                          \
    };                                                                                             \
    tw_site &tw_site_ = tw_site_of_<tw_point_>;

#else

/* C warns of a static variable in an inline function, because each file gets its own. That does a
 * site no harm. GCC has no name for the warning, and its pragma covers only what follows it. */
#ifdef __clang__
#define TW_IN_ANY_FUNCTION_(...)                                                                   \
    _Pragma("clang diagnostic push")                                                               \
        _Pragma("clang diagnostic ignored \"-Wstatic-local-in-inline\"")                           \
            __VA_ARGS__ _Pragma("clang diagnostic pop")
#else
#pragma GCC system_header
#define TW_IN_ANY_FUNCTION_(...) __VA_ARGS__
#endif

#define TW_SITE_(kind, category, name)                                                             \
    TW_IN_ANY_FUNCTION_(static struct tw_site tw_site_ = {&tw_site_.first_gate, TW_NULL_,          \
                                                          category, name, kind, TW_GATE_ASK};)

#endif
#endif
#endif
