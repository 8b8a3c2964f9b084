/* Stripped programs, with and without their debug files. */
#include <dlfcn.h>
#include <signal.h>

#include "tests/symbols/rig.h"

#define BUILD_ID "-Wl,--build-id=0xabcdef0123456789"
#define NO_BUILD_ID "-Wl,--build-id=none"
#define LINK "objcopy --add-gnu-debuglink=kept app"

/* Leaves the debug file in `kept`. */
static void build_stripped(const char *flags) {
    static const char *const folders[] = {"store"};
    tw_rig_plan.debug_folders = (struct tw_text_list){folders, 1};
    tw_rig_build(flags);
    tw_run_ok("objcopy --only-keep-debug --compress-debug-sections app kept && strip app && "
              "mkdir -p .debug store/.build-id/ab");
}

static const struct {
    const char *flags, *arrange, *name;
} cases[] = {
    {NO_BUILD_ID, LINK, "hidden_work"},
    {NO_BUILD_ID, LINK " && mv kept .debug", "hidden_work"},
    {NO_BUILD_ID, LINK " && mv kept store", "hidden_work"},
    {NO_BUILD_ID, LINK " && d=store$(pwd -P) && mkdir -p \"$d\" && mv kept \"$d\"", "hidden_work"},
    {NO_BUILD_ID, LINK " && echo >> kept", "?"},
    {NO_BUILD_ID, "mv kept app.debug", "?"},
    {BUILD_ID, "mv kept store/.build-id/ab/cdef0123456789.debug", "hidden_work"},
    {BUILD_ID, "mv kept app.debug", "hidden_work"},
    {BUILD_ID, LINK " && mv kept .debug && mkfifo kept", "hidden_work"},
    {BUILD_ID, LINK " && LC_ALL=C sed -i 's/\\xab\\xcd\\xef\\x01/1234/' kept", "?"},
};

TW_TEST_ROWS(a_debug_file_is_used_only_if_it_belongs, TW_COUNT(cases)) {
    build_stripped(cases[row].flags);
    tw_run_ok("%s", cases[row].arrange);
    ck_assert_str_eq(tw_rig_name(tw_rig_hidden_work(tw_rig_start("exec ./app"))), cases[row].name);
}

TW_TEST(without_one_the_build_id_and_exported_names_remain) {
    build_stripped(BUILD_ID " -rdynamic");
    const struct tw_process subject = tw_rig_start("exec ./app");
    const struct tw_place place = tw_rig_hidden_work(subject);
    ck_assert_str_eq(tw_rig_name(place), "?");
    ck_assert_str_eq(tw_rig_name(tw_rig_place(subject.pid, tw_rig_address(subject, "main"))),
                     "main");
    ck_assert(tw_span_is(tw_module_build_id(place.module), "\xab\xcd\xef\x01\x23\x45\x67\x89"));
    TW_ASSERT_CONTAINS(tw_rig_problem(place.module), "stripped");
}

TW_TEST_ROWS(debug_frame_comes_from_the_binary_or_its_debug_file, 2) {
    (row ? build_stripped : tw_rig_build)("-g -fno-asynchronous-unwind-tables -fno-unwind-tables");
    if (row)
        tw_run_ok(LINK);
    const struct tw_place place = tw_rig_hidden_work(tw_rig_start("exec ./app"));
    ck_assert(!tw_rig_describes(tw_module_eh_frame(place.module), place.address));
    ck_assert(tw_rig_describes(tw_module_debug_frame(place.module), place.address));
}

/* The link is absolute, as packages make them, and means nothing outside the container. */
TW_TEST(a_container_has_its_own_debug_folder) {
    tw_rig_need_namespaces();
    build_stripped(BUILD_ID " -static");
    const struct tw_process subject = tw_rig_start(
        "mkdir root && exec unshare -m sh -c 'mount -t tmpfs none root && cp app kept root && "
        "d=root/usr/lib/debug/.build-id/ab && mkdir -p $d && "
        "ln -s /kept $d/cdef0123456789.debug && exec unshare --root=root /app'");
    const struct tw_place place = tw_rig_hidden_work(subject);
    tw_signal_and_wait(subject, SIGKILL);
    ck_assert_str_eq(tw_rig_name(place), "hidden_work");
}

TW_TEST_ROWS(a_server_is_asked_only_on_request, 2) {
    build_stripped(BUILD_ID);
    tw_run_ok("d=server/buildid/abcdef0123456789 && mkdir -p $d && mv kept $d/debuginfo");
    const char *here = tw_test_keep(get_current_dir_name());
    setenv("DEBUGINFOD_URLS", tw_text("file://%s/server", here), 1);
    setenv("DEBUGINFOD_CACHE_PATH", tw_text("%s/cache", here), 1);
    tw_rig_plan.fetches_debug_files = row;
    const struct tw_place place = tw_rig_hidden_work(tw_rig_start("exec ./app"));
    const char *name = tw_rig_name(place);
    if (row && !dlopen("libdebuginfod.so.1", RTLD_NOW)) {
        TW_ASSERT_CONTAINS(tw_rig_problem(place.module), "install libdebuginfod");
        tw_test_skip("libdebuginfod");
    }
    ck_assert_str_eq(name, row ? "hidden_work" : "?");
    ck_assert_int_eq(access("cache", F_OK) == 0, row);
}
