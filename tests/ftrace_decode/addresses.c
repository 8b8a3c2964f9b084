/* No address of the kernel reaches a trace. */
#include <inttypes.h>

#include "common/wire/varint.h"
#include "producer/probes/kernel/symbols.h"
#include "tests/ftrace_decode/recording.h"
#include "tests/support/process.h"

static bool trace_has(const void *bytes, size_t size) {
    return memmem(tw_trace.data, tw_trace.size, bytes, size);
}

static void assert_hidden(uint64_t address) {
    uint8_t varint[TW_VARINT_MAX_BYTES];
    ck_assert(!trace_has(varint, (size_t)(tw_varint_write(varint, address) - varint)));
    const char *decimal = tw_text("%" PRIu64, address), *hex = tw_text("%" PRIx64, address);
    ck_assert(!trace_has(decimal, strlen(decimal)) && !trace_has(hex, strlen(hex)));
}

static uint64_t number_after(const char *text, const char *label) {
    TW_ASSERT_CONTAINS(text, label);
    return strtoull(strstr(text, label) + strlen(label), NULL, 10);
}

TW_TEST_ROWS(addresses_become_aliases_that_hold_for_one_session, 2) {
    const uint64_t address = row ? 0xc1234560 : 0xffff888012345670;
    const char *at = tw_text("%#" PRIx64, address);
    tw_kernel_boot(row ? 4 : 8, 4096);
    const int work =
        tw_kernel_define("workqueue", "workqueue_execute_start", "void * work;void * function");
    const int print = tw_kernel_define("ftrace", "print", "unsigned long ip;char buf[]");
    const int call = tw_kernel_define("raw_syscalls", "sys_enter", "long id;unsigned long args[2]");
    const int suspend = tw_kernel_define("power", "suspend_resume", "const char * action;int val");
    const int other = tw_kernel_define("x", "other",
                                       "const void * ptr;unsigned long site;void * none;"
                                       "unsigned long size;unsigned long stack[2];u8 blob[8]");
    tw_kernel_page(1000);
    tw_kernel_event(work, 0, 7, tw_text("%s;%s", at, at));
    tw_kernel_event(print, 0, 7, tw_text("%s;hello", at));
    tw_kernel_event(call, 0, 7, tw_text("1;%s 5", at));
    tw_kernel_event(suspend, 0, 7, tw_text("%s;1", at));
    tw_kernel_event(other, 0, 7,
                    tw_text("%s;%s;0;4096;%s 1;255 2 3 193 255 136 136 255", at, at, at));

    const char *text = tw_decode(TW_SESSION(TW_OPTIONS(0), work, print, call, suspend, other), 0);
    assert_hidden(address);
    const uint64_t alias = number_after(text, "58{1:");
    TW_ASSERT_CONTAINS(text, tw_text("other{ptr=%" PRIu64 " site=%" PRIu64 " none=0 size=4096 "
                                     "stack='%" PRIu64 " 1' blob='(withheld)'}",
                                     alias, alias, alias));
    ck_assert_uint_ne(number_after(tw_decode(TW_SESSION(TW_OPTIONS(0), work), 0), "58{1:"), alias);
}

TW_TEST(an_address_is_named_after_the_function_that_holds_it) {
    tw_write_file("kallsyms", "ffffffffc0001000 t in_module\t[module]\n"
                              "ffffffff81000000 D data_alias\n"
                              "ffffffff81000000 T first\n"
                              "ffffffff81000000 T second_name\n"
                              "not a symbol\n"
                              "ffffffff81000100 W weak\n"
                              "ffffffff81000200 T _etext\n"
                              "ffffffff81000300 d variable");
    struct tw_kernel_symbols *symbols;
    ck_assert_int_eq(tw_kernel_symbols_read(&symbols, "kallsyms", NULL), 0);
    ck_assert_pstr_eq(tw_kernel_symbols_find(symbols, 0xffffffff80ffffff), NULL);
    ck_assert_pstr_eq(tw_kernel_symbols_find(symbols, 0xffffffff81000000), "first");
    ck_assert_pstr_eq(tw_kernel_symbols_find(symbols, 0xffffffff810001ff), "weak");
    ck_assert_pstr_eq(tw_kernel_symbols_find(symbols, 0xffffffff81000200), NULL);
    ck_assert_pstr_eq(tw_kernel_symbols_find(symbols, 0xffffffff81000308), NULL);
    ck_assert_pstr_eq(tw_kernel_symbols_find(symbols, 0xffffffffc0001010), "in_module");
    ck_assert_pstr_eq(tw_kernel_symbols_find(symbols, 0xffffffffd0000000), NULL);
    tw_kernel_symbols_release(symbols);
}

TW_TEST(hidden_symbols_are_explained) {
    tw_write_file("kallsyms", "0000000000000000 T first\n0000000000000000 T second\n");
    struct tw_kernel_symbols *symbols;
    struct tw_error error;
    ck_assert_int_eq(tw_kernel_symbols_read(&symbols, "kallsyms", &error), -EACCES);
    TW_ASSERT_CONTAINS(error.text, "kptr_restrict");
    ck_assert_int_eq(tw_kernel_symbols_read(&symbols, "absent", &error), -ENOENT);
}

TW_TEST(every_bundle_names_the_functions_of_the_running_kernel) {
    const uint64_t address =
        strtoull(tw_run("grep -m1 ' T vfs_read$' /proc/kallsyms").out, NULL, 16);
    if (address == 0)
        tw_test_skip("the addresses in /proc/kallsyms (root)");
    tw_kernel_boot(sizeof(long), 4096);
    const int work =
        tw_kernel_define("workqueue", "workqueue_execute_start", "void * work;void * function");
    const int other = tw_kernel_define("x", "other", "unsigned long site");
    tw_kernel_page(1000);
    tw_kernel_event(work, 0, 7, tw_text("0;%" PRIu64, address));
    tw_kernel_event(other, 0, 7, tw_text("%" PRIu64, address + 8));

    struct tw_ftrace_decoder *named = TW_SESSION(TW_OPTIONS(.symbolize_ksyms = true), work, other);
    ck_assert_int_eq(tw_ftrace_decoder_load_symbols(named, NULL), 0);
    const char entry[] = "\x08\x01\x12\x08vfs_read";
    for (int i = 0; i < 2; i++) {
        TW_ASSERT_CONTAINS(tw_decode(named, 0), "58{1:0 2:1}] [1000 7 other{site='vfs_read'}]");
        ck_assert(trace_has(entry, strlen(entry)));
        assert_hidden(address);
    }

    struct tw_ftrace_decoder *unnamed = TW_SESSION(TW_OPTIONS(0), work, other);
    ck_assert_int_eq(tw_ftrace_decoder_load_symbols(unnamed, NULL), 0);
    tw_decode(unnamed, 0);
    ck_assert(!trace_has("vfs_read", strlen("vfs_read")));
}
