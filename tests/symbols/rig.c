#include "tests/symbols/rig.h"

#include <stdio.h>
#include <sys/sysmacros.h>

struct tw_sample_plan tw_rig_plan;

static struct tw_modules *modules;
static struct tw_module *held[512];
static size_t n_held;

static void release_all(void) {
    while (n_held > 0)
        tw_module_release(held[--n_held]);
    tw_modules_free(modules);
}

struct tw_modules *tw_rig_modules(void) {
    if (!modules) {
        modules = tw_modules_new(&tw_rig_plan);
        atexit(release_all);
    }
    return modules;
}

void tw_rig_build(const char *flags) {
    tw_run_ok("cc -O1 -Wl,--build-id %s -o app '%s'", flags, TW_SUBJECT);
}

struct tw_process tw_rig_start(const char *command) {
    const struct tw_process subject = tw_spawn("%s", command);
    TW_WAIT_UNTIL(tw_has_printed(subject, "ready"));
    return subject;
}

uint64_t tw_rig_address(struct tw_process subject, const char *function) {
    const char *line = strstr(tw_read_file(subject.out_path, NULL), function);
    ck_assert_ptr_nonnull(line);
    return strtoull(line + strlen(function), NULL, 16);
}

struct tw_raw_mapping tw_rig_mapping_at(pid_t pid, uint64_t address) {
    FILE *maps = fopen(tw_text("/proc/%d/maps", pid), "re");
    ck_assert_ptr_nonnull(maps);
    struct tw_raw_mapping mapping = {0};
    char line[1024], *at = line;
    while (address < mapping.start || address >= mapping.end) {
        ck_assert_ptr_nonnull(fgets(line, sizeof line, maps));
        mapping.start = strtoull(line, &at, 16);
        mapping.end = strtoull(at + 1, &at, 16);
    }
    fclose(maps);
    mapping.file_offset = strtoull(at + strlen(" r-xp"), &at, 16);
    const unsigned device_major = (unsigned)strtoul(at, &at, 16);
    const unsigned device_minor = (unsigned)strtoul(at + 1, &at, 16);
    mapping.device = makedev(device_major, device_minor);
    mapping.inode = strtoull(at, &at, 10);
    at += strspn(at, " ");
    mapping.path = tw_text("%.*s", (int)strcspn(at, "\n"), at);
    return mapping;
}

struct tw_place tw_rig_place_in(pid_t pid, struct tw_raw_mapping mapping, uint64_t address) {
    struct tw_module *module = tw_modules_acquire(tw_rig_modules(), pid, &mapping);
    ck_assert(module && n_held < TW_COUNT(held));
    held[n_held++] = module;
    return (struct tw_place){module, address - tw_module_bias(module, &mapping)};
}

struct tw_place tw_rig_place(pid_t pid, uint64_t address) {
    return tw_rig_place_in(pid, tw_rig_mapping_at(pid, address), address);
}

struct tw_place tw_rig_hidden_work(struct tw_process subject) {
    return tw_rig_place(subject.pid, tw_rig_address(subject, "hidden_work"));
}

struct tw_module *tw_rig_module_of(const char *path) {
    const struct tw_raw_mapping mapping = {.path = tw_test_keep(realpath(path, NULL))};
    ck_assert_ptr_nonnull(mapping.path);
    return tw_rig_place_in(0, mapping, 0).module;
}

const char *tw_rig_name(struct tw_place place) {
    const char *name = tw_module_function(place.module, place.address);
    return name ? name : "?";
}

const char *tw_rig_problem(const struct tw_module *module) {
    return tw_module_problem(module) ? tw_module_problem(module) : "?";
}

bool tw_rig_describes(Dwarf_CFI *cfi, uint64_t address) {
    TW_AUTO_FREE Dwarf_Frame *frame = NULL;
    return cfi && dwarf_cfi_addrframe(cfi, address, &frame) == 0;
}

uint64_t tw_rig_hex(const char *command) {
    const uint64_t number = strtoull(tw_run_ok("%s", command), NULL, 16);
    ck_assert_uint_ne(number, 0);
    return number;
}

void tw_rig_need_namespaces(void) {
    if (tw_run("unshare -m -p -f mount -t tmpfs none /tmp").status != 0)
        tw_test_skip("mount and pid namespaces");
}
