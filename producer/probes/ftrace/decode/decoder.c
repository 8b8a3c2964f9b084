#include "producer/probes/ftrace/decode/decoder.h"

#include "producer/probes/ftrace/decode/bundle/bundle.h"
#include "producer/probes/ftrace/decode/bundle/event.h"
#include "producer/probes/ftrace/decode/format/formats.h"
#include "producer/probes/ftrace/decode/print_filter.h"
#include "producer/probes/ftrace/decode/tasks.h"

enum {
    MAX_CPUS = 8192 /* the kernel's own limit */
};

/* Few of its pages are ever touched. */
struct tw_ftrace_decoder {
    const struct tw_ftrace_formats *formats;
    struct tw_ftrace_decoder_options options; /* without what it pointed to: that is below */
    struct tw_bytes print_filter;
    struct tw_bytes tids, syscalls; /* sorted, of uint32_t */
    uint16_t switch_id, waking_id;
    bool is_compact, has_use_for_symbols;

    struct tw_ftrace_decoder_stats stats;
    struct tw_ftrace_addresses addresses;
    struct tw_ftrace_tasks tasks;
    struct tw_ftrace_bundle bundle; /* empty between calls */
    bool is_selected[TW_FTRACE_N_IDS];
    struct tw_ftrace_cpu cpus[MAX_CPUS];
};

/* ---- Sets of numbers ---- */

static int compare_numbers(const void *left, const void *right) {
    const uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static void fill_set(struct tw_bytes *set, const void *numbers, size_t n_numbers) {
    tw_bytes_append(set, numbers, n_numbers * sizeof(uint32_t));
    if (set->size > 0)
        qsort(set->data, n_numbers, sizeof(uint32_t), compare_numbers);
}

static bool set_has(const struct tw_bytes *set, const struct tw_ftrace_field *field,
                    const struct tw_ftrace_record *record) {
    const uint32_t number = (uint32_t)tw_ftrace_integer(field, record);
    return field->storage == TW_FTRACE_SCALAR &&
           bsearch(&number, set->data, set->size / sizeof number, sizeof number, compare_numbers);
}

/* ---- Setting up ---- */

int tw_ftrace_decoder_new(struct tw_ftrace_decoder **out, const struct tw_ftrace_formats *formats,
                          const struct tw_ftrace_decoder_options *options, struct tw_error *error) {
    struct tw_ftrace_decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder)
        return tw_error_no_memory(error);
    decoder->formats = formats;
    decoder->options = *options;
    decoder->options.print_filter = (struct tw_span){0};
    decoder->options.tids = NULL;
    decoder->options.syscalls = NULL;
    tw_bytes_append(&decoder->print_filter, options->print_filter.data, options->print_filter.size);
    fill_set(&decoder->tids, options->tids, options->n_tids);
    fill_set(&decoder->syscalls, options->syscalls, options->n_syscalls);
    tw_ftrace_bundle_clear(&decoder->bundle);
    tw_ftrace_addresses_init(&decoder->addresses, formats->layout.word_bytes);
    if (tw_ftrace_tasks_init(&decoder->tasks) < 0 || decoder->print_filter.failed ||
        decoder->tids.failed || decoder->syscalls.failed) {
        tw_ftrace_decoder_free(decoder);
        return tw_error_no_memory(error);
    }
    *out = decoder;
    return 0;
}

void tw_ftrace_decoder_free(struct tw_ftrace_decoder *decoder) {
    if (!decoder)
        return;
    tw_bytes_deinit(&decoder->print_filter);
    tw_bytes_deinit(&decoder->tids);
    tw_bytes_deinit(&decoder->syscalls);
    tw_ftrace_addresses_deinit(&decoder->addresses);
    tw_ftrace_tasks_deinit(&decoder->tasks);
    tw_ftrace_bundle_deinit(&decoder->bundle);
    free(decoder);
}

int tw_ftrace_decoder_select(struct tw_ftrace_decoder *decoder, int event_id) {
    const struct tw_ftrace_plan *plan = tw_ftrace_formats_plan(decoder->formats, (size_t)event_id);
    if (!plan)
        return -ENOENT;
    if (!plan->number && decoder->options.disable_generic_events)
        return -ENOTSUP;
    decoder->is_selected[event_id] = true;
    decoder->has_use_for_symbols |= plan->has_use_for_symbols;

    if (plan->role == TW_FTRACE_WAKING)
        decoder->waking_id = (uint16_t)event_id;

    /* The compact form leaves the running thread to be inferred, which takes every switch. */
    if (plan->role == TW_FTRACE_SWITCH) {
        decoder->switch_id = (uint16_t)event_id;
        decoder->is_compact =
            decoder->options.compact_sched && plan->row.is_possible && decoder->tids.size == 0;
    }
    return 0;
}

int tw_ftrace_decoder_load_symbols(struct tw_ftrace_decoder *decoder, struct tw_error *error) {
    if (!decoder->options.symbolize_ksyms || !decoder->has_use_for_symbols ||
        decoder->addresses.symbols)
        return 0;
    return tw_kernel_symbols_acquire(&decoder->addresses.symbols, error);
}

/* ---- Decoding ---- */

static void write_bundle(struct tw_ftrace_decoder *decoder, uint32_t cpu) {
    const size_t n_events = decoder->bundle.n_events;
    if (tw_ftrace_bundle_write(&decoder->bundle, &decoder->options, cpu, &decoder->cpus[cpu]))
        decoder->stats.n_events += n_events;
    else
        decoder->stats.n_dropped_events += n_events;
}

static void mark_loss(struct tw_ftrace_decoder *decoder, uint32_t cpu) {
    if (cpu >= MAX_CPUS)
        return;
    if (decoder->bundle.n_events > 0)
        write_bundle(decoder, cpu);
    decoder->cpus[cpu].has_lost_events = true;
}

static bool concerns_session(const struct tw_ftrace_decoder *decoder,
                             const struct tw_ftrace_plan *plan,
                             const struct tw_ftrace_record *record) {
    return decoder->tids.size == 0 || set_has(&decoder->tids, &plan->running_tid, record) ||
           set_has(&decoder->tids, &plan->keys[TW_FTRACE_KEY_TID], record);
}

static bool passes_filters(const struct tw_ftrace_decoder *decoder,
                           const struct tw_ftrace_plan *plan,
                           const struct tw_ftrace_record *record) {
    const struct tw_ftrace_field *detail = &plan->keys[TW_FTRACE_KEY_DETAIL];
    if (plan->role == TW_FTRACE_SYSCALL && decoder->syscalls.size > 0)
        return set_has(&decoder->syscalls, detail, record);
    if (plan->role == TW_FTRACE_PRINT && decoder->print_filter.size > 0)
        return tw_ftrace_print_filter_allows(tw_bytes_span(&decoder->print_filter),
                                             tw_ftrace_text(detail, record));
    return true;
}

/* Returns whether it was added. */
static bool add_event(struct tw_ftrace_decoder *decoder, bool is_selected,
                      const struct tw_ftrace_plan *plan, struct tw_ftrace_record record) {
    if (!concerns_session(decoder, plan, &record))
        return false;
    tw_ftrace_tasks_meet(&decoder->tasks, plan, record);
    if (!is_selected || !passes_filters(decoder, plan, &record))
        return false;
    const struct tw_ftrace_event_writer writer = {&decoder->bundle, decoder->formats,
                                                  &decoder->addresses};
    tw_ftrace_event_put(&writer, plan, &record);
    return true;
}

/* The running task is met in a bundle's first switch, and later as the one switched to. */
static void add_row(struct tw_ftrace_decoder *decoder, const struct tw_ftrace_plan *plan,
                    struct tw_ftrace_record record) {
    struct tw_ftrace_bundle *bundle = &decoder->bundle;
    struct tw_ftrace_columns *columns =
        plan->role == TW_FTRACE_SWITCH ? &bundle->switches : &bundle->wakings;
    if (tw_ftrace_columns_add(columns, &bundle->names, plan, record))
        tw_ftrace_tasks_meet(&decoder->tasks, plan, record);
}

static bool is_row(const struct tw_ftrace_decoder *decoder, const struct tw_ftrace_plan *plan,
                   size_t id) {
    return plan->row.is_possible && decoder->is_compact && decoder->is_selected[id];
}

/* One that no record is long enough for, if that event is not written as a row. */
static struct tw_ftrace_row row_of(const struct tw_ftrace_decoder *decoder, size_t id,
                                   enum tw_ftrace_role role) {
    const struct tw_ftrace_plan *plan = tw_ftrace_formats_plan(decoder->formats, id);
    return plan && plan->role == role && is_row(decoder, plan, id)
               ? plan->row
               : (struct tw_ftrace_row){.whole_bytes = UINT32_MAX};
}

/* Nearly all the time goes here: on the switches and wakings of tasks that the bundle knows. Stops
 * before any other record, and before one that would fill the bundle. */
__attribute__((noinline)) static void add_known_rows(struct tw_ftrace_decoder *decoder,
                                                     struct tw_ftrace_page *page) {
    struct tw_ftrace_bundle *bundle = &decoder->bundle;
    const size_t switch_id = decoder->switch_id, waking_id = decoder->waking_id;
    const struct tw_ftrace_row switches = row_of(decoder, switch_id, TW_FTRACE_SWITCH);
    const struct tw_ftrace_row wakings = row_of(decoder, waking_id, TW_FTRACE_WAKING);
    struct tw_ftrace_page rest = *page;
    size_t n_events = bundle->n_events;
    for (struct tw_ftrace_record record;
         n_events < TW_FTRACE_MAX_ROWS - 1 && tw_ftrace_page_peek(&rest, &record); n_events++) {
        const size_t id = tw_ftrace_load(record.data, TW_FTRACE_ID_BYTES);
        if (id == switch_id ? !tw_ftrace_columns_add_known(&bundle->switches, &switches, record)
                            : id != waking_id ||
                                  !tw_ftrace_columns_add_known(&bundle->wakings, &wakings, record))
            break;
        tw_ftrace_page_pass(&rest, record);
    }
    bundle->last_ns = rest.time_ns;
    bundle->n_events = n_events;
    *page = rest;
}

/* A row takes along those that follow it. False if the record is too short for its event. */
static bool decode_record(struct tw_ftrace_decoder *decoder, uint32_t cpu,
                          struct tw_ftrace_record record, struct tw_ftrace_page *rest) {
    if (TW_UNLIKELY(record.size < TW_FTRACE_ID_BYTES))
        return false;
    const size_t id = tw_ftrace_load(record.data, TW_FTRACE_ID_BYTES);
    const struct tw_ftrace_plan *plan = tw_ftrace_formats_plan(decoder->formats, id);
    if (TW_UNLIKELY(!plan || record.time_ns < decoder->options.start_ns))
        return true;
    if (TW_UNLIKELY(record.size < plan->min_bytes))
        return false;

    const bool as_row = is_row(decoder, plan, id);
    if (as_row)
        add_row(decoder, plan, record);
    else if (!add_event(decoder, decoder->is_selected[id], plan, record))
        return true;
    decoder->bundle.n_events++;
    decoder->bundle.last_ns = record.time_ns;
    if (TW_UNLIKELY(tw_ftrace_bundle_is_full(&decoder->bundle)))
        write_bundle(decoder, cpu);
    else if (as_row)
        add_known_rows(decoder, rest);
    return true;
}

static void decode_page(struct tw_ftrace_decoder *decoder, uint32_t cpu, struct tw_span bytes) {
    struct tw_ftrace_page page = tw_ftrace_page_of(&decoder->formats->layout, bytes);
    if (page.follows_loss && page.time_ns >= decoder->options.start_ns)
        mark_loss(decoder, cpu);

    bool is_sound = true;
    for (struct tw_ftrace_record record; is_sound && tw_ftrace_page_next(&page, &record);)
        is_sound = decode_record(decoder, cpu, record, &page);
    if (!is_sound || page.is_malformed) {
        decoder->stats.n_malformed_pages++;
        mark_loss(decoder, cpu);
    }
}

int tw_ftrace_decoder_write(struct tw_ftrace_decoder *decoder, uint32_t cpu, const void *pages,
                            size_t size) {
    if (cpu >= MAX_CPUS)
        return -EINVAL;
    const uint64_t n_dropped_before = decoder->stats.n_dropped_events;
    const size_t page_bytes = decoder->formats->layout.page_bytes;
    for (size_t at = 0; at < size; at += page_bytes)
        decode_page(decoder, cpu,
                    tw_span_of((const uint8_t *)pages + at, TW_MIN(page_bytes, size - at)));

    /* A loss is told even with no event after it, but not straight after a drop. */
    const bool had_room = decoder->stats.n_dropped_events == n_dropped_before;
    if (decoder->bundle.n_events > 0 || (had_room && decoder->cpus[cpu].has_lost_events))
        write_bundle(decoder, cpu);
    return decoder->stats.n_dropped_events == n_dropped_before ? 0 : -ENOBUFS;
}

const struct tw_task *tw_ftrace_decoder_take_tasks(struct tw_ftrace_decoder *decoder,
                                                   size_t *n_tasks) {
    struct tw_bytes *news = &decoder->tasks.news;
    *n_tasks = news->size / sizeof(struct tw_task);
    tw_bytes_clear(news);
    return (const void *)news->data;
}

void tw_ftrace_decoder_forget_tasks(struct tw_ftrace_decoder *decoder) {
    tw_ftrace_tasks_forget(&decoder->tasks);
}

struct tw_ftrace_decoder_stats tw_ftrace_decoder_stats(const struct tw_ftrace_decoder *decoder) {
    return decoder->stats;
}
