/* Which name an address gets. */
#include <dlfcn.h>

#include "producer/probes/stacks/symbols/demangle.h"
#include "tests/symbols/rig.h"

static struct tw_place symbol_in(const char *file, const char *symbol, uint64_t offset) {
    const uint64_t start = tw_rig_hex(tw_text("nm %s | grep ' %s$'", file, symbol));
    return (struct tw_place){tw_rig_module_of(file), start + offset};
}

static const char *const layouts[] = {"-pie -fPIE", "-no-pie", "-static", "-Wl,-z,noseparate-code",
                                      "-fuse-ld=lld"};

TW_TEST_ROWS(a_running_function_is_found_however_it_was_linked, TW_COUNT(layouts)) {
    if (strstr(layouts[row], "lld") && tw_run("command -v ld.lld").status != 0)
        tw_test_skip("lld");
    tw_rig_build(layouts[row]);
    const struct tw_place place = tw_rig_hidden_work(tw_rig_start("exec ./app"));
    ck_assert_uint_eq(place.address, tw_rig_hex("nm app | grep hidden_work"));
    ck_assert_str_eq(tw_rig_name(place), "hidden_work");
    ck_assert(tw_rig_describes(tw_module_eh_frame(place.module), place.address));
    ck_assert_ptr_null(tw_module_problem(place.module));
}

TW_TEST(aliases_gaps_and_labels) {
    tw_write_file("a.s", ".text\n.globl __take, take_it_all, tail\n.weak take\n"
                         "__take: take: take_it_all: t: .skip 8\nlabel: .skip 8\n"
                         ".size __take, 16\n.size take, 16\n.size take_it_all, 16\n"
                         ".skip 16\n"
                         "unsized: .skip 16\n"
                         "outer: .skip 8\ninner: .skip 4\n.size inner, 4\n.skip 4\n"
                         ".size outer, 16\n.skip 16\n"
                         "bare: tail: .skip 4\n.size tail, 4\n.skip 12\n"
                         ".globl __give\n.weak give\n__give: give: .skip 4\n"
                         ".size __give, 4\n.size give, 4\n");
    tw_run_ok("cc -shared -nostdlib -o a.so a.s");
    const struct tw_place first = symbol_in("a.so", "take", 0);
    static const struct {
        uint64_t offset;
        const char *name;
    } expected[] = {
        {0, "take_it_all"}, {15, "take_it_all"}, {16, "label"}, {32, "unsized"}, {47, "unsized"},
        {48, "outer"},      {56, "inner"},       {60, "outer"}, {64, "?"},       {80, "tail"},
        {84, "?"},          {96, "give"},        {100, "?"},
    };
    for (size_t i = 0; i < TW_COUNT(expected); i++) {
        const struct tw_place place = {first.module, first.address + expected[i].offset};
        ck_assert_str_eq(tw_rig_name(place), expected[i].name);
    }
}

TW_TEST(cpp_is_demangled) {
    tw_write_file("a.cc", "namespace shop { template <class T> struct Cart { T total(T, char); };\n"
                          "template <class T> T Cart<T>::total(T t, char) { return t; }\n"
                          "template struct Cart<long>; }\n");
    tw_run_ok("g++ -shared -fPIC -nostdlib -o a.so a.cc");
    ck_assert_str_eq(tw_rig_name(symbol_in("a.so", "_ZN4shop.*", 1)),
                     "shop::Cart<long>::total(long, char)");
}

static const char *demangled(const char *name) {
    return tw_test_keep(tw_demangle(name));
}

TW_TEST(rust_is_demangled_and_other_names_are_kept) {
    ck_assert_str_eq(demangled("_ZN4shop4cart5total17h0123456789abcdefE"), "shop::cart::total");
    ck_assert_str_eq(demangled("_RNvNtCs1234_4shop4cart5total"), "shop::cart::total");
    ck_assert_str_eq(demangled("_Znwm@plt"), "operator new(unsigned long)@plt");
    ck_assert_str_eq(demangled("_Zebra"), "_Zebra");
    ck_assert_str_eq(demangled("i"), "i");
}

TW_TEST(a_name_that_doubles_at_each_step_stays_mangled) {
    const char *name = "_Z1f1AIiiE";
    for (const char *step = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"; *step; step++) {
        name = tw_text("%sS_IS%c_S%c_E", name, *step, *step);
        if (*step == '0')
            ck_assert_str_eq(demangled(name), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
    }
    ck_assert_str_eq(demangled(name), name);
}

static const char *const stub_styles[] = {
    "",
#ifdef __x86_64__
    "-fcf-protection -Wl,-z,ibtplt",
#endif
};

TW_TEST_ROWS(stubs_are_named_as_objdump_names_them, TW_COUNT(stub_styles)) {
    tw_rig_build(tw_text("-s %s", stub_styles[row]));
    static const char *const stubs[] = {"printf@plt", "pause@plt", "__cxa_finalize@plt"};
    for (size_t i = 0; i < TW_COUNT(stubs); i++) {
        const uint64_t start = tw_rig_hex(tw_text("objdump -d app | grep '<%s>:'", stubs[i]));
        ck_assert_str_eq(tw_rig_name((struct tw_place){tw_rig_module_of("app"), start + 4}),
                         stubs[i]);
    }
}

TW_TEST(arm64_stubs_are_named) {
    tw_write_file("a.c", "void one(void), two(void); void both(void) { one(); two(); }\n");
    if (tw_run("clang --target=aarch64-linux -fuse-ld=lld -shared -nostdlib -o a.so a.c").status)
        tw_test_skip("clang and lld");
    const uint64_t plt = tw_rig_hex("objdump -h a.so | awk '$2 == \".plt\" { print $4 }'");
    struct tw_module *module = tw_rig_module_of("a.so");
    ck_assert_str_eq(tw_rig_name((struct tw_place){module, plt + 32}), "one@plt");
    ck_assert_str_eq(tw_rig_name((struct tw_place){module, plt + 60}), "two@plt");
}

TW_TEST(the_c_library_and_the_vdso_have_names) {
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    static const char *const names[] = {"malloc", "free", "read"};
    for (size_t i = 0; i < TW_COUNT(names); i++)
        ck_assert_str_eq(tw_rig_name(tw_rig_place(getpid(), (uintptr_t)dlsym(libc, names[i]))),
                         names[i]);

    void *vdso = dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD);
    const uintptr_t address = vdso ? (uintptr_t)dlsym(vdso, "__vdso_clock_getres") : 0;
    if (!address)
        tw_test_skip("the vdso of x86-64");
    const struct tw_place place = tw_rig_place(getpid(), address);
    ck_assert_str_eq(tw_module_path(place.module), "[vdso]");
    ck_assert_str_eq(tw_rig_name(place), "clock_getres");
    ck_assert(tw_rig_describes(tw_module_eh_frame(place.module), place.address));
}

TW_TEST(the_kernel_has_names_or_a_reason) {
    const uint64_t address = strtoull(tw_run_ok("grep -m1 ' schedule$' /proc/kallsyms"), NULL, 16);
    const char *name = tw_modules_kernel_function(tw_rig_modules(), address + 1);
    if (address == 0) {
        TW_ASSERT_CONTAINS(tw_modules_kernel_problem(tw_rig_modules()), "kptr_restrict");
        tw_test_skip("the kernel's addresses");
    }
    ck_assert_pstr_eq(name, "schedule");
    ck_assert_ptr_null(tw_modules_kernel_problem(tw_rig_modules()));
}
