/* tracewire.h under each compiler and language. */
#include "tests/sdk/rig.h"

static const char *const compilers[] = {
    "gcc -std=c11 -O2 -x c",
    "clang -std=c11 -O0 -x c",
    "g++ -std=c++17 -O0 -Wold-style-cast -x c++",
    "clang++ -std=c++17 -O2 -Wold-style-cast -Wzero-as-null-pointer-constant -x c++",
};

#define FLAGS                                                                                      \
    "-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror -I'" TW_SOURCE_DIR "/producer/"        \
    "include'"
#define LIBRARY "'" TW_BUILD_DIR "/lib/libtracewire.so'"

TW_TEST_ROWS(every_macro_compiles_cleanly_and_records, TW_COUNT(compilers)) {
    (void)tw_run_ok("%s " FLAGS " -c '" TW_SOURCE_DIR "/tests/sdk/every_macro.inc' -o program.o",
                    compilers[row]);
    (void)tw_run_ok("g++ %s program.o " LIBRARY " -Wl,-rpath,'" TW_BUILD_DIR "/lib' -o program",
                    *TW_SANITIZE ? "-fsanitize=" TW_SANITIZE : "");
    (void)tw_run_ok("tracewire record -o t.pftrace -- ./program");
    ck_assert_uint_eq(tw_run_report("t.pftrace").events, 10);
    (void)tw_run_ok("tracewire record -o detailed.pftrace -- ./program text");
    ck_assert_uint_eq(tw_reported_count(tw_run_report("detailed.pftrace"), "text"), 3);
    tw_assert_rows("SELECT process || ' ' || category || ' ' || name || ' ' || depth || ' ' ||"
                   " ifnull(extract_arg(arg_set_id, 'debug.rows'), '-') || ' ' ||"
                   " ifnull(extract_arg(arg_set_id, 'debug.table'), '-') FROM " TW_NAMED_SLICES
                   " UNION ALL SELECT name || ' ' || value FROM counter"
                   " JOIN process_counter_track t ON t.id = track_id ORDER BY 1",
                   "depth 7.0\ndepth 8.0\nload -0.5\n"
                   "program db commit 0 -3 a temporary too long to be stored in place\n"
                   "program db same scope 1 - -\n"
                   "program net accepted 1 - (null)\n"
                   "program net request 0 - -");
}

TW_TEST_ROWS(the_switch_leaves_no_trace_point_and_needs_no_library, TW_COUNT(compilers)) {
    (void)tw_run_ok("%s " FLAGS " -DTRACEWIRE_DISABLED '" TW_SOURCE_DIR
                    "/tests/sdk/every_macro.inc' -o program",
                    compilers[row]);
    TW_ASSERT_STATUS(tw_run("./program"), 1);
    TW_ASSERT_STATUS(tw_run("grep -q -e 'same scope' -e tw_site program"), 1);
}

static const char *const cpp_compilers[] = {"g++ -O0", "g++ -O2", "clang++ -O0", "clang++ -O2"};

TW_TEST_ROWS(a_cpp_plugin_with_inline_trace_points_unloads, TW_COUNT(cpp_compilers)) {
    tw_write_file("plugin.cc",
                  "#include <tracewire.h>\n"
                  "struct Job { void run() { TW_SLICE(\"app\", __func__); } };\n"
                  "template <int n> void step() {\n"
                  "    [](auto i) { TW_INSTANT(\"app\", \"step\", TW_INT(\"i\", i)); }(n);\n"
                  "}\n"
                  "extern \"C\" void work() { tw_init(nullptr); Job().run(); step<1>(); }\n");
    (void)tw_run_ok("%s -std=c++17 " FLAGS " -shared -fPIC plugin.cc " LIBRARY
                    " -Wl,-rpath,'" TW_BUILD_DIR "/lib' -o plugin.so",
                    cpp_compilers[row]);
    TW_ASSERT_STATUS(tw_run("nm plugin.so | grep -e ' u ' -e _ZGV -e _GLOBAL__sub_I"), 1);
    tw_write_file("host.c",
                  "#include <dlfcn.h>\n"
                  "int main(void) {\n"
                  "    void *plugin = dlopen(\"./plugin.so\", RTLD_NOW);\n"
                  "    ((void (*)(void))dlsym(plugin, \"work\"))();\n"
                  "    return dlclose(plugin) || dlopen(\"./plugin.so\", RTLD_NOW | RTLD_NOLOAD);\n"
                  "}\n");
    (void)tw_run_ok("gcc %s host.c -ldl -o host", *TW_SANITIZE ? "-fsanitize=" TW_SANITIZE : "");
    (void)tw_run_ok("tracewire record -o t.pftrace -- sh -c './host && touch unloaded'");
    (void)tw_run_ok("test -e unloaded");
    tw_assert_rows("SELECT name FROM slice ORDER BY ts", "run\nstep");
}

/* It would otherwise keep the first name that it was given. */
TW_TEST_ROWS(a_name_that_is_not_constant_does_not_compile, TW_COUNT(compilers)) {
    tw_write_file("program", "#include <tracewire.h>\n"
                             "void trace(const char *name) { TW_INSTANT(\"db\", name); }\n");
    const struct tw_outcome outcome = tw_run("LC_ALL=C %s " FLAGS " -c program", compilers[row]);
    ck_assert_int_ne(outcome.status, 0);
    TW_ASSERT_CONTAINS(outcome.err, "constant");
}
