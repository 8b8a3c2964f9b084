/* The service's own packets about one session, from when they happen until they are read.
 *
 * They are kept outside the buffers, so no ring overwrites them. Each kind has a bound instead,
 * past which its oldest goes. */
#pragma once

#include "common/wire/message.h"
#include "proto/perfetto/config/trace_config.pb.h"
#include "proto/perfetto/service_packets.pb.h"
#include "service/relay/roster.h"

enum tw_note_kind {
    TW_NOTE_FIRST_CLOCKS,
    TW_NOTE_CLOCKS,
    TW_NOTE_TRIGGER,
    TW_NOTE_LIFECYCLE,
    TW_NOTE_FLUSH,
    TW_NOTE_OTHER_SESSION,
    TW_N_NOTE_KINDS,
};

struct tw_journal {
    perfetto_TraceConfig_BuiltinDataSource switches;
    struct tw_note *notes; /* in order of time */
    uint32_t n_notes[TW_N_NOTE_KINDS];
    perfetto_ClockSnapshot last_clocks;
    bool is_marker_due;
    struct tw_bytes held; /* notes in their saved form, which have been read but are not yet safe */
    struct tw_roster roster;
};

void tw_journal_deinit(struct tw_journal *journal);

/* For a clone: copies what is unread, and takes the triggers away from the original. */
void tw_journal_fork(struct tw_journal *journal, struct tw_journal *original);

/* Notes the clocks, unless a snapshot is waiting that says the same. */
void tw_journal_note_clocks(struct tw_journal *journal);

/* Notes again the clocks that were noted last, for the start of another file. */
void tw_journal_repeat_clocks(struct tw_journal *journal);

/* The record with which the trace will begin, if nothing has been read. It is like no other's. */
struct tw_span tw_journal_first_record(const struct tw_journal *journal);

/* Appends what is worth keeping through a crash, for the second function. A journal from another
 * boot notes no more, since its clocks have gone. */
void tw_journal_save(const struct tw_journal *journal, struct tw_bytes *out);

void tw_journal_restore(struct tw_journal *journal, struct tw_span saved, bool was_read,
                        bool is_from_other_boot);

/* Before a trace's first read: what is unread is saved with the journal until it is released, since
 * a crash until then starts the trace again. */
void tw_journal_hold(struct tw_journal *journal);

void tw_journal_release(struct tw_journal *journal);

void tw_journal_note_event(struct tw_journal *journal, const perfetto_ServiceEvent *event);

/* Notes the event that is this one flag: TW_JOURNAL_FLAG(journal, tracing_started). */
#define TW_JOURNAL_FLAG(journal, flag)                                                             \
    tw_journal_note_event(journal, &(perfetto_ServiceEvent){.has_##flag = true, .flag = true})

/* `field` is TW_PACKET_TRIGGER or TW_PACKET_CLONE_TRIGGER. */
void tw_journal_note_trigger(struct tw_journal *journal, uint32_t field, uint64_t boot_ns,
                             const perfetto_Trigger *trigger);

void tw_journal_note_session(struct tw_journal *journal,
                             const perfetto_ConcurrentSessionEvent *event);

/* These move notes into `out`. The clocks come first, since all else is timed by them. */
void tw_journal_read_clocks(struct tw_journal *journal, struct tw_bytes *out);

void tw_journal_read_rest(struct tw_journal *journal, struct tw_bytes *out);

/* Appends a record on the service's sequence. A `boot_ns` of 0 gives it no timestamp. */
void tw_put_service_packet(struct tw_bytes *out, uint64_t boot_ns, uint32_t field,
                           struct tw_span payload);

void tw_put_service_message(struct tw_bytes *out, uint64_t boot_ns, uint32_t field,
                            struct tw_message payload);
