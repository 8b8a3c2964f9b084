/* The refusals that depend on how a machine is set up, chosen from the facts alone. */
#include "consumer/inject/facts.h"
#include "tests/support/test.h"

static const struct {
    struct tw_inject_facts facts;
    const char *message;
} cases[] = {
    {{.is_denied = true, .yama_scope = 1}, "ptrace_scope is 1"},
    {{.is_denied = true, .yama_scope = 2}, "ptrace_scope is 2"},
    {{.is_denied = true, .yama_scope = 3, .we_have_ptrace_capability = true}, "ptrace_scope is 3"},
    {{.is_denied = true, .yama_scope = 1, .is_other_user = true}, "another user"},
    {{.is_denied = true, .yama_scope = 1, .we_have_ptrace_capability = true}, "SELinux"},
    {{.has_shadow_stack = true}, "shadow stack"},
    {{.has_strict_seccomp = true}, "strict seccomp"},
    {{.is_kernel_thread = true}, "kernel thread"},
    {{.thread_of = 7}, "its process, 7"},
    {{.tracer = 7, .tracer_name = "g\033db"}, "by g\\x1bdb (pid 7)"},
};

TW_TEST_ROWS(the_facts_choose_the_message, TW_COUNT(cases)) {
    struct tw_error error;
    ck_assert_int_lt(tw_inject_refusal(&cases[row].facts, &error), 0);
    TW_ASSERT_CONTAINS(error.text, cases[row].message);
}

TW_TEST(a_rule_that_the_kernel_does_not_hold_against_us_is_no_refusal) {
    const struct tw_inject_facts facts = {.yama_scope = 1, .is_other_user = true};
    ck_assert_int_eq(tw_inject_refusal(&facts, NULL), 0);
}
