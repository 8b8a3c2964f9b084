#include "service/relay/roster.h"

#include <stdio.h>

#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"

/* The fields of a saved machine. */
enum {
    SAVED_ID = 1,
    SAVED_NAME = 2,
    SAVED_SYSTEM_INFO = 3,
    SAVED_ROUND = 4
};

static size_t count_of(const struct tw_roster *roster) {
    return roster->entries.size / sizeof(struct tw_roster_entry);
}

static struct tw_roster_entry *entry_at(const struct tw_roster *roster, size_t index) {
    return (struct tw_roster_entry *)(void *)roster->entries.data + index;
}

void tw_roster_deinit(struct tw_roster *roster) {
    tw_bytes_deinit(&roster->entries);
}

struct tw_roster_entry *tw_roster_find(const struct tw_roster *roster, uint32_t machine_id) {
    for (size_t i = 0; i < count_of(roster); i++)
        if (entry_at(roster, i)->facts.id == machine_id)
            return entry_at(roster, i);
    return NULL;
}

struct tw_roster_entry *tw_roster_add(struct tw_roster *roster,
                                      const struct tw_machine_facts *facts) {
    const size_t index = count_of(roster);
    if (index == TW_MAX_MACHINES_PER_SESSION)
        return NULL;
    const struct tw_roster_entry entry = {.facts = *facts};
    tw_bytes_append(&roster->entries, &entry, sizeof entry);
    return count_of(roster) > index ? entry_at(roster, index) : NULL;
}

void tw_roster_repeat(struct tw_roster *roster) {
    for (size_t i = 0; i < count_of(roster); i++)
        entry_at(roster, i)->has_system_info = entry_at(roster, i)->has_clocks = false;
}

void tw_roster_fork(struct tw_roster *roster, const struct tw_roster *original) {
    for (size_t i = 0; i < count_of(original); i++)
        tw_roster_add(roster, &entry_at(original, i)->facts);
}

/* Opens a packet that the service writes on a machine's behalf. */
static size_t begin_packet(struct tw_bytes *out, uint32_t machine_id) {
    const size_t packet = tw_wire_begin(out, TW_TRACE_PACKET);
    tw_wire_put_varint(out, TW_PACKET_TRUSTED_UID, (uint64_t)(int64_t)(int32_t)geteuid());
    tw_wire_put_varint(out, TW_PACKET_MACHINE_ID, machine_id);
    return packet;
}

static void put_system_info(const struct tw_machine_facts *facts, struct tw_bytes *out) {
    const size_t packet = begin_packet(out, facts->id);
    tw_wire_put_varint(out, TW_PACKET_SEQUENCE_ID, TW_SERVICE_SEQUENCE_ID);
    const size_t info = tw_wire_begin(out, TW_PACKET_SYSTEM_INFO);
    tw_bytes_append(out, facts->system_info, facts->system_info_size);
    tw_wire_put_bytes(out, perfetto_SystemInfo_machine_name_tag, tw_span_of_text(facts->name));
    tw_wire_end(out, info);
    tw_wire_end(out, packet);
}

static void put_round(const struct tw_clock_round *round, uint32_t field, struct tw_bytes *out) {
    const size_t begun = tw_wire_begin(out, field);
    tw_round_encode(round, out);
    tw_wire_end(out, begun);
}

void tw_roster_read(struct tw_roster *roster, bool wants_system_info, struct tw_bytes *out) {
    for (size_t i = 0; i < count_of(roster); i++) {
        struct tw_roster_entry *entry = entry_at(roster, i);
        if (!entry->has_clocks && tw_round_is_usable(&entry->facts.round)) {
            const size_t packet = begin_packet(out, entry->facts.id);
            put_round(&entry->facts.round, TW_PACKET_REMOTE_CLOCK_SYNC, out);
            tw_wire_end(out, packet);
            entry->has_clocks = true;
        }
        if (!entry->has_system_info && wants_system_info)
            put_system_info(&entry->facts, out);
        entry->has_system_info = entry->may_have_events = true;
    }
}

void tw_roster_save(const struct tw_roster *roster, uint32_t field, struct tw_bytes *out) {
    for (size_t i = 0; i < count_of(roster); i++) {
        const struct tw_machine_facts *facts = &entry_at(roster, i)->facts;
        const size_t begun = tw_wire_begin(out, field);
        tw_wire_put_varint(out, SAVED_ID, facts->id);
        tw_wire_put_bytes(out, SAVED_NAME, tw_span_of_text(facts->name));
        tw_wire_put_bytes(out, SAVED_SYSTEM_INFO,
                          tw_span_of(facts->system_info, facts->system_info_size));
        if (tw_round_is_usable(&facts->round))
            put_round(&facts->round, SAVED_ROUND, out);
        tw_wire_end(out, begun);
    }
}

/* Nothing says whether the file got this machine's clocks before the crash, so they are due. */
void tw_roster_restore(struct tw_roster *roster, struct tw_span saved, bool was_read) {
    struct tw_machine_facts facts = {.id = (uint32_t)tw_wire_find(saved, SAVED_ID).value,
                                     .round =
                                         tw_round_decode(tw_wire_find(saved, SAVED_ROUND).bytes)};
    snprintf(facts.name, sizeof facts.name, "%.*s",
             TW_SPAN_FORMAT(tw_wire_find(saved, SAVED_NAME).bytes));
    const struct tw_span info = tw_wire_find(saved, SAVED_SYSTEM_INFO).bytes;
    facts.system_info_size = tw_wire_whole_fields(info, sizeof facts.system_info);
    if (facts.system_info_size > 0)
        memcpy(facts.system_info, info.data, facts.system_info_size);
    if (was_read)
        tw_round_collapse(&facts.round);
    struct tw_roster_entry *entry = tw_roster_add(roster, &facts);
    if (entry)
        entry->may_have_events = was_read;
}
