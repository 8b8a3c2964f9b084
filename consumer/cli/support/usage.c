#include "consumer/cli/support/usage.h"

#include <assert.h>
#include <errno.h>
#include <getopt.h>
#include <stdarg.h>

#include "common/text/suggest.h"
#include "common/text/text.h"
#include "common/text/units.h"
#include "consumer/cli/support/message.h"

static const struct tw_flag help_flag = {'h', "help", NULL, "Print this help"};
static const struct tw_flag version_flag = {'V', "version", NULL, "Print the version"};

/* The flags, then --version and --help, then NULL. */
static const struct tw_flag *next_flag(const struct tw_usage *usage, const struct tw_flag *flag) {
    if (flag == &help_flag)
        return NULL;
    if (flag == &version_flag)
        return &help_flag;
    flag = flag ? flag + 1 : usage->flags;
    return flag && flag->key ? flag : &version_flag;
}

static int width_of(const struct tw_flag *flag) {
    return (int)(strlen(flag->name) + (flag->value_name ? 1 + strlen(flag->value_name) : 0));
}

static void print_flag(const struct tw_flag *flag, int width, FILE *out) {
    char letter[] = "   ", name[64];
    if (flag->key < TW_FLAG_LONG_ONLY)
        snprintf(letter, sizeof letter, "-%c,", flag->key);
    snprintf(name, sizeof name, "%s %s", flag->name, flag->value_name ? flag->value_name : "");
    fprintf(out, "  %s --%-*s %s\n", letter, width + 1, name, flag->help);
}

static void print_actions(const struct tw_action *actions, FILE *out) {
    fputs("\nActions:\n", out);
    for (const struct tw_action *action = actions; action->name; action++)
        fprintf(out, "  %-8s  %s\n", action->name, action->summary);
}

void tw_usage_print(const struct tw_usage *usage, FILE *out) {
    fprintf(out, "Usage: tracewire %s%s%s\n\n%s\n", usage->name ? usage->name : "",
            usage->name ? " " : "", usage->synopsis, usage->about);
    if (usage->actions)
        print_actions(usage->actions, out);
    if (usage->print_more)
        usage->print_more(out);
    fputs("\nFlags:\n", out);
    int width = 0;
    for (const struct tw_flag *flag = NULL; (flag = next_flag(usage, flag));)
        width = TW_MAX(width, width_of(flag));
    for (const struct tw_flag *flag = NULL; (flag = next_flag(usage, flag));)
        print_flag(flag, width, out);
    fprintf(out, "\nExamples:\n%s", usage->examples);
}

void tw_usage_fail(const struct tw_usage *usage, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tw_fail("%s\nSee 'tracewire %s%s--help'.", text, usage->name ? usage->name : "",
            usage->name ? " " : "");
    exit(TW_EXIT_USAGE);
}

void tw_usage_fail_operand(const struct tw_arguments *arguments) {
    tw_usage_fail(arguments->usage, "unexpected argument '%s'", tw_shown(arguments->value).text);
}

uint32_t tw_arguments_duration_within(const struct tw_arguments *arguments, const char *flag,
                                      uint32_t max_ms) {
    struct tw_error error;
    uint64_t ms = 0;
    if (strcmp(arguments->value, "0") != 0 && tw_parse_duration(arguments->value, &ms, &error) < 0)
        tw_usage_fail(arguments->usage, "%s: %s", flag, error.text);
    if (ms > max_ms)
        tw_usage_fail(arguments->usage, "%s is out of range; give it %ud at most", flag,
                      max_ms / TW_DAY_MS);
    return (uint32_t)ms;
}

uint32_t tw_arguments_duration_ms(const struct tw_arguments *arguments, const char *flag) {
    return tw_arguments_duration_within(arguments, flag, UINT32_MAX);
}

uint64_t tw_arguments_size(const struct tw_arguments *arguments, const char *flag) {
    struct tw_error error;
    uint64_t bytes = 0;
    if (strcmp(arguments->value, "0") != 0 && tw_parse_size(arguments->value, &bytes, &error) < 0)
        tw_usage_fail(arguments->usage, "%s: %s", flag, error.text);
    return bytes;
}

bool tw_is_whole_number(const char *text) {
    return text[0] && !text[strspn(text, "0123456789")];
}

uint64_t tw_arguments_count(const struct tw_arguments *arguments, const char *flag) {
    const char *text = arguments->value;
    const uint64_t count = tw_is_whole_number(text) ? strtoull(text, NULL, 10) : 0;
    if (count == 0)
        tw_usage_fail(arguments->usage, "%s takes a whole number above 0", flag);
    return TW_MIN(count, (uint64_t)INT64_MAX);
}

pid_t tw_arguments_pid(const struct tw_arguments *arguments, const char *flag) {
    const uint64_t pid = tw_arguments_count(arguments, flag);
    if (pid > INT32_MAX)
        tw_usage_fail(arguments->usage, "%s is too large to be a process id", flag);
    return (pid_t)pid;
}

size_t tw_arguments_choice(const struct tw_arguments *arguments, const char *flag,
                           const char *const *choices, size_t n_choices) {
    char list[256] = "";
    struct tw_bytes out = tw_bytes_fixed(list, sizeof list);
    struct tw_suggestion suggestion = tw_suggestion_for(tw_span_of_text(arguments->value));
    for (size_t i = 0; i < n_choices; i++) {
        if (strcasecmp(arguments->value, choices[i]) == 0)
            return i;
        tw_suggestion_offer(&suggestion, tw_span_of_text(choices[i]));
        tw_bytes_printf(&out, "%s%s", i == 0 ? "" : i + 1 < n_choices ? ", " : " or ", choices[i]);
    }
    const struct tw_printable typed = tw_printable(suggestion.typed);
    if (tw_suggestion_is_close(&suggestion))
        tw_usage_fail(arguments->usage, "%s does not know '%s'; did you mean '%.*s'? It takes %s",
                      flag, typed.text, TW_SPAN_FORMAT(suggestion.best), list);
    tw_usage_fail(arguments->usage, "%s does not know '%s'; give it %s", flag, typed.text, list);
}

int tw_arguments_run_action(const struct tw_arguments *arguments) {
    const struct tw_usage *usage = arguments->usage;
    const char *names[TW_MAX_ACTIONS];
    size_t n_names = 0;
    for (; usage->actions[n_names].name; n_names++) {
        assert(n_names < TW_MAX_ACTIONS);
        names[n_names] = usage->actions[n_names].name;
    }
    const size_t chosen = tw_arguments_choice(arguments, usage->name, names, n_names);
    const int at = arguments->index - 1;
    return usage->actions[chosen].run(arguments->argc - at, arguments->argv + at);
}

/* "json" from "--json=1" or "-json". */
static struct tw_span name_in(const char *word) {
    word += strspn(word, "-");
    return tw_span_of(word, strcspn(word, "="));
}

static _Noreturn void fail_unknown_flag(const struct tw_usage *usage, const char *word) {
    const struct tw_printable typed = tw_printable(tw_span_of(word, strcspn(word, "=")));
    for (const struct tw_foreign_flag *flag = usage->foreign_flags; flag && flag->name; flag++)
        if (tw_span_is(name_in(word), flag->name))
            tw_usage_fail(usage, "there is no '%s' here; %s", typed.text, flag->advice);
    if (usage->name &&
        (tw_span_is(name_in(word), "remote") || tw_span_is(name_in(word), "credentials") ||
         tw_span_is(name_in(word), "link-timeout")))
        tw_usage_fail(usage, "'%s' goes before the subcommand: tracewire %s ... %s", typed.text,
                      typed.text, usage->name);
    struct tw_suggestion suggestion = tw_suggestion_for(name_in(word));
    for (const struct tw_flag *flag = NULL; (flag = next_flag(usage, flag));)
        tw_suggestion_offer(&suggestion, tw_span_of_text(flag->name));
    if (suggestion.distance == 0 && word[1] == '-' && strchr(word, '='))
        tw_usage_fail(usage, "'%s' takes no value", typed.text);
    if (tw_suggestion_is_close(&suggestion))
        tw_usage_fail(usage, "unknown flag '%s'; did you mean '--%.*s'?", typed.text,
                      TW_SPAN_FORMAT(suggestion.best));
    tw_usage_fail(usage, "unknown flag '%s'", typed.text);
}

static int next_option(struct tw_arguments *arguments) {
    struct option options[TW_MAX_FLAGS + 1] = {{0}};
    char letters[2 * TW_MAX_FLAGS + 3] = "-:";
    size_t n_options = 0, n_letters = strlen(letters);
    for (const struct tw_flag *flag = NULL; (flag = next_flag(arguments->usage, flag));) {
        assert(n_options < TW_MAX_FLAGS);
        options[n_options++] = (struct option){flag->name, !!flag->value_name, NULL, flag->key};
        if (flag->key < TW_FLAG_LONG_ONLY) {
            letters[n_letters++] = (char)flag->key;
            if (flag->value_name)
                letters[n_letters++] = ':';
        }
    }
    const char *word = arguments->argv[arguments->index];
    int matched = -1;
    const int key = getopt_long(arguments->argc, arguments->argv, letters, options, &matched);
    /* An abbreviation would stop working on the day that another flag began the same way. */
    if (key == '?' || (matched >= 0 && !tw_span_is(name_in(word), options[matched].name)))
        fail_unknown_flag(arguments->usage, word);
    if (key == ':')
        tw_usage_fail(arguments->usage, "'%s' needs a value", tw_shown(word).text);
    arguments->index = optind;
    arguments->value = optarg;
    arguments->has_separator = key == TW_ARGUMENT_END;
    return key;
}

static _Noreturn void answer_and_exit(const struct tw_usage *usage, int key) {
    if (key == help_flag.key)
        tw_usage_print(usage, stdout);
    else
        puts("tracewire " TW_VERSION);
    if (fflush(stdout) != 0)
        exit(tw_fail("cannot write to standard output: %s", strerror(errno)));
    exit(TW_EXIT_SUCCESS);
}

struct tw_arguments tw_arguments_of(const struct tw_usage *usage, int argc, char **argv) {
    optind = 0; /* starts getopt afresh */
    return (struct tw_arguments){.usage = usage, .argc = argc, .argv = argv, .index = 1};
}

int tw_arguments_next(struct tw_arguments *arguments) {
    if (!arguments->has_separator && arguments->index < arguments->argc) {
        const int key = next_option(arguments);
        if (key == help_flag.key || key == version_flag.key)
            answer_and_exit(arguments->usage, key);
        if (key != TW_ARGUMENT_END)
            return key;
    }
    if (arguments->index >= arguments->argc || arguments->usage->takes_command)
        return TW_ARGUMENT_END;
    arguments->value = arguments->argv[arguments->index++];
    return TW_ARGUMENT_OPERAND;
}

struct tw_lone_operand tw_usage_parse_lone(const struct tw_usage *usage, const char *if_missing,
                                           int argc, char **argv) {
    struct tw_lone_operand operand = {0};
    struct tw_arguments arguments = tw_arguments_of(usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key != TW_ARGUMENT_OPERAND)
            operand.has_flag = true;
        else if (operand.text)
            tw_usage_fail_operand(&arguments);
        else
            operand.text = arguments.value;
    }
    if (!operand.text || !operand.text[0])
        tw_usage_fail(usage, "%s", if_missing);
    return operand;
}
