/* Local users against each other. */
#include <sys/stat.h>

#include "tests/access/rig.h"

static const struct {
    const char *config, *field;
} for_admins[] = {
    {"lockdown_mode: LOCKDOWN_SET", "lockdown_mode"},
    {"exclusive_prio: 5", "exclusive_prio"},
    {"priority_boost { policy: POLICY_SCHED_OTHER priority: 1 }", "priority_boost"},
    {"data_sources { config { name: 'a' priority_boost { priority: 1 } } }", "priority_boost"},
};

TW_TEST_ROWS(what_affects_everybody_is_for_admins, TW_COUNT(for_admins)) {
    const struct tw_process daemon = tw_start_daemon("");
    struct link *user = as_local(OTHER_UID);
    ck_assert_str_eq(start_as(open_link(), "bystander", ONE_BUFFER), "");
    const char *config = tw_text(ONE_BUFFER "%s", for_admins[row].config);
    const char *cause = tw_text("%s is for admins", for_admins[row].field);
    TW_ASSERT_CONTAINS(start_as(user, "a", config), cause);
    TW_ASSERT_CONTAINS(
        text_in(link_call(user, TW_RPC_ENABLE_TRACING, bytes_field(1, config_of(config))), 3),
        cause);
    ck_assert_str_eq(ask_of_session(open_link(), TW_RPC_FLUSH_SESSION, "bystander"), "");
    link_next_as(OTHER_UID);
    producer_with_source("not locked out", NOTHING);
    ck_assert_str_eq(audited("uid, action", "outcome = 'refused'"),
                     tw_text("%d|StartSession %d|EnableTracing", OTHER_UID, OTHER_UID));
    end_scenario(daemon);
}

TW_TEST(only_its_owner_or_an_admin_attaches_to_a_session) {
    const struct tw_process daemon = tw_start_daemon("");
    link_next_as(OTHER_UID);
    link_call(consumer_with_session(ONE_BUFFER)->link, TW_RPC_DETACH, text_field(1, "key"));
    struct link *other = as_local(OTHER_UID + 1);
    ck_assert(!link_try(other, TW_RPC_ATTACH, text_field(1, "key")));
    TW_ASSERT_CONTAINS(
        reason_in(link_wait(other, link_send(other, TW_RPC_LIST_AUDIT, NOTHING, -1))),
        "is for admins");
    ck_assert(link_try(open_link(), TW_RPC_ATTACH, text_field(1, "key")));
    ck_assert_str_eq(audited("action", "outcome = 'refused'"), "Attach ListAudit");
    end_scenario(daemon);
}

TW_TEST(a_state_folder_that_is_open_to_all_gives_nothing_away) {
    tw_run_ok("mkdir -p state && chmod 755 state");
    umask(0);
    const struct tw_process daemon = tw_start_daemon("");
    struct link *owner = open_link();
    ck_assert_str_eq(start_as(owner, "secret", ONE_BUFFER), "");
    ck_assert_str_eq(ask_of_session(owner, TW_RPC_STOP_SESSION, "secret"), "");
    ck_assert_int_eq(access("state/catalog.db-wal", F_OK), 0);
    ck_assert_str_eq(tw_run_ok("find state -mindepth 1 -maxdepth 1 -perm /077"), "");
    end_scenario(daemon);
}

TW_TEST(a_consumers_trigger_reaches_only_its_own_sessions) {
    const struct tw_process daemon = tw_start_daemon("");
    const char *config = ONE_BUFFER "tracewire { flight_recorder { trigger: 't' } }";
    struct link *user = as_local(OTHER_UID);
    ck_assert_str_eq(start_as(as_local(OTHER_UID + 1), "theirs", config), "");
    ck_assert_str_eq(start_as(user, "mine", config), "");
    link_call(user, TW_RPC_FIRE_TRIGGERS, text_field(1, "t"));
    end_scenario(daemon);
    ck_assert_str_eq(ask("SELECT DISTINCT s.name FROM event JOIN session s ON s.id = session_id "
                         "WHERE kind = 'trigger'"),
                     "mine");
}
