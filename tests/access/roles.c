/* Remote users, over TLS. */
#include "tests/access/rig.h"

#define EVERYBODY "viewer recorder admin"
#define RECORDERS "recorder admin"
#define LOCAL_USERS ""

/* Who may call each method remotely. */
static const char *const callers[TW_N_METHODS] = {
    [TW_RPC_PING] = EVERYBODY,
    [TW_RPC_QUERY_CAPABILITIES] = EVERYBODY,
    [TW_RPC_QUERY_SERVICE_STATE] = EVERYBODY,
    [TW_RPC_GET_SESSION_STATS] = EVERYBODY,
    [TW_RPC_LIST_SESSIONS] = EVERYBODY,
    [TW_RPC_DESCRIBE_SESSION] = EVERYBODY,
    [TW_RPC_READ_STORED_TRACE] = EVERYBODY,
    [TW_RPC_ENABLE_TRACING] = RECORDERS,
    [TW_RPC_RESUME_SESSION] = RECORDERS,
    [TW_RPC_ATTACH] = RECORDERS,
    [TW_RPC_CLONE_SESSION] = RECORDERS,
    [TW_RPC_START_TRACING] = RECORDERS,
    [TW_RPC_DISABLE_TRACING] = RECORDERS,
    [TW_RPC_CHANGE_TRACE_CONFIG] = RECORDERS,
    [TW_RPC_FLUSH] = RECORDERS,
    [TW_RPC_READ_BUFFERS] = RECORDERS,
    [TW_RPC_READ_TRACE] = RECORDERS,
    [TW_RPC_ACKNOWLEDGE_TRACE] = RECORDERS,
    [TW_RPC_GET_TRACE_STATS] = RECORDERS,
    [TW_RPC_OBSERVE_EVENTS] = RECORDERS,
    [TW_RPC_KEEP_SESSION] = RECORDERS,
    [TW_RPC_DETACH] = RECORDERS,
    [TW_RPC_FREE_BUFFERS] = RECORDERS,
    [TW_RPC_SAVE_TRACE_FOR_BUGREPORT] = RECORDERS,
    [TW_RPC_START_SESSION] = RECORDERS,
    [TW_RPC_FLUSH_SESSION] = RECORDERS,
    [TW_RPC_STORE_SNAPSHOT] = RECORDERS,
    [TW_RPC_STOP_SESSION] = RECORDERS,
    [TW_RPC_FIRE_TRIGGERS] = RECORDERS,
    [TW_RPC_REMOVE_SESSION] = RECORDERS,
    [TW_RPC_PIN_TRACE] = RECORDERS,
    [TW_RPC_LIST_AUDIT] = "admin",
    [TW_RPC_OPEN_ATTACH_SERVER] = LOCAL_USERS,
    [TW_RPC_RECORD_ATTACH] = LOCAL_USERS,
};

static const char *const roles[] = {"viewer", "recorder", "admin"};

TW_TEST_ROWS(every_role_is_tried_against_every_method, TW_COUNT(roles)) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    tw_issue("user", roles[row]);
    struct link *user = as_remote(daemon, "user");
    const char *refused = "";
    for (enum tw_method method = 0; method < TW_N_METHODS; method++) {
        const char *name = tw_method_name(method);
        if (tw_method_port(method) != TW_PORT_CONSUMER &&
            tw_method_port(method) != TW_PORT_OWN_CONSUMER) {
            ck_assert_msg(!tw_binding_has(&user->binding, method), "%s is offered", name);
            continue;
        }
        ck_assert_msg(callers[method], "%s is new: give it a rule, and a row here", name);
        /* Malformed arguments, so that no call that is let through waits or leaves a session. */
        const char *reason =
            reason_in(link_wait(user, link_send(user, method, tw_span_of_text("\xff"), -1)));
        if (strstr(callers[method], roles[row])) {
            ck_assert_str_eq(reason, "");
            continue;
        }
        TW_ASSERT_CONTAINS(reason,
                           tw_text(*callers[method] ? "%s needs the" : "%s is for local", name));
        refused = tw_text("%s%s%s", refused, *refused ? " " : "", name);
    }
    ck_assert_str_eq(audited("action", "outcome = 'refused' AND name = 'user'"), refused);
    end_scenario(daemon.process);
}

static size_t count_listed(struct link *user) {
    return count_in(link_collect(user, link_send(user, TW_RPC_LIST_SESSIONS, NOTHING, -1)), 1);
}

TW_TEST(a_session_and_its_trace_are_their_owners_even_after_a_restart) {
    struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    tw_issue("0", "recorder"); /* a name that looks like root's uid */
    tw_issue("watcher", "viewer");
    tw_issue("boss", "admin");
    ck_assert_str_eq(start_as(as_remote(daemon, "alice"), "hers", ONE_BUFFER), "");
    ck_assert_str_eq(start_as(open_link(), "local", ONE_BUFFER), "");
    end_scenario(daemon.process);
    daemon = tw_start_remote_daemon("");
    struct link *alice = as_remote(daemon, "alice"), *other = as_remote(daemon, "0");
    struct link *watcher = as_remote(daemon, "watcher"), *boss = as_remote(daemon, "boss");

    const enum tw_method by_name[] = {TW_RPC_GET_SESSION_STATS, TW_RPC_FLUSH_SESSION,
                                      TW_RPC_STORE_SNAPSHOT, TW_RPC_STOP_SESSION};
    for (size_t i = 0; i < TW_COUNT(by_name); i++) {
        TW_ASSERT_CONTAINS(ask_of_session(other, by_name[i], "hers"), "you have no session");
        TW_ASSERT_CONTAINS(ask_of_session(other, by_name[i], "local"), "you have no session");
    }
    TW_ASSERT_CONTAINS(text_in(link_call(other, TW_RPC_CLONE_SESSION, number_field(1, 1)), 2),
                       "you have no session");
    ck_assert_str_eq(ask_of_session(watcher, TW_RPC_GET_SESSION_STATS, "hers"), "");
    ck_assert_str_eq(ask_of_session(boss, TW_RPC_STORE_SNAPSHOT, "hers"), "");
    ck_assert_str_eq(ask_of_session(alice, TW_RPC_STOP_SESSION, "hers"), "");

    ck_assert(count_listed(other) == 0 && count_listed(alice) == 1 && count_listed(watcher) == 2);
    const enum tw_method by_id[] = {TW_RPC_DESCRIBE_SESSION, TW_RPC_READ_STORED_TRACE,
                                    TW_RPC_REMOVE_SESSION, TW_RPC_PIN_TRACE};
    for (size_t i = 0; i < TW_COUNT(by_id); i++)
        TW_ASSERT_CONTAINS(ask_of_catalog(other, by_id[i], 1), "there is no session 1");
    ck_assert_str_eq(ask_of_catalog(watcher, TW_RPC_DESCRIBE_SESSION, 1), "");
    TW_ASSERT_CONTAINS(ask_of_catalog(watcher, TW_RPC_READ_STORED_TRACE, 1), "another user's");
    ck_assert_str_eq(ask_of_catalog(alice, TW_RPC_READ_STORED_TRACE, 1), "");
    ck_assert_str_eq(ask_of_catalog(boss, TW_RPC_REMOVE_SESSION, 1), "");

    ck_assert_str_eq(audited("count(*)", "name = '0' AND outcome = 'refused'"), "13");
    ck_assert_str_eq(audited("action, detail", "name = 'boss' AND address LIKE '127.0.0.1:%'"),
                     "connect| StoreSnapshot|session 'hers' RemoveSession|catalog session 1");
    end_scenario(daemon.process);
}

TW_TEST(not_even_a_remote_admin_names_a_path) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    tw_issue("boss", "admin");
    struct link *boss = as_remote(daemon, "boss");
    const struct tw_span config = config_of(ONE_BUFFER "write_into_file: true output_path: 'made'");
    TW_ASSERT_CONTAINS(text_in(link_call(boss, TW_RPC_ENABLE_TRACING, bytes_field(1, config)), 3),
                       "output_path names a path");
    ck_assert_int_ne(access("made", F_OK), 0);
    const struct tw_span inodes = bytes_field(2, bytes_field(1, bytes_field(102, NOTHING)));
    const struct tw_span scan = bytes_field(1, JOIN(config_of(ONE_BUFFER), inodes));
    TW_ASSERT_CONTAINS(text_in(link_call(boss, TW_RPC_ENABLE_TRACING, scan), 3),
                       "inode_file_config names a path");
    const struct tw_span instance = config_of(
        ONE_BUFFER
        "data_sources { config { name: 'linux.ftrace' ftrace_config { instance_name: 'x' } } }");
    TW_ASSERT_CONTAINS(text_in(link_call(boss, TW_RPC_ENABLE_TRACING, bytes_field(1, instance)), 3),
                       "instance_name names a path");
    const struct tw_span folder = config_of(
        ONE_BUFFER "data_sources { config { name: 'x' sampler_config { debug_folder: '/x' } } }");
    TW_ASSERT_CONTAINS(text_in(link_call(boss, TW_RPC_ENABLE_TRACING, bytes_field(1, folder)), 3),
                       "debug_folder names a path");
    end_scenario(daemon.process);
}

TW_TEST(a_remote_users_triggers_use_up_only_their_own_daily_limit) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    const char *config = ONE_BUFFER "trigger_config { trigger_mode: STOP_TRACING "
                                    "trigger_timeout_ms: 600000 triggers { name: 't' "
                                    "stop_delay_ms: 600000 max_per_24_h: 1 } }";
    struct link *alice = as_remote(daemon, "alice"), *local = open_link();
    ck_assert_str_eq(start_as(alice, "hers", config), "");
    ck_assert_str_eq(start_as(local, "local", config), "");
    link_call(alice, TW_RPC_FIRE_TRIGGERS, text_field(1, "t"));
    link_call(alice, TW_RPC_FIRE_TRIGGERS, text_field(1, "t"));
    link_call(local, TW_RPC_FIRE_TRIGGERS, text_field(1, "t"));
    end_scenario(daemon.process);
    ck_assert_str_eq(ask("SELECT s.name FROM event JOIN session s ON s.id = session_id "
                         "WHERE kind = 'trigger' ORDER BY s.name"),
                     "hers local");
}

TW_TEST(a_flood_of_refusals_is_counted_and_hides_nothing_else) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    struct link *alice = as_remote(daemon, "alice");
    uint64_t last = 0;
    for (int i = 0; i < 1000; i++)
        last = link_send(alice, TW_RPC_LIST_AUDIT, NOTHING, -1);
    link_wait(alice, last);
    count_listed(alice);
    end_scenario(daemon.process);
    ck_assert_str_eq(
        ask("SELECT sum(count), count(*) < 1000 FROM audit WHERE action = 'ListAudit'"), "1000|1");
    ck_assert_str_eq(ask("SELECT name FROM audit WHERE action = 'ListSessions'"), "alice");
}

TW_TEST(a_user_pushes_out_only_their_own_entries) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    TW_WAIT_UNTIL(access("state/catalog.db", F_OK) == 0);
    audited("id", "0");
    ask("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)"
        " INSERT INTO audit (time_ns, name, number, action, outcome, count)"
        " SELECT i, column1, i, 'old', 'called', 1 FROM n, (VALUES ('alice'), ('bob'))");
    link_call(as_remote(daemon, "alice"), TW_RPC_PING, NOTHING);
    ck_assert_uint_eq(count_in(call(TW_RPC_LIST_AUDIT, NOTHING), 1), 20000);
    ck_assert_str_eq(ask("SELECT name, min(number) FROM audit GROUP BY name"), "alice|2 bob|1");
    end_scenario(daemon.process);
}

TW_TEST(the_command_line_shows_owners_refusals_and_the_audit_table) {
    const struct tw_remote_daemon daemon = tw_start_remote_daemon("");
    const char *as_alice = tw_text("tracewire --remote %s --credentials alice", daemon.address);
    tw_run_ok("%s start hers", as_alice);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire sessions show hers"), "alice (remote)");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s sessions audit", as_alice), 1).err,
                       "needs the admin role");
    const char *newest = tw_run_ok("tracewire sessions audit -n 1 --json");
    TW_ASSERT_CONTAINS(newest, "ListAudit needs the admin role");
    ck_assert_ptr_null(strstr(newest, "StartSession"));
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire sessions audit"), "session 'hers'");
    end_scenario(daemon.process);
}
