#include "service/access/audit.h"

#include <utlist.h>

#include "service/sessions/model.h"

/* The entries of one user, action and outcome. */
struct tw_audit_run {
    struct tw_audit_run *next;
    struct tw_principal who;
    const char *action;
    bool is_refusal;
    uint64_t count;
};

static const struct tw_principal stranger = {.uid = TW_NO_UID};

static void record(struct tw_broker *broker, const struct tw_audit_run *run, const char *address,
                   const char *detail, uint64_t count) {
    const struct tw_principal *who = &run->who;
    tw_catalog_record_audit(
        broker->catalog, (struct tw_audit_entry){
                             .uid = who->uid,
                             .name = tw_span_of_text(who->name),
                             .role = tw_is_same_user(who, &stranger) ? "" : tw_role_name(who->role),
                             .address = tw_span_of_text(address),
                             .action = run->action,
                             .is_refusal = run->is_refusal,
                             .detail = tw_span_of_text(detail),
                             .count = count});
}

void tw_audit_flush(struct tw_broker *broker) {
    struct tw_audit_run *run, *following;
    LL_FOREACH_SAFE(broker->audit.runs, run, following) {
        if (run->count > TW_AUDIT_ENTRIES_PER_PERIOD && broker->catalog)
            record(broker, run, "", "more of the same, too many to list",
                   run->count - TW_AUDIT_ENTRIES_PER_PERIOD);
        free(run);
    }
    broker->audit.runs = NULL;
    tw_timer_stop(&broker->audit.period);
}

static void on_period_end(struct tw_timer *timer) {
    tw_audit_flush(TW_CONTAINER_OF(timer, struct tw_broker, audit.period));
}

/* How many there have been in this period, with this one. */
static uint64_t count_in(struct tw_broker *broker, const struct tw_audit_run *kind) {
    struct tw_audit *audit = &broker->audit;
    struct tw_audit_run *run;
    LL_FOREACH(audit->runs, run)
        if (run->is_refusal == kind->is_refusal && tw_is_same_user(&run->who, &kind->who) &&
            strcmp(run->action, kind->action) == 0)
            return ++run->count;
    if (!(run = malloc(sizeof *run)))
        return 1;
    if (!audit->runs) {
        tw_timer_init(&audit->period, broker->loop, on_period_end);
        tw_timer_start(&audit->period, TW_AUDIT_PERIOD_MS);
    }
    *run = *kind;
    LL_PREPEND(audit->runs, run);
    return run->count = 1;
}

static void note(struct tw_broker *broker, const struct tw_audit_run *kind, const char *address,
                 const char *detail) {
    if (broker->catalog && count_in(broker, kind) <= TW_AUDIT_ENTRIES_PER_PERIOD)
        record(broker, kind, address ? address : kind->who.address, detail, 1);
}

void tw_audit_refusal(struct tw_broker *broker, const struct tw_principal *who, const char *address,
                      const char *action, const char *cause) {
    note(broker,
         &(struct tw_audit_run){.who = who ? *who : stranger, .action = action, .is_refusal = true},
         address, cause);
}

void tw_audit_action(struct tw_broker *broker, const struct tw_principal *who, const char *action,
                     const char *detail) {
    note(broker, &(struct tw_audit_run){.who = *who, .action = action}, NULL, detail);
}
