/* The hosts that the fleet knows, each by its last announcement, and the choice among them. */
#pragma once

#include "common/base/hash.h"
#include "consumer/fleet/operator/operator.h"

enum tw_host_state {
    TW_HOST_UP,
    TW_HOST_UNHEALTHY, /* its agent runs, but names a problem or cannot be understood */
    TW_HOST_SILENT,
    TW_HOST_LEFT,
};

struct tw_known_host {
    struct tw_bus_name name;
    enum tw_host_state state;
    uint64_t seen_ns;
    tracewire_FleetAnnouncement says; /* untrusted; its spans point into `storage` */
    struct tw_bytes storage;
    bool is_forgotten; /* only while the roster is being read */
    bool is_chosen;
    uint64_t rank;
    UT_hash_handle hh;
};

struct tw_roster {
    struct tw_known_host *hosts; /* in the order of their names */
};

#define TW_AUTO_ROSTER TW_AUTO(tw_roster_deinit)

int tw_roster_read(struct tw_roster *roster, struct tw_operator *self, struct tw_error *error);

void tw_roster_deinit(struct tw_roster *roster);

struct tw_known_host *tw_roster_find(const struct tw_roster *roster, const char *name);

/* Takes the host off later rosters. The streams refuse deletions, so this replaces its announcement
 * with an empty one, which no agent sends. */
int tw_roster_forget(const struct tw_known_host *host, struct tw_operator *self,
                     struct tw_error *error);

/* Sets `is_chosen` on every host that matches, and returns their number. */
size_t tw_roster_match(struct tw_roster *roster, const tracewire_FleetSelector *selector);

/* Narrows the choice to hosts that are up, and draws the selector's percentage (rounded up) and
 * maximum from those. Returns how many are left. */
size_t tw_roster_sample(struct tw_roster *roster, const tracewire_FleetSelector *selector,
                        const char *job);

/* Narrows the choice to the hosts whose own lot puts them within the selector's percentage. */
void tw_roster_draw(struct tw_roster *roster, const tracewire_FleetSelector *selector,
                    const char *job);

const char *tw_host_state_name(enum tw_host_state state);
