/* The installed tree, after it has been moved. */
#include "tests/support/process.h"

static const char program[] = "#include <tracewire.h>\n"
                              "int main(void) {\n"
                              "    if (tw_init(NULL) != 0)\n"
                              "        return 1;\n"
                              "    for (int i = 0; i < 21; i++) {\n"
                              "        TW_SLICE(\"db\", \"query\");\n"
                              "    }\n"
                              "    return 0;\n"
                              "}\n";

static void install_and_move(void) {
    TW_ASSERT_STATUS(tw_run("'%s' --install '%s' --prefix \"$PWD/first\" && mv first moved",
                            TW_CMAKE, TW_BUILD_DIR),
                     0);
}

/* pkg-config's flags are the only ones that the library itself asks for. */
static void build_against(const char *library, const char *source) {
    tw_write_file("program.c", source);
    TW_ASSERT_STATUS(tw_run("export PKG_CONFIG_LIBDIR=$PWD/moved/lib/pkgconfig && %s -std=c11 "
                            "-Wall -Wextra -Werror program.c -o program "
                            "$(pkg-config --cflags --libs %s)",
                            TW_COMPILER, library),
                     0);
}

TW_TEST(the_tree_has_its_files_and_needs_nothing_from_the_build) {
    install_and_move();
    static const char *const files[] = {"bin/tracewired", "bin/tracewire", "lib/libtracewire.so",
                                        "include/tracewire.h", "lib/pkgconfig/tracewire.pc"};
    for (size_t i = 0; i < TW_COUNT(files); i++)
        ck_assert_msg(access(tw_text("moved/%s", files[i]), R_OK) == 0, "no %s", files[i]);

    const char *libraries = tw_run_ok("ldd moved/bin/* moved/lib/*.so");
    TW_ASSERT_CONTAINS(libraries, "/moved/bin/../lib/libtracewire-consumer.so");
    ck_assert_msg(!strstr(libraries, "not found") && !strstr(libraries, TW_BUILD_DIR), "%s",
                  libraries);
}

TW_TEST(nothing_is_installed_outside_the_prefix) {
    tw_run_ok("DESTDIR=$PWD/stage '%s' --install '%s' --prefix /prefix", TW_CMAKE, TW_BUILD_DIR);
    ck_assert_str_eq(tw_run_ok("ls -A stage"), "prefix\n");
}

TW_TEST(a_program_built_with_pkg_config_is_recorded_by_the_installed_tools) {
    install_and_move();
    build_against("tracewire", program);
    TW_ASSERT_STATUS(tw_run("moved/bin/tracewire record -o a.pftrace -- ./program"), 0);
    ck_assert_str_eq(
        tw_run_ok("moved/bin/tracewire report a.pftrace --json >report.json && sqlite3 "
                  ":memory: \"SELECT json_extract(CAST(readfile('report.json') AS TEXT), "
                  "'$.events')\""),
        "42\n");
}

static const char *const public_libraries[] = {"tracewire", "tracewire-consumer",
                                               "tracewire-embed"};

static const char *globals_of(const char *file) {
    return tw_run_ok("nm --extern-only --defined-only --without-symbol-versions %s |"
                     "awk 'NF == 3 && $3 !~ /^TRACEWIRE_/ { print $3 }'",
                     file);
}

TW_TEST_ROWS(a_static_library_shows_only_what_the_shared_one_exports, TW_COUNT(public_libraries)) {
    const char *stem = tw_text("'%s/lib/lib%s'", TW_BUILD_DIR, public_libraries[row]);
    const char *exports = globals_of(tw_text("--dynamic %s.so", stem));
    TW_ASSERT_CONTAINS(exports, "tw_");
    ck_assert_str_eq(globals_of(tw_text("%s.a", stem)), exports);
}
