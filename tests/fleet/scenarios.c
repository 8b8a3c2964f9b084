/* Whole fleets, as an operator uses them. A recording is ended by a signal once its programs are
 * done, so that no count depends on speed. */
#include <inttypes.h>
#include <signal.h>

#include "tests/fleet_rig/rig.h"
#include "tests/support/perfetto.h"
#include "tests/support/report.h"

#define HOUR_NS (INT64_C(3600) * 1000000000)

static const char *start_fleet(void) {
    const char *urls = tw_start_nats(1)->urls;
    setenv("TRACEWIRE_NATS", urls, 1);
    return urls;
}

static struct tw_host *join(const char *urls, const char *name, const char *wrapper,
                            const char *flags) {
    struct tw_host *host = tw_start_host(name, wrapper, "");
    tw_start_agent(host, urls, flags);
    TW_WAIT_UNTIL(tw_has_printed(host->agent, "joined the fleet"));
    return host;
}

static struct tw_process act(const struct tw_host *host, const char *steps) {
    return tw_spawn("exec %s %s fleet_actor %s", host->env, host->wrapper, steps);
}

static void act_and_wait(const struct tw_host *host, const char *steps) {
    TW_ASSERT_STATUS(tw_wait(act(host, steps)), 0);
}

static const json_t *machine_named(struct tw_reported report, const char *name) {
    size_t i;
    const json_t *machine;
    json_array_foreach(json_object_get(report.json, "machines"), i, machine) {
        const char *its_name = json_string_value(json_object_get(machine, "name"));
        if (its_name && strcmp(its_name, name) == 0)
            return machine;
    }
    ck_abort_msg("the trace has no machine %s", name);
}

static uint64_t events_on(struct tw_reported report, const char *name) {
    const uint64_t id = tw_json_number(machine_named(report, name), "id");
    uint64_t count = 0;
    size_t i;
    const json_t *process;
    json_array_foreach(json_object_get(report.json, "processes"), i, process) {
        if (tw_json_number(process, "machine_id") == id)
            count += tw_json_number(process, "events");
    }
    return count;
}

static size_t count_machines(struct tw_reported report) {
    return json_array_size(json_object_get(report.json, "machines"));
}

static void assert_five_hosts(const char *trace) {
    const struct tw_reported report = tw_run_report(trace);
    ck_assert_uint_eq(count_machines(report), 5);
    ck_assert_uint_eq(report.events, 15000);
    for (uint64_t i = 1; i <= 5; i++)
        ck_assert_uint_eq(events_on(report, tw_text("web%" PRIu64, i)), 1000 * i);
}

static const char *latest_id(void) {
    return tw_run_ok("tracewire fleet jobs | tail -n 1 | cut -d ' ' -f 1 | tr -d '\\n'");
}

TW_TEST(six_hosts_with_one_down_give_five_machines_and_name_the_sixth) {
    const char *urls = start_fleet();
    struct tw_host *hosts[6];
    for (int i = 0; i < 6; i++)
        hosts[i] = join(urls, tw_text("web%d", i + 1), "", "--label role=web");
    TW_ASSERT_STATUS(tw_signal_and_wait(hosts[5]->agent, SIGTERM), 0);

    const struct tw_process cli = tw_spawn(
        "exec tracewire fleet record --nats %s --select role=web -t 5m --start-in 0 -o all", urls);
    for (int i = 0; i < 5; i++)
        act_and_wait(hosts[i], tw_text("ticks %d", 1000 * (i + 1)));
    const struct tw_outcome outcome = TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 3);
    TW_ASSERT_CONTAINS(outcome.err, "web6: missing: its agent was stopped");
    TW_ASSERT_CONTAINS(outcome.err, "tracewire fleet forget HOST");
    TW_ASSERT_CONTAINS(outcome.err, "Wrote all: 5 of 6 hosts");
    assert_five_hosts("all");

    TW_ASSERT_STATUS(tw_run("tracewire fleet pull %s --per-host -o each", latest_id()), 3);
    ck_assert_uint_eq(tw_run_report("each/web3.pftrace").events, 3000);
    tw_run_ok("tracewire merge each/*.pftrace -o again");
    assert_five_hosts("again");
}

TW_TEST(a_recording_ends_by_itself_and_fails_only_if_every_host_is_idle) {
    const char *urls = start_fleet();
    const struct tw_host *busy = join(urls, "busy", "", "");
    join(urls, "quiet", "", "");
    const char *record = tw_text("tracewire fleet record --nats %s -t 100ms -o all", urls);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s", record), 1).err, "nothing was written");
    ck_assert_int_ne(access("all", F_OK), 0);

    tw_run_ok("mkfifo wire");
    act(busy, "receive wire"); /* nothing comes, so it stays connected */
    TW_WAIT_UNTIL(strstr(tw_run_ok("%s tracewire status", busy->env), "track_event"));
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("%s", record), 0).err,
                       "warning: quiet: none of the job's data sources ran");
    const struct tw_reported report = tw_run_report("all");
    ck_assert_uint_eq(count_machines(report), 1);
    machine_named(report, "busy");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire fleet jobs %s", latest_id()), "quiet  idle");
}

TW_TEST(with_boot_clocks_an_hour_apart_a_send_precedes_its_receive) {
    static const char *const ahead = "unshare --time --boottime 3600 --monotonic 3600 --fork";
    if (tw_run("%s true", ahead).status != 0)
        tw_test_skip("time namespaces");
    const char *urls = start_fleet();
    const struct tw_host *client = join(urls, "client", ahead, "");
    const struct tw_host *server = join(urls, "server", "", "");
    tw_run_ok("mkfifo wire");
    const struct tw_process cli = tw_spawn("exec tracewire fleet record -t 5m --start-in 0 -o all");
    const struct tw_process receiver = act(server, "receive wire");
    act_and_wait(client, "send wire");
    TW_ASSERT_STATUS(tw_wait(receiver), 0);
    TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0);

    const struct tw_reported report = tw_run_report("all");
    const json_t *first = machine_named(report, "client"),
                 *second = machine_named(report, "server");
    const uint64_t gap_ns = tw_json_number(second, "shift_ns") - tw_json_number(first, "shift_ns");
    ck_assert_uint_le((uint64_t)llabs((int64_t)gap_ns - HOUR_NS),
                      tw_json_number(first, "error_ns") + tw_json_number(second, "error_ns"));
    ck_assert_ptr_nonnull(json_string_value(json_object_get(first, "reference")));
    if (tw_has_reader())
        ck_assert_str_eq(tw_query("all", "SELECT a.name, b.name, b.ts > a.ts FROM flow "
                                         "JOIN slice a ON slice_out = a.id "
                                         "JOIN slice b ON slice_in = b.id"),
                         "flow: send,flow: receive,1");
}

static bool has_incidents(int count) {
    return strcmp(tw_run("tracewire fleet jobs | grep -c ' incident '").out,
                  tw_text("%d\n", count)) == 0;
}

TW_TEST(a_standing_job_reaches_a_later_host_and_one_trigger_captures_all) {
    const char *urls = start_fleet();
    const struct tw_host *early = join(urls, "early", "", "--label role=web");
    const struct tw_host *other = join(urls, "other", "", "--label role=db");
    tw_run_ok("tracewire fleet start slow --select role=web -b 4mb --snapshot-on lag --spread");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire fleet start slow"), 1).err,
                       "running already");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire fleet pull slow"), 1).err, "no incident");
    const struct tw_host *late = join(urls, "late", "", "--label role=web");
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire fleet jobs slow"), "late   recording"));

    act_and_wait(late, "ticks 20");
    act_and_wait(early, "ticks 100 trigger lag");
    TW_WAIT_UNTIL(has_incidents(1));
    tw_run_ok("tracewire fleet pull slow -o first");
    const struct tw_reported first = tw_run_report("first");
    ck_assert_uint_eq(count_machines(first), 2);
    ck_assert_uint_eq(events_on(first, "early"), 100);
    ck_assert_uint_eq(events_on(first, "late"), 20);

    /* A host's trigger is held to the interval, and an operator's is not. */
    act_and_wait(late, "ticks 3 trigger lag");
    tw_run_ok("tracewire fleet trigger slow -o second");
    ck_assert_uint_eq(events_on(tw_run_report("second"), "late"), 23);
    ck_assert(has_incidents(2));

    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire fleet stop slow"), 0).err,
                       "Stopped slow on 2 of 2 hosts");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire fleet stop slow"), 1).err,
                       "slow has ended");
    TW_ASSERT_STATUS(tw_run("tracewire fleet trigger slow"), 1);
    tw_run_ok("tracewire fleet pull slow -o after");
    ck_assert_uint_eq(tw_run_report("after").events, 123);
    ck_assert_str_eq(tw_run_ok("%s tracewire sessions --json", other->env), "[]\n");
}

TW_TEST(under_the_shipped_permissions_a_cancelled_recording_delivers_nothing) {
    const char *urls = tw_start_guarded_nats(1, "one")->urls;
    setenv("TRACEWIRE_NATS", urls, 1);
    tw_run_ok("tracewire fleet init --nats-user operator "
              "--nats-password-file nats/operators/operator");
    join(urls, "one", "", "--nats-password-file nats/hosts/one");
    setenv("TRACEWIRE_NATS_USER", "operator", 1);
    setenv("TRACEWIRE_NATS_PASSWORD", tw_run_ok("tr -d '\\n' < nats/operators/operator"), 1);
    const struct tw_process cli = tw_spawn("exec tracewire fleet record -t 5m --start-in 0 -o all");
    TW_WAIT_UNTIL(tw_has_printed(cli, "Recording on 1 host."));
    tw_run_ok("tracewire fleet cancel %s", latest_id());
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_wait(cli), 1).err, "one: cancelled");
    ck_assert_int_ne(access("all", F_OK), 0);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire fleet jobs"), "recording  cancelled");
}
