/* A subcommand's flags are one table, from which come its parser, its --help and its suggestions:
 *
 *     struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
 *     for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;)
 *         switch (key) ...
 *
 * Help and bad usage end the process, so parse before acquiring anything. The man pages and the
 * shell's completion are made from what --help prints. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/base/util.h"

enum {
    TW_ARGUMENT_END = -1,
    TW_ARGUMENT_OPERAND = 1,
    TW_FLAG_LONG_ONLY = 256, /* keys from here up have no letter */
    TW_MAX_FLAGS = 32,
    TW_MAX_ACTIONS = 16,
    TW_DAY_MS = 24 * 3600 * 1000,
};

struct tw_flag {
    int key; /* its letter, if it has one */
    const char *name;
    const char *value_name; /* NULL if it takes no value */
    const char *help;
};

/* A flag that people know from another program, and what to do here instead. */
struct tw_foreign_flag {
    const char *name; /* without dashes */
    const char *advice;
};

/* A subcommand's own subcommand, as in `cert issue`. It gets its name as argv[0]. */
struct tw_action {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
};

struct tw_usage {
    const char *name; /* NULL for the program itself */
    const char *synopsis;
    const char *about;
    const struct tw_action *actions;             /* ends with a NULL name; may be NULL */
    void (*print_more)(FILE *out);               /* may be NULL */
    const struct tw_flag *flags;                 /* ends with a key of 0; -V and -h are implied */
    const struct tw_foreign_flag *foreign_flags; /* ends with a NULL name; may be NULL */
    const char *examples;
    bool takes_command; /* "--" ends the arguments, rather than just the flags */
};

struct tw_arguments {
    const struct tw_usage *usage;
    int argc;
    char **argv;
    int index; /* of the next word */
    bool has_separator;
    const char *value; /* of the latest flag, or the operand */
};

struct tw_arguments tw_arguments_of(const struct tw_usage *usage, int argc, char **argv);

/* Returns a flag's key, TW_ARGUMENT_OPERAND or TW_ARGUMENT_END. */
int tw_arguments_next(struct tw_arguments *arguments);

/* The latest flag's value, or else bad usage that names `flag`. A duration or size of 0 needs no
 * unit. A count is above 0, and saturates at INT64_MAX. A choice gives its index. */
uint32_t tw_arguments_duration_ms(const struct tw_arguments *arguments, const char *flag);

uint32_t tw_arguments_duration_within(const struct tw_arguments *arguments, const char *flag,
                                      uint32_t max_ms);
uint64_t tw_arguments_size(const struct tw_arguments *arguments, const char *flag);

uint64_t tw_arguments_count(const struct tw_arguments *arguments, const char *flag);

pid_t tw_arguments_pid(const struct tw_arguments *arguments, const char *flag);

size_t tw_arguments_choice(const struct tw_arguments *arguments, const char *flag,
                           const char *const *choices, size_t n_choices);

/* Runs the action that the latest operand names, on the words after it, and returns its status. */
int tw_arguments_run_action(const struct tw_arguments *arguments);

/* The whole command line of one that takes one operand, and at most one flag, which has no value.
 */
struct tw_lone_operand {
    const char *text;
    bool has_flag;
};

/* `if_missing` says what to give. */
struct tw_lone_operand tw_usage_parse_lone(const struct tw_usage *usage, const char *if_missing,
                                           int argc, char **argv);

bool tw_is_whole_number(const char *text);

void tw_usage_print(const struct tw_usage *usage, FILE *out);

/* Says what is wrong and where help is, and exits with TW_EXIT_USAGE. */
_Noreturn void tw_usage_fail(const struct tw_usage *usage, const char *format, ...) TW_PRINTF(2, 3);

_Noreturn void tw_usage_fail_operand(const struct tw_arguments *arguments);
