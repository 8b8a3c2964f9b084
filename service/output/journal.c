#include "service/output/journal.h"

#include <utlist.h>

#include "common/base/clock.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "service/output/machine.h"

struct tw_note {
    struct tw_note *prev, *next;
    enum tw_note_kind kind;
    size_t size;
    uint8_t record[];
};

static const uint32_t max_notes[TW_N_NOTE_KINDS] = {
    [TW_NOTE_FIRST_CLOCKS] = 1, [TW_NOTE_CLOCKS] = 16, [TW_NOTE_TRIGGER] = 1024,
    [TW_NOTE_LIFECYCLE] = 512,  [TW_NOTE_FLUSH] = 128, [TW_NOTE_OTHER_SESSION] = 4096,
};

static const uint8_t sync_marker[] = {0x82, 0x47, 0x7a, 0x76, 0xb2, 0x8d, 0x42, 0xba,
                                      0x81, 0xdc, 0x33, 0x32, 0x6d, 0x57, 0xa0, 0x79};

void tw_put_service_packet(struct tw_bytes *out, uint64_t boot_ns, uint32_t field,
                           struct tw_span payload) {
    const size_t packet = tw_wire_begin(out, TW_TRACE_PACKET);
    tw_wire_put_varint(out, TW_PACKET_TRUSTED_UID, (uint64_t)(int64_t)(int32_t)geteuid());
    tw_wire_put_varint(out, TW_PACKET_SEQUENCE_ID, TW_SERVICE_SEQUENCE_ID);
    if (boot_ns != 0)
        tw_wire_put_varint(out, TW_PACKET_TIMESTAMP, boot_ns);
    if (field != TW_PACKET_SYNC_MARKER)
        tw_wire_put_varint(out, TW_PACKET_TIMESTAMP_CLOCK_ID, TW_CLOCK_BOOTTIME);
    tw_wire_put_bytes(out, field, payload);
    tw_wire_end(out, packet);
}

void tw_put_service_message(struct tw_bytes *out, uint64_t boot_ns, uint32_t field,
                            struct tw_message payload) {
    TW_AUTO_BYTES struct tw_bytes encoded = {0};
    tw_message_encode(&encoded, payload);
    out->failed |= encoded.failed;
    tw_put_service_packet(out, boot_ns, field, tw_bytes_span(&encoded));
}

static void remove_note(struct tw_journal *journal, struct tw_note *note) {
    DL_DELETE(journal->notes, note);
    journal->n_notes[note->kind]--;
    free(note);
}

static void add_record(struct tw_journal *journal, enum tw_note_kind kind, struct tw_span record) {
    struct tw_note *note = malloc(sizeof *note + record.size);
    if (!note)
        return;
    *note = (struct tw_note){.kind = kind, .size = record.size};
    memcpy(note->record, record.data, record.size);
    DL_APPEND(journal->notes, note);
    if (++journal->n_notes[kind] > max_notes[kind]) {
        LL_SEARCH_SCALAR(journal->notes, note, kind, kind);
        if (note)
            remove_note(journal, note);
    }
}

static void add_message(struct tw_journal *journal, enum tw_note_kind kind, uint64_t boot_ns,
                        uint32_t field, struct tw_message payload) {
    TW_AUTO_BYTES struct tw_bytes record = {0};
    tw_put_service_message(&record, boot_ns, field, payload);
    if (!record.failed)
        add_record(journal, kind, tw_bytes_span(&record));
}

void tw_journal_deinit(struct tw_journal *journal) {
    while (journal->notes)
        remove_note(journal, journal->notes);
    tw_journal_release(journal);
    tw_roster_deinit(&journal->roster);
}

void tw_journal_fork(struct tw_journal *journal, struct tw_journal *original) {
    tw_roster_fork(&journal->roster, &original->roster);
    journal->last_clocks = original->last_clocks;
    journal->is_marker_due = true;
    struct tw_note *note, *following;
    DL_FOREACH_SAFE(original->notes, note, following) {
        add_record(journal, note->kind, tw_span_of(note->record, note->size));
        if (note->kind == TW_NOTE_TRIGGER)
            remove_note(original, note);
    }
}

void tw_journal_note_clocks(struct tw_journal *journal) {
    if (journal->switches.disable_clock_snapshotting)
        return;
    perfetto_ClockSnapshot clocks = tw_machine_clocks();
    const bool is_first = journal->last_clocks.clocks_count == 0;
    if (journal->n_notes[TW_NOTE_CLOCKS] > 0 && !tw_clocks_drifted(&journal->last_clocks, &clocks))
        return;
    const uint32_t primary = journal->switches.primary_trace_clock;
    TW_SET(clocks, primary_trace_clock, primary ? primary : TW_CLOCK_BOOTTIME);
    journal->last_clocks = clocks;
    add_message(journal, is_first ? TW_NOTE_FIRST_CLOCKS : TW_NOTE_CLOCKS, 0,
                TW_PACKET_CLOCK_SNAPSHOT, TW_MESSAGE(perfetto_ClockSnapshot, &clocks));
}

void tw_journal_repeat_clocks(struct tw_journal *journal) {
    tw_roster_repeat(&journal->roster);
    journal->is_marker_due = true;
    if (journal->last_clocks.clocks_count > 0 && journal->n_notes[TW_NOTE_FIRST_CLOCKS] == 0)
        add_message(journal, TW_NOTE_FIRST_CLOCKS, 0, TW_PACKET_CLOCK_SNAPSHOT,
                    TW_MESSAGE(perfetto_ClockSnapshot, &journal->last_clocks));
}

struct tw_span tw_journal_first_record(const struct tw_journal *journal) {
    const struct tw_note *note;
    LL_SEARCH_SCALAR(journal->notes, note, kind, TW_NOTE_FIRST_CLOCKS);
    return note ? tw_span_of(note->record, note->size) : (struct tw_span){0};
}

/* The fields of a saved journal, and the kind of note that each holds. */
enum {
    SAVED_LAST_CLOCKS = 1,
    SAVED_FIRST_NOTE = 2,
    SAVED_MACHINE = 32
};
static const enum tw_note_kind saved_kinds[] = {TW_NOTE_FIRST_CLOCKS, TW_NOTE_CLOCKS,
                                                TW_NOTE_TRIGGER, TW_NOTE_LIFECYCLE};

static void save_notes(const struct tw_journal *journal, struct tw_bytes *out) {
    for (const struct tw_note *note = journal->notes; note; note = note->next)
        for (uint32_t i = 0; i < TW_COUNT(saved_kinds); i++)
            if (note->kind == saved_kinds[i])
                tw_wire_put_bytes(out, SAVED_FIRST_NOTE + i, tw_span_of(note->record, note->size));
}

void tw_journal_save(const struct tw_journal *journal, struct tw_bytes *out) {
    tw_message_encode_field(out, SAVED_LAST_CLOCKS,
                            TW_MESSAGE(perfetto_ClockSnapshot, &journal->last_clocks));
    if (!journal->held.failed)
        tw_bytes_append(out, journal->held.data, journal->held.size);
    save_notes(journal, out);
    tw_roster_save(&journal->roster, SAVED_MACHINE, out);
}

void tw_journal_hold(struct tw_journal *journal) {
    tw_bytes_clear(&journal->held);
    save_notes(journal, &journal->held);
}

void tw_journal_release(struct tw_journal *journal) {
    tw_bytes_deinit(&journal->held);
}

void tw_journal_restore(struct tw_journal *journal, struct tw_span saved, bool was_read,
                        bool is_from_other_boot) {
    struct tw_wire_reader reader = tw_wire_reader_of(saved);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);) {
        if (field.number == SAVED_LAST_CLOCKS)
            tw_message_decode(TW_MESSAGE(perfetto_ClockSnapshot, &journal->last_clocks),
                              field.bytes);
        else if (field.number == SAVED_MACHINE)
            tw_roster_restore(&journal->roster, field.bytes, was_read);
        else if (!was_read && field.number - SAVED_FIRST_NOTE < TW_COUNT(saved_kinds))
            add_record(journal, saved_kinds[field.number - SAVED_FIRST_NOTE], field.bytes);
    }
    journal->switches.disable_clock_snapshotting |= is_from_other_boot;
    journal->switches.disable_service_events |= is_from_other_boot;
}

void tw_journal_note_event(struct tw_journal *journal, const perfetto_ServiceEvent *event) {
    const bool is_flush = event->flush_started || event->all_data_sources_flushed ||
                          event->has_last_flush_slow_data_sources || event->clone_started ||
                          event->has_buffer_cloned;
    if (!journal->switches.disable_service_events)
        add_message(journal, is_flush ? TW_NOTE_FLUSH : TW_NOTE_LIFECYCLE,
                    tw_clock_ns(CLOCK_BOOTTIME), TW_PACKET_SERVICE_EVENT,
                    TW_MESSAGE(perfetto_ServiceEvent, event));
}

void tw_journal_note_trigger(struct tw_journal *journal, uint32_t field, uint64_t boot_ns,
                             const perfetto_Trigger *trigger) {
    if (!journal->switches.disable_trace_config)
        add_message(journal, TW_NOTE_TRIGGER, boot_ns, field,
                    TW_MESSAGE(perfetto_Trigger, trigger));
}

void tw_journal_note_session(struct tw_journal *journal,
                             const perfetto_ConcurrentSessionEvent *event) {
    if (journal->switches.enable_concurrent_session_events)
        add_message(journal, TW_NOTE_OTHER_SESSION, tw_clock_ns(CLOCK_BOOTTIME),
                    TW_PACKET_CONCURRENT_SESSION,
                    TW_MESSAGE(perfetto_ConcurrentSessionEvent, event));
}

static void read_notes(struct tw_journal *journal, enum tw_note_kind last_kind,
                       struct tw_bytes *out) {
    struct tw_note *note, *following;
    DL_FOREACH_SAFE(journal->notes, note, following) {
        if (note->kind <= last_kind) {
            tw_bytes_append(out, note->record, note->size);
            remove_note(journal, note);
        }
    }
}

void tw_journal_read_clocks(struct tw_journal *journal, struct tw_bytes *out) {
    read_notes(journal, TW_NOTE_CLOCKS, out);
    if (journal->is_marker_due)
        tw_put_service_packet(out, 0, TW_PACKET_SYNC_MARKER,
                              tw_span_of(sync_marker, sizeof sync_marker));
    journal->is_marker_due = false;
}

void tw_journal_read_rest(struct tw_journal *journal, struct tw_bytes *out) {
    read_notes(journal, TW_N_NOTE_KINDS, out);
    tw_roster_read(&journal->roster, !journal->switches.disable_system_info, out);
}
