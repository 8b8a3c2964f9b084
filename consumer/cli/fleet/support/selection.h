/* The flags that say which hosts a command is for. */
#pragma once

#include "consumer/cli/fleet/link.h"
#include "consumer/fleet/operator/roster.h"

enum {
    TW_FLAG_SELECT = TW_FLAG_AFTER_LINK,
    TW_FLAG_HOST,
    TW_FLAG_PERCENT,
    TW_FLAG_MAX_HOSTS,
    TW_FLAG_AFTER_SELECTION,
};

/* Rows for a command's table of flags. */
/* clang-format off */
#define TW_FLEET_MATCH_FLAGS                                                                       \
    {TW_FLAG_SELECT, "select", "K=V", "Only hosts with this label; can be repeated"},              \
    {TW_FLAG_HOST, "host", "NAME,...", "Only these hosts; can be repeated"}
#define TW_FLEET_SAMPLE_FLAGS                                                                      \
    {TW_FLAG_PERCENT, "percent", "N", "Only this share of those that are up, drawn at random"},    \
    {TW_FLAG_MAX_HOSTS, "max-hosts", "N", "And no more than this many"}
/* clang-format on */

#define TW_AUTO_SELECTION TW_AUTO(tw_selection_deinit)

void tw_selection_deinit(tracewire_FleetSelector *selector);

/* Returns whether `key` is one of those flags. Bad usage ends the process. */
bool tw_selection_apply(tracewire_FleetSelector *selector, int key,
                        const struct tw_arguments *arguments);

/* Says why the roster has no host for the selector. Returns TW_EXIT_FAILURE. */
int tw_selection_fail(struct tw_roster *roster, const tracewire_FleetSelector *selector);
