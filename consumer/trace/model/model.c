#include "consumer/trace/model/model.h"

#include <errno.h>

#include "common/wire/alignment_fields.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"

enum {
    MAX_ANCESTORS = 16, /* also ends a cycle of parents */
    COUNTER_MULTIPLIER = 4,
    COUNTER_IS_INCREMENTAL = 5,
};

void tw_model_deinit(struct tw_trace_model *model) {
    struct tw_trace_name *name = model->names;
    HASH_CLEAR(hh, model->names);
    while (name) {
        struct tw_trace_name *next = name->hh.next;
        free(name);
        name = next;
    }
    tw_id_map_deinit(&model->machines);
    tw_id_map_deinit(&model->processes);
    tw_id_map_deinit(&model->threads);
    tw_id_map_deinit(&model->tracks);
    tw_id_map_deinit(&model->stacks.modules);
    tw_id_map_deinit(&model->stacks.functions);
    tw_id_map_deinit(&model->stacks.calls);
    tw_id_map_deinit(&model->stacks.triggers);
}

const struct tw_trace_name *tw_model_name(struct tw_trace_model *model, struct tw_span text) {
    const void *key = text.data ? (const void *)text.data : "";
    const unsigned size = (unsigned)text.size;
    struct tw_trace_name *name;
    HASH_FIND(hh, model->names, key, size, name);
    if (name)
        return name;
    name = malloc(sizeof *name + size);
    if (!name)
        return NULL;
    name->index = HASH_COUNT(model->names);
    name->text = tw_span_of(memcpy(name + 1, key, size), size);
    HASH_ADD_KEYPTR(hh, model->names, name->text.data, size, name);
    if (name->hh.tbl)
        return name;
    free(name);
    return NULL;
}

struct tw_trace_machine *tw_model_machine(struct tw_trace_model *model, uint32_t id) {
    struct tw_trace_machine *machine =
        tw_id_map_obtain(&model->machines, (struct tw_id){0, id}, sizeof *machine);
    if (machine && machine->id != id) {
        machine->id = id;
        machine->alignment.basis = TW_ALIGNED_NOT;
    }
    return machine;
}

struct tw_trace_process *tw_model_process(struct tw_trace_model *model, uint32_t machine,
                                          int32_t pid) {
    const size_t n_before = tw_id_map_count(&model->processes);
    struct tw_trace_process *process = tw_id_map_obtain(
        &model->processes, (struct tw_id){machine, (uint32_t)pid}, sizeof *process);
    if (tw_id_map_count(&model->processes) > n_before) {
        process->index = n_before;
        process->machine = machine;
        process->pid = pid;
    }
    return process;
}

static struct tw_trace_thread *obtain_thread(struct tw_trace_model *model,
                                             struct tw_trace_process *process, int32_t tid) {
    const size_t n_before = tw_id_map_count(&model->threads);
    struct tw_trace_thread *thread = tw_id_map_obtain(
        &model->threads, (struct tw_id){process->index, (uint32_t)tid}, sizeof *thread);
    if (tw_id_map_count(&model->threads) > n_before) {
        thread->index = n_before;
        thread->process = process;
        thread->tid = tid;
    }
    return thread;
}

struct tw_trace_thread *tw_model_thread(struct tw_trace_model *model, uint32_t machine, int32_t pid,
                                        int32_t tid) {
    struct tw_trace_process *process = tw_model_process(model, machine, pid);
    return process ? obtain_thread(model, process, tid) : NULL;
}

struct tw_trace_track *tw_model_track(struct tw_trace_model *model, uint64_t scope, uint64_t uuid) {
    const size_t n_before = tw_id_map_count(&model->tracks);
    struct tw_trace_track *track =
        tw_id_map_obtain(&model->tracks, (struct tw_id){scope, uuid}, sizeof *track);
    if (tw_id_map_count(&model->tracks) > n_before)
        track->index = n_before;
    return track;
}

/* Empty text leaves the name as it was. Here and below, false means that memory is short. */
static bool rename_to(struct tw_trace_model *model, const struct tw_trace_name **name,
                      struct tw_span text) {
    if (text.size > 0)
        *name = tw_model_name(model, text);
    return text.size == 0 || *name;
}

struct tw_span tw_first_text(struct tw_span message, uint32_t number) {
    struct tw_wire_reader reader = tw_wire_reader_of(message);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        if (field.number == number)
            return field.bytes;
    return (struct tw_span){0};
}

struct tw_span tw_machine_name_in(struct tw_span system_info) {
    const struct tw_span name = tw_wire_find(system_info, TW_SYSTEM_INFO_MACHINE_NAME).bytes;
    return tw_span_is(name, "Linux") ? (struct tw_span){0} : name;
}

static int32_t find_int32(struct tw_span message, uint32_t number) {
    return (int32_t)tw_wire_find(message, number).value;
}

/* A process's main thread has its id, so this serves for that thread too. */
static int32_t host_id(const struct tw_trace_author *author, int32_t id) {
    return author->own_pid != 0 && id == author->own_pid ? author->trusted_pid : id;
}

static bool describe_process(struct tw_trace_model *model, const struct tw_trace_author *author,
                             struct tw_trace_track *track, struct tw_span descriptor) {
    const int32_t pid = host_id(author, find_int32(descriptor, TW_PROCESS_PID));
    track->process = tw_model_process(model, author->machine, pid);
    track->thread = NULL;
    struct tw_span name = tw_wire_find(descriptor, TW_PROCESS_NAME).bytes;
    if (name.size == 0)
        name = tw_first_text(descriptor, TW_PROCESS_CMDLINE);
    return track->process && rename_to(model, &track->process->name, name);
}

static bool describe_thread(struct tw_trace_model *model, const struct tw_trace_author *author,
                            struct tw_trace_track *track, struct tw_span descriptor) {
    const int32_t pid = find_int32(descriptor, TW_THREAD_PID);
    const int32_t tid = find_int32(descriptor, TW_THREAD_TID);
    track->process = tw_model_process(model, author->machine, host_id(author, pid));
    if (!track->process)
        return false;
    track->thread = obtain_thread(model, track->process, tid == pid ? host_id(author, tid) : tid);
    track->is_thread = true;
    return track->thread &&
           rename_to(model, &track->thread->name, tw_wire_find(descriptor, TW_THREAD_NAME).bytes);
}

static bool apply_field(struct tw_trace_model *model, const struct tw_trace_author *author,
                        struct tw_trace_track *track, const struct tw_wire_field *field) {
    switch (field->number) {
    case TW_TRACK_FIELD_NAME:
    case TW_TRACK_FIELD_STATIC_NAME:
        return rename_to(model, &track->name, field->bytes);
    case TW_TRACK_FIELD_PARENT_UUID:
        track->parent = tw_model_track(model, author->machine, field->value);
        return track->parent;
    case TW_TRACK_FIELD_COUNTER:
        track->is_incremental = tw_wire_find(field->bytes, COUNTER_IS_INCREMENTAL).value;
        track->multiplier = (int64_t)tw_wire_find(field->bytes, COUNTER_MULTIPLIER).value;
        return true;
    case TW_TRACK_FIELD_PROCESS:
        return describe_process(model, author, track, field->bytes);
    case TW_TRACK_FIELD_THREAD:
        return describe_thread(model, author, track, field->bytes);
    default:
        return true;
    }
}

struct tw_trace_track *tw_model_describe_track(struct tw_trace_model *model,
                                               const struct tw_trace_author *author,
                                               struct tw_span descriptor) {
    struct tw_trace_track *track =
        tw_model_track(model, author->machine, tw_wire_find(descriptor, TW_TRACK_FIELD_UUID).value);
    struct tw_wire_reader reader = tw_wire_reader_of(descriptor);
    for (struct tw_wire_field field; track && tw_wire_next(&reader, &field);)
        if (!apply_field(model, author, track, &field))
            return NULL;
    return track;
}

static bool name_thread(struct tw_trace_model *model, uint32_t machine, struct tw_span listed) {
    struct tw_trace_thread *thread =
        tw_model_thread(model, machine, find_int32(listed, TW_TREE_THREAD_PID),
                        find_int32(listed, TW_TREE_THREAD_TID));
    return thread &&
           rename_to(model, &thread->listed_name, tw_wire_find(listed, TW_TREE_THREAD_NAME).bytes);
}

int tw_model_name_processes(struct tw_trace_model *model, uint32_t machine, struct tw_span tree) {
    struct tw_wire_reader reader = tw_wire_reader_of(tree);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == TW_TREE_THREAD && !name_thread(model, machine, field.bytes))
            return -ENOMEM;
        if (field.number != TW_TREE_PROCESS)
            continue;
        struct tw_trace_process *process =
            tw_model_process(model, machine, find_int32(field.bytes, TW_TREE_PROCESS_PID));
        if (!process)
            return -ENOMEM;
        if (!process->name &&
            !rename_to(model, &process->name, tw_first_text(field.bytes, TW_TREE_PROCESS_CMDLINE)))
            return -ENOMEM;
    }
    return 0;
}

void tw_track_inherit(struct tw_trace_track *track) {
    const struct tw_trace_track *ancestor = track->parent;
    for (int i = 0; i < MAX_ANCESTORS && ancestor && !track->process; i++) {
        track->process = ancestor->process;
        track->thread = ancestor->thread;
        ancestor = ancestor->parent;
    }
}
