#include "producer/probes/procfs/process/names.h"

#include "common/base/clock.h"
#include "common/wire/trace_fields.h"
#include "producer/probes/procfs/process/task.h"
#include "producer/probes/procfs/process/tree_fields.h"

enum {
    /* Ids that share a slot push each other out, and are then described more than once. */
    N_SLOTS = 1 << 17,
    COMMAND_LINE_MAX_BYTES = 16 << 10,
    NAME_BYTES = sizeof((struct tw_task){0}).name,
    /* An id can change hands with no event to say so and the same name. */
    TRUSTED_FOR_MS = 5000,
};

struct known_task {
    int32_t tid, pid, parent_pid;
    uint32_t written_in; /* the generation that has it, or 0 */
    uint64_t start_ns;   /* 0 unless it was found in /proc */
    uint64_t checked_ms;
    char name[NAME_BYTES];
    char name_in_events[NAME_BYTES]; /* events lag behind /proc */
    bool is_name_sure;               /* from /proc or a renaming, rather than inherited */
};

struct tw_names {
    struct tw_names_options options;
    int proc_fd;
    struct tw_batch batch;
    uint32_t generation;
    struct tw_bytes status, text;
    struct known_task slots[N_SLOTS];
};

struct tw_names *tw_names_new(const struct tw_probe *probe, int proc_fd,
                              struct tw_names_options options) {
    struct tw_names *const names = calloc(1, sizeof *names);
    if (!names)
        return NULL;
    names->options = options;
    names->proc_fd = proc_fd;
    names->batch = (struct tw_batch){
        .probe = probe, .packet_field = TW_PACKET_PROCESS_TREE, .end_time_field = TREE_END_TIME};
    names->generation = 1;
    return names;
}

void tw_names_free(struct tw_names *names) {
    if (!names)
        return;
    tw_bytes_deinit(&names->batch.fields);
    tw_bytes_deinit(&names->status);
    tw_bytes_deinit(&names->text);
    free(names);
}

void tw_names_forget(struct tw_names *names) {
    names->generation++;
}

void tw_names_send(struct tw_names *names) {
    if (!tw_batch_send(&names->batch))
        tw_names_forget(names);
}

static struct tw_span short_name(const char *name) {
    return tw_span_of(name, strnlen(name, NAME_BYTES - 1));
}

static bool is_same_name(const char *a, const char *b) {
    return tw_span_equal(short_name(a), short_name(b));
}

static struct known_task *slot_of(struct tw_names *names, int32_t tid) {
    struct known_task *const known = &names->slots[tid % N_SLOTS];
    if (known->tid != tid)
        *known = (struct known_task){.tid = tid};
    return known;
}

/* ---- Writing ---- */

/* What is written of a task. The spans are absent for one that is gone. */
struct description {
    int32_t tid, pid;
    struct tw_task_stat stat;
    struct tw_span status, command_line;
};

static void put_inner_ids(struct tw_bytes *out, uint32_t field, struct tw_span status) {
    struct tw_span ids = tw_scan_value(status, "NSpid");
    for (tw_scan_skip(&ids, 1); ids.size > 0;)
        tw_wire_put_varint(out, field, tw_scan_number(&ids));
}

static void put_arguments(struct tw_bytes *out, const struct description *task) {
    struct tw_span rest = task->command_line;
    /* A program that rewrites its title pads it with terminators. */
    while (rest.size > 0 && rest.data[rest.size - 1] == '\0')
        rest.size--;
    if (rest.size == 0 || rest.data[0] == '\0') {
        tw_wire_put_bytes(out, PROCESS_ARGUMENT, tw_span_of_text(task->stat.name));
        tw_wire_put_varint(out, PROCESS_ARGUMENT_IS_NAME, true);
        return;
    }
    while (rest.size > 0)
        tw_wire_put_bytes(out, PROCESS_ARGUMENT, tw_scan_until(&rest, '\0'));
}

static void put_process(struct tw_names *names, const struct description *task) {
    struct tw_bytes *const out = &names->batch.fields;
    const size_t process = tw_wire_begin(out, TREE_PROCESS);
    tw_wire_put_varint(out, PROCESS_PID, (uint64_t)task->pid);
    if (task->status.data || task->stat.parent_pid)
        tw_wire_put_varint(out, PROCESS_PARENT_PID, (uint64_t)task->stat.parent_pid);
    put_arguments(out, task);
    if (task->status.data) {
        const int32_t uid = (int32_t)tw_scan_number_in(tw_scan_value(task->status, "Uid"));
        tw_wire_put_varint(out, PROCESS_UID, (uint64_t)(int64_t)uid);
        put_inner_ids(out, PROCESS_INNER_PID, task->status);
        if (names->options.has_start_times)
            tw_wire_put_varint(out, PROCESS_START_NS, task->stat.start_ns);
        tw_wire_put_varint(out, PROCESS_IS_KERNEL_THREAD, task->stat.is_kernel_thread);
    }
    tw_wire_end(out, process);
}

static void put_thread(struct tw_names *names, const struct description *task) {
    struct tw_bytes *const out = &names->batch.fields;
    const size_t thread = tw_wire_begin(out, TREE_THREAD);
    tw_wire_put_varint(out, THREAD_TID, (uint64_t)task->tid);
    if (names->options.has_thread_names && task->stat.name[0])
        tw_wire_put_bytes(out, THREAD_NAME, tw_span_of_text(task->stat.name));
    tw_wire_put_varint(out, THREAD_PID, (uint64_t)task->pid);
    put_inner_ids(out, THREAD_INNER_TID, task->status);
    tw_wire_end(out, thread);
}

static void put_task(struct tw_names *names, struct known_task *known,
                     const struct description *task) {
    const bool is_main = task->tid == task->pid;
    if (is_main)
        put_process(names, task);
    if (!is_main || (names->options.has_thread_names && !names->options.skips_main_threads))
        put_thread(names, task);
    known->written_in = names->generation;
    if (tw_batch_is_full(&names->batch))
        tw_names_send(names);
}

/* ---- Finding out ---- */

/* The folder stays with its task, so every file is of the same holder of the id. */
static bool read_task(struct tw_names *names, int32_t tid, struct description *task) {
    TW_AUTO_CLOSE int folder = tw_task_open_thread(names->proc_fd, tid);
    if (folder < 0 || tw_scan_read_at(folder, "stat", SIZE_MAX, &names->text) < 0 ||
        !tw_task_parse_stat(tw_bytes_span(&names->text), &task->stat) ||
        tw_scan_read_at(folder, "status", SIZE_MAX, &names->status) < 0)
        return false;
    task->tid = tid;
    task->status = tw_bytes_span(&names->status);
    task->pid = (int32_t)tw_scan_number_in(tw_scan_value(task->status, "Tgid"));
    if (task->pid == tid && !task->stat.is_kernel_thread &&
        tw_scan_read_at(folder, "cmdline", COMMAND_LINE_MAX_BYTES, &names->text) == 0)
        task->command_line = tw_bytes_span(&names->text);
    return task->pid > 0;
}

static void describe_living(struct tw_names *names, struct known_task *known,
                            const struct description *task, bool has_changed) {
    const bool is_in_trace = known->written_in == names->generation && known->pid == task->pid &&
                             known->start_ns == task->stat.start_ns &&
                             is_same_name(known->name, task->stat.name);
    known->pid = task->pid;
    known->parent_pid = task->stat.parent_pid;
    known->start_ns = task->stat.start_ns;
    known->is_name_sure = true;
    memcpy(known->name, task->stat.name, NAME_BYTES);
    /* A program can replace itself under the same name. One that has ended shows no arguments, and
     * keeps those that the trace has. */
    if (!is_in_trace || (has_changed && task->command_line.size > 0))
        put_task(names, known, task);
}

/* Each CPU's events come apart from the others', so a birth may be heard of after a renaming. */
static void describe_departed(struct tw_names *names, struct known_task *known,
                              const struct tw_task *task, bool is_recent) {
    const bool is_birth = task->has_changed && task->parent_pid != 0;
    if ((known->pid && task->pid && known->pid != task->pid) || (is_birth && !is_recent) ||
        (is_birth && known->parent_pid && known->parent_pid != task->parent_pid))
        *known = (struct known_task){.tid = task->tid};
    const bool is_renaming = task->has_changed && !is_birth;
    if (task->name[0] && (is_renaming || !known->is_name_sure)) {
        if (!is_same_name(known->name, task->name))
            known->written_in = 0;
        memcpy(known->name, task->name, NAME_BYTES);
        known->is_name_sure = is_renaming;
    }
    known->pid = task->pid ? task->pid : known->pid;
    known->parent_pid = task->parent_pid ? task->parent_pid : known->parent_pid;
    /* The format has no thread without a process, and no process without a name. */
    if (known->written_in == names->generation || !known->pid ||
        (known->pid == known->tid && !known->name[0]))
        return;
    struct description departed = {
        .tid = known->tid, .pid = known->pid, .stat.parent_pid = known->parent_pid};
    memcpy(departed.stat.name, known->name, NAME_BYTES - 1);
    put_task(names, known, &departed);
}

/* Returns its process, or 0 if that is unknown. */
static int32_t describe(struct tw_names *names, const struct tw_task *task) {
    struct known_task *const known = slot_of(names, task->tid);
    const uint64_t now_ms = uv_now(names->batch.probe->loop);
    const bool is_recent = known->checked_ms && now_ms - known->checked_ms < TRUSTED_FOR_MS;
    const bool is_as_known = (!task->pid || task->pid == known->pid) &&
                             (!task->name[0] || is_same_name(task->name, known->name) ||
                              is_same_name(task->name, known->name_in_events));
    if (!task->has_changed && is_recent && is_as_known &&
        (known->written_in == names->generation || !known->pid))
        return known->pid;

    tw_batch_begin(&names->batch);
    struct description living = {0};
    /* A reader gives a description to whoever holds the id at its time. So if the id has changed
     * hands since the event, it is the present holder that must be written. */
    if (read_task(names, task->tid, &living))
        describe_living(names, known, &living, task->has_changed);
    else
        describe_departed(names, known, task, is_recent);
    known->checked_ms = now_ms;
    memcpy(known->name_in_events, task->name, NAME_BYTES);
    return known->pid;
}

void tw_names_meet(struct tw_names *names, const struct tw_task *task) {
    if (task->tid <= 0)
        return;
    const int32_t pid = describe(names, task);
    if (pid > 0 && pid != task->tid)
        describe(names, &(struct tw_task){.tid = pid, .pid = pid});
}

void tw_names_scan(struct tw_names *names, int32_t pid) {
    TW_AUTO(tw_task_list_drop) DIR *threads = tw_task_list(names->proc_fd, pid, "task");
    for (int32_t tid; (tid = tw_task_next_id(threads)) > 0;)
        describe(names, &(struct tw_task){.tid = tid});
}
