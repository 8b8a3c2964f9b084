#include "service/recovery/recovery.h"

#include <dirent.h>
#include <fcntl.h>
#include <utlist.h>

#include "common/base/random.h"
#include "common/text/text.h"
#include "service/recovery/restore.h"
#include "service/sessions/sessions.h"

enum {
    PRODUCER_PATIENCE_MS = 2000,
    STORING_PATIENCE_MS = 3000,
    KEEPER_PATIENCE_MS = 10000,
    PRODUCER_CHECK_MS = 5,
    KEEPER_CHECK_MS = 50,
};

#define IDS_FILE "ids"

/* ---- The ids ---- */

static void load_ids(struct tw_broker *broker, const struct tw_shelf *shelf) {
    broker->lineage = tw_random_fresh() | 1;
    broker->run = tw_random_fresh() | 1;
    broker->ids.fd = tw_shelf_open(shelf, IDS_FILE, O_CREAT);
    TW_AUTO_BYTES struct tw_bytes value = {0};
    const int rc = broker->ids.fd < 0 ? -ENODATA : tw_value_load(&broker->ids, &value);
    tracewire_SavedIds ids = {0};
    if (rc == 0 && tw_message_decode(TW_MESSAGE(tracewire_SavedIds, &ids), tw_bytes_span(&value)) &&
        tw_span_is(ids.boot_id, broker->boot_id.text)) {
        broker->lineage = ids.lineage;
        broker->last_session_id = ids.last_session_id;
        broker->last_buffer_id = (uint16_t)ids.last_buffer_id;
    } else if (rc == -EPROTONOSUPPORT) {
        tw_close_slot(&broker->ids.fd);
    } else if (rc < 0 && rc != -ENODATA) {
        tw_log(broker->loop, TW_LOG_ERROR,
               "a damaged file was set aside as %s, so sessions are stored instead of resumed; "
               "check the file system",
               tw_printable(tw_span_of_text(tw_shelf_set_aside(shelf, IDS_FILE).text)).text);
        tw_close_slot(&broker->ids.fd);
        broker->ids.fd = tw_shelf_open(shelf, IDS_FILE, O_CREAT);
    }
    tw_broker_save_ids(broker);
}

int tw_recovery_init(struct tw_recovery *recovery, struct tw_broker *broker,
                     struct tw_error *error) {
    recovery->broker = broker;
    int rc = tw_vault_open(&recovery->vault, error);
    if (rc == 0 && (rc = tw_worker_new(&broker->reserver, broker->loop)) < 0)
        tw_error_set(error, rc, "cannot start a thread: %s; raise the limit on processes",
                     strerror(-rc));
    if (rc < 0)
        return rc;
    const struct tw_shelf *shelves = recovery->vault.shelves;
    broker->vault = &recovery->vault;
    broker->boot_id = tw_machine_boot_id();
    load_ids(broker,
             &shelves[shelves[TW_SHELF_RUNTIME].fd >= 0 ? TW_SHELF_RUNTIME : TW_SHELF_DISK]);
    return 0;
}

/* ---- The sessions ---- */

struct found {
    const struct tw_shelf *shelf;
    uint64_t key;
};

static void find_sessions(const struct tw_shelf *shelf, struct tw_bytes *list) {
    DIR *folder = shelf->fd >= 0 ? opendir(shelf->path.text) : NULL;
    if (!folder)
        return;
    struct found found = {.shelf = shelf};
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!tw_key_of_file(entry->d_name, &found.key))
            continue;
        if (strcmp(entry->d_name, tw_session_file(found.key).text) == 0)
            tw_bytes_append(list, &found, sizeof found);
        else if (strcmp(entry->d_name, tw_draft_file(found.key).text) == 0)
            tw_shelf_remove_draft(shelf, found.key, TW_MAX_BUFFERS);
    }
    closedir(folder);
}

static void restore_sessions(struct tw_recovery *recovery) {
    TW_AUTO_BYTES struct tw_bytes list = {0};
    for (size_t i = 0; i < TW_N_SHELVES; i++)
        find_sessions(&recovery->vault.shelves[i], &list);
    const struct found *all = (const void *)list.data;
    for (size_t i = 0; i < list.size / sizeof *all; i++)
        tw_restore_session(recovery->broker, all[i].shelf, all[i].key);
}

/* ---- Waiting ---- */

static bool awaits_producers(const struct tw_broker *broker) {
    bool awaits = false;
    for (struct tw_session *each = broker->sessions; each; each = each->next) {
        tw_absence_review(each);
        awaits |= each->absence.producers != NULL;
    }
    return awaits;
}

static void go_on(struct tw_recovery *recovery) {
    struct tw_session *session, *following;
    DL_FOREACH_SAFE(recovery->broker->sessions, session, following) {
        for (size_t i = 0; i < session->n_targets && !session->is_clone; i++)
            tw_buffer_close_departed(session->targets[i].buffer, tw_process_has_ended);
        tw_session_go_on(session);
    }
    recovery->has_gone_on = true;
}

static bool is_storing_interrupted(const struct tw_broker *broker) {
    const struct tw_session *session;
    LL_SEARCH_SCALAR(broker->sessions, session, is_interrupted, true);
    return session != NULL;
}

/* Returns whether any session is still waiting for its consumer. */
static bool review_kept(const struct tw_broker *broker, bool is_patient) {
    bool awaits = false;
    struct tw_session *session, *following;
    DL_FOREACH_SAFE(broker->sessions, session, following) {
        if (!session->is_kept || session->consumer || tw_grace_is_given(&session->grace))
            continue;
        if (is_patient && !tw_process_has_ended(session->keeper_pid))
            awaits = true;
        else
            tw_interrupt_session(session);
    }
    return awaits;
}

static void on_check(struct tw_timer *timer) {
    struct tw_recovery *recovery = TW_CONTAINER_OF(timer, struct tw_recovery, check);
    const uint64_t waited_ms = tw_monotonic_ms() - recovery->began_ms;
    struct tw_broker *broker = recovery->broker;
    if (!recovery->has_gone_on && (!awaits_producers(broker) || waited_ms >= PRODUCER_PATIENCE_MS))
        go_on(recovery);
    const bool awaits_keepers =
        recovery->has_gone_on && review_kept(broker, waited_ms < KEEPER_PATIENCE_MS);
    if (broker->is_recovering && recovery->has_gone_on &&
        (!is_storing_interrupted(broker) || waited_ms >= STORING_PATIENCE_MS)) {
        broker->is_recovering = false;
        recovery->on_done(recovery);
    }
    if (broker->is_recovering || awaits_keepers)
        tw_timer_start(timer, broker->is_recovering ? PRODUCER_CHECK_MS : KEEPER_CHECK_MS);
}

void tw_recovery_begin(struct tw_recovery *recovery, void (*on_done)(struct tw_recovery *)) {
    recovery->broker->is_recovering = true;
    restore_sessions(recovery);
    recovery->on_done = on_done;
    recovery->began_ms = tw_monotonic_ms();
    tw_timer_init(&recovery->check, recovery->broker->loop, on_check);
    tw_timer_soon(&recovery->check);
}

void tw_recovery_stop(struct tw_recovery *recovery) {
    tw_timer_stop(&recovery->check);
}

void tw_recovery_deinit(struct tw_recovery *recovery) {
    if (recovery->broker)
        tw_vault_close(&recovery->vault);
}
