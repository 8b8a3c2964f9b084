#include "producer/probes/resolve/resolver.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include "common/base/hash.h"
#include "common/sampling/counters.h"
#include "common/wire/raw_sample_fields.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "producer/probes/procfs/process/tree_fields.h"
#include "producer/probes/resolve/notices.h"
#include "producer/probes/resolve/threads.h"
#include "producer/probes/stacks/scribe/pen.h"

enum {
    MAX_SEQUENCES = 1024,
    MAX_DICTIONARY_BYTES = 64 * TW_MIB, /* of them all */
    MAX_NAME_BYTES = 255,
    MAX_CPUS = 8192,
    STAMP_BYTES = 64,
    NOBODY = 65534,
};

/* One agent's recording. */
struct sequence {
    uint32_t id;
    int32_t pid;
    uid_t uid;
    bool is_nested; /* in a pid namespace below ours */
    bool is_newer;
    char trigger_name[MAX_NAME_BYTES + 1];
    uint8_t stamp[STAMP_BYTES];
    struct tw_sample_plan plan;
    struct tw_pen_file file;
    struct tw_pen pen;
    UT_hash_handle hh;
};

struct tw_resolver {
    struct tw_bytes *records;
    struct tw_sample_plan plan; /* only for the unwinder's debug folders */
    struct tw_unwinder *unwinder;
    struct sequence *sequences; /* the least recently used first */
    size_t dictionary_bytes;
    struct tw_host_tids tids;
    struct tw_bytes tree; /* the names in the present packet */
    struct tw_resolve_notices notices;
};

struct envelope {
    uint64_t boot_ns;
    uint32_t sequence_id;
    int32_t pid;
    uid_t uid;
    struct tw_span raw;
    bool is_remote, is_compressed, clears_state;
    bool has_more; /* such as the news of a gap */
};

/* ---- Sequences ---- */

static void forget(struct tw_resolver *resolver, struct sequence *sequence) {
    const struct tw_process_change change = {.kind = TW_PROCESS_ENDED, .pid = sequence->pid};
    tw_unwinder_note_process(resolver->unwinder, &change);
    resolver->dictionary_bytes -= sequence->pen.dictionary.size_bytes;
    HASH_DEL(resolver->sequences, sequence);
    tw_pen_deinit(&sequence->pen);
    free(sequence);
}

static struct sequence *new_sequence(struct tw_resolver *resolver,
                                     const struct envelope *envelope) {
    struct sequence *sequence = calloc(1, sizeof *sequence);
    if (!sequence)
        return NULL;
    sequence->id = envelope->sequence_id;
    sequence->pid = envelope->pid;
    sequence->uid = envelope->uid;
    sequence->is_nested = tw_inner_pid(envelope->pid) != 0;
    strcpy(sequence->trigger_name, "timer");
    sequence->plan.n_triggers = 1;
    sequence->plan.triggers[0] =
        (struct tw_sample_trigger){.kind = TW_TRIGGER_TIMER,
                                   .name = sequence->trigger_name,
                                   .event = *tw_counter_by_number(TW_COUNTER_CPU_CLOCK)};

    struct tw_bytes stamp = tw_bytes_fixed(sequence->stamp, sizeof sequence->stamp);
    tw_wire_put_varint(&stamp, TW_PACKET_TRUSTED_UID, envelope->uid);
    tw_wire_put_varint(&stamp, TW_PACKET_SEQUENCE_ID, envelope->sequence_id);
    tw_wire_put_varint(&stamp, TW_PACKET_TRUSTED_PID, (uint32_t)envelope->pid);
    sequence->file =
        (struct tw_pen_file){.records = resolver->records, .stamp = tw_bytes_span(&stamp)};
    sequence->pen = (struct tw_pen){.file = &sequence->file, .plan = &sequence->plan};
    return sequence;
}

/* `known` is what has the envelope's id so far, or NULL. */
static struct sequence *use_sequence(struct tw_resolver *resolver, struct sequence *known,
                                     const struct envelope *envelope) {
    const bool is_same = known && known->pid == envelope->pid && known->uid == envelope->uid;
    if (is_same)
        HASH_DEL(resolver->sequences, known);
    else if (known)
        forget(resolver, known);
    if (HASH_COUNT(resolver->sequences) == MAX_SEQUENCES)
        forget(resolver, resolver->sequences);
    struct sequence *sequence = is_same ? known : new_sequence(resolver, envelope);
    if (!sequence)
        return NULL;
    HASH_ADD(hh, resolver->sequences, id, sizeof sequence->id, sequence);
    if (sequence->hh.tbl)
        return sequence;
    tw_pen_deinit(&sequence->pen);
    free(sequence);
    return NULL;
}

static void trim_dictionaries(struct tw_resolver *resolver) {
    for (struct sequence *each = resolver->sequences;
         each && resolver->dictionary_bytes > MAX_DICTIONARY_BYTES; each = each->hh.next) {
        resolver->dictionary_bytes -= each->pen.dictionary.size_bytes;
        tw_dictionary_clear(&each->pen.dictionary);
        each->file.has_state = false;
    }
}

/* ---- The parts of a raw packet. Those that return false are malformed. ---- */

static uint64_t number_in(struct tw_span message, uint32_t field) {
    return tw_wire_find(message, field).value;
}

static struct tw_span name_in(struct tw_span message, uint32_t field) {
    const struct tw_span name = tw_wire_find(message, field).bytes;
    return name.data ? tw_span_of(name.data, strnlen((const char *)name.data,
                                                     TW_MIN(name.size, MAX_NAME_BYTES)))
                     : name;
}

static void describe(struct tw_resolver *resolver, struct sequence *sequence,
                     struct tw_span description) {
    sequence->is_newer =
        number_in(description, TW_RAW_DESCRIPTION_VERSION) > TW_RAW_SAMPLES_VERSION;
    if (sequence->is_newer)
        return;
    const struct tw_span name = name_in(description, TW_RAW_DESCRIPTION_TRIGGER_NAME);
    if (name.size > 0 && !tw_span_is(name, sequence->trigger_name)) {
        snprintf(sequence->trigger_name, sizeof sequence->trigger_name, "%.*s",
                 TW_SPAN_FORMAT(name));
        sequence->file.has_state = false;
    }
    sequence->plan.triggers[0].frequency_hz =
        (uint32_t)number_in(description, TW_RAW_DESCRIPTION_ASKED_HZ);
    const struct tw_span process_name = name_in(description, TW_RAW_DESCRIPTION_PROCESS_NAME);
    if (process_name.size == 0)
        return;
    const size_t process = tw_wire_begin(&resolver->tree, TREE_PROCESS);
    tw_wire_put_varint(&resolver->tree, PROCESS_PID, (uint32_t)sequence->pid);
    tw_wire_put_bytes(&resolver->tree, PROCESS_ARGUMENT, process_name);
    tw_wire_put_varint(&resolver->tree, PROCESS_UID, sequence->uid);
    tw_wire_end(&resolver->tree, process);
}

static bool is_really_mapped(int32_t pid, const struct tw_raw_mapping *mapping) {
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
             mapping->end);
    struct stat status;
    return stat(path, &status) == 0 && status.st_ino == mapping->inode &&
           status.st_dev == mapping->device;
}

/* A process may name any file. Unless the kernel bears it out, root opens it as that user. */
static bool take_mapping(struct tw_resolver *resolver, const struct sequence *sequence,
                         struct tw_span encoded) {
    const struct tw_span given = tw_wire_find(encoded, TW_RAW_MAPPING_PATH).bytes;
    char path[PATH_MAX];
    const struct tw_process_change change = {
        .kind = TW_PROCESS_MAPPED,
        .pid = sequence->pid,
        .mapping = {.start = number_in(encoded, TW_RAW_MAPPING_START),
                    .end = number_in(encoded, TW_RAW_MAPPING_END),
                    .file_offset = number_in(encoded, TW_RAW_MAPPING_FILE_OFFSET),
                    .device = number_in(encoded, TW_RAW_MAPPING_DEVICE),
                    .inode = number_in(encoded, TW_RAW_MAPPING_INODE),
                    .path = path}};
    if (given.size >= sizeof path || change.mapping.start >= change.mapping.end)
        return false;
    snprintf(path, sizeof path, "%.*s", TW_SPAN_FORMAT(given));
    const bool is_doubted =
        geteuid() == 0 && sequence->uid != 0 && !is_really_mapped(sequence->pid, &change.mapping);
    if (is_doubted) {
        setfsgid(NOBODY);
        setfsuid(sequence->uid);
    }
    tw_unwinder_note_process(resolver->unwinder, &change);
    if (is_doubted) {
        setfsuid(0);
        setfsgid(getegid());
    }
    return true;
}

static int32_t host_tid(struct tw_resolver *resolver, const struct sequence *sequence, uint64_t tid,
                        bool may_be_new) {
    return sequence->is_nested
               ? tw_host_tids_find(&resolver->tids, sequence->pid, (int32_t)tid, may_be_new)
               : (int32_t)tid;
}

static bool take_thread(struct tw_resolver *resolver, struct sequence *sequence,
                        struct tw_span encoded) {
    const uint64_t tid = number_in(encoded, TW_RAW_THREAD_TID);
    if (tid == 0 || tid > TW_MAX_TID)
        return false;
    /* This much can be told even of a process that has gone. */
    if (number_in(encoded, TW_RAW_THREAD_IS_MAIN)) {
        sequence->is_nested = (int32_t)tid != sequence->pid ||
                              (sequence->is_nested && tw_inner_pid(sequence->pid) == (int32_t)tid);
        tw_host_tids_set(&resolver->tids, sequence->pid, (int32_t)tid, sequence->pid);
    }
    const size_t thread = tw_wire_begin(&resolver->tree, TREE_THREAD);
    tw_wire_put_varint(&resolver->tree, THREAD_TID,
                       (uint32_t)host_tid(resolver, sequence, tid, true));
    tw_wire_put_bytes(&resolver->tree, THREAD_NAME, name_in(encoded, TW_RAW_THREAD_NAME));
    tw_wire_put_varint(&resolver->tree, THREAD_PID, (uint32_t)sequence->pid);
    tw_wire_end(&resolver->tree, thread);
    return true;
}

static bool take_sample(struct tw_resolver *resolver, struct sequence *sequence, uint64_t boot_ns,
                        struct tw_span encoded) {
    const uint64_t tid = number_in(encoded, TW_RAW_SAMPLE_TID);
    const uint64_t cpu = number_in(encoded, TW_RAW_SAMPLE_CPU);
    struct tw_sample sample = {
        .boot_ns = boot_ns,
        .pid = sequence->pid,
        .cpu = cpu < MAX_CPUS ? (uint32_t)cpu : 0,
        .weight = number_in(encoded, TW_RAW_SAMPLE_WEIGHT),
        .stack = {.registers = tw_wire_find(encoded, TW_RAW_SAMPLE_REGISTERS).bytes,
                  .stack = tw_wire_find(encoded, TW_RAW_SAMPLE_STACK).bytes}};
    if (tid == 0 || tid > TW_MAX_TID || sample.stack.stack.size > TW_RAW_MAX_STACK_BYTES)
        return false;
    sample.tid = host_tid(resolver, sequence, tid, false);
    const struct tw_stack stack = tw_unwinder_unwind(resolver->unwinder, sample.pid, &sample.stack);
    tw_resolve_notices_add_stack(&resolver->notices, &stack);
    tw_pen_write_sample(&sequence->pen, &sample, &stack);
    return true;
}

/* ---- Packets ---- */

static void write_names(struct tw_resolver *resolver, const struct sequence *sequence,
                        uint64_t boot_ns) {
    struct tw_bytes *out = resolver->records;
    out->failed |= resolver->tree.failed;
    if (resolver->tree.size == 0)
        return;
    const size_t record = tw_wire_begin(out, TW_TRACE_PACKET);
    tw_wire_put_varint(out, TW_PACKET_TIMESTAMP, boot_ns);
    tw_wire_put_bytes(out, TW_PACKET_PROCESS_TREE, tw_bytes_span(&resolver->tree));
    tw_bytes_append(out, sequence->file.stamp.data, sequence->file.stamp.size);
    tw_wire_end(out, record);
    tw_bytes_clear(&resolver->tree);
}

static void write_all_but_raw(struct tw_bytes *out, struct tw_span packet) {
    const size_t record = tw_wire_begin(out, TW_TRACE_PACKET);
    struct tw_wire_reader reader = tw_wire_reader_of(packet);
    const uint8_t *start = reader.at;
    for (struct tw_wire_field field; tw_wire_next(&reader, &field); start = reader.at)
        if (field.number != TW_PACKET_RAW_SAMPLES)
            tw_bytes_append(out, start, (size_t)(reader.at - start));
    tw_wire_end(out, record);
}

static void take_parts(struct tw_resolver *resolver, struct sequence *sequence,
                       const struct envelope *envelope) {
    struct tw_resolve_notices *notices = &resolver->notices;
    struct tw_span sample = {0};
    struct tw_sample_loss loss = {.boot_ns = envelope->boot_ns, .place = TW_LOST_IN_AGENT};
    struct tw_wire_reader reader = tw_wire_reader_of(envelope->raw);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == TW_RAW_MAPPING)
            notices->n_malformed += !take_mapping(resolver, sequence, field.bytes);
        else if (field.number == TW_RAW_THREAD)
            notices->n_malformed += !take_thread(resolver, sequence, field.bytes);
        else if (field.number == TW_RAW_SAMPLE)
            sample = field.bytes;
        else if (field.number == TW_RAW_LOST_SAMPLES)
            loss.count = TW_MIN(field.value, UINT32_MAX);
    }
    notices->n_malformed += reader.is_malformed;
    write_names(resolver, sequence, envelope->boot_ns);

    resolver->dictionary_bytes -= sequence->pen.dictionary.size_bytes;
    if (sample.data)
        notices->n_malformed += !take_sample(resolver, sequence, envelope->boot_ns, sample);
    if (loss.count > 0)
        tw_pen_write_loss(&sequence->pen, &loss);
    notices->n_lost += loss.count;
    resolver->dictionary_bytes += sequence->pen.dictionary.size_bytes;
    trim_dictionaries(resolver);
}

static bool open_envelope(struct tw_span packet, struct envelope *envelope) {
    *envelope = (struct envelope){.uid = NOBODY};
    struct tw_wire_reader reader = tw_wire_reader_of(packet);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        switch (field.number) {
        case TW_PACKET_TIMESTAMP:
            envelope->boot_ns = field.value;
            break;
        case TW_PACKET_SEQUENCE_ID:
            envelope->sequence_id = (uint32_t)field.value;
            break;
        case TW_PACKET_TRUSTED_PID:
            envelope->pid = (int32_t)field.value;
            break;
        case TW_PACKET_TRUSTED_UID:
            envelope->uid = (uid_t)field.value;
            break;
        case TW_PACKET_MACHINE_ID:
            envelope->is_remote = field.value != 0;
            break;
        case TW_PACKET_SEQUENCE_FLAGS:
            envelope->clears_state |= (field.value & TW_SEQUENCE_STATE_CLEARED) != 0;
            break;
        case TW_PACKET_RAW_SAMPLES:
            envelope->raw = field.bytes;
            break;
        case TW_PACKET_DEFLATED_PACKETS:
        case TW_PACKET_ZSTD_PACKETS:
            envelope->is_compressed = true;
            break;
        default:
            envelope->has_more = true;
        }
    }
    return !reader.is_malformed;
}

bool tw_resolver_take(struct tw_resolver *resolver, struct tw_span packet) {
    struct envelope envelope;
    if (!open_envelope(packet, &envelope))
        return false;
    resolver->notices.n_compressed += envelope.is_compressed;
    if (envelope.is_remote) {
        resolver->notices.n_remote += envelope.raw.data != NULL;
        return false;
    }
    struct sequence *sequence;
    HASH_FIND(hh, resolver->sequences, &envelope.sequence_id, sizeof envelope.sequence_id,
              sequence);
    /* Whatever else is on the sequence may make a reader drop what we have interned. */
    if (sequence && (envelope.has_more || envelope.clears_state))
        sequence->file.has_state = false;
    if (!envelope.raw.data)
        return false;
    if (envelope.pid <= 0) {
        resolver->notices.n_malformed++;
        return true;
    }
    sequence = use_sequence(resolver, sequence, &envelope);
    if (!sequence) {
        resolver->records->failed = true;
        return false;
    }
    const struct tw_span description = tw_wire_find(envelope.raw, TW_RAW_DESCRIPTION).bytes;
    if (description.data)
        describe(resolver, sequence, description);
    if (sequence->is_newer) {
        resolver->notices.n_newer++;
        return false;
    }
    if (envelope.has_more)
        write_all_but_raw(resolver->records, packet);
    take_parts(resolver, sequence, &envelope);
    return true;
}

struct tw_resolver *tw_resolver_new(struct tw_text_list debug_folders, struct tw_bytes *records) {
    struct tw_resolver *resolver = calloc(1, sizeof *resolver);
    if (!resolver)
        return NULL;
    resolver->records = records;
    resolver->plan.debug_folders = debug_folders;
    resolver->unwinder = tw_unwinder_new(&resolver->plan);
    if (resolver->unwinder)
        return resolver;
    free(resolver);
    return NULL;
}

void tw_resolver_free(struct tw_resolver *resolver) {
    if (!resolver)
        return;
    struct sequence *sequence, *next;
    HASH_ITER(hh, resolver->sequences, sequence, next) {
        forget(resolver, sequence);
    }
    tw_unwinder_free(resolver->unwinder);
    tw_host_tids_deinit(&resolver->tids);
    tw_bytes_deinit(&resolver->tree);
    free(resolver);
}

void tw_resolver_print_notices(struct tw_resolver *resolver) {
    resolver->notices.n_stand_ins = resolver->tids.n_stand_ins;
    tw_resolve_notices_print(&resolver->notices);
}
