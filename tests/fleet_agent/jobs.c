/* Real agents, given their orders straight through the bus. */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "common/config/config.h"
#include "consumer/fleet/bus/jetstream/api.h"
#include "consumer/fleet/bus/jetstream/streams.h"
#include "consumer/fleet/transfer/download.h"
#include "tests/fleet_rig/rig.h"
#include "tests/support/report.h"

#define ORDER(name) tracewire_FleetOrder_Kind_##name
#define PHASE(name) tracewire_FleetReport_Phase_##name
#define CONFIG                                                                                     \
    "buffers { size_kb: 1024 } data_sources { config { name: 'track_event' } } "                   \
    "tracewire { flight_recorder { trigger: 'slow' min_interval_ms: 0 } }"

enum {
    HOUR_MS = 3600 * 1000
};

static struct tw_nats *nats;
static struct tw_bus *bus;

static void start_fleet(void) {
    nats = tw_start_nats(1);
    bus = tw_join_bus(nats, NULL);
}

static void start_agent(struct tw_host *host, const char *flags) {
    tw_start_agent(host, nats->urls, flags);
    TW_WAIT_UNTIL(tw_has_printed(host->agent, "joined the fleet"));
}

static struct tw_host *join(const char *name, const char *flags) {
    struct tw_host *host = tw_start_host(name, "", "");
    start_agent(host, flags);
    return host;
}

static void stop_agent(const struct tw_host *host) {
    TW_ASSERT_STATUS(tw_signal_and_wait(host->agent, SIGTERM), 0);
}

static void finish(const struct tw_host *host) {
    stop_agent(host);
    tw_bus_free(bus);
}

static uint64_t send_order(struct tw_bus_address address, tracewire_FleetOrder_Kind kind,
                           const char *job) {
    TW_AUTO_BYTES struct tw_bytes config = {0};
    ck_assert_int_eq(tw_config_load_text(tw_span_of_text(CONFIG), "job", &config, NULL, NULL), 0);
    tracewire_FleetOrder order = {.job = tw_span_of_text(job),
                                  .name = tw_span_of_text(job),
                                  .trace_config = tw_bytes_span(&config)};
    TW_SET(order, kind, kind);
    TW_SET(order, duration_ms, HOUR_MS);
    TW_SET(order, spreads_triggers, true);
    TW_SET(order, incident_interval_ms, HOUR_MS);
    uint64_t sequence;
    ck_assert_int_eq(
        tw_bus_publish(bus, address, TW_MESSAGE(tracewire_FleetOrder, &order), &sequence, NULL), 0);
    return sequence;
}

static uint64_t order(tracewire_FleetOrder_Kind kind, const char *job) {
    return send_order(tw_bus_address_of(TW_TOPIC_ORDER, NULL, job), kind, job);
}

static tracewire_FleetReport last_report(const struct tw_host *host, const char *capture) {
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    tracewire_FleetReport report = {0};
    const struct tw_bus_address address = tw_bus_address_of(TW_TOPIC_REPORT, host->name, capture);
    if (tw_bus_read_last(bus, address, &record, NULL) == 1)
        ck_assert_int_eq(tw_bus_decode(&record, TW_MESSAGE(tracewire_FleetReport, &report), NULL),
                         0);
    report.detail = tw_span_of_text(tw_text("%.*s", TW_SPAN_FORMAT(report.detail)));
    return report;
}

/* Returns the report's detail. */
static const char *await_phase(const struct tw_host *host, const char *capture,
                               tracewire_FleetReport_Phase phase) {
    tracewire_FleetReport report;
    TW_WAIT_UNTIL((report = last_report(host, capture)).phase == phase);
    return (const char *)report.detail.data;
}

static void emit(const struct tw_host *host, const char *steps) {
    tw_run_ok("%s recorder_actor %s", host->env, steps);
}

static uint64_t delivered_events(const struct tw_host *host, const char *capture) {
    await_phase(host, capture, PHASE(DELIVERED));
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    tracewire_FleetManifest manifest = {0};
    const struct tw_message message = TW_MESSAGE(tracewire_FleetManifest, &manifest);
    const struct tw_bus_address address = tw_bus_address_of(TW_TOPIC_MANIFEST, host->name, capture);
    ck_assert_int_eq(tw_bus_read_last(bus, address, &record, NULL), 1);
    ck_assert_int_eq(tw_bus_decode(&record, message, NULL), 0);
    ck_assert_uint_gt(manifest.clocks_count, 0);
    TW_AUTO_CLOSE int fd = open("got.pftrace", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    ck_assert_int_eq(tw_download_trace(bus, host->name, capture, &manifest, fd, NULL), 0);
    tw_message_release(message);
    return tw_reported_count(tw_run_report("got.pftrace"), "early");
}

static size_t count_sessions(const struct tw_host *host, const char *job) {
    json_t *list = json_loads(
        tw_run_ok("%s tracewire sessions --json --name 'fleet-%s-*'", host->env, job), 0, NULL);
    ck_assert(json_is_array(list));
    const size_t count = json_array_size(list);
    json_decref(list);
    return count;
}

TW_TEST(a_job_runs_once_through_restarts_redeliveries_and_a_lost_ledger) {
    start_fleet();
    struct tw_host *host = join("a", "");
    order(ORDER(RECORD), "one");
    await_phase(host, "one", PHASE(RECORDING));
    emit(host, "early=100");
    /* A producer that has ended cannot give the next daemon what this one has not yet read. */
    TW_WAIT_UNTIL(!strstr(tw_run_ok("%s tracewire status", host->env), "recorder_actor"));
    tw_signal_and_wait(host->agent, SIGKILL);
    tw_signal_and_wait(host->daemon, SIGKILL);
    order(ORDER(RECORD), "one");
    start_agent(host, "");
    tw_restart_daemon(host, "");
    emit(host, "early=23");
    order(ORDER(STOP), "one");
    ck_assert_uint_eq(delivered_events(host, "one"), 123);

    order(ORDER(RECORD), "one");
    order(ORDER(RECORD), "two");
    await_phase(host, "two", PHASE(RECORDING));
    stop_agent(host);
    tw_write_file("a/state/fleet/a/ledger", "\xff\xff");
    start_agent(host, "");
    ck_assert(tw_has_printed(host->agent, "was damaged"));
    emit(host, "early=7");
    order(ORDER(STOP), "two");
    ck_assert_uint_eq(delivered_events(host, "two"), 7);
    ck_assert_uint_eq(count_sessions(host, "one"), 1);
    ck_assert_uint_eq(count_sessions(host, "two"), 1);
    ck_assert_int_eq(last_report(host, "one").phase, PHASE(DELIVERED));
    finish(host);
}

static bool is_pinned(const struct tw_host *host, const char *job) {
    const char *shown =
        tw_run_ok("%s tracewire sessions show fleet-%s-%s --json", host->env, job, host->name);
    json_auto_t *session = json_loads(shown, 0, NULL);
    int pinned = 0;
    ck_assert_int_eq(json_unpack(session, "{s[{sb}]}", "stored_traces", "pinned", &pinned), 0);
    return pinned;
}

TW_TEST(a_recording_that_a_lost_ledger_had_not_sent_is_sent) {
    start_fleet();
    struct tw_host *host = join("a", "");
    order(ORDER(RECORD), "job");
    await_phase(host, "job", PHASE(RECORDING));
    emit(host, "early=40");
    stop_agent(host);
    tw_run_ok("%s tracewire stop fleet-job-a", host->env);
    ck_assert(is_pinned(host, "job"));
    ck_assert_int_eq(unlink("a/state/fleet/a/ledger"), 0);
    start_agent(host, "");
    ck_assert_uint_eq(delivered_events(host, "job"), 40);
    TW_WAIT_UNTIL(!is_pinned(host, "job"));
    finish(host);
}

static void order_at(const char *job, uint64_t start_ns) {
    tracewire_FleetOrder order = {.job = tw_span_of_text(job)};
    TW_SET(order, kind, ORDER(RECORD));
    TW_SET(order, duration_ms, 1000);
    TW_SET(order, start_ns, start_ns);
    ck_assert_int_eq(tw_bus_publish(bus, tw_bus_address_of(TW_TOPIC_ORDER, NULL, job),
                                    TW_MESSAGE(tracewire_FleetOrder, &order), NULL, NULL),
                     0);
}

TW_TEST(a_job_runs_neither_before_its_time_nor_long_after) {
    start_fleet();
    struct tw_host *host = join("a", "");
    const uint64_t now_ns = tw_clock_ns(CLOCK_REALTIME);
    order_at("future", now_ns + HOUR_MS * TW_NS_PER_MS);
    order_at("past", now_ns - HOUR_MS * TW_NS_PER_MS);
    await_phase(host, "future", PHASE(ACCEPTED));
    TW_ASSERT_CONTAINS(await_phase(host, "past", PHASE(FAILED)), "time was over");
    order(ORDER(CANCEL), "future");
    await_phase(host, "future", PHASE(CANCELLED));
    ck_assert_uint_eq(count_sessions(host, "*"), 0);
    finish(host);
}

TW_TEST(a_new_jobs_stream_is_obeyed_and_ends_the_recorders_that_it_lacks) {
    start_fleet();
    struct tw_host *host = join("a", "--announce-every 50ms");
    order(ORDER(START), "old");
    await_phase(host, "old", PHASE(RECORDING));
    ck_assert_int_eq(tw_bus_ask(bus, "DELETE", TW_STREAM_JOBS, NULL, NULL, NULL), 0);
    ck_assert_int_eq(tw_bus_ensure_streams(bus, NULL, NULL), 0);
    order(ORDER(START), "new");
    await_phase(host, "new", PHASE(RECORDING));
    await_phase(host, "old", PHASE(STOPPED));
    finish(host);
}

static const char *prune(const char *max_age) {
    tw_run_ok("tracewire fleet init --nats %s --max-age %s", nats->urls, max_age);
    return TW_ASSERT_STATUS(tw_run("tracewire fleet prune --nats %s", nats->urls), 0).err;
}

TW_TEST(pruning_keeps_what_matters_and_ends_the_recorders_whose_stop_it_took) {
    start_fleet();
    struct tw_host *host = join("a", "");
    order(ORDER(START), "old");
    await_phase(host, "old", PHASE(RECORDING));
    stop_agent(host);
    order(ORDER(STOP), "old");
    order_at("over", 1);
    const uint64_t first_kept = order(ORDER(START), "kept");
    order_at("over-too", 1);
    TW_ASSERT_CONTAINS(prune("1h"), "Dropped 0 of 5");
    TW_WAIT_UNTIL(strstr(prune("100ms"), "'kept' keeps the rest"));
    struct tw_bus_stream_state jobs;
    ck_assert_int_eq(tw_bus_stream_state(bus, TW_STREAM_JOBS, &jobs, NULL), 0);
    ck_assert_uint_eq(jobs.first_sequence, first_kept);
    ck_assert_uint_eq(jobs.n_records, 2);

    TW_ASSERT_CONTAINS(prune("1h"), "Dropped 0 of 2");
    start_agent(host, "");
    await_phase(host, "old", PHASE(STOPPED));
    await_phase(host, "kept", PHASE(RECORDING));
    order(ORDER(STOP), "kept");
    await_phase(host, "kept", PHASE(STOPPED));
    finish(host);
}

/* As on a host that was suspended: it hears of a new order before its next look at the stream. */
TW_TEST(an_agent_that_reads_past_pruned_orders_ends_the_recorders_that_they_stopped) {
    start_fleet();
    struct tw_host *host = join("a", "--announce-every 10m");
    order(ORDER(START), "old");
    await_phase(host, "old", PHASE(RECORDING));
    kill(host->agent.pid, SIGSTOP);
    ck_assert_int_eq(waitpid(host->agent.pid, NULL, WUNTRACED), host->agent.pid);
    order(ORDER(STOP), "old");
    order(ORDER(START), "kept");
    TW_WAIT_UNTIL(strstr(prune("100ms"), "'kept' keeps the rest"));
    TW_ASSERT_CONTAINS(prune("1h"), "Dropped 0 of 1");
    kill(host->agent.pid, SIGCONT);
    await_phase(host, "kept", PHASE(RECORDING));
    await_phase(host, "old", PHASE(STOPPED));
    finish(host);
}

TW_TEST(a_prune_that_was_cut_short_is_named_and_mended) {
    start_fleet();
    TW_AUTO_JSON json_t *info = NULL;
    ck_assert_int_eq(tw_bus_ask(bus, "INFO", TW_STREAM_JOBS, NULL, &info, NULL), 0);
    json_t *config = json_object_get(info, "config");
    json_object_set_new(config, "max_msg_size", json_integer(1));
    ck_assert_int_eq(tw_bus_ask(bus, "UPDATE", TW_STREAM_JOBS, json_incref(config), NULL, NULL), 0);
    const char *start = tw_text("tracewire fleet start job --nats %s", nats->urls);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s", start), 1).err, "tracewire fleet prune");
    TW_ASSERT_CONTAINS(prune("1h"), "Dropped 0 of 0");
    tw_run_ok("%s", start);
    tw_bus_free(bus);
}

TW_TEST(an_agent_waits_for_the_servers_and_keeps_its_job_meanwhile) {
    start_fleet();
    struct tw_host *host = join("a", "");
    order(ORDER(RECORD), "job");
    await_phase(host, "job", PHASE(RECORDING));
    tw_signal_and_wait(host->agent, SIGKILL);
    tw_kill_node(&nats->nodes[0]);
    tw_start_agent(host, nats->urls, "");
    TW_WAIT_UNTIL(tw_has_printed(host->agent, "trying again"));
    emit(host, "early=50");
    tw_restart_node(&nats->nodes[0]);
    order(ORDER(STOP), "job");
    ck_assert_uint_eq(delivered_events(host, "job"), 50);
    finish(host);
}

TW_TEST(the_policy_overrides_jobs) {
    start_fleet();
    struct tw_host *brief = join("brief", "--max-duration 50ms --no-standing");
    struct tw_host *closed = join("closed", "--allow-source 'linux.*'");
    order(ORDER(RECORD), "job");
    order(ORDER(START), "standing");
    const char *detail = await_phase(brief, "job", PHASE(IDLE));
    TW_ASSERT_CONTAINS(detail, "cut the duration");
    TW_ASSERT_CONTAINS(detail, "none of the job's data sources ran");
    TW_ASSERT_CONTAINS(await_phase(brief, "standing", PHASE(REFUSED)), "--no-standing");
    TW_ASSERT_CONTAINS(await_phase(closed, "job", PHASE(REFUSED)), "--allow-source");
    ck_assert_uint_eq(count_sessions(closed, "*"), 0);

    stop_agent(brief);
    start_agent(brief, "");
    await_phase(brief, "standing", PHASE(RECORDING));
    stop_agent(brief);
    finish(closed);
}

TW_TEST(a_cancelled_job_sends_nothing_and_hosts_give_no_orders) {
    start_fleet();
    struct tw_host *host = join("a", "");
    send_order(tw_bus_address_of(TW_TOPIC_INCIDENT, "b", NULL), ORDER(RECORD), "from-b");
    order(ORDER(RECORD), "job");
    await_phase(host, "job", PHASE(RECORDING));
    emit(host, "early=5");
    order(ORDER(CANCEL), "job");
    await_phase(host, "job", PHASE(CANCELLED));
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    uint64_t cursor = 0;
    ck_assert_int_eq(tw_bus_read_stream(bus, TW_STREAM_TRACES, &cursor, &record, NULL), 0);
    ck_assert_uint_eq(count_sessions(host, "*"), 1);
    ck_assert_ptr_null(strstr(tw_run_ok("%s tracewire status", host->env), "fleet-job"));
    finish(host);
}

TW_TEST(a_trace_that_waits_for_its_turn_outlasts_retention) {
    start_fleet();
    struct tw_host *host = tw_start_host("a", "", "--keep-bytes 1kb");
    start_agent(host, "--max-upload-rate 4kb");
    static const char *const jobs[] = {"slow", "queued", "newest"};
    for (size_t i = 0; i < TW_COUNT(jobs); i++) {
        order(ORDER(RECORD), jobs[i]);
        await_phase(host, jobs[i], PHASE(RECORDING));
        emit(host, i == 0 ? "early=200000" : "early=30");
        order(ORDER(STOP), jobs[i]);
        TW_WAIT_UNTIL(last_report(host, jobs[i]).phase >= PHASE(UPLOADING));
    }
    order(ORDER(CANCEL), "slow");
    ck_assert_uint_eq(delivered_events(host, "queued"), 30);
    await_phase(host, "newest", PHASE(DELIVERED));
    TW_WAIT_UNTIL(strcmp(tw_run_ok("ls a/state/traces | wc -l"), "1\n") == 0);
    finish(host);
}

TW_TEST(a_trigger_on_one_host_is_one_incident_on_all) {
    start_fleet();
    struct tw_host *first = join("first", "");
    order(ORDER(START), "over");
    order(ORDER(STOP), "over");
    const uint64_t sequence = order(ORDER(START), "job");
    struct tw_host *late = join("late", "");
    await_phase(first, "job", PHASE(RECORDING));
    await_phase(late, "job", PHASE(RECORDING));
    ck_assert_uint_eq(count_sessions(late, "over"), 0);
    emit(first, "early=10");
    emit(late, "early=20");

    tw_run_ok("%s tracewire trigger slow", first->env);
    const struct tw_bus_name incident = tw_bus_incident_id("job", sequence + 1);
    ck_assert_uint_eq(delivered_events(first, incident.text), 10);
    ck_assert_uint_eq(delivered_events(late, incident.text), 20);

    tw_run_ok("%s tracewire trigger slow", late->env);
    TW_WAIT_UNTIL(tw_has_printed(late->agent, "began no incident"));
    emit(first, "early=1");
    const struct tw_bus_name ordered = tw_bus_incident_id("job", order(ORDER(TRIGGER), "job"));
    order(ORDER(STOP), "job");
    ck_assert_uint_eq(delivered_events(first, ordered.text), 11);
    ck_assert(!last_report(first, tw_bus_incident_id("job", sequence + 2).text).has_phase);
    await_phase(first, "job", PHASE(STOPPED));
    stop_agent(late);
    finish(first);
}

TW_TEST(a_trigger_is_raised_by_an_agent_that_was_down_for_it) {
    start_fleet();
    struct tw_host *host = join("a", "");
    const uint64_t sequence = order(ORDER(START), "job");
    await_phase(host, "job", PHASE(RECORDING));
    stop_agent(host);
    emit(host, "early=9");
    tw_run_ok("%s tracewire trigger slow", host->env);
    start_agent(host, "");
    ck_assert_uint_eq(delivered_events(host, tw_bus_incident_id("job", sequence + 1).text), 9);

    /* Without its ledger it keeps the ring, and raises nothing twice. */
    stop_agent(host);
    ck_assert_int_eq(unlink("a/state/fleet/a/ledger"), 0);
    start_agent(host, "");
    TW_WAIT_UNTIL(tw_has_printed(host->agent, "job: recording"));
    ck_assert_uint_eq(order(ORDER(TRIGGER), "job"), sequence + 2);
    ck_assert_uint_eq(delivered_events(host, tw_bus_incident_id("job", sequence + 2).text), 9);
    finish(host);
}

/* Its agent is away at the trigger, so counting back from the snapshot would lose the late events.
 */
TW_TEST(an_incident_reaches_back_from_its_trigger_on_every_host) {
    enum {
        PAST_THE_MARGIN_MS = 1200
    };
    start_fleet();
    struct tw_host *first = join("first", ""), *other = join("other", "");
    tw_run_ok("tracewire fleet start job --nats %s -b 1mb --snapshot-on slow --before 1ms --spread",
              nats->urls);
    stop_agent(other);
    emit(other, "early=20");
    TW_WAIT_UNTIL(!strstr(tw_run_ok("%s tracewire status", other->env), "recorder_actor"));
    const uint64_t emitted_ms = tw_monotonic_ms();
    TW_WAIT_UNTIL(tw_monotonic_ms() > emitted_ms + PAST_THE_MARGIN_MS);

    tw_run_ok("%s tracewire trigger slow", first->env);
    TW_WAIT_UNTIL(tw_has_printed(first->agent, "delivered"));
    emit(other, "late=7");
    start_agent(other, "");
    tw_run_ok("tracewire fleet pull job --nats %s --per-host -o spread", nats->urls);
    const struct tw_reported spread = tw_run_report("spread/other.pftrace");
    ck_assert_uint_eq(tw_reported_count(spread, "early"), 0);
    ck_assert_uint_eq(tw_reported_count(spread, "late"), 7);

    tw_run_ok("tracewire fleet trigger job --nats %s --per-host -o asked", nats->urls);
    ck_assert_uint_eq(tw_reported_count(tw_run_report("asked/other.pftrace"), "early"), 20);
    stop_agent(other);
    finish(first);
}

TW_TEST(two_agents_with_one_name_are_told) {
    start_fleet();
    struct tw_host *host = join("a", "--announce-every 20ms");
    const char *again =
        tw_text("%s tracewire fleet agent --nats %s --name a", host->env, nats->urls);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s", again), 1).err, "running here already");
    const struct tw_process twin =
        tw_spawn("exec %s --state-dir twin --announce-every 33ms", again);
    TW_WAIT_UNTIL(tw_has_printed(host->agent, "another agent is named 'a'"));
    TW_ASSERT_STATUS(tw_signal_and_wait(twin, SIGTERM), 0);
    finish(host);
}

/* Its frequent announcements include the look for a twin, which these permissions refuse. */
TW_TEST(an_agent_needs_no_more_than_the_shipped_permissions) {
    nats = tw_start_guarded_nats(1, "a");
    bus = tw_join_bus(nats, NULL);
    struct tw_host *host = join("a", "--nats-password-file nats/hosts/a --announce-every 20ms");
    const uint64_t sequence = order(ORDER(START), "job");
    await_phase(host, "job", PHASE(RECORDING));
    emit(host, "early=12");
    tw_run_ok("%s tracewire trigger slow", host->env);
    ck_assert_uint_eq(delivered_events(host, tw_bus_incident_id("job", sequence + 1).text), 12);

    tw_write_file("wrong", "not the password");
    TW_ASSERT_STATUS(
        tw_run("tracewire fleet agent --nats %s --name a --nats-password-file wrong", nats->urls),
        1);
    finish(host);
}

TW_TEST(an_agent_whose_password_is_withdrawn_ends) {
    nats = tw_start_guarded_nats(1, "a");
    tw_bus_free(tw_join_bus(nats, NULL));
    struct tw_host *host = join("a", "--nats-password-file nats/hosts/a --announce-every 20ms");
    tw_run_ok("nats/users remove a");
    ck_assert_int_eq(kill(nats->nodes[0].process.pid, SIGHUP), 0);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_wait(host->agent), 1).err, "refused the credentials");
}
