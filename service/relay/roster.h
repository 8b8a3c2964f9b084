/* The other machines in one session, and the packets that describe them in its trace.
 *
 * It keeps its own copy of what is known of each, so a machine may leave before the trace is read.
 * Each file gets a machine's clocks once, ahead of its events: a second offset could turn
 * neighbouring events around. */
#pragma once

#include "service/relay/clocks.h"

enum {
    TW_MAX_MACHINE_NAME_BYTES = 64,
    TW_MAX_SYSTEM_INFO_BYTES = 2048,
    TW_MAX_MACHINES_PER_SESSION = 256,
};

struct tw_machine_facts {
    uint32_t id; /* never 0, which is the host's */
    char name[TW_MAX_MACHINE_NAME_BYTES + 1];
    uint8_t system_info[TW_MAX_SYSTEM_INFO_BYTES];
    size_t system_info_size;
    struct tw_clock_round round;
};

struct tw_roster_entry {
    struct tw_machine_facts facts;
    /* In the present file: */
    bool may_have_events, has_system_info, has_clocks;
};

struct tw_roster {
    struct tw_bytes entries;
};

void tw_roster_deinit(struct tw_roster *roster);

struct tw_roster_entry *tw_roster_find(const struct tw_roster *roster, uint32_t machine_id);

/* NULL if the roster is full, or memory is short. */
struct tw_roster_entry *tw_roster_add(struct tw_roster *roster,
                                      const struct tw_machine_facts *facts);

/* Makes everything due again, for the start of another file. */
void tw_roster_repeat(struct tw_roster *roster);

void tw_roster_fork(struct tw_roster *roster, const struct tw_roster *original);

/* Appends the packets that are due. */
void tw_roster_read(struct tw_roster *roster, bool wants_system_info, struct tw_bytes *out);

/* Appends a field with this number for each machine. The second function takes one's value. */
void tw_roster_save(const struct tw_roster *roster, uint32_t field, struct tw_bytes *out);

void tw_roster_restore(struct tw_roster *roster, struct tw_span saved, bool was_read);
