#include "consumer/merge/merge.h"

#include <inttypes.h>

#include "common/text/text.h"
#include "common/wire/alignment_fields.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "consumer/merge/flows.h"
#include "consumer/merge/machines.h"
#include "consumer/trace/reader.h"
#include "consumer/trace/scratch/scratch.h"

enum {
    BATCH_BYTES = 256 * 1024
};

struct tw_merge {
    FILE *out;
    int write_code;
    struct tw_bytes batch; /* whole records that are not yet written */
    struct tw_merge_machines machines;
    struct tw_flows flows;
    uint32_t last_sequence_id;
};

struct sequence {
    struct tw_id_entry entry; /* the machine and id that it has in the input */
    struct tw_surveyed_machine *machine;
    uint32_t id;
    uint32_t default_clock;
};

/* One input on its way through. */
struct copy {
    struct tw_merge *merge;
    struct tw_survey survey;
    struct tw_id_map sequences;
    /* If it has flows, what is written is also read, for their names and times. */
    struct tw_trace trace;
    struct tw_trace_reader *reader;
    bool has_lost_flows;
};

struct envelope {
    uint64_t timestamp;
    struct tw_id sequence;
    struct tw_span defaults;
    uint32_t clock;
    bool has_timestamp;
    bool clears_state;
    bool is_left_out;
};

static bool read_envelope(struct envelope *envelope, struct tw_span packet) {
    struct tw_wire_reader fields = tw_wire_reader_of(packet);
    for (struct tw_wire_field field; tw_wire_next(&fields, &field);) {
        switch (field.number) {
        case TW_PACKET_TIMESTAMP:
            envelope->has_timestamp = true;
            envelope->timestamp = field.value;
            break;
        case TW_PACKET_TIMESTAMP_CLOCK_ID:
            envelope->clock = (uint32_t)field.value;
            break;
        case TW_PACKET_MACHINE_ID:
            envelope->sequence.scope = (uint32_t)field.value;
            break;
        case TW_PACKET_SEQUENCE_ID:
            envelope->sequence.number = (uint32_t)field.value;
            break;
        case TW_PACKET_SEQUENCE_FLAGS:
            envelope->clears_state |= (field.value & TW_SEQUENCE_STATE_CLEARED) != 0;
            break;
        case TW_PACKET_STATE_CLEARED:
            envelope->clears_state |= field.value != 0;
            break;
        case TW_PACKET_DEFAULTS:
            envelope->defaults = field.bytes;
            break;
        /* The machine's introduction has replaced these. */
        case TW_PACKET_SYSTEM_INFO:
        case TW_PACKET_REMOTE_CLOCK_SYNC:
        case TW_PACKET_ALIGNMENT:
        /* And these are made anew at the end. */
        case TW_PACKET_FLOW_MARKER:
        /* These speak for a whole file. By one service's events a reader would discard what other
         * machines recorded earlier. */
        case TW_PACKET_SERVICE_EVENT:
        case TW_PACKET_TRACE_UUID:
        case TW_PACKET_PROVENANCE:
            envelope->is_left_out = true;
            break;
        default:
            break;
        }
    }
    return !fields.is_malformed;
}

static struct sequence *obtain_sequence(struct copy *copy, struct tw_id id) {
    struct sequence *sequence = tw_id_map_obtain(&copy->sequences, id, sizeof *sequence);
    if (sequence && !sequence->machine) {
        sequence->machine = tw_id_map_find(&copy->survey.machines, (struct tw_id){0, id.scope});
        sequence->id = id.number ? ++copy->merge->last_sequence_id : 0;
    }
    return sequence;
}

static void put_time(struct tw_bytes *out, const struct copy *copy, const struct sequence *sequence,
                     const struct envelope *envelope) {
    uint32_t stated = envelope->clock;
    if (!stated && !sequence->default_clock && copy->survey.trace_clock != TW_CLOCK_BOOTTIME)
        stated = copy->survey.trace_clock;
    const uint32_t clock = stated ? stated : sequence->default_clock;
    const bool is_boot_time = clock == 0 || clock == TW_CLOCK_BOOTTIME;
    tw_wire_put_varint(out, TW_PACKET_TIMESTAMP,
                       envelope->timestamp +
                           (is_boot_time ? sequence->machine->rewrite.shift_ns : 0));
    if (stated)
        tw_wire_put_varint(out, TW_PACKET_TIMESTAMP_CLOCK_ID, stated);
}

static int write_batch(struct tw_merge *merge) {
    if (merge->batch.failed)
        return -ENOMEM;
    if (merge->batch.size > 0 && fwrite(merge->batch.data, merge->batch.size, 1, merge->out) != 1)
        merge->write_code = errno ? -errno : -EIO;
    tw_bytes_clear(&merge->batch);
    return merge->write_code;
}

static int write_if_full(struct tw_merge *merge) {
    return merge->batch.size >= BATCH_BYTES || merge->batch.failed ? write_batch(merge) : 0;
}

static int write_rest(struct tw_merge *merge, struct tw_error *error) {
    const int rc = write_batch(merge);
    if (merge->write_code < 0)
        return tw_error_set(error, rc, "cannot write the merged trace: %s; give it another place",
                            strerror(-rc));
    return rc < 0 ? tw_error_no_memory(error) : 0;
}

static int note_flows(void *context, const struct tw_trace_event *event) {
    struct copy *copy = context;
    const int rc = tw_flows_note(&copy->merge->flows, event);
    copy->has_lost_flows = rc < 0;
    return rc;
}

static int copy_packet(void *context, struct tw_span packet) {
    struct copy *copy = context;
    struct envelope envelope = {0};
    if (!read_envelope(&envelope, packet))
        return -EBADMSG;
    if (envelope.is_left_out)
        return 0;
    struct sequence *sequence = obtain_sequence(copy, envelope.sequence);
    if (!sequence)
        return -ENOMEM;
    if (!sequence->machine) /* the file has changed since the survey */
        return -EBADMSG;
    if (envelope.clears_state || envelope.defaults.data)
        sequence->default_clock =
            (uint32_t)tw_wire_find(envelope.defaults, TW_DEFAULTS_CLOCK_ID).value;

    struct tw_merged_machine *machine = &copy->merge->machines.items[sequence->machine->index];
    struct tw_bytes *out = &copy->merge->batch;
    const size_t size_before = out->size;
    const size_t begun = tw_wire_begin(out, TW_TRACE_PACKET);
    if (envelope.has_timestamp)
        put_time(out, copy, sequence, &envelope);
    if (sequence->id)
        tw_wire_put_varint(out, TW_PACKET_SEQUENCE_ID, sequence->id);
    tw_wire_put_varint(out, TW_PACKET_MACHINE_ID, machine->id);
    if (!tw_rewrite_packet(&sequence->machine->rewrite, packet, out)) {
        out->size = size_before;
        return -EBADMSG;
    }
    const int rc =
        copy->reader && !out->failed
            ? tw_trace_reader_add(copy->reader, tw_span_of(out->data + begun, out->size - begun))
            : 0;
    tw_wire_end(out, begun);
    machine->n_packets++;
    return rc < 0 && rc != -EBADMSG ? rc : write_if_full(copy->merge);
}

static void copy_deinit(struct copy *copy) {
    tw_trace_reader_free(copy->reader);
    tw_trace_deinit(&copy->trace);
    tw_survey_deinit(&copy->survey);
    tw_id_map_deinit(&copy->sequences);
}

static int check_versions(const struct tw_survey *survey, const char *shown,
                          struct tw_error *error) {
    TW_ID_MAP_FOREACH(const struct tw_surveyed_machine, found, &survey->machines) {
        const uint64_t version =
            tw_wire_find(tw_bytes_span(&found->alignment), TW_ALIGNMENT_VERSION).value;
        if (version > TW_ALIGNMENT_CURRENT)
            return tw_error_set(error, -EBADMSG,
                                "%s describes its clocks in format %" PRIu64
                                ", and this tracewire knows only %d; merge with a later one",
                                shown, version, TW_ALIGNMENT_CURRENT);
    }
    return 0;
}

static int add_file(struct tw_merge *merge, const struct tw_merge_input *input, int fd, off_t start,
                    struct tw_trace_flaws *flaws, struct tw_error *error) {
    const struct tw_printable shown = tw_printable(tw_span_of_text(input->label));
    TW_AUTO(copy_deinit) struct copy copy = {.merge = merge};
    const struct tw_trace_visitor visitor = {.context = &copy, .on_event = note_flows};
    int rc = tw_survey_read(&copy.survey, fd, input->label, error);
    if (rc < 0 || (rc = check_versions(&copy.survey, shown.text, error)) < 0)
        return rc;
    if (lseek(fd, start, SEEK_SET) < 0)
        return tw_error_set(error, -errno, "cannot read %s again: %s", shown.text, strerror(errno));
    if (copy.survey.has_flows && !input->omits_markers &&
        !(copy.reader = tw_trace_reader_new(&copy.trace, &visitor)))
        return tw_error_no_memory(error);
    if (tw_merge_machines_admit(&merge->machines, &copy.survey, input) < 0)
        return tw_error_no_memory(error);
    TW_ID_MAP_FOREACH(const struct tw_surveyed_machine, found, &copy.survey.machines)
        tw_merge_machine_introduce(&merge->machines.items[found->index],
                                   tw_bytes_span(&found->system_info), &merge->batch);

    rc = tw_records_read_unpacked(fd, input->label, copy_packet, &copy, flaws, error);
    if (copy.has_lost_flows)
        return tw_flows_explain(&merge->flows, error);
    /* The survey found packets, so -EBADMSG here means only that all of them are damaged inside. */
    return rc < 0 && rc != -EBADMSG && merge->write_code == 0 ? rc : write_rest(merge, error);
}

int tw_merge_add(struct tw_merge *merge, const struct tw_merge_input *input,
                 struct tw_trace_flaws *flaws, struct tw_error *error) {
    const off_t start = lseek(input->fd, 0, SEEK_CUR);
    if (start >= 0)
        return add_file(merge, input, input->fd, start, flaws, error);
    TW_AUTO_CLOSE int fd = tw_scratch_copy(input->fd, input->label, error);
    if (fd < 0)
        return fd;
    return add_file(merge, input, fd, 0, flaws, error);
}

int tw_merge_finish(struct tw_merge *merge, struct tw_error *error) {
    const uint32_t sequence = ++merge->last_sequence_id;
    TW_AUTO_BYTES struct tw_bytes marker = {0};
    int64_t id;
    while ((id = tw_flows_put_marker(&merge->flows, sequence, &marker)) > 0) {
        struct tw_merged_machine *machine = &merge->machines.items[id - 1];
        if (machine->n_flow_markers++ == 0)
            tw_flows_put_track(machine->id, machine->name, sequence, &merge->batch);
        tw_bytes_append(&merge->batch, marker.data, marker.size);
        merge->batch.failed |= marker.failed;
        tw_bytes_clear(&marker);
        if (write_if_full(merge) < 0)
            break;
    }
    return id < 0 ? tw_flows_explain(&merge->flows, error) : write_rest(merge, error);
}

struct tw_merge *tw_merge_new(FILE *out) {
    struct tw_merge *merge = calloc(1, sizeof *merge);
    if (merge)
        *merge = (struct tw_merge){.out = out, .last_sequence_id = TW_SERVICE_SEQUENCE_ID};
    return merge;
}

void tw_merge_drop(struct tw_merge **slot) {
    if (!*slot)
        return;
    tw_bytes_deinit(&(*slot)->batch);
    tw_flows_deinit(&(*slot)->flows);
    tw_merge_machines_deinit(&(*slot)->machines);
    free(*slot);
    *slot = NULL;
}

const struct tw_merged_machine *tw_merge_borrow_machines(const struct tw_merge *merge,
                                                         size_t *count) {
    *count = merge->machines.count;
    return merge->machines.items;
}
