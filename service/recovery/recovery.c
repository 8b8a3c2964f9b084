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
#define PRINTABLE(path) tw_printable(tw_span_of_text((path).text)).text

/* ---- The ids ---- */

/* New ids would end every saved session, which is too high a price for a passing shortage. */
static int load_ids(struct tw_broker *broker, const struct tw_shelf *shelf,
                    struct tw_error *error) {
    broker->lineage = tw_random_fresh() | 1;
    broker->run = tw_random_fresh() | 1;
    broker->ids.fd = tw_shelf_open(shelf, IDS_FILE, O_CREAT);
    TW_AUTO_BYTES struct tw_bytes value = {0};
    const int rc = broker->ids.fd < 0 ? broker->ids.fd : tw_value_load(&broker->ids, &value);
    const char *remedy = tw_remedy(rc, NULL);
    if (remedy)
        return tw_error_set(error, rc, "cannot read %s/" IDS_FILE ": %s; %s",
                            PRINTABLE(shelf->path), strerror(-rc), remedy);
    tracewire_SavedIds ids = {0};
    if (rc == 0 && tw_message_decode(TW_MESSAGE(tracewire_SavedIds, &ids), tw_bytes_span(&value)) &&
        tw_span_is(ids.boot_id, broker->boot_id.text)) {
        broker->lineage = ids.lineage;
        broker->last_session_id = ids.last_session_id;
        broker->last_buffer_id = (uint16_t)ids.last_buffer_id;
    } else if (rc == 0 && !broker->boot_id.text[0]) {
        tw_log(broker->loop, TW_LOG_WARNING,
               "the machine's boot id cannot be read, so sessions are stored instead of resumed; "
               "check that /proc is mounted");
    } else if (rc == -EPROTONOSUPPORT) {
        tw_close_slot(&broker->ids.fd);
    } else if (rc < 0 && rc != -ENODATA && broker->ids.fd >= 0) {
        tw_log(broker->loop, TW_LOG_ERROR,
               "a damaged file was set aside as %s, so sessions are stored instead of resumed; "
               "check the file system",
               PRINTABLE(tw_shelf_set_aside(shelf, IDS_FILE)));
        tw_close_slot(&broker->ids.fd);
        broker->ids.fd = tw_shelf_open(shelf, IDS_FILE, O_CREAT);
    }
    tw_broker_save_ids(broker);
    return 0;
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
    return load_ids(broker,
                    &shelves[shelves[TW_SHELF_RUNTIME].fd >= 0 ? TW_SHELF_RUNTIME : TW_SHELF_DISK],
                    error);
}

/* ---- The sessions ---- */

static void take_up_file(struct tw_broker *broker, const struct tw_shelf *shelf, const char *name) {
    uint64_t key;
    if (!tw_key_of_file(name, &key))
        return;
    if (strcmp(name, tw_session_file(key).text) == 0)
        tw_restore_session(broker, shelf, key);
    else if (strcmp(name, tw_draft_file(key).text) == 0)
        tw_shelf_remove_draft(shelf, key, TW_MAX_BUFFERS);
}

static void restore_sessions(struct tw_broker *broker, const struct tw_shelf *shelf) {
    struct dirent **entries = NULL;
    const int count = shelf->fd >= 0 ? scandirat(shelf->fd, ".", &entries, NULL, NULL) : 0;
    if (count < 0)
        tw_log(broker->loop, TW_LOG_ERROR,
               "the sessions in %s were left as they are, and not restored: %s; %s",
               PRINTABLE(shelf->path), strerror(errno), tw_remedy(-errno, "check the file system"));
    for (int i = 0; i < count; i++) {
        take_up_file(broker, shelf, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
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
    for (size_t i = 0; i < TW_N_SHELVES; i++)
        restore_sessions(recovery->broker, &recovery->vault.shelves[i]);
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
