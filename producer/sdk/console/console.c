#include "producer/sdk/console/console.h"

#include <errno.h>
#include <pthread.h>

#include "common/text/text.h"
#include "producer/sdk/console/format.h"
#include "producer/sdk/console/output.h"
#include "producer/sdk/console/sequence.h"
#include "producer/sdk/source/config_fields.h"

enum config_field {
    INTERCEPTOR_CONSOLE = 100,
    CONSOLE_OUTPUT = 1,
    CONSOLE_ENABLE_COLORS = 2,
};

enum {
    OUTPUT_STDOUT = 1,    /* of ConsoleConfig.Output */
    COUNTER_CATEGORY = 2, /* of CounterDescriptor */

    LINE_BYTES = 1024, /* a pipe takes this much whole, so threads' lines do not mix */
    TITLE_BYTES = 120,
    THREAD_COLUMNS = 24,
    MAX_OPEN_SLICES = 128,
    MAX_INDENTS = 32,
};

#define PLAIN "\033[0m"
#define DIM "\033[2m"
#define CYAN "\033[36m"
#define YELLOW "\033[33m"
#define ELLIPSIS "..."

struct style {
    int fd;
    bool has_colors;
};

/* An end has no name, so its begin's is kept for it. */
struct slice {
    uint64_t track;
    uint64_t begin_ns;
    char title[TITLE_BYTES];
};

struct thread {
    struct tw_sequence sequence;
    size_t n_open;
    struct slice open[MAX_OPEN_SLICES]; /* on any track, oldest first */
    char line[LINE_BYTES];              /* here, since a signal's stack may be small */
};

/* An event, and its line so far. */
struct event {
    const struct style *style;
    struct thread *thread;
    struct tw_span fields;
    uint64_t track;
    uint64_t time_ns;
    struct tw_bytes line;
};

/* ---- Open slices ---- */

static void forget_slice(struct thread *thread, struct slice *slice) {
    const struct slice *last = thread->open + --thread->n_open;
    memmove(slice, slice + 1, (size_t)(last - slice) * sizeof *slice);
}

/* Slices that another thread ends would stay for ever, so the oldest makes way. */
static void open_slice(struct thread *thread, const struct slice *slice) {
    if (thread->n_open == MAX_OPEN_SLICES)
        forget_slice(thread, thread->open);
    thread->open[thread->n_open++] = *slice;
}

/* Replaces `slice` with the innermost one on its track, if there is one. */
static bool close_slice(struct thread *thread, struct slice *slice) {
    for (size_t i = thread->n_open; i-- > 0;) {
        if (thread->open[i].track == slice->track) {
            *slice = thread->open[i];
            forget_slice(thread, &thread->open[i]);
            return true;
        }
    }
    return false;
}

static size_t depth_on(const struct thread *thread, uint64_t track) {
    size_t depth = 0;
    for (size_t i = 0; i < thread->n_open; i++)
        depth += thread->open[i].track == track;
    return depth;
}

/* ---- The parts of a line ---- */

static struct tw_span describe_track(const struct event *event, uint64_t track) {
    return tw_sequence_find(&event->thread->sequence, TW_SEQUENCE_TRACKS, track);
}

static struct tw_span name_of_track(struct tw_span descriptor) {
    const struct tw_span name = tw_wire_find(descriptor, TW_TRACK_FIELD_NAME).bytes;
    return name.data ? name : tw_wire_find(descriptor, TW_TRACK_FIELD_STATIC_NAME).bytes;
}

/* As "category: name". A counter has both on its track. */
static void make_title(const struct event *event, char title[TITLE_BYTES]) {
    const struct tw_sequence *sequence = &event->thread->sequence;
    const struct tw_span track = describe_track(event, event->track);
    const struct tw_span counter = tw_wire_find(track, TW_TRACK_FIELD_COUNTER).bytes;
    struct tw_span category = tw_sequence_text(sequence, event->fields, TW_EVENT_CATEGORY,
                                               TW_EVENT_CATEGORY_ID, TW_INTERNED_CATEGORY);
    if (!category.data)
        category = tw_wire_find(counter, COUNTER_CATEGORY).bytes;
    const struct tw_span name = counter.data
                                    ? name_of_track(track)
                                    : tw_sequence_text(sequence, event->fields, TW_EVENT_NAME,
                                                       TW_EVENT_NAME_ID, TW_INTERNED_EVENT_NAME);
    struct tw_bytes out = tw_bytes_fixed(title, TITLE_BYTES - sizeof ELLIPSIS);
    tw_text_append_printable(&out, category);
    tw_put_text(&out, category.size && name.size ? ": " : "");
    tw_text_append_printable(&out, name);
    if (out.failed)
        memcpy(title + out.size, ELLIPSIS, sizeof ELLIPSIS);
}

static void set_color(struct event *event, const char *color) {
    if (event->style->has_colors)
        tw_put_text(&event->line, color);
}

static void put_time_and_thread(struct event *event) {
    struct tw_bytes *line = &event->line;
    const struct tw_span track = describe_track(event, event->thread->sequence.default_track);
    const struct tw_span thread = tw_wire_find(track, TW_TRACK_FIELD_THREAD).bytes;
    set_color(event, DIM);
    tw_put_seconds(line, event->time_ns);
    tw_put_text(line, " ");
    const size_t column_end = line->size + THREAD_COLUMNS;
    tw_text_append_printable(line, tw_wire_find(thread, TW_THREAD_NAME).bytes);
    tw_put_text(line, ":");
    tw_put_digits(line, tw_wire_find(thread, TW_THREAD_TID).value, 10, 1);
    do
        tw_put_text(line, " ");
    while (line->size < column_end && !line->failed);
    set_color(event, PLAIN);
}

static void put_nesting(struct event *event, bool is_counter) {
    const uint64_t own_track = event->thread->sequence.default_track;
    const uint64_t track = is_counter ? own_track : event->track;
    if (track != own_track) {
        tw_put_text(&event->line, "[");
        tw_text_append_printable(&event->line, name_of_track(describe_track(event, track)));
        tw_put_text(&event->line, "] ");
    }
    const size_t depth = depth_on(event->thread, track);
    for (size_t i = 0; i < depth && i < MAX_INDENTS; i++)
        tw_put_text(&event->line, "  ");
}

static void put_double_bits(struct tw_bytes *line, uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    tw_put_double(line, value);
}

static void put_value(struct tw_bytes *line, const struct tw_wire_field *field) {
    switch (field->number) {
    case TW_ANNOTATION_BOOL:
        tw_put_text(line, field->value ? "true" : "false");
        break;
    case TW_ANNOTATION_UINT:
        tw_put_digits(line, field->value, 10, 1);
        break;
    case TW_ANNOTATION_INT:
        tw_put_int(line, (int64_t)field->value);
        break;
    case TW_ANNOTATION_DOUBLE:
        put_double_bits(line, field->value);
        break;
    case TW_ANNOTATION_STRING:
        tw_put_text(line, "\"");
        tw_text_append_printable(line, field->bytes);
        tw_put_text(line, "\"");
        break;
    case TW_ANNOTATION_POINTER:
        tw_put_text(line, "0x");
        tw_put_digits(line, field->value, 16, 1);
        break;
    default:
        break;
    }
}

static void put_argument(struct event *event, struct tw_span argument) {
    tw_put_text(&event->line, " ");
    tw_text_append_printable(
        &event->line, tw_sequence_text(&event->thread->sequence, argument, TW_ANNOTATION_NAME,
                                       TW_ANNOTATION_NAME_ID, TW_INTERNED_ARGUMENT_NAME));
    tw_put_text(&event->line, "=");
    struct tw_wire_reader reader = tw_wire_reader_of(argument);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        put_value(&event->line, &field);
}

static void put_values(struct event *event) {
    struct tw_wire_reader reader = tw_wire_reader_of(event->fields);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == TW_EVENT_ARGUMENT) {
            put_argument(event, field.bytes);
        } else if (field.number == TW_EVENT_COUNTER_VALUE) {
            tw_put_text(&event->line, " = ");
            tw_put_int(&event->line, (int64_t)field.value);
        } else if (field.number == TW_EVENT_DOUBLE_COUNTER_VALUE) {
            tw_put_text(&event->line, " = ");
            put_double_bits(&event->line, field.value);
        }
    }
}

static void put_duration(struct event *event, uint64_t begin_ns) {
    set_color(event, YELLOW);
    tw_put_text(&event->line, " (");
    tw_put_duration(&event->line, event->time_ns - TW_MIN(begin_ns, event->time_ns));
    tw_put_text(&event->line, ")");
    set_color(event, PLAIN);
}

/* Uses the room that was held back. */
static void end_line(struct event *event) {
    const bool is_cut = event->line.failed;
    event->line.failed = false;
    event->line.capacity = LINE_BYTES;
    if (is_cut) {
        tw_put_text(&event->line, ELLIPSIS);
        set_color(event, PLAIN);
    }
    tw_put_text(&event->line, "\n");
}

static void print_event(struct event *event, enum tw_event_type type) {
    static const char marks[][3] = {[TW_EVENT_TYPE_BEGIN] = "{ ",
                                    [TW_EVENT_TYPE_END] = "} ",
                                    [TW_EVENT_TYPE_INSTANT] = "* ",
                                    [TW_EVENT_TYPE_COUNTER] = "# "};
    struct slice slice = {.track = event->track, .begin_ns = event->time_ns};
    const bool has_begin = type == TW_EVENT_TYPE_END && close_slice(event->thread, &slice);
    if (!has_begin)
        make_title(event, slice.title);

    put_time_and_thread(event);
    put_nesting(event, type == TW_EVENT_TYPE_COUNTER);
    tw_put_text(&event->line, marks[type]);
    set_color(event, CYAN);
    tw_put_text(&event->line, slice.title);
    set_color(event, PLAIN);
    if (has_begin)
        put_duration(event, slice.begin_ns);
    put_values(event);
    end_line(event);
    tw_output_print(event->style->fd, tw_bytes_span(&event->line));
    if (type == TW_EVENT_TYPE_BEGIN)
        open_slice(event->thread, &slice);
}

/* ---- The interceptor ---- */

static void on_packet(const struct tw_intercepted *intercepted) {
    const struct tw_span packet = tw_span_of(intercepted->packet, intercepted->packet_size);
    struct thread *thread = intercepted->thread_state;
    struct event event = {
        .style = intercepted->state,
        .thread = thread,
        .fields = tw_wire_find(packet, TW_PACKET_TRACK_EVENT).bytes,
        .time_ns = tw_sequence_advance(&thread->sequence, packet),
        .line = tw_bytes_fixed(thread->line, LINE_BYTES - sizeof(ELLIPSIS PLAIN "\n")),
    };
    const uint64_t type = tw_wire_find(event.fields, TW_EVENT_TYPE).value;
    if (type < TW_EVENT_TYPE_BEGIN || type > TW_EVENT_TYPE_COUNTER)
        return;
    const struct tw_wire_field track = tw_wire_find(event.fields, TW_EVENT_TRACK_UUID);
    event.track = track.number ? track.value : thread->sequence.default_track;
    const int host_errno = errno;
    print_event(&event, (enum tw_event_type)type);
    errno = host_errno;
}

static void *on_setup(const struct tw_instance_info *info) {
    static struct style styles[2][2] = {{{STDERR_FILENO, false}, {STDERR_FILENO, true}},
                                        {{STDOUT_FILENO, false}, {STDOUT_FILENO, true}}};
    const struct tw_span interceptor =
        tw_wire_find(tw_span_of(info->config, info->config_size), TW_CONFIG_INTERCEPTOR).bytes;
    const struct tw_span console = tw_wire_find(interceptor, INTERCEPTOR_CONSOLE).bytes;
    return &styles[tw_wire_find(console, CONSOLE_OUTPUT).value == OUTPUT_STDOUT]
                  [tw_wire_find(console, CONSOLE_ENABLE_COLORS).value != 0];
}

const struct tw_interceptor_options tw_console = {
    .size = sizeof tw_console,
    .name = "console",
    .thread_state_bytes = sizeof(struct thread),
    .on_packet = on_packet,
    .on_setup = on_setup,
};

void tw_console_note_streams(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tw_output_note_streams);
}
