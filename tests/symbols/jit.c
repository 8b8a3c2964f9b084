/* perf-PID.map, in a /tmp of the test's own. */
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>

#include "tests/symbols/rig.h"

static const struct tw_raw_mapping code = {.start = 0x1000, .end = 0x1000000, .path = "//anon"};

/* Returns the path of this process's map. */
static const char *use_private_tmp(void) {
    tw_rig_need_namespaces();
    ck_assert_int_eq(unshare(CLONE_NEWNS), 0);
    ck_assert_int_eq(mount("", "/", "", MS_REC | MS_PRIVATE, NULL), 0);
    ck_assert_int_eq(mount("none", "/tmp", "tmpfs", 0, NULL), 0);
    return tw_text("/tmp/perf-%d.map", getpid());
}

static void append(const char *path, const char *text) {
    FILE *file = fopen(path, "ae");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static const char *name_at(struct tw_module *module, uint64_t address) {
    return tw_rig_name((struct tw_place){module, address});
}

TW_TEST(the_map_is_followed_as_it_grows) {
    const char *path = use_private_tmp();
    struct tw_module *module = tw_rig_place_in(getpid(), code, 0).module;
    ck_assert(tw_module_is_jit(module));
    ck_assert_str_eq(name_at(module, 0x1000), "?");
    TW_ASSERT_CONTAINS(tw_rig_problem(module), "perf-PID.map");

    append(path, "1000 20 JS:*first a.js:1\nnonsense\n\n0x2000 0x10 second\r\n3000 10 thi");
    const char *first = name_at(module, 0x101f);
    ck_assert_str_eq(name_at(module, 0x1020), "?");
    ck_assert_str_eq(name_at(module, 0x2000), "second");
    ck_assert_str_eq(name_at(module, 0x3000), "?");
    append(path, "rd\n1ff0 18 moved here\n");
    ck_assert_str_eq(name_at(module, 0x3000), "third");
    ck_assert_str_eq(name_at(module, 0x2000), "moved here");

    for (unsigned i = 0; i < 5000; i++)
        append(path, tw_text("%x 10 function %u\n", 0x100000 - 16 * i, i));
    for (unsigned i = 0; i < 5000; i++)
        ck_assert_str_eq(name_at(module, 0x100000 - 16 * i), tw_text("function %u", i));
    ck_assert_str_eq(name_at(module, 0x2000), "moved here");

    tw_write_file(path, "4000 10 afresh\n");
    ck_assert_str_eq(name_at(module, 0x4000), "afresh");
    ck_assert_str_eq(name_at(module, 0x1000), "?");
    ck_assert_str_eq(first, "JS:*first a.js:1");
}

TW_TEST(a_memfd_that_is_not_elf_holds_compiled_code) {
    append(use_private_tmp(), "1000 20 managed\n");
    const int fd = memfd_create("doublemapper", 0);
    const uintptr_t start = (uintptr_t)mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
    ck_assert_str_eq(name_at(tw_rig_place(getpid(), start).module, 0x1000), "managed");
}

TW_TEST(a_map_that_somebody_else_left_is_ignored) {
    const char *path = use_private_tmp();
    append("/tmp/other", "1000 20 planted\n");
    ck_assert_int_eq(symlink("other", path), 0);
    struct tw_module *module = tw_rig_place_in(getpid(), code, 0).module;
    ck_assert_str_eq(name_at(module, 0x1000), "?");
    ck_assert_int_eq(rename("/tmp/other", path), 0);
    if (chown(path, 4242, 4242) < 0)
        tw_test_skip("a second user");
    ck_assert_str_eq(name_at(module, 0x1000), "?");
    TW_ASSERT_CONTAINS(tw_rig_problem(module), "another user");
}

TW_TEST(a_container_has_its_own_tmp_and_pids) {
    tw_rig_need_namespaces();
    tw_rig_build("");
    const struct tw_process outer =
        tw_rig_start("exec unshare -m -p --kill-child sh -c 'mount -t tmpfs none /tmp && "
                     "echo 1000 20 contained > /tmp/perf-1.map && exec ./app'");
    const pid_t pid = (pid_t)strtol(tw_run_ok("pgrep -P %d", outer.pid), NULL, 10);
    ck_assert_str_eq(tw_rig_name(tw_rig_place_in(pid, code, 0x1008)), "contained");
}
