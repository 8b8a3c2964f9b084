/* Patterns are respelt in POSIX's extended syntax, for regcomp(). */
#include "service/config/pattern.h"

#include <ctype.h>
#include <errno.h>
#include <regex.h>

#include "common/text/text.h"

/* regcomp() copies whatever a count repeats, so nested counts could stall the loop. */
enum {
    MAX_PATTERN_BYTES = 1024,
    MAX_EXPANDED_SIZE = 2048,
    MAX_DEPTH = 16
};

struct tw_pattern {
    regex_t regex;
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

/* How many copies the quantifier that starts here makes. */
static size_t copies_of(const char *quantifier) {
    if (*quantifier != '{')
        return *quantifier == '+' ? 2 : 1;
    char *end;
    const unsigned long least = strtoul(quantifier + 1, &end, 10);
    const unsigned long most = *end == ',' ? strtoul(end + 1, NULL, 10) : 0;
    return TW_MIN(TW_MAX(least, most), (unsigned long)MAX_EXPANDED_SIZE) + 1;
}

static size_t respell_group(struct respeller *state, unsigned depth);

/* Returns the atom's expanded size. */
static size_t respell_atom(struct respeller *state, unsigned depth) {
    const char first = *state->at++;
    if (first == '\\') {
        respell_escape(state, false);
        return 1;
    }
    tw_bytes_printf(&state->out, "%c", first);
    if (first == '[')
        respell_set(state);
    if (first != '(')
        return 1;
    if (strncmp(state->at, "?:", 2) == 0)
        state->at += 2;
    if (*state->at == '?')
        state->problem = "look-around and named groups are not supported";
    const size_t size = respell_group(state, depth + 1);
    if (*state->at == ')')
        tw_bytes_printf(&state->out, "%c", *state->at++);
    return size + 1;
}

static size_t respell_group(struct respeller *state, unsigned depth) {
    size_t total = 0;
    while (*state->at && *state->at != ')' && !state->problem) {
        size_t size = depth < MAX_DEPTH ? respell_atom(state, depth) : MAX_EXPANDED_SIZE + 1;
        while (*state->at && strchr("*+?{", *state->at) && size <= MAX_EXPANDED_SIZE) {
            const char *last = *state->at == '{' ? strchrnul(state->at, '}') : state->at;
            const size_t length = (size_t)(last - state->at) + (*last != '\0');
            size = size * copies_of(state->at) + 1;
            tw_bytes_printf(&state->out, "%.*s", (int)length, state->at);
            state->at += length;
            state->at += *state->at == '?'; /* laziness cannot change a whole match */
        }
        total += size;
        if (total > MAX_EXPANDED_SIZE)
            state->problem = "it nests or repeats too much";
    }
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

    char respelt[16 * MAX_PATTERN_BYTES];
    struct respeller state = {.at = terminated, .out = tw_bytes_fixed(respelt, sizeof respelt)};
    tw_bytes_printf(&state.out, "^(");
    respell_group(&state, 0);
    tw_bytes_printf(&state.out, ")$");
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

bool tw_pattern_matches(const struct tw_pattern *pattern, const char *name) {
    return regexec(&pattern->regex, name, 0, NULL, 0) == 0;
}

void tw_pattern_free(struct tw_pattern *pattern) {
    if (pattern)
        regfree(&pattern->regex);
    free(pattern);
}
