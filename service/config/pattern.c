/* Patterns are respelt in POSIX's extended syntax, for regcomp(). */
#include "service/config/pattern.h"

#include <ctype.h>
#include <errno.h>
#include <regex.h>

#include "common/text/text.h"

/* regcomp() runs on the loop, and must not stall it. It writes each count out, so its memory grows
 * with the elements and with the square of the choices. An anchor makes it copy the choices that
 * follow, and its time is exponential in the loops that can go round without taking a character. */
enum {
    MAX_PATTERN_BYTES = 1024,
    MAX_DEPTH = 16,
    MAX_ELEMENTS = 1024,
    MAX_CHOICES = 256,
    MAX_ANCHORS = 4,
    MAX_CHOICES_WITH_ANCHORS = 16,
};

/* Of a part of a pattern, with its counts written out. */
struct cost {
    size_t n_elements, n_choices, n_anchors;
    bool can_be_empty;
};

struct tw_pattern {
    regex_t regex;
    size_t n_elements;
};

struct respeller {
    const char *at;
    struct tw_bytes out;
    const char *problem;
};

static const char *members_of(char shorthand) {
    switch (tolower((unsigned char)shorthand)) {
    case 'd':
        return "0-9";
    case 'w':
        return "_[:alnum:]";
    case 's':
        return "[:space:]";
    default:
        return NULL;
    }
}

static void respell_escape(struct respeller *state, bool is_in_set) {
    const char escaped = *state->at;
    const char *members = members_of(escaped);
    const bool is_negated = isupper((unsigned char)escaped);
    state->at += escaped != '\0';
    if (members && !is_in_set)
        tw_bytes_printf(&state->out, "[%s%s]", is_negated ? "^" : "", members);
    else if (members && !is_negated)
        tw_bytes_printf(&state->out, "%s", members);
    else if (tolower((unsigned char)escaped) == 'b' && !is_in_set)
        tw_bytes_printf(&state->out, "\\%c", escaped);
    else if (ispunct((unsigned char)escaped) || escaped == ' ')
        tw_bytes_printf(&state->out, is_in_set ? "[.%c.]" : "[[.%c.]]", escaped);
    else
        state->problem = "of the escapes, only \\d, \\w, \\s, \\b and punctuation are supported";
}

static void respell_set(struct respeller *state) {
    for (char next = '\0'; next != ']' && *state->at && !state->problem;) {
        next = *state->at++;
        if (next == '\\')
            respell_escape(state, true);
        else
            tw_bytes_printf(&state->out, next == '[' ? "[.%c.]" : "%c", next);
    }
}

static void add_cost(struct cost *total, struct cost part) {
    total->n_elements += part.n_elements;
    total->n_choices += part.n_choices;
    total->n_anchors += part.n_anchors;
}

static void check_cost(struct respeller *state, struct cost cost) {
    if (state->problem)
        return;
    if (cost.n_elements > MAX_ELEMENTS)
        state->problem = "with its counts written out it has over 1024 elements";
    else if (cost.n_choices > MAX_CHOICES)
        state->problem = "with its counts written out it has over 256 choices";
    else if (cost.n_anchors > MAX_ANCHORS)
        state->problem = "it has over 4 anchors inside it";
    else if (cost.n_anchors > 0 && cost.n_choices > MAX_CHOICES_WITH_ANCHORS)
        state->problem = "it has an anchor inside it, and over 16 choices";
}

struct range {
    size_t least, most; /* of copies */
    bool is_endless;
};

static size_t read_count(const char *text, char **end) {
    const unsigned long count = strtoul(text, end, 10);
    return TW_MIN(count, MAX_ELEMENTS + 1UL);
}

static struct range range_of(const char *quantifier) {
    if (*quantifier != '{')
        return (struct range){*quantifier == '+', *quantifier == '+' ? 2 : 1, *quantifier != '?'};
    char *end;
    const size_t least = read_count(quantifier + 1, &end);
    if (*end != ',')
        return (struct range){least, least, false};
    if (!isdigit((unsigned char)end[1]))
        return (struct range){least, least + 1, true};
    const size_t most = read_count(end + 1, NULL);
    return (struct range){least, TW_MAX(least, most), false};
}

static struct cost respell_quantifier(struct respeller *state, struct cost atom) {
    const struct range range = range_of(state->at);
    const char *last = *state->at == '{' ? strchrnul(state->at, '}') : state->at;
    const size_t length = (size_t)(last - state->at) + (*last != '\0');
    tw_bytes_printf(&state->out, "%.*s", (int)length, state->at);
    state->at += length;
    state->at += *state->at == '?'; /* laziness cannot change a whole match */
    if (atom.can_be_empty && (range.is_endless || range.most > 1))
        state->problem = "it repeats a part that can be empty";
    else if (atom.n_anchors > 0 && range.most > 1) /* whose copies regcomp() gets wrong */
        state->problem = "it repeats an anchor";
    const size_t n_copies = TW_MAX(range.most, (size_t)1);
    return (struct cost){.n_elements = atom.n_elements * n_copies,
                         .n_choices = atom.n_choices * n_copies + range.most - range.least,
                         .n_anchors = atom.n_anchors * n_copies,
                         .can_be_empty = atom.can_be_empty || range.least == 0};
}

static struct cost respell_group(struct respeller *state, unsigned depth);

static struct cost respell_atom(struct respeller *state, unsigned depth) {
    const char first = *state->at++;
    const bool is_anchor = first == '^' || first == '$' ||
                           (first == '\\' && tolower((unsigned char)*state->at) == 'b');
    if (first == '\\')
        respell_escape(state, false);
    else
        tw_bytes_printf(&state->out, "%c", first);
    if (first == '[')
        respell_set(state);
    if (first != '(')
        return (struct cost){.n_elements = 1, .n_anchors = is_anchor, .can_be_empty = is_anchor};
    if (strncmp(state->at, "?:", 2) == 0)
        state->at += 2;
    if (*state->at == '?')
        state->problem = "look-around and named groups are not supported";
    if (depth == MAX_DEPTH)
        state->problem = "its groups nest over 16 deep";
    struct cost cost = respell_group(state, depth + 1);
    if (*state->at == ')')
        tw_bytes_printf(&state->out, "%c", *state->at++);
    cost.n_choices += cost.n_elements == 0; /* an empty group costs as much */
    cost.n_elements++;
    return cost;
}

/* Whole names are matched, so an outermost alternative needs no anchors at its ends. */
static struct cost respell_alternative(struct respeller *state, unsigned depth) {
    struct cost total = {.can_be_empty = true};
    state->at += depth == 0 && *state->at == '^';
    while (!strchr("|)", *state->at) && !state->problem) {
        if (depth == 0 && *state->at == '$' && strchr("|", state->at[1])) {
            state->at++;
            break;
        }
        struct cost cost = respell_atom(state, depth);
        while (*state->at && strchr("*+?{", *state->at) && !state->problem) {
            cost = respell_quantifier(state, cost);
            check_cost(state, cost);
        }
        add_cost(&total, cost);
        total.can_be_empty &= cost.can_be_empty;
    }
    return total;
}

static struct cost respell_group(struct respeller *state, unsigned depth) {
    struct cost total = respell_alternative(state, depth);
    while (*state->at == '|' && !state->problem) {
        tw_bytes_printf(&state->out, "%c", *state->at++);
        const struct cost cost = respell_alternative(state, depth);
        add_cost(&total, cost);
        total.n_choices++;
        total.can_be_empty |= cost.can_be_empty;
    }
    check_cost(state, total);
    return total;
}

static int refuse(struct tw_span text, const char *field, const char *problem,
                  struct tw_error *error) {
    return tw_error_set(error, -EINVAL, "%s '%s' cannot be used: %s; correct or simplify it", field,
                        tw_printable(text).text, problem);
}

int tw_pattern_new(struct tw_pattern **out, struct tw_span text, const char *field,
                   struct tw_error *error) {
    if (text.size > MAX_PATTERN_BYTES)
        return refuse(text, field, "it is over 1024 bytes long", error);
    TW_AUTO_FREE char *terminated = tw_span_to_text(text);
    TW_AUTO_FREE struct tw_pattern *pattern = malloc(sizeof *pattern);
    if (!terminated || !pattern)
        return tw_error_no_memory(error);

    char respelt[16 * MAX_PATTERN_BYTES] = "";
    struct respeller state = {.at = terminated, .out = tw_bytes_fixed(respelt, sizeof respelt)};
    pattern->n_elements = respell_group(&state, 0).n_elements;
    if (state.problem || *state.at)
        return refuse(text, field, state.problem ? state.problem : "it has an unmatched )", error);
    if (state.out.failed)
        return tw_error_no_memory(error);
    const int rc = regcomp(&pattern->regex, respelt, REG_EXTENDED | REG_NOSUB);
    if (rc != 0) {
        char reason[128];
        regerror(rc, &pattern->regex, reason, sizeof reason);
        return refuse(text, field, reason, error);
    }
    *out = pattern;
    pattern = NULL;
    return 0;
}

size_t tw_pattern_n_elements(const struct tw_pattern *pattern) {
    return pattern->n_elements;
}

bool tw_pattern_matches(const struct tw_pattern *pattern, const char *name) {
    /* Unlike regexec() this starts at the first byte without a ^, which is dear to compile. */
    const regoff_t size = (regoff_t)strlen(name);
    return re_match((regex_t *)&pattern->regex, name, size, 0, NULL) == size;
}

void tw_pattern_free(struct tw_pattern *pattern) {
    if (pattern)
        regfree(&pattern->regex);
    free(pattern);
}
