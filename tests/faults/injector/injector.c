#include "tests/faults/injector/injector.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unwind.h>

#include "common/base/util.h"

enum {
    DESCRIPTORS_SEARCHED = 256
};

/* The innermost frames of the product in a call's stack. */
struct chain {
    uint64_t id;
    size_t n_frames;
    const char *modules[MAX_FRAMES];
    uint64_t offsets[MAX_FRAMES];
};

_Atomic int64_t mapped_bytes;

static struct script *script;
static char program[PATH_MAX];
static pid_t first_pid;
static struct rlimit usual_limit;

/* The path from the build folder, or NULL for a dependency or a test's own program. */
static const char *product_name(const char *path) {
    static const char build[] = TW_BUILD_DIR "/", tests[] = "test-bin/";
    if (strncmp(path, build, sizeof build - 1) != 0)
        return NULL;
    path += sizeof build - 1;
    return strncmp(path, tests, sizeof tests - 1) == 0 ? NULL : path;
}

static uint64_t mix(uint64_t hash, uint64_t value) {
    return (hash ^ value) * UINT64_C(0x100000001b3);
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    struct chain *chain = argument;
    const uintptr_t address = _Unwind_GetIP(context) - 1;
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0)
        return _URC_END_OF_STACK;
    const struct link_map *module = object.dlfo_link_map;
    const char *name = product_name(module->l_name[0] ? module->l_name : program);
    if (name) {
        chain->modules[chain->n_frames] = name;
        chain->offsets[chain->n_frames++] = address - module->l_addr;
        chain->id = mix(chain->id, address - module->l_addr);
    }
    return chain->n_frames < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static struct chain chain_of(const char *call) {
    struct chain chain = {0};
    for (; *call; call++)
        chain.id = mix(chain.id, (uint8_t)*call);
    _Unwind_Backtrace(add_frame, &chain);
    return chain;
}

static bool is_open(int fd) {
    return syscall(SYS_fcntl, fd, F_GETFD) >= 0;
}

static void count_call(uint64_t id) {
    while (is_open(script->most_descriptors))
        script->most_descriptors++;
    for (size_t n_tried = 0; n_tried < MAX_SITES; n_tried++) {
        struct site *site = &script->sites[(id + n_tried) % MAX_SITES];
        uint64_t holder = 0;
        if (atomic_compare_exchange_strong(&site->id, &holder, id) || holder == id) {
            site->n_calls++;
            return;
        }
    }
    abort();
}

static void copy_name(char to[MAX_NAME], const char *from) {
    memcpy(to, from, strnlen(from, MAX_NAME - 1));
}

static bool decide(const char *call) {
    const struct chain chain = chain_of(call);
    if (chain.n_frames == 0)
        return false;
    if (!script->fault.site)
        count_call(chain.id);
    if (chain.id != script->fault.site || script->n_calls_at_fault_site++ != script->fault.ordinal)
        return false;
    for (size_t i = 0; i < chain.n_frames; i++) {
        copy_name(script->frames[i].module, chain.modules[i]);
        script->frames[i].offset = chain.offsets[i];
    }
    copy_name(script->failed_call, call);
    return true;
}

bool must_fail(const char *call) {
    if (!script || script->is_paused || limits_descriptors() ||
        script->n_calls_at_fault_site > script->fault.ordinal)
        return false;
    const int code = errno;
    const bool fails = decide(call);
    errno = code;
    return fails;
}

bool limits_descriptors(void) {
    return script && script->fault.max_descriptors > 0;
}

void note_abort(void *caller) {
    struct dl_find_object object;
    if (script && _dl_find_object(caller, &object) == 0)
        copy_name(script->aborted_by, basename(object.dlfo_link_map->l_name));
}

__attribute__((constructor)) static void begin(void) {
    const char *path = getenv(SCRIPT_VARIABLE);
    TW_AUTO_CLOSE int fd = path ? open(path, O_RDWR) : -1;
    struct script *mapped = mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED || readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        abort();
    unsetenv("LD_PRELOAD"); /* forks share the script, but other programs run in peace */
    first_pid = getpid();
    getrlimit(RLIMIT_NOFILE, &usual_limit);
    if (mapped->fault.max_descriptors > 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){mapped->fault.max_descriptors, usual_limit.rlim_max});
    script = mapped;
}

__attribute__((destructor)) static void end(void) {
    prlimit(0, RLIMIT_NOFILE, &usual_limit, NULL); /* the leak checker opens files */
    if (getpid() != first_pid)
        return;
    struct holdings held = {.mapped_bytes = mapped_bytes};
    for (int fd = 0; fd < DESCRIPTORS_SEARCHED; fd++)
        held.n_descriptors += is_open(fd);
    script->at_exit = held;
}
