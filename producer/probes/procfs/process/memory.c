#include "producer/probes/procfs/process/memory.h"

#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>

#include "common/base/hash.h"
#include "producer/probes/procfs/process/task.h"

enum {
    PACKET_PROCESS_STATS = 9,
    STATS_PROCESS = 1,
    STATS_END_TIME = 2,
    OPEN_FILE_FD = 1,
    OPEN_FILE_PATH = 2,
};

enum {
    PROCESS_PID = 1,
    PROCESS_OOM_SCORE_ADJ = 10,
    PROCESS_OPEN_FILE = 15,
    PROCESS_USER_NS = 21,
    PROCESS_KERNEL_NS = 22,
    N_PROCESS_FIELDS = 24,
};

/* The keys of a file, by the fields that they fill. */
typedef const char *const keys_by_field[N_PROCESS_FIELDS];

static keys_by_field status_keys = {
    [2] = "VmSize",   [3] = "VmRSS",  [4] = "RssAnon", [5] = "RssFile",
    [6] = "RssShmem", [7] = "VmSwap", [8] = "VmLck",   [9] = "VmHWM",
};

static keys_by_field rollup_keys = {
    [16] = "Rss",      [17] = "Pss",       [18] = "Pss_Anon",
    [19] = "Pss_File", [20] = "Pss_Shmem", [23] = "SwapPss",
};

enum kept_file {
    FILE_STAT,
    FILE_STATUS,
    FILE_OOM_SCORE_ADJ,
    N_KEPT_FILES
};

static const char *const kept_file_names[N_KEPT_FILES] = {"stat", "status", "oom_score_adj"};

enum {
    MAX_KEPT_FDS = 6144, /* each pins a page of the kernel's memory */
    MAX_LISTED_FDS = 1024,
};

struct process {
    UT_hash_handle hh;
    int32_t pid;
    int fds[N_KEPT_FILES];
    uint64_t start_ns;
    bool is_sampled;
    uint32_t written_in; /* the generation that the rest is of */
    uint32_t written_fields;
    uint64_t values[N_PROCESS_FIELDS];
    unsigned files_hash;
};

struct tw_memory {
    struct tw_memory_options options;
    int proc_fd;
    struct tw_batch batch;
    uint32_t generation;
    struct process *processes;
    size_t max_kept_fds;
    bool has_warned;
    struct tw_bytes text, changes;
};

/* Of all sessions together, so that they leave descriptors for the other sources. */
static size_t n_kept_fds;

struct tw_memory *tw_memory_new(const struct tw_probe *probe, int proc_fd,
                                struct tw_memory_options options) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct tw_memory *const memory = malloc(sizeof *memory);
    if (memory)
        *memory = (struct tw_memory){.options = options,
                                     .proc_fd = proc_fd,
                                     .batch = {.probe = probe,
                                               .packet_field = PACKET_PROCESS_STATS,
                                               .end_time_field = STATS_END_TIME},
                                     .generation = 1,
                                     .max_kept_fds =
                                         (size_t)TW_MIN(limit.rlim_cur / 4, (rlim_t)MAX_KEPT_FDS)};
    return memory;
}

static void close_file(int *fd) {
    n_kept_fds -= *fd >= 0;
    tw_close_slot(fd);
}

static void remove_process(struct tw_memory *memory, struct process *process) {
    for (size_t i = 0; i < N_KEPT_FILES; i++)
        close_file(&process->fds[i]);
    HASH_DEL(memory->processes, process);
    free(process);
}

void tw_memory_free(struct tw_memory *memory) {
    if (!memory)
        return;
    while (memory->processes)
        remove_process(memory, memory->processes);
    tw_bytes_deinit(&memory->batch.fields);
    tw_bytes_deinit(&memory->text);
    tw_bytes_deinit(&memory->changes);
    free(memory);
}

void tw_memory_end_round(struct tw_memory *memory) {
    for (struct process *each = memory->processes, *next; each; each = next) {
        next = each->hh.next;
        if (each->is_sampled)
            each->is_sampled = false;
        else
            remove_process(memory, each);
    }
}

void tw_memory_forget(struct tw_memory *memory) {
    memory->generation++;
}

void tw_memory_send(struct tw_memory *memory) {
    if (!tw_batch_send(&memory->batch))
        tw_memory_forget(memory);
}

static struct process *find_or_add(struct tw_memory *memory, int32_t pid) {
    struct process *process;
    HASH_FIND_INT(memory->processes, &pid, process);
    if (process || !(process = malloc(sizeof *process)))
        return process;
    *process = (struct process){.pid = pid, .fds = {-1, -1, -1}};
    HASH_ADD_INT(memory->processes, pid, process);
    if (process->hh.tbl)
        return process;
    free(process);
    return NULL;
}

/* Empty if the process is gone. A kept descriptor fails once its process is, though the pid may
 * have a new holder. */
static struct tw_span read_file(struct tw_memory *memory, struct process *process,
                                enum kept_file file) {
    int *const fd = &process->fds[file];
    if (*fd >= 0 && tw_scan_read(*fd, SIZE_MAX, &memory->text) == 0)
        return tw_bytes_span(&memory->text);
    close_file(fd);
    *fd = tw_task_open(memory->proc_fd, process->pid, kept_file_names[file]);
    n_kept_fds += *fd >= 0;
    if (tw_scan_read(*fd, SIZE_MAX, &memory->text) < 0 || n_kept_fds > memory->max_kept_fds)
        close_file(fd);
    return tw_bytes_span(&memory->text);
}

static void put_value(struct tw_memory *memory, struct process *process, uint32_t field,
                      uint64_t value) {
    if (process->written_fields >> field & 1 && process->values[field] == value)
        return;
    process->written_fields |= UINT32_C(1) << field;
    process->values[field] = value;
    tw_wire_put_varint(&memory->changes, field, value);
}

/* False if the text has none of the keys. */
static bool put_values(struct tw_memory *memory, struct process *process, struct tw_span text,
                       keys_by_field keys) {
    bool has_any = false;
    while (text.size > 0) {
        struct tw_span line = tw_scan_line(&text);
        if (line.size == 0 || line.data[line.size - 1] != 'B') /* they are all in kB */
            continue;
        const struct tw_span key = tw_scan_until(&line, ':');
        for (uint32_t field = 0; field < N_PROCESS_FIELDS; field++)
            if (keys[field] && tw_span_is(key, keys[field])) {
                put_value(memory, process, field, tw_scan_number(&line));
                has_any = true;
            }
    }
    return has_any;
}

static void warn_if_forbidden(struct tw_memory *memory, int32_t pid, const char *file) {
    if (errno != EACCES || memory->has_warned)
        return;
    memory->has_warned = true;
    tw_probe_warn(memory->batch.probe,
                  "scan_smaps_rollup and resolve_process_fds leave some processes out: "
                  "/proc/%d/%s is forbidden; run the probes as root to have them all",
                  pid, file);
}

/* Never kept open, since it would stay with the memory that the process had before an exec. */
static void put_rollup(struct tw_memory *memory, struct process *process) {
    TW_AUTO_CLOSE int fd = tw_task_open(memory->proc_fd, process->pid, "smaps_rollup");
    if (fd < 0)
        warn_if_forbidden(memory, process->pid, "smaps_rollup");
    else if (tw_scan_read(fd, SIZE_MAX, &memory->text) == 0)
        put_values(memory, process, tw_bytes_span(&memory->text), rollup_keys);
}

static void put_open_files(struct tw_memory *memory, struct process *process) {
    TW_AUTO(tw_task_list_drop) DIR *fds = tw_task_list(memory->proc_fd, process->pid, "fd");
    if (!fds) {
        warn_if_forbidden(memory, process->pid, "fd");
        return;
    }
    struct tw_bytes *const out = &memory->changes;
    const size_t list_at = out->size;
    for (int32_t fd, n = 0; n < MAX_LISTED_FDS && (fd = tw_task_next_id(fds)) >= 0; n++) {
        char link[16], path[PATH_MAX];
        snprintf(link, sizeof link, "%d", fd);
        const ssize_t size = readlinkat(dirfd(fds), link, path, sizeof path);
        if (size < 0)
            continue;
        const size_t file = tw_wire_begin(out, PROCESS_OPEN_FILE);
        tw_wire_put_varint(out, OPEN_FILE_FD, (uint64_t)fd);
        tw_wire_put_bytes(out, OPEN_FILE_PATH, tw_span_of(path, (size_t)size));
        tw_wire_end(out, file);
    }
    unsigned hash;
    HASH_FNV(tw_bytes_span(out).data + list_at, (unsigned)(out->size - list_at), hash);
    if (hash == process->files_hash)
        out->size = list_at;
    process->files_hash = hash;
}

static void find_changes(struct tw_memory *memory, struct process *process,
                         const struct tw_task_stat *stat) {
    tw_bytes_clear(&memory->changes);
    if (memory->options.has_runtime) {
        put_value(memory, process, PROCESS_USER_NS, stat->user_ns);
        put_value(memory, process, PROCESS_KERNEL_NS, stat->kernel_ns);
    }
    if (stat->is_kernel_thread ||
        !put_values(memory, process, read_file(memory, process, FILE_STATUS), status_keys))
        return;
    const struct tw_span adjustment = read_file(memory, process, FILE_OOM_SCORE_ADJ);
    if (adjustment.size > 0)
        put_value(memory, process, PROCESS_OOM_SCORE_ADJ, tw_scan_number_in(adjustment));
    if (memory->options.has_rollup)
        put_rollup(memory, process);
    if (memory->options.has_files)
        put_open_files(memory, process);
}

bool tw_memory_sample(struct tw_memory *memory, int32_t pid, struct tw_task *task) {
    struct tw_bytes *const out = tw_batch_begin(&memory->batch);
    struct process *const process = find_or_add(memory, pid);
    struct tw_task_stat stat;
    if (!process || !tw_task_parse_stat(read_file(memory, process, FILE_STAT), &stat))
        return false;
    const bool is_successor = process->written_in && process->start_ns != stat.start_ns;
    if (is_successor || process->written_in != memory->generation)
        process->written_fields = process->files_hash = 0;
    process->written_in = memory->generation;
    process->start_ns = stat.start_ns;
    process->is_sampled = true;

    find_changes(memory, process, &stat);
    out->failed |= memory->changes.failed;
    if (memory->changes.size > 0) {
        const size_t entry = tw_wire_begin(out, STATS_PROCESS);
        tw_wire_put_varint(out, PROCESS_PID, (uint64_t)pid);
        tw_bytes_append(out, memory->changes.data, memory->changes.size);
        tw_wire_end(out, entry);
    }
    if (tw_batch_is_full(&memory->batch))
        tw_memory_send(memory);
    *task = (struct tw_task){
        .tid = pid, .pid = pid, .parent_pid = stat.parent_pid, .has_changed = is_successor};
    memcpy(task->name, stat.name, sizeof task->name);
    return process->written_fields != 0;
}
