#include "producer/probes/stacks/symbols/module.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <utlist.h>

#include "common/base/hash.h"
#include "producer/probes/kernel/symbols.h"
#include "producer/probes/stacks/symbols/elf/image.h"
#include "producer/probes/stacks/symbols/jit.h"
#include "producer/probes/stacks/symbols/locate.h"

#define MAX_TABLE_BYTES (768 * TW_MIB)

enum {
    MAX_OPEN_MODULES = 128, /* of up to two descriptors each */
    MAX_IDLE_MODULES = 256, /* that nobody holds, kept for the next process */
};

enum kind {
    KIND_FILE,
    KIND_VDSO,
    KIND_JIT,
    KIND_OTHER, /* such as [vsyscall] */
};

/* Tells a file from a later one with the same inode number. */
struct stamp {
    int64_t inode, size, modified_s, modified_ns;
};

struct tw_module {
    struct tw_modules *set;
    enum kind kind;
    char *key; /* NULL once another module has taken it */
    char *path;
    size_t n_holders;
    const char *problem;

    /* Where it was seen last, to open it again. */
    int32_t pid;
    struct tw_raw_mapping mapping;
    int fd; /* of the file or, for a JIT, of its /tmp; negative unless it is in `open` */
    int root;

    bool was_found, is_elf;
    struct stamp stamp;
    struct tw_elf_image image;
    bool has_tried[TW_N_ELF_PARTS];
    struct tw_jit_map jit; /* fills `image.functions` */

    UT_hash_handle hh;
    struct tw_module *open_prev, *open_next, *idle_prev, *idle_next;
};

struct tw_modules {
    const struct tw_sample_plan *plan;
    struct tw_module *by_key;
    struct tw_module *open, *idle; /* least recently used first */
    size_t n_open, n_idle, table_bytes;
    struct tw_kernel_symbols *kernel;
    struct tw_error kernel_error;
};

static void close_descriptors(struct tw_module *module) {
    if (module->fd >= 0) {
        DL_DELETE2(module->set->open, module, open_prev, open_next);
        module->set->n_open--;
    }
    tw_close_slot(&module->fd);
    tw_close_slot(&module->root);
}

/* Takes `fd`, and the process's root with it: debug files are sought when that may have gone. */
static void keep_open(struct tw_module *module, int fd) {
    struct tw_modules *set = module->set;
    const int known_root = tw_take_fd(&module->root);
    close_descriptors(module);
    if (set->n_open == MAX_OPEN_MODULES)
        close_descriptors(set->open);
    module->fd = fd;
    module->root = known_root;
    if (known_root == TW_OUR_ROOT && module->kind == KIND_FILE)
        module->root = tw_locate_root(module->pid);
    DL_APPEND2(set->open, module, open_prev, open_next);
    set->n_open++;
}

static void unlist(struct tw_module *module) {
    if (module->key)
        HASH_DEL(module->set->by_key, module);
    free(module->key);
    module->key = NULL;
}

static void free_module(struct tw_module *module) {
    unlist(module);
    close_descriptors(module);
    module->set->table_bytes -= tw_elf_image_bytes(&module->image);
    tw_elf_image_deinit(&module->image);
    free(module->path);
    free(module);
}

static void leave_idle(struct tw_modules *set, struct tw_module *module) {
    DL_DELETE2(set->idle, module, idle_prev, idle_next);
    set->n_idle--;
}

static void free_oldest_idle(struct tw_modules *set) {
    struct tw_module *module = set->idle;
    leave_idle(set, module);
    free_module(module);
}

/* Returns how much memory new tables may take. */
static size_t make_room(struct tw_modules *set) {
    while (set->idle && (set->n_idle > MAX_IDLE_MODULES || set->table_bytes > MAX_TABLE_BYTES / 4))
        free_oldest_idle(set);
    return MAX_TABLE_BYTES - TW_MIN(set->table_bytes, MAX_TABLE_BYTES);
}

struct tw_modules *tw_modules_new(const struct tw_sample_plan *plan) {
    struct tw_modules *modules = calloc(1, sizeof *modules);
    if (modules)
        modules->plan = plan;
    return modules;
}

void tw_modules_free(struct tw_modules *modules) {
    if (!modules)
        return;
    while (modules->idle)
        free_oldest_idle(modules);
    tw_kernel_symbols_release(modules->kernel);
    free(modules);
}

struct tw_module *tw_module_retain(struct tw_module *module) {
    if (module->n_holders++ == 0)
        leave_idle(module->set, module);
    return module;
}

void tw_module_release(struct tw_module *module) {
    if (!module || --module->n_holders > 0)
        return;
    if (!module->key || !module->is_elf) {
        free_module(module);
        return;
    }
    struct tw_modules *set = module->set;
    DL_APPEND2(set->idle, module, idle_prev, idle_next);
    set->n_idle++;
    make_room(set);
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static enum kind kind_of(const char *path) {
    static const char *const anonymous[] = {"//anon", "[anon",     "[heap]",        "[stack",
                                            "/SYSV",  "/dev/zero", "/anon_hugepage"};
    for (size_t i = 0; i < TW_COUNT(anonymous); i++)
        if (starts_with(path, anonymous[i]))
            return KIND_JIT;
    if (strcmp(path, "[vdso]") == 0)
        return KIND_VDSO;
    return path[0] == '/' ? KIND_FILE : path[0] ? KIND_OTHER : KIND_JIT;
}

static char *path_of(const struct tw_raw_mapping *mapping) {
    static const char mark[] = " (deleted)";
    const char *path = mapping->path && mapping->path[0] ? mapping->path : "//anon";
    size_t size = strlen(path);
    if (size >= sizeof mark && strcmp(path + size - strlen(mark), mark) == 0)
        size -= strlen(mark);
    return strndup(path, size);
}

static char *key_of(enum kind kind, int32_t pid, const struct tw_raw_mapping *mapping) {
    char *key;
    const int size = kind == KIND_JIT    ? asprintf(&key, "jit %d", pid)
                     : kind == KIND_VDSO ? asprintf(&key, "vdso %d", tw_vdso_is_foreign(mapping))
                                         : asprintf(&key, "%" PRIx64 " %" PRIx64 " %s",
                                                    mapping->device, mapping->inode, mapping->path);
    return size < 0 ? NULL : key;
}

static int locate(enum kind kind, int32_t pid, const struct tw_raw_mapping *mapping) {
    if (kind == KIND_FILE)
        return tw_locate_mapped(pid, mapping);
    if (kind == KIND_VDSO)
        return tw_locate_vdso(pid, mapping);
    if (kind == KIND_OTHER)
        return -ENOEXEC;
    TW_AUTO_CLOSE int root = tw_locate_root(pid);
    return tw_locate_in(root, "/tmp");
}

static const char *explain(int code) {
    switch (code) {
    case -ENOENT:
        return "its file was deleted, or went with its process's root, before it could be opened";
    case -ESTALE:
        return "its file was replaced after it was mapped";
    case -EACCES:
    case -EPERM:
        return "its file may not be read; run as its owner, or with CAP_SYS_PTRACE and "
               "CAP_DAC_READ_SEARCH";
    case -ENOEXEC:
        return "it is not a regular file";
    case -EMFILE:
        return "no descriptor was left to open it; raise the limit on open files";
    default:
        return "its file cannot be opened";
    }
}

static struct stamp stamp_of(int fd) {
    struct stat status = {0};
    fstat(fd, &status);
    return (struct stamp){(int64_t)status.st_ino, status.st_size, status.st_mtim.tv_sec,
                          status.st_mtim.tv_nsec};
}

/* A file that was only touched still has its build id. */
static bool is_same_file(const struct tw_module *module, int fd) {
    const struct stamp now = stamp_of(fd);
    if (module->kind != KIND_FILE || memcmp(&now, &module->stamp, sizeof now) == 0)
        return true;
    const struct tw_span build_id = tw_module_build_id(module);
    TW_AUTO_ELF Elf *elf = build_id.size && now.size == module->stamp.size ? tw_elf_open(fd) : NULL;
    return elf && tw_span_equal(tw_elf_build_id(elf), build_id);
}

static void remember_sighting(struct tw_module *module, int32_t pid,
                              const struct tw_raw_mapping *mapping) {
    module->pid = pid;
    module->mapping = *mapping;
    module->mapping.path = module->path;
}

/* `fd` is lent, or is why there is none. */
static struct tw_module *new_module(struct tw_modules *set, enum kind kind, const char *key,
                                    const char *path, int fd) {
    struct tw_module *module = calloc(1, sizeof *module);
    if (!module)
        return NULL;
    *module = (struct tw_module){.set = set,
                                 .kind = kind,
                                 .path = strdup(path),
                                 .n_holders = 1,
                                 .fd = -1,
                                 .root = TW_OUR_ROOT,
                                 .was_found = fd >= 0};
    char *own_key = module->path ? strdup(key) : NULL;
    if (own_key)
        HASH_ADD_KEYPTR(hh, set->by_key, own_key, strlen(own_key), module);
    if (!module->hh.tbl) {
        free(own_key);
        free_module(module);
        return NULL;
    }
    module->key = own_key;
    if (fd < 0) {
        module->problem = kind == KIND_JIT ? "its process has no /tmp to hold names" : explain(fd);
    } else if (kind != KIND_JIT) {
        module->stamp = stamp_of(fd);
        module->problem = tw_elf_image_init(&module->image, fd);
        module->is_elf = !module->problem;
    }
    return module;
}

static struct tw_module *acquire_as(struct tw_modules *set, enum kind kind, int32_t pid,
                                    const struct tw_raw_mapping *mapping) {
    TW_AUTO_FREE char *key = key_of(kind, pid, mapping);
    if (!key)
        return NULL;
    struct tw_module *module;
    HASH_FIND_STR(set->by_key, key, module);
    if (module && module->was_found && kind != KIND_FILE)
        return tw_module_retain(module);

    /* A file is looked at anew each time. If it is out of reach by now, what we have will do. */
    TW_AUTO_CLOSE int fd = locate(kind, pid, mapping);
    if (module && fd >= 0 && !(module->was_found && is_same_file(module, fd))) {
        unlist(tw_module_retain(module));
        tw_module_release(module);
        module = NULL;
    }
    if (module)
        tw_module_retain(module);
    else if (!(module = new_module(set, kind, key, mapping->path, fd)))
        return NULL;
    if (fd < 0)
        return module;
    remember_sighting(module, pid, mapping);
    if (kind == KIND_JIT)
        tw_jit_map_init(&module->jit, pid);
    if (kind == KIND_JIT || module->is_elf)
        keep_open(module, tw_take_fd(&fd));
    return module;
}

struct tw_module *tw_modules_acquire(struct tw_modules *modules, int32_t pid,
                                     const struct tw_raw_mapping *mapping) {
    TW_AUTO_FREE char *path = path_of(mapping);
    if (!path)
        return NULL;
    struct tw_raw_mapping plain = *mapping;
    plain.path = path;
    struct tw_module *module = acquire_as(modules, kind_of(path), pid, &plain);
    if (!module || module->is_elf || !module->was_found || !starts_with(path, "/memfd:"))
        return module;
    /* A JIT that never has a page both writable and executable maps a memfd twice. */
    tw_module_release(module);
    plain.path = "//anon";
    return acquire_as(modules, KIND_JIT, pid, &plain);
}

/* Returns false, having noted why, if its descriptor went to another module and cannot be had. */
static bool reopen(struct tw_module *module) {
    if (module->fd >= 0)
        return true;
    const int fd = locate(module->kind, module->pid, &module->mapping);
    if (fd < 0)
        module->problem = explain(fd);
    else
        keep_open(module, fd);
    return fd >= 0;
}

static void load(struct tw_module *module, enum tw_elf_image_part part) {
    if (module->has_tried[part] || !module->is_elf)
        return;
    module->has_tried[part] = true;
    struct tw_modules *set = module->set;
    if (!reopen(module))
        return;
    if (!is_same_file(module, module->fd)) {
        module->problem = "its file was rewritten after it was mapped";
        return;
    }
    const struct tw_elf_image_source source = {set->plan, module->fd, module->root, module->path,
                                               make_room(set)};
    const size_t bytes_before = tw_elf_image_bytes(&module->image);
    const char *problem = tw_elf_image_load(&module->image, part, &source);
    set->table_bytes += tw_elf_image_bytes(&module->image) - bytes_before;
    if (problem)
        module->problem = problem;
}

static void update_jit(struct tw_module *module) {
    if (!module->was_found || !reopen(module))
        return;
    struct tw_symbol_table *table = &module->image.functions;
    const size_t bytes_before = tw_symbol_table_bytes(table);
    module->problem =
        tw_jit_map_update(&module->jit, module->fd, table, bytes_before + make_room(module->set));
    module->set->table_bytes += tw_symbol_table_bytes(table) - bytes_before;
}

const char *tw_module_function(struct tw_module *module, uint64_t address) {
    if (module->kind == KIND_JIT)
        update_jit(module);
    else
        load(module, TW_ELF_FUNCTIONS);
    const char *name = tw_symbol_table_find(&module->image.stubs, address);
    return name ? name : tw_symbol_table_find(&module->image.functions, address);
}

Dwarf_CFI *tw_module_eh_frame(struct tw_module *module) {
    load(module, TW_ELF_EH_FRAME);
    return module->image.eh_frame;
}

Dwarf_CFI *tw_module_debug_frame(struct tw_module *module) {
    load(module, TW_ELF_DEBUG_FRAME);
    return module->image.debug_frame;
}

uint64_t tw_module_bias(const struct tw_module *module, const struct tw_raw_mapping *mapping) {
    if (module->kind == KIND_JIT)
        return 0;
    const uint64_t offset = module->kind == KIND_FILE ? mapping->file_offset : 0;
    return mapping->start - offset -
           tw_elf_image_shift(&module->image, offset, mapping->end - mapping->start);
}

const char *tw_module_path(const struct tw_module *module) {
    return module->path;
}

struct tw_span tw_module_build_id(const struct tw_module *module) {
    return tw_bytes_span(&module->image.build_id);
}

bool tw_module_is_jit(const struct tw_module *module) {
    return module->kind == KIND_JIT;
}

const char *tw_module_problem(const struct tw_module *module) {
    return module->problem;
}

const char *tw_modules_kernel_function(struct tw_modules *modules, uint64_t address) {
    if (!modules->kernel && modules->kernel_error.code == 0)
        tw_kernel_symbols_read(&modules->kernel, "/proc/kallsyms", &modules->kernel_error);
    return modules->kernel ? tw_kernel_symbols_find(modules->kernel, address) : NULL;
}

const char *tw_modules_kernel_problem(const struct tw_modules *modules) {
    return modules->kernel_error.code ? modules->kernel_error.text : NULL;
}
