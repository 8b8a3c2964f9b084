#include "producer/probes/ftrace/decode/print_filter.h"

#include <ctype.h>

#include "common/wire/reader.h"

enum {
    FILTER_RULE = 1
};

enum rule_field {
    RULE_PREFIX = 1,
    RULE_ALLOW = 2,
    RULE_ATRACE = 3,
};

enum atrace_field {
    ATRACE_TYPE = 1,
    ATRACE_PREFIX = 2
};

static bool skip_prefix(struct tw_span *text, struct tw_span prefix) {
    if (prefix.size > text->size || !tw_span_equal(tw_span_of(text->data, prefix.size), prefix))
        return false;
    *text = tw_span_of(text->data + prefix.size, text->size - prefix.size);
    return true;
}

/* An atrace message is TYPE|PID|NAME. */
static bool matches_atrace(struct tw_span pattern, struct tw_span text) {
    const struct tw_span bar = tw_span_of_text("|");
    if (!skip_prefix(&text, tw_wire_find(pattern, ATRACE_TYPE).bytes) || !skip_prefix(&text, bar))
        return false;
    while (text.size > 0 && isdigit(*text.data))
        text = tw_span_of(text.data + 1, text.size - 1);
    return skip_prefix(&text, bar) &&
           skip_prefix(&text, tw_wire_find(pattern, ATRACE_PREFIX).bytes);
}

static bool matches(struct tw_span rule, struct tw_span text) {
    const struct tw_span atrace = tw_wire_find(rule, RULE_ATRACE).bytes;
    return atrace.data ? matches_atrace(atrace, text)
                       : skip_prefix(&text, tw_wire_find(rule, RULE_PREFIX).bytes);
}

bool tw_ftrace_print_filter_allows(struct tw_span filter, struct tw_span text) {
    struct tw_wire_reader reader = tw_wire_reader_of(filter);
    for (struct tw_wire_field rule; tw_wire_next(&reader, &rule);)
        if (rule.number == FILTER_RULE && matches(rule.bytes, text))
            return tw_wire_find(rule.bytes, RULE_ALLOW).value != 0;
    return true;
}
