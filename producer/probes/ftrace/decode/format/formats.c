#include "producer/probes/ftrace/decode/format/formats.h"

#include <endian.h>
#include <event-parse.h>

#include "producer/probes/ftrace/decode/decoder.h"
#include "producer/probes/ftrace/decode/format/typed.h"

#define MAX_PAGE_BYTES (16 * TW_MIB)

struct constant_string {
    uint64_t address;
    struct tw_span text;
};

/* ---- The page header ---- */

/* libtraceevent keeps the offsets to itself, and guesses when the text is not what it expects. */
static bool find_header_field(const char *text, const char *name, uint32_t *offset,
                              uint32_t *size) {
    const char *field = strstr(text, name);
    const char *offset_text = field ? strstr(field, "offset:") : NULL;
    const char *size_text = field ? strstr(field, "size:") : NULL;
    if (!offset_text || !size_text)
        return false;
    const unsigned long at = strtoul(offset_text + strlen("offset:"), NULL, 10);
    const unsigned long bytes = strtoul(size_text + strlen("size:"), NULL, 10);
    *offset = (uint32_t)at;
    *size = (uint32_t)bytes;
    return at <= MAX_PAGE_BYTES && bytes <= MAX_PAGE_BYTES;
}

static bool parse_layout(struct tw_ftrace_page_layout *layout, const char *text) {
    uint32_t data_bytes;
    if (!find_header_field(text, " commit;", &layout->commit_at, &layout->word_bytes) ||
        !find_header_field(text, " data;", &layout->data_at, &data_bytes))
        return false;
    layout->page_bytes = (size_t)layout->data_at + data_bytes;
    return (layout->word_bytes == 4 || layout->word_bytes == 8) && data_bytes > 0 &&
           layout->commit_at >= sizeof(uint64_t) &&
           layout->commit_at + layout->word_bytes <= layout->data_at;
}

int tw_ftrace_formats_new(struct tw_ftrace_formats **out, const char *header_page,
                          struct tw_error *error) {
    struct tw_ftrace_page_layout layout;
    if (!parse_layout(&layout, header_page))
        return tw_error_set(error, -EPROTO,
                            "the kernel's events/header_page describes no page that tracewire "
                            "knows; report this with the text of that file");
    struct tw_ftrace_formats *formats = calloc(1, sizeof *formats);
    if (!formats)
        return tw_error_no_memory(error);
    *formats = (struct tw_ftrace_formats){.parser = tep_alloc(), .layout = layout};
    if (!formats->parser) {
        free(formats);
        return tw_error_no_memory(error);
    }
    tep_set_loglevel(TEP_LOG_NONE); /* it complains of print formats, which we do not use */
    tep_set_long_size(formats->parser, (int)layout.word_bytes);
    *out = formats;
    return 0;
}

void tw_ftrace_formats_free(struct tw_ftrace_formats *formats) {
    if (!formats)
        return;
    for (size_t id = 0; id < formats->n_plans; id++)
        free(formats->plans[id]);
    free(formats->plans);
    free(formats->strings_text);
    tw_bytes_deinit(&formats->strings);
    tep_free(formats->parser);
    free(formats);
}

size_t tw_ftrace_formats_page_bytes(const struct tw_ftrace_formats *formats) {
    return formats->layout.page_bytes;
}

/* ---- Plans ---- */

static bool is_integer_size(uint32_t size) {
    return size == 1 || size == 2 || size == 4 || size == 8;
}

static enum tw_ftrace_storage storage_of(const struct tep_format_field *field) {
    if (field->offset < 0 || field->size < 0)
        return TW_FTRACE_ABSENT;
    if (field->flags & TEP_FIELD_IS_DYNAMIC && field->size != 4)
        return TW_FTRACE_ABSENT;
    if (field->flags & TEP_FIELD_IS_DYNAMIC)
        return field->flags & TEP_FIELD_IS_RELATIVE ? TW_FTRACE_REL_LOC : TW_FTRACE_DATA_LOC;
    if (field->flags & TEP_FIELD_IS_ARRAY || !is_integer_size((uint32_t)field->size))
        return TW_FTRACE_INLINE;
    return TW_FTRACE_SCALAR;
}

/* An array of a type whose size is unknown is taken as bytes. */
static struct tw_ftrace_field locate(const struct tep_format_field *source) {
    if (!source)
        return (struct tw_ftrace_field){0};
    const enum tw_ftrace_storage storage = storage_of(source);
    const uint32_t size = (uint32_t)source->size;
    const uint32_t item_bytes = storage == TW_FTRACE_SCALAR ? size : source->elementsize;
    return (struct tw_ftrace_field){.offset = (uint32_t)source->offset,
                                    .size = size,
                                    .item_bytes = is_integer_size(item_bytes) ? item_bytes : 1,
                                    .storage = storage,
                                    .is_signed = source->flags & TEP_FIELD_IS_SIGNED,
                                    .name = tw_span_of_text(source->name)};
}

static void require(struct tw_ftrace_plan *plan, const struct tw_ftrace_field *field) {
    if (field->storage != TW_FTRACE_ABSENT && field->storage != TW_FTRACE_INLINE)
        plan->min_bytes = TW_MAX(plan->min_bytes, field->offset + field->size);
}

static void add_field(struct tw_ftrace_plan *plan, struct tw_ftrace_field field) {
    if (field.content != TW_FTRACE_NUMBER)
        field.is_signed = false;
    require(plan, &field);
    plan->fields[plan->n_fields++] = field;
}

/* The low half of a `long` serves too, as task states are small. */
static bool find_int32(const struct tw_ftrace_field *field, uint32_t *at) {
    *at = field->offset + (BYTE_ORDER == BIG_ENDIAN && field->size == 8 ? 4 : 0);
    return field->storage == TW_FTRACE_SCALAR && field->size >= 4;
}

static void plan_row(struct tw_ftrace_plan *plan) {
    struct tw_ftrace_row *row = &plan->row;
    const struct tw_ftrace_field *name = &plan->keys[TW_FTRACE_KEY_NAME];
    const bool is_fixed = name->storage == TW_FTRACE_INLINE && name->size >= TW_FTRACE_NAME_BYTES;
    row->name_at = name->offset;
    row->flags_at = plan->flags.offset;
    row->whole_bytes =
        is_fixed ? TW_MAX(plan->min_bytes, name->offset + TW_FTRACE_NAME_BYTES) : UINT32_MAX;
    row->is_possible = (plan->role == TW_FTRACE_SWITCH || plan->role == TW_FTRACE_WAKING) &&
                       plan->flags.storage == TW_FTRACE_SCALAR && plan->flags.size == 1 &&
                       find_int32(&plan->keys[TW_FTRACE_KEY_TID], &row->tid_at) &&
                       find_int32(&plan->keys[TW_FTRACE_KEY_PRIORITY], &row->priority_at) &&
                       find_int32(&plan->keys[TW_FTRACE_KEY_DETAIL], &row->detail_at);
}

static void plan_typed(struct tw_ftrace_plan *plan, struct tep_event *event,
                       const struct tw_ftrace_typed_event *typed) {
    plan->number = typed->number;
    plan->role = typed->role;
    uint32_t last_number = 0;
    for (const struct tw_ftrace_typed_field *wanted = typed->fields; wanted->name; wanted++) {
        struct tw_ftrace_field field = locate(tep_find_any_field(event, wanted->name));
        if (field.storage == TW_FTRACE_ABSENT || wanted->number == last_number)
            continue;
        field.number = last_number = wanted->number;
        field.content = wanted->content;
        plan->has_use_for_symbols |= field.content == TW_FTRACE_FUNCTION;
        plan->keys[wanted->key] = field;
        add_field(plan, field);
    }
    plan_row(plan);
}

/* Many addresses are declared as `unsigned long`, `u64` or a function's typedef. */
static enum tw_ftrace_content guess_content(const struct tep_format_field *source,
                                            const struct tw_ftrace_field *field,
                                            uint32_t word_bytes) {
    if (source->flags & TEP_FIELD_IS_POINTER)
        return TW_FTRACE_POINTER;
    if (field->storage != TW_FTRACE_SCALAR && strstr(source->type, "char") &&
        !strstr(source->type, "unsigned"))
        return TW_FTRACE_TEXT;
    return field->item_bytes >= word_bytes && !field->is_signed ? TW_FTRACE_WORD : TW_FTRACE_NUMBER;
}

static void plan_generic(struct tw_ftrace_plan *plan, const struct tep_event *event,
                         uint32_t word_bytes) {
    for (const struct tep_format_field *at = event->format.fields; at; at = at->next) {
        struct tw_ftrace_field field = locate(at);
        if (field.storage == TW_FTRACE_ABSENT)
            continue;
        field.content = guess_content(at, &field, word_bytes);
        plan->has_use_for_symbols |=
            field.content == TW_FTRACE_POINTER || field.content == TW_FTRACE_WORD;
        add_field(plan, field);
    }
}

static struct tw_ftrace_plan *make_plan(struct tep_event *event, uint32_t word_bytes) {
    const size_t n_fields = (size_t)event->format.nr_common + (size_t)event->format.nr_fields;
    struct tw_ftrace_plan *plan = calloc(1, sizeof *plan + n_fields * sizeof *plan->fields);
    if (!plan)
        return NULL;
    plan->name = tw_span_of_text(event->name);
    plan->running_tid = locate(tep_find_common_field(event, "common_pid"));
    plan->flags = locate(tep_find_common_field(event, "common_flags"));
    require(plan, &plan->running_tid);
    require(plan, &plan->flags);
    const struct tw_ftrace_typed_event *typed = tw_ftrace_typed_find(event->system, event->name);
    if (typed)
        plan_typed(plan, event, typed);
    else
        plan_generic(plan, event, word_bytes);
    return plan;
}

/* libtraceevent flags an event as failed whether it stumbled on a field or only on the print
 * format, which is common and harmless. So the fields are counted. */
static bool is_whole(struct tep_event *event, const char *format) {
    int n_fields = 0;
    for (const char *at = format; (at = strstr(at, "\n\tfield:")); at++)
        n_fields++;
    const struct tep_format_field *id = tep_find_common_field(event, "common_type");
    return n_fields == event->format.nr_common + event->format.nr_fields && id && id->offset == 0 &&
           id->size == TW_FTRACE_ID_BYTES && event->id >= 0 && event->id < TW_FTRACE_N_IDS &&
           tep_find_common_field(event, "common_pid");
}

static bool make_room(struct tw_ftrace_formats *formats, size_t id) {
    if (id < formats->n_plans)
        return true;
    struct tw_ftrace_plan **plans = reallocarray(formats->plans, id + 1, sizeof(void *));
    if (!plans)
        return false;
    formats->plans = plans;
    while (formats->n_plans <= id)
        plans[formats->n_plans++] = NULL;
    return true;
}

int tw_ftrace_formats_add(struct tw_ftrace_formats *formats, const char *group, const char *format,
                          struct tw_error *error) {
    /* The print format is most of the parser's work and memory, and all of its trouble. */
    const char *print_format = strstr(format, "\nprint fmt:");
    const int length = (int)(print_format ? (size_t)(print_format - format) : strlen(format));
    TW_AUTO_BYTES struct tw_bytes text = {0};
    tw_bytes_printf(&text, "%.*s\nprint fmt: \"\"\n", length, format);
    if (text.failed)
        return tw_error_no_memory(error);

    struct tep_event *event = NULL;
    if (tep_parse_format(formats->parser, &event, (const char *)text.data, text.size, group) != 0 ||
        !event || !is_whole(event, (const char *)text.data))
        return tw_error_set(error, -EPROTO,
                            "the kernel's format of %s/%s cannot be understood; leave that event "
                            "out, and report this with the text of its format file",
                            group, event ? event->name : "?");
    const size_t id = (size_t)event->id;
    struct tw_ftrace_plan *plan =
        make_room(formats, id) ? make_plan(event, formats->layout.word_bytes) : NULL;
    if (!plan)
        return tw_error_no_memory(error);
    free(formats->plans[id]);
    formats->plans[id] = plan;
    return event->id;
}

/* ---- Constant strings ---- */

static int compare_strings(const void *left, const void *right) {
    const struct constant_string *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* A line is: 0xADDRESS : "TEXT" */
static void add_string(struct tw_bytes *strings, const char *line) {
    const char *first = strchr(line, '"'), *last = strrchr(line, '"');
    if (first == last)
        return;
    const struct constant_string string = {strtoull(line, NULL, 16),
                                           tw_span_of(first + 1, (size_t)(last - first - 1))};
    if (string.address != 0)
        tw_bytes_append(strings, &string, sizeof string);
}

int tw_ftrace_formats_set_strings(struct tw_ftrace_formats *formats, const char *printk_formats) {
    struct tw_bytes *strings = &formats->strings;
    tw_bytes_clear(strings);
    free(formats->strings_text);
    formats->strings_text = strdup(printk_formats);
    for (char *rest = formats->strings_text; rest;)
        add_string(strings, strsep(&rest, "\n"));
    if (strings->size > 0)
        qsort(strings->data, strings->size / sizeof(struct constant_string),
              sizeof(struct constant_string), compare_strings);
    return formats->strings_text && !strings->failed ? 0 : -ENOMEM;
}

struct tw_span tw_ftrace_formats_string(const struct tw_ftrace_formats *formats, uint64_t address) {
    const struct constant_string key = {.address = address};
    const struct tw_span all = tw_bytes_span(&formats->strings);
    const struct constant_string *found =
        bsearch(&key, all.data, all.size / sizeof key, sizeof key, compare_strings);
    return found ? found->text : (struct tw_span){0};
}
