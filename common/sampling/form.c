/* The short form. Its numbers are checked with the rest of the plan. */
#include <stdio.h>
#include <strings.h>

#include "common/sampling/counters.h"
#include "common/sampling/fields.h"
#include "common/sampling/translate.h"
#include "common/text/suggest.h"
#include "common/text/text.h"
#include "common/wire/writer.h"

#define QUOTED(word) tw_printable(tw_span_of_text(word)).text

struct unit {
    const char *name;
    double scale;
};

static const struct unit counts[] = {{"", 1}, {0}};
static const struct unit rates[] = {{"hz", 1}, {"khz", 1e3}, {"", 1}, {0}};
static const struct unit times[] = {{"us", 1}, {"ms", 1e3}, {"s", 1e6}, {0}};

/* The next word, without the blanks around it. NULL after the last. */
static char *take(char **rest, const char *separators) {
    char *word = strsep(rest, separators);
    if (!word)
        return NULL;
    word += strspn(word, " \t\r\n");
    for (char *end = word + strlen(word); end > word && strchr(" \t\r\n", end[-1]);)
        *--end = '\0';
    return word;
}

static bool put_number(struct tw_bytes *out, uint32_t field, const char *text,
                       const struct unit *units) {
    const size_t n_digits = text ? strspn(text, "0123456789.") : 0;
    char *end = NULL;
    const double number = n_digits > 0 ? strtod(text, &end) : 0;
    for (; n_digits > 0 && end == text + n_digits && units->name; units++) {
        const double scaled = number * units->scale;
        if (strcasecmp(end + strspn(end, " "), units->name) == 0 && scaled >= 1 &&
            scaled < 0x1p53) {
            tw_wire_put_varint(out, field, (uint64_t)(scaled + 0.5));
            return true;
        }
    }
    return false;
}

static int put_counter(struct tw_bytes *out, uint32_t field, const char *name,
                       struct tw_error *error) {
    const struct tw_counter *counter = NULL;
    const bool is_tracepoint = strchr(name, '/');
    if (!is_tracepoint && !(counter = tw_counter_by_name(tw_span_of_text(name), error)))
        return -EINVAL;
    const size_t event = tw_wire_begin(out, field);
    if (counter) {
        tw_wire_put_varint(out, TW_FOLLOWER_COUNTER, counter->perfetto_counter);
    } else {
        const size_t tracepoint = tw_wire_begin(out, TW_FOLLOWER_TRACEPOINT);
        tw_wire_put_bytes(out, TW_TRACEPOINT_NAME, tw_span_of_text(name));
        tw_wire_end(out, tracepoint);
    }
    tw_wire_end(out, event);
    return 0;
}

struct word {
    const char *name, *example;
};

/* Returns its index, or a negative errno. */
static int find_word(const char *name, const struct word *words, size_t n_words, const char *what,
                     struct tw_error *error) {
    struct tw_suggestion nearest = tw_suggestion_for(tw_span_of_text(name));
    TW_AUTO_BYTES struct tw_bytes examples = {0};
    for (size_t i = 0; i < n_words; i++) {
        if (strcasecmp(name, words[i].name) == 0)
            return (int)i;
        tw_suggestion_offer(&nearest, tw_span_of_text(words[i].name));
        tw_bytes_printf(&examples, "%s%s", i ? ", " : "", words[i].example);
    }
    if (tw_suggestion_is_close(&nearest))
        return tw_error_set(error, -EINVAL, "'%s' is no %s; did you mean '%.*s'?", QUOTED(name),
                            what, TW_SPAN_FORMAT(nearest.best));
    return tw_error_set(error, -EINVAL, "'%s' is no %s; write one like %.*s", QUOTED(name), what,
                        TW_SPAN_FORMAT(examples));
}

/* In the order of enum tw_trigger_kind. */
static const struct word triggers[] = {
    {"timer", "timer:1000hz"},
    {"counter", "counter:page-faults:100"},
    {"event", "event:sched/sched_switch"},
    {"wait", "wait:5ms"},
    {"cpu", "cpu:10ms"},
    {"threads", "threads:100hz"},
};

static int put_trigger(struct tw_bytes *out, char *rest, struct tw_error *error) {
    const struct tw_printable typed = tw_printable(tw_span_of_text(rest));
    tw_wire_put_bytes(out, TW_SAMPLER_TRIGGER_NAME, tw_span_of_text(rest));
    const int index = find_word(take(&rest, ":"), triggers, TW_COUNT(triggers), "trigger", error);
    if (index < 0)
        return index;
    const enum tw_trigger_kind kind = (enum tw_trigger_kind)(TW_TRIGGER_TIMER + index);
    tw_wire_put_varint(out, TW_SAMPLER_TRIGGER_KIND, kind);
    const char *argument = take(&rest, ":");
    bool is_sound;
    if (kind == TW_TRIGGER_TIMER || kind == TW_TRIGGER_EVERY_THREAD) {
        is_sound = put_number(out, TW_SAMPLER_TRIGGER_FREQUENCY_HZ, argument, rates);
    } else if (kind == TW_TRIGGER_LAZY_WAIT || kind == TW_TRIGGER_LAZY_CPU) {
        is_sound = put_number(out, TW_SAMPLER_TRIGGER_THRESHOLD_US, argument, times);
    } else if ((is_sound = argument && (kind == TW_TRIGGER_EVENT) == !!strchr(argument, '/'))) {
        if (put_counter(out, TW_SAMPLER_TRIGGER_EVENT, argument, error) < 0)
            return -EINVAL;
        const char *rate = take(&rest, ":");
        is_sound = rate ? put_number(out, TW_SAMPLER_TRIGGER_PERIOD, rate, counts) ||
                              put_number(out, TW_SAMPLER_TRIGGER_FREQUENCY_HZ, rate, rates)
                        : kind == TW_TRIGGER_EVENT;
    }
    if (is_sound && !rest)
        return 0;
    return tw_error_set(error, -EINVAL,
                        "the trigger '%s' is not complete or has a bad value; write it like %s",
                        typed.text, triggers[index].example);
}

enum part {
    USTACK,
    FPSTACK,
    KSTACK,
    STATE,
    COUNT,
    PID,
    TID,
    CMD,
    N_PARTS
};

static const struct word parts[N_PARTS] = {
    [USTACK] = {"ustack", "ustack"},
    [FPSTACK] = {"fpstack", "fpstack"},
    [KSTACK] = {"kstack", "kstack"},
    [STATE] = {"state", "state"},
    [COUNT] = {"count", "count:page-faults"},
    [PID] = {"pid", "pid:1234"},
    [TID] = {"tid", "tid:1234"},
    [CMD] = {"cmd", "cmd:nginx*"},
};

static int put_part(struct tw_bytes *out, struct tw_bytes *filter, enum part part,
                    const char *argument, struct tw_error *error) {
    bool is_sound = part < COUNT ? !argument : argument && *argument;
    if (is_sound && part == COUNT)
        return put_counter(out, TW_SAMPLER_ACTION_COUNTERS, argument, error);
    if (part == USTACK || part == FPSTACK)
        tw_wire_put_varint(out, TW_SAMPLER_ACTION_USER_STACK,
                           part == USTACK ? TW_USER_STACK_DWARF : TW_USER_STACK_FRAME_POINTERS);
    else if (part == KSTACK || part == STATE)
        tw_wire_put_varint(
            out, part == KSTACK ? TW_SAMPLER_ACTION_KERNEL_STACK : TW_SAMPLER_ACTION_THREAD_STATE,
            true);
    else if (part == CMD)
        tw_wire_put_bytes(filter, TW_SAMPLER_FILTER_CMDLINE, tw_span_of_text(argument));
    else if (is_sound)
        is_sound = !strchr(argument, '.') &&
                   put_number(filter, part == PID ? TW_SAMPLER_FILTER_PID : TW_SAMPLER_FILTER_TID,
                              argument, counts);
    return is_sound ? 0
                    : tw_error_set(error, -EINVAL,
                                   "'%s' has a value that it cannot take; write it like %s",
                                   parts[part].name, parts[part].example);
}

/* An action that only filters holds a user stack, like one that says nothing. */
static int put_action(struct tw_bytes *out, char *rest, struct tw_error *error) {
    TW_AUTO_BYTES struct tw_bytes filter = {0};
    unsigned seen = 0;
    for (char *argument; (argument = take(&rest, "+"));) {
        const int part =
            find_word(take(&argument, ":"), parts, N_PARTS, "part of an action", error);
        if (part < 0 || put_part(out, &filter, (enum part)part, take(&argument, ""), error) < 0)
            return -EINVAL;
        seen |= 1U << part;
    }
    if (seen & 1U << USTACK && seen & 1U << FPSTACK)
        return tw_error_set(error, -EINVAL,
                            "ustack and fpstack are two ways to get one stack; choose one");
    if (!(seen & ((1U << PID) - 1)))
        tw_wire_put_varint(out, TW_SAMPLER_ACTION_USER_STACK, TW_USER_STACK_DWARF);
    if (filter.size > 0)
        tw_wire_put_bytes(out, TW_SAMPLER_ACTION_FILTER, tw_bytes_span(&filter));
    out->failed |= filter.failed;
    return 0;
}

int tw_translate_form(struct tw_span form, struct tw_bytes *out, struct tw_error *error) {
    TW_AUTO_FREE char *copy = tw_span_to_text(form);
    int rc = copy ? 0 : tw_error_no_memory(error);
    unsigned number = 0;
    for (char *rest = copy, *item; rc == 0 && (item = take(&rest, ","));) {
        if (!*item)
            continue;
        char name[24];
        snprintf(name, sizeof name, "short form %u", ++number);
        const size_t trigger = tw_wire_begin(out, TW_SAMPLER_TRIGGERS);
        tw_wire_put_bytes(out, TW_SAMPLER_TRIGGER_ACTION, tw_span_of_text(name));
        rc = put_trigger(out, take(&item, "="), error);
        tw_wire_end(out, trigger);
        const size_t action = tw_wire_begin(out, TW_SAMPLER_ACTIONS);
        tw_wire_put_bytes(out, TW_SAMPLER_ACTION_NAME, tw_span_of_text(name));
        if (rc == 0)
            rc = put_action(out, item, error);
        tw_wire_end(out, action);
    }
    return rc;
}
