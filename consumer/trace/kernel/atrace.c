#include "consumer/trace/kernel/atrace.h"

#include <stdio.h>

/* Removes the text up to the next bar, and that bar, from `rest`. */
static struct tw_span take_part(struct tw_span *rest) {
    const uint8_t *bar = memchr(rest->data, '|', rest->size);
    const struct tw_span part =
        tw_span_of(rest->data, bar ? (size_t)(bar - rest->data) : rest->size);
    const size_t n_taken = part.size + (bar != NULL);
    *rest = tw_span_of(rest->data + n_taken, rest->size - n_taken);
    return part;
}

static double number_in(struct tw_span part) {
    char text[40];
    snprintf(text, sizeof text, "%.*s", TW_SPAN_FORMAT(part));
    return strtod(text, NULL);
}

bool tw_atrace_parse(struct tw_span text, struct tw_kernel_event *event, struct tw_span *name) {
    static const char letters[] = {'B', 'E', 'C', 'I', 'S', 'F'}; /* in the order of their kinds */
    while (text.size > 0 && (text.data[text.size - 1] == '\n' || !text.data[text.size - 1]))
        text.size--;
    const char *letter = text.size > 0 ? memchr(letters, text.data[0], sizeof letters) : NULL;
    if (!letter || take_part(&text).size != 1)
        return false;
    event->kind = (uint8_t)(TW_KERNEL_MARK_BEGIN + (letter - letters));
    const size_t n_left = text.size;
    const struct tw_span pid = take_part(&text);
    const double number = number_in(pid);
    event->other_tid = number > 0 && number <= INT32_MAX ? (int32_t)number : 0;
    if (*letter == 'E') {
        *name = (struct tw_span){0};
        return true;
    }
    if (*letter == 'B' || *letter == 'I') {
        *name = text;
    } else {
        *name = take_part(&text);
        event->value = number_in(take_part(&text));
    }
    return pid.size < n_left;
}
