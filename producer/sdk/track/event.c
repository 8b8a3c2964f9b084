/* What the macros call, on the host's threads and in its signal handlers.
 *
 * The usual event has one session and a stream that is ready. It takes no lock, allocates nothing
 * and makes no call. Every other goes through emit_slow() or emit_detailed(), which are lock-free
 * too. */
#include <errno.h>

#include "producer/sdk/runtime.h"
#include "producer/sdk/source/thread.h"
#include "producer/sdk/track/detail.h"
#include "producer/sdk/track/encode.h"
#include "producer/sdk/track/track_source.h"

_Static_assert((int)TW_SITE_BEGIN == (int)TW_EVENT_TYPE_BEGIN &&
                   (int)TW_SITE_END == (int)TW_EVENT_TYPE_END &&
                   (int)TW_SITE_INSTANT == (int)TW_EVENT_TYPE_INSTANT &&
                   (int)TW_SITE_COUNTER == (int)TW_EVENT_TYPE_COUNTER,
               "a site's type is its event's");

enum {
    ALL_INSTANCES = (1 << TW_MAX_INSTANCES) - 1
};

_Static_assert(TW_GENERATION_BITS == ~(TW_GATE_ASK | ALL_INSTANCES), "a gate has no such bit");

/* Every end is the same packet, whatever its category. */
static const struct tw_symbol end_point = {
    .tail = {TW_TAIL_HEAD(2), TW_TAG(TW_EVENT_TYPE, TW_WIRE_VARINT), TW_EVENT_TYPE_END},
    .tail_size = TW_TAIL_FIELDS_AT + 2,
    .type = TW_EVENT_TYPE_END,
};

/* These stand in for trace points that the symbol table had no room for. Their events are drops. */
static const struct tw_symbol unlisted_begin = {.type = TW_EVENT_TYPE_BEGIN};
static const struct tw_symbol unlisted_instant = {.type = TW_EVENT_TYPE_INSTANT};

/* ---- Call sites ---- */

static const struct tw_symbol *find_point(const struct tw_site *site, struct tw_symbol *category) {
    if (site->type == TW_SITE_END)
        return &end_point;
    const bool is_event = site->type == TW_SITE_BEGIN || site->type == TW_SITE_INSTANT ||
                          site->type == TW_SITE_COUNTER;
    const struct tw_symbol *point =
        is_event ? tw_symbols_point(category, site->type, tw_span_of_text(site->name)) : NULL;
    if (point)
        return point;
    return site->type == TW_SITE_BEGIN ? &unlisted_begin : &unlisted_instant;
}

/* Threads that race here store the same values. */
static void resolve(struct tw_site *site) {
    static const uint32_t always_off = 0;
    const uint32_t *gate = &always_off;
    const struct tw_symbol *newest = tw_symbols_categories();
    struct tw_symbol *category = tw_symbols_category(tw_span_of_text(site->category));
    if (category) {
        if (tw_symbols_categories() != newest)
            tw_track_source_declare(category);
        tw_track_source_select(category);
        __atomic_store_n(&site->symbol, find_point(site, category), __ATOMIC_RELAXED);
        gate = (const uint32_t *)&category->gate;
    }
    /* Release, paired with tw_site_gate_(): whoever reads through this gate sees the symbol. */
    __atomic_store_n(&site->gate, gate, __ATOMIC_RELEASE);
}

/* A site asks the first time that it runs, and a category the first time in a forked child. */
static __attribute__((noinline)) void answer(struct tw_site *site) {
    const int host_errno = errno;
    const bool was_outside = tw_thread_enter();
    if (was_outside)
        tw_runtime_resume();
    const uint32_t *gate = __atomic_load_n(&site->gate, __ATOMIC_ACQUIRE);
    if (gate == &site->first_gate)
        resolve(site);
    else if (was_outside)
        atomic_fetch_and((_Atomic uint32_t *)gate, ~TW_GATE_ASK);
    if (was_outside)
        tw_thread_leave();
    errno = host_errno;
}

int tw_site_query(struct tw_site *site) {
    if (TW_UNLIKELY(tw_site_gate_(site) & TW_GATE_ASK))
        answer(site);
    return (tw_site_gate_(site) & atomic_load(&tw_track_source.running)) != 0;
}

uint32_t tw_dynamic_query(const char *category) {
    if (!tw_self.thread && tw_thread_enter()) {
        const int host_errno = errno;
        tw_runtime_resume();
        errno = host_errno;
        tw_thread_leave();
    }
    if (atomic_load(&tw_track_source.running) == 0)
        return 0;
    return tw_track_source_ask(tw_span_of_text(category ? category : ""));
}

/* ---- Events ---- */

/* A begin adds this to its sessions, and the end of its scope takes it off again. */
TW_ALWAYS_INLINE uint32_t generation_bit(void) {
    return atomic_load_explicit(&tw_track_source_generation_bit, memory_order_relaxed);
}

/* If such a bit remains, a forked child is leaving a scope whose slice is its parent's. */
static uint32_t instances_of(uint32_t gate) {
    return gate & TW_GENERATION_BITS ? 0 : gate & ALL_INSTANCES;
}

/* An intercepted stream is never the thread's shortcut, so each of its events comes by here. */
static void intercept(struct tw_stream *stream, struct tw_instance *instance) {
    if (tw_self.shortcut == stream)
        tw_self.shortcut = NULL;
    if (!tw_latch_enter(&instance->latch))
        return;
    if (stream->serial == instance->serial)
        tw_instance_intercept(instance, &stream->writer);
    tw_latch_leave(&instance->latch);
}

static void write_to(struct tw_track_local *local, int slot, const struct tw_symbol *point,
                     const struct tw_arg *args, size_t n_args) {
    struct tw_stream *stream = &local->streams[slot];
    const bool is_counter = point->type == TW_EVENT_TYPE_COUNTER;
    const size_t bound = tw_encode_bound(args, n_args);
    const uint64_t now_ns = tw_clock_now(&stream->clock);
    if (!(stream->instance && tw_stream_is_ready(stream, point, point->type, bound)) &&
        !tw_stream_prepare(local, &tw_track_source.instances[slot], point, bound, now_ns))
        return;
    if (n_args == 0 || !(stream->has_arguments || is_counter))
        tw_encode_plain(stream, point, point->type, now_ns);
    else if (!tw_encode_with_args(stream, point, point->type, args, n_args, TW_SHORT, now_ns))
        tw_encode_with_args(stream, point, point->type, args, n_args, TW_LONG, now_ns);
    if (tw_writer_is_private(&stream->writer))
        intercept(stream, &tw_track_source.instances[slot]);
    else if (tw_clock_is_anchored(&stream->clock))
        tw_self.shortcut = stream;
}

/* This thread's state, or NULL with the event counted if it is a loss. */
static struct tw_track_local *find_local(uint32_t instances, bool is_thread_end) {
    struct tw_track_local *local = tw_thread_find_local(&tw_track_source);
    /* A thread with no state has no slice to end. That keeps a child that only unwinds asleep. */
    if (!local && instances && !is_thread_end) {
        tw_runtime_resume();
        local = tw_thread_make_local(&tw_track_source);
        if (!local)
            tw_source_count_drop(&tw_track_source, instances, TW_DROP_NO_WRITER);
    }
    return local;
}

/* Leaves the guard that the caller entered, and returns the sessions for the event's scope. */
static __attribute__((noinline)) uint32_t emit_slow(uint32_t gate, const struct tw_symbol *point,
                                                    const struct tw_arg *args, size_t n_args) {
    const uint32_t instances = instances_of(gate);
    const int host_errno = errno;
    struct tw_track_local *local = find_local(instances, point->type == TW_EVENT_TYPE_END);
    for (uint32_t rest = local ? instances : 0; rest; rest &= rest - 1)
        write_to(local, __builtin_ctz(rest), point, args, n_args);
    errno = host_errno;
    tw_thread_leave();
    return instances | generation_bit();
}

static __attribute__((noinline, cold)) uint32_t drop_reentered(uint32_t gate) {
    tw_source_count_drop(&tw_track_source, instances_of(gate), TW_DROP_REENTERED);
    return instances_of(gate) | generation_bit();
}

/* Leaves the guard if the caller got in. */
static struct tw_scope emit_detailed(uint32_t gate, struct tw_detail *detail, bool has_entered) {
    const uint32_t instances = gate & ALL_INSTANCES;
    const int host_errno = errno;
    /* In a forked child this comes first, since tracks are derived from the process's identity. */
    if (has_entered && !tw_self.thread)
        tw_runtime_resume();
    tw_detail_read_arguments(detail);
    struct tw_track_local *local = NULL;
    if (has_entered)
        local = find_local(instances, detail->type == TW_EVENT_TYPE_END && !detail->track);
    else
        drop_reentered(gate);
    for (uint32_t rest = instances; rest; rest &= rest - 1) {
        struct tw_instance *instance = &tw_track_source.instances[__builtin_ctz(rest)];
        struct tw_stream *stream = local ? &local->streams[__builtin_ctz(rest)] : NULL;
        if (!stream && !has_entered)
            tw_detail_note_drop(detail, instance, TW_DROP_REENTERED);
        if (stream)
            tw_detail_write(detail, local, instance);
        if (stream && tw_writer_is_private(&stream->writer))
            intercept(stream, instance);
    }
    errno = host_errno;
    if (has_entered)
        tw_thread_leave();
    return (struct tw_scope){detail->track, (uint64_t)tw_track_source_generation() << 32 |
                                                generation_bit() | instances};
}

static __attribute__((noinline)) struct tw_scope emit_args_slow(uint32_t gate,
                                                                const struct tw_symbol *point,
                                                                const struct tw_arg *args,
                                                                size_t n_args, bool has_entered) {
    bool is_detailed =
        point->type == TW_EVENT_TYPE_END || (point->type == TW_EVENT_TYPE_COUNTER && n_args > 1);
    for (size_t i = 0; i < n_args; i++)
        is_detailed |= !tw_arg_is_annotation(&args[i]);
    if (!is_detailed)
        return tw_scope_of_(has_entered ? emit_slow(gate, point, args, n_args)
                                        : drop_reentered(gate));
    struct tw_detail detail = {.type = point->type, .point = point, .args = args, .n_args = n_args};
    return emit_detailed(gate, &detail, has_entered);
}

/* The usual event is for the stream that took the thread's last one, and for no other. */
TW_ALWAYS_INLINE bool is_usual(const struct tw_stream *stream, uint32_t gate,
                               const struct tw_symbol *point, enum tw_event_type type, size_t bytes,
                               uint64_t *now_ns) {
    return stream && stream->instance_bit == gate &&
           tw_stream_is_ready(stream, point, type, bytes) && tw_clock_try(&stream->clock, now_ns);
}

TW_ALWAYS_INLINE uint32_t emit_plain(uint32_t gate, const struct tw_symbol *point,
                                     enum tw_event_type type) {
    if (!tw_thread_enter())
        return drop_reentered(gate);
    struct tw_stream *stream = tw_self.shortcut;
    uint64_t now_ns;
    if (TW_UNLIKELY(!is_usual(stream, gate, point, type, TW_EVENT_OVERHEAD_BYTES, &now_ns)))
        return emit_slow(gate, point, NULL, 0);
    tw_encode_plain(stream, point, type, now_ns);
    tw_thread_leave();
    return gate | generation_bit();
}

uint32_t tw_site_emit(struct tw_site *site) {
    const uint32_t gate = tw_site_gate_(site);
    const struct tw_symbol *point = __atomic_load_n(&site->symbol, __ATOMIC_RELAXED);
    /* Each branch is compiled for its own type. */
    if (TW_LIKELY(site->type == TW_SITE_BEGIN))
        return emit_plain(gate, point, TW_EVENT_TYPE_BEGIN);
    return emit_plain(gate, point, TW_EVENT_TYPE_INSTANT);
}

void tw_scope_end(uint32_t sessions) {
    emit_plain(sessions & ~generation_bit(), &end_point, TW_EVENT_TYPE_END);
}

void tw_scope_end_on_track(struct tw_scope scope) {
    if (scope.sessions >> 32 != tw_track_source_generation())
        return; /* a forked child is leaving a scope whose slice is its parent's */
    struct tw_detail detail = {
        .type = TW_EVENT_TYPE_END, .point = &end_point, .track = scope.track};
    emit_detailed(scope.sessions & ALL_INSTANCES, &detail, tw_thread_enter());
}

TW_ALWAYS_INLINE struct tw_scope emit_args(struct tw_site *site, enum tw_event_type type,
                                           const struct tw_arg *args, size_t n_args) {
    const uint32_t gate = tw_site_gate_(site);
    const struct tw_symbol *point = __atomic_load_n(&site->symbol, __ATOMIC_RELAXED);
    if (!tw_thread_enter())
        return emit_args_slow(gate, point, args, n_args, false);
    struct tw_stream *stream = tw_self.shortcut;
    uint64_t now_ns;
    if (TW_UNLIKELY(!is_usual(stream, gate, point, type, TW_SHORT_EVENT_BYTES, &now_ns) ||
                    !stream->has_arguments ||
                    !tw_encode_with_args(stream, point, type, args, n_args, TW_SHORT, now_ns)))
        return emit_args_slow(gate, point, args, n_args, true);
    tw_thread_leave();
    return tw_scope_of_(gate | generation_bit());
}

/* Out of line, since a counter makes a call that would cost every other event its registers. */
static __attribute__((noinline)) uint32_t emit_counter(struct tw_site *site,
                                                       const struct tw_arg *args, size_t n_args) {
    return (uint32_t)emit_args(site, TW_EVENT_TYPE_COUNTER, args, n_args).sessions;
}

uint32_t tw_site_emit_args(struct tw_site *site, const struct tw_arg *args, size_t n_args) {
    if (site->type == TW_SITE_COUNTER)
        return emit_counter(site, args, n_args);
    return (uint32_t)emit_args(site, site->type, args, n_args).sessions;
}

struct tw_scope tw_site_begin(struct tw_site *site, const struct tw_arg *args, size_t n_args) {
    return emit_args(site, TW_EVENT_TYPE_BEGIN, args, n_args);
}

struct tw_scope tw_dynamic_emit(uint32_t sessions, uint32_t type, const char *category,
                                const char *name, const struct tw_arg *args, size_t n_args) {
    if (type < TW_SITE_BEGIN || type > TW_SITE_COUNTER)
        return tw_scope_of_(0);
    struct tw_detail detail = {
        .type = type,
        .category = tw_span_of_text(category ? category : ""),
        .name = tw_span_of_text(name ? name : "(null)"),
        .args = args,
        .n_args = n_args,
    };
    return emit_detailed(sessions, &detail, tw_thread_enter());
}
