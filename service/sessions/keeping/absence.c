/* The producers that a restored session had, until each is back or known to be gone. */
#include <signal.h>

#include "service/sessions/sessions.h"

bool tw_process_has_ended(int32_t pid) {
    return pid > 0 && kill(pid, 0) < 0 && errno == ESRCH;
}

static struct tw_absentee *find(const struct tw_session *session, uint64_t token) {
    struct tw_absentee *absentee;
    HASH_FIND(hh, session->absence.producers, &token, sizeof token, absentee);
    return absentee;
}

static void forget(struct tw_session *session, struct tw_absentee *absentee) {
    HASH_DELETE(hh, session->absence.producers, absentee);
    free(absentee);
}

void tw_absence_add(struct tw_session *session, uint64_t token, int32_t pid) {
    struct tw_absentee *absentee = find(session, token) ? NULL : malloc(sizeof *absentee);
    if (!absentee)
        return;
    *absentee = (struct tw_absentee){.token = token, .pid = pid};
    HASH_ADD(hh, session->absence.producers, token, sizeof token, absentee);
    if (!absentee->hh.tbl)
        free(absentee);
}

bool tw_absence_reunite(struct tw_session *session, const struct tw_producer *producer) {
    if (!producer->is_rejoined)
        return false;
    for (size_t i = 0; i < session->n_targets; i++)
        tw_buffer_reunite(session->targets[i].buffer, &producer->identity);
    return find(session, producer->identity.token) != NULL;
}

void tw_absence_end(const struct tw_producer *producer) {
    for (struct tw_session *each = producer->broker->sessions; each; each = each->next) {
        struct tw_absentee *absentee = find(each, producer->identity.token);
        if (absentee)
            forget(each, absentee);
    }
}

static void give_up_on(struct tw_session *session, struct tw_absentee *absentee, const char *why) {
    tw_session_warn(session,
                    "the process with pid %d %s, so its last events are missing and uncounted; "
                    "have the daemon restarted at once when it dies",
                    absentee->pid, why);
    session->tally.has_uncounted_loss = true;
    tw_session_note_change(session);
    forget(session, absentee);
}

void tw_absence_review(struct tw_session *session) {
    struct tw_absentee *absentee, *following;
    HASH_ITER(hh, session->absence.producers, absentee, following) {
        if (tw_process_has_ended(absentee->pid))
            give_up_on(session, absentee, "ended while the daemon was down");
        else if (tw_session_has_stopped(session))
            give_up_on(session, absentee, "did not come back after the daemon was restarted");
    }
}

void tw_absence_deinit(struct tw_session *session) {
    while (session->absence.producers)
        forget(session, session->absence.producers);
}
