/* The snapshots that a session's triggers ask for. Each is a clone, made over a connection of its
 * own and saved as FILE.0, FILE.1 and so on, one at a time. The recording's loop drives it. */
#pragma once

#include "consumer/cli/daemon/outage.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/support/output.h"

struct tw_snapshots {
    char stem[PATH_MAX]; /* empty if the session takes none */
    bool keeps_files;
    uint32_t patience_ms; /* with a link that fails */
    unsigned n_begun;
    unsigned n_failed;
    struct tw_bytes waiting; /* the hits, as the fields of one ObservableEvents */

    /* The one under way, while there is a consumer. */
    struct tw_consumer *consumer;
    struct tw_output output;
    struct tw_printable trigger;
    struct tw_error error;
    struct tw_outage_history outages;
    uint64_t key; /* once the clone is held */
    bool is_over;
};

/* Starts from all zeros. Fails if the first file could not be written. */
int tw_snapshots_init(struct tw_snapshots *snapshots, const char *stem, bool keeps_files,
                      struct tw_error *error);

void tw_snapshots_deinit(struct tw_snapshots *snapshots);

/* Queues the hit in an encoded ObservableEvents, if it has one. */
void tw_snapshots_note_events(struct tw_snapshots *snapshots, struct tw_span events);

/* Does what can be done without waiting, and says how each snapshot ended. */
void tw_snapshots_advance(struct tw_snapshots *snapshots);

/* Readable when there is more to do; -1 if no snapshot is under way or waiting. */
int tw_snapshots_fd(const struct tw_snapshots *snapshots);
