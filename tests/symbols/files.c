/* Finding the file that a process mapped, whatever has become of it. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/mman.h>

#include "common/base/random.h"
#include "tests/symbols/rig.h"

/* A sighting of `hidden_work`, to be looked up later. */
struct sighting {
    struct tw_process subject;
    uint64_t address;
    struct tw_raw_mapping mapping;
};

static struct sighting sight(const char *command) {
    struct sighting sighting = {.subject = tw_rig_start(command)};
    sighting.address = tw_rig_address(sighting.subject, "hidden_work");
    sighting.mapping = tw_rig_mapping_at(sighting.subject.pid, sighting.address);
    return sighting;
}

static struct tw_place look_up(struct sighting sighting) {
    return tw_rig_place_in(sighting.subject.pid, sighting.mapping, sighting.address);
}

/* No entry of map_files has such a range, as if we lacked the privilege to follow them. */
static struct sighting without_map_files(struct sighting sighting) {
    sighting.mapping.end--;
    return sighting;
}

TW_TEST(processes_share_a_module_even_after_they_have_gone) {
    tw_rig_build("");
    const struct sighting first = sight("exec ./app"), second = sight("exec ./app");
    tw_signal_and_wait(first.subject, SIGKILL);
    const struct tw_place place = look_up(first);
    ck_assert_str_eq(tw_rig_name(place), "hidden_work");
    ck_assert_ptr_eq(look_up(second).module, place.module);
}

TW_TEST_ROWS(a_deleted_program_keeps_its_names, 2) {
    tw_rig_build("");
    struct sighting sighting = sight("exec ./app");
    tw_run_ok("rm app && cp /bin/sh app");
    sighting.mapping = tw_rig_mapping_at(sighting.subject.pid, sighting.address);
    const struct tw_place place = look_up(row ? without_map_files(sighting) : sighting);
    tw_signal_and_wait(sighting.subject, SIGKILL);
    ck_assert_str_eq(tw_rig_name(place), "hidden_work");
    ck_assert_str_eq(strrchr(tw_module_path(place.module), '/'), "/app");
}

TW_TEST(a_memfd_is_found_among_the_descriptors) {
    tw_rig_build("");
    const int fd = memfd_create("plugin", 0);
    tw_run_ok("cat app > /proc/%d/fd/%d", getpid(), fd);
    const uintptr_t start = (uintptr_t)mmap(NULL, 8192, PROT_READ, MAP_PRIVATE, fd, 0);
    struct tw_raw_mapping mapping = tw_rig_mapping_at(getpid(), start);
    mapping.end--;
    const struct tw_place place =
        tw_rig_place_in(getpid(), mapping, start + tw_rig_hex("nm app | grep hidden_work"));
    ck_assert_str_eq(tw_module_path(place.module), "/memfd:plugin");
    ck_assert_str_eq(tw_rig_name(place), "hidden_work");
}

TW_TEST(another_file_at_the_same_path_lends_no_names) {
    tw_rig_build("");
    const struct sighting sighting = sight("exec ./app");
    tw_run_ok("cp app new && mv app old && mv new app");
    tw_signal_and_wait(sighting.subject, SIGKILL);
    const struct tw_place place = look_up(sighting);
    ck_assert_str_eq(tw_rig_name(place), "?");
    TW_ASSERT_CONTAINS(tw_rig_problem(place.module), "replaced");
}

static const char *const roots[] = {
    "mount -t tmpfs none root && cp app root/inside",
    "mount -t tmpfs none a && mount -t tmpfs none b && cp app a/inside && "
    "mount -t overlay -o lowerdir=a:b none root",
};

TW_TEST_ROWS(a_file_is_found_in_the_root_of_its_container, TW_COUNT(roots)) {
    tw_rig_need_namespaces();
    tw_rig_build("-static");
    if (tw_run("mkdir root a b && unshare -m sh -c '%s'", roots[row]).status != 0)
        tw_test_skip("overlayfs");
    struct sighting sighting = sight(
        tw_text("exec unshare -m sh -c '%s && exec unshare --root=root /inside'", roots[row]));
    sighting.mapping.path = "/inside";
    ck_assert_str_eq(tw_rig_name(look_up(without_map_files(sighting))), "hidden_work");
}

TW_TEST(a_file_rewritten_in_place_becomes_another_module) {
    tw_rig_build("");
    const uint64_t address = tw_rig_hex("nm app | grep hidden_work");
    tw_run_ok("cp app touched && cp app read");
    const struct tw_place unread = {tw_rig_module_of("app"), address};
    const struct tw_place touched = {tw_rig_module_of("touched"), address};
    const struct tw_place loaded = {tw_rig_module_of("read"), address};
    ck_assert_str_eq(tw_rig_name(loaded), "hidden_work");
    Dwarf_CFI *cfi = tw_module_eh_frame(loaded.module);

    tw_run_ok("objcopy --redefine-sym hidden_work=something_of_another_length touched new && "
              "cat new > app && : > read && touch -d yesterday touched");
    ck_assert_str_eq(tw_rig_name(unread), "?");
    TW_ASSERT_CONTAINS(tw_rig_problem(unread.module), "rewritten");
    ck_assert_str_eq(tw_rig_name((struct tw_place){tw_rig_module_of("app"), address}),
                     "something_of_another_length");
    ck_assert_str_eq(tw_rig_name(touched), "hidden_work");
    ck_assert_str_eq(tw_rig_name(loaded), "hidden_work");
    ck_assert(tw_rig_describes(cfi, address));
}

TW_TEST(a_file_without_section_headers_can_still_be_unwound) {
    if (sizeof(void *) != 8)
        tw_test_skip("a 64-bit machine");
    tw_rig_build("");
    const uint64_t address = tw_rig_hex("nm app | grep hidden_work");
    TW_AUTO_CLOSE int fd = open("app", O_RDWR | O_CLOEXEC);
    Elf64_Ehdr header;
    ck_assert_int_eq(pread(fd, &header, sizeof header, 0), sizeof header);
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    ck_assert_int_eq(pwrite(fd, &header, sizeof header, 0), sizeof header);
    struct tw_module *module = tw_rig_module_of("app");
    ck_assert(tw_rig_describes(tw_module_eh_frame(module), address));
    ck_assert_uint_gt(tw_module_build_id(module).size, 0);
}

TW_TEST(only_regular_elf_files_are_read) {
    tw_run_ok("mkfifo pipe && mkdir folder && seq 100 > text");
    static const char *const paths[] = {"pipe", "folder", "/dev/null", "/proc/self/status"};
    for (size_t i = 0; i < TW_COUNT(paths); i++)
        ck_assert_str_eq(tw_rig_problem(tw_rig_module_of(paths[i])), "it is not a regular file");
    TW_ASSERT_CONTAINS(tw_rig_problem(tw_rig_module_of("text")), "not an ELF file");
}

static size_t count_descriptors(void) {
    glob_t found;
    ck_assert_int_eq(glob("/proc/self/fd/*", 0, NULL, &found), 0);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

TW_TEST(many_modules_share_few_descriptors) {
    tw_rig_build("");
    const uint64_t address = tw_rig_hex("nm app | grep hidden_work");
    const size_t n_before = count_descriptors();
    struct tw_module *modules[400];
    for (size_t i = 0; i < TW_COUNT(modules); i++) {
        const char *path = tw_text("app%zu", i);
        ck_assert_int_eq(link("app", path), 0);
        modules[i] = tw_rig_module_of(path);
    }
    for (size_t i = 0; i < TW_COUNT(modules); i++) {
        ck_assert_str_eq(tw_rig_name((struct tw_place){modules[i], address}), "hidden_work");
        ck_assert(tw_rig_describes(tw_module_eh_frame(modules[i]), address));
    }
    ck_assert_uint_le(count_descriptors() - n_before, 128);
}

/* Damage goes mostly to the two ends, where the headers and tables are. */
static void write_damaged(const char *path, const char *sound, size_t size, uint64_t *random) {
    TW_AUTO_FREE uint8_t *bytes = malloc(size);
    memcpy(bytes, sound, size);
    for (uint64_t n = 1 + tw_random_below(random, 40); n > 0; n--) {
        const size_t at = tw_random_below(random, n % 3 ? 2048 : size);
        bytes[n % 2 ? at : size - 1 - at] = (uint8_t)tw_random_next(random);
    }
    if (tw_random_below(random, 8) == 0)
        size = tw_random_below(random, size);
    TW_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    ck_assert_int_eq(write(fd, bytes, size), (ssize_t)size);
}

TW_TEST(a_damaged_file_gives_what_it_can) {
    tw_rig_build("-g -gz -fno-asynchronous-unwind-tables");
    const uint64_t address = tw_rig_hex("nm app | grep hidden_work");
    size_t size;
    const char *sound = tw_read_file("app", &size), *here = tw_test_keep(get_current_dir_name());
    uint64_t random = tw_test_seed();
    unsigned n_named = 0, n_refused = 0;
    for (unsigned i = 0; i < tw_test_repetitions(10000); i++) {
        const struct tw_raw_mapping mapping = {.path = tw_text("%s/damaged%u", here, i)};
        write_damaged(mapping.path, sound, size, &random);
        struct tw_module *module = tw_modules_acquire(tw_rig_modules(), 0, &mapping);
        n_named += strcmp(tw_rig_name((struct tw_place){module, address}), "hidden_work") == 0;
        tw_rig_describes(tw_module_eh_frame(module), address);
        tw_rig_describes(tw_module_debug_frame(module), address);
        n_refused += tw_module_problem(module) != NULL;
        tw_module_release(module);
        unlink(mapping.path);
    }
    ck_assert_uint_gt(n_named, 0);
    ck_assert_uint_gt(n_refused, 0);
}
