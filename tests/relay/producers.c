/* Producers over TCP: who they are taken for, which sessions take them, and what they cannot do. */
#include <signal.h>
#include <sys/resource.h>

#include "common/ipc/socket.h"
#include "tests/relay/rig.h"
#include "tests/support/perfetto.h"

/* The ids are the low halves of FNV-1a's published test vectors. */
static const struct machine far = {"a", "far", .id = 0x8601ec8c};
static const struct machine farther = {"foobar", "farther", .id = 0xf73967e8};

static void assert_stamps(struct tw_span trace, const char *label, uint32_t machine_id, int32_t uid,
                          int32_t pid) {
    const struct tw_span packet = packet_labelled(trace, label);
    ck_assert_uint_eq(number_in(packet, MACHINE_ID), machine_id);
    ck_assert_int_eq((int32_t)number_in(packet, TRUSTED_UID), uid);
    ck_assert_int_eq((int32_t)number_in(packet, TRUSTED_PID), pid);
}

TW_TEST(packets_carry_the_first_identity_that_a_network_peer_claims) {
    const struct tw_process daemon = start_relay_daemon("");
    struct consumer *consumer = consumer_with_session(ALL_MACHINES);

    struct link *twice = machine_link(far, INT32_MAX, OTHER_UID, TW_PORT_PRODUCER);
    link_send_raw(twice, identity_frame(farther, 2, 0));
    struct writer *writer = remote_started_writer(remote_producer_on(twice));
    remote_write(writer, "twice");
    remote_put(writer, JOIN(packet_of("forged", 0), number_field(MACHINE_ID, 0)));

    struct producer *silent = remote_producer_on(link_adopt(relay_connect(), TW_PORT_PRODUCER));
    link_send_raw(silent->link, identity_frame(farther, 2, 0));
    remote_write(remote_started_writer(silent), "silent");

    remote_write(remote_started_writer(machine_producer((struct machine){"", "", 0, 0}, 3)),
                 "hintless");

    struct link *local = link_open(tw_producer_socket_name(), TW_PORT_PRODUCER);
    link_send_raw(local, identity_frame(farther, 4, OTHER_UID));
    struct producer *producer = producer_on(local, "app", NOTHING, -1);
    producer_register(producer, SOURCE, NO_FLUSH);
    writer_write(producer_started_writer(producer), "local");

    const struct tw_span trace = consumer_read(consumer);
    ck_assert_str_eq(labels_in(trace), "twice silent hintless local");
    assert_stamps(trace, "twice", far.id, OTHER_UID, INT32_MAX);
    assert_stamps(trace, "silent", 0, -1, 0);
    assert_stamps(trace, "hintless", 0x04d914be /* of "127.0.0.1" */, OTHER_UID, 3);
    assert_stamps(trace, "local", 0, (int32_t)geteuid(), getpid());
    const struct tw_span listed = nth_in(consumer_state(consumer), 1, 0).bytes;
    ck_assert_uint_eq(number_in(listed, 7), far.id);
    ck_assert_str_eq(text_in(listed, 8), "far");
    end_scenario(daemon);
}

#define FILTERED(filter) ONE_BUFFER "data_sources { config { name: '" SOURCE "' } " filter " } "

static bool is_asked_for(struct producer *producer) {
    link_sync(producer->link);
    return link_has_reply(producer->link, producer->commands_id);
}

static const struct {
    const char *config, *chosen;
} filters[] = {
    {PLAIN_CONFIG, "local "},
    {ALL_MACHINES, "local far farther impostor "},
    {FILTERED("machine_name_filter: 'far'"), "far "},
    {FILTERED("machine_name_filter: ['host', 'farther']") "trace_all_machines: true",
     "local farther "},
    {FILTERED("machine_name_filter: 'far' producer_name_filter: 'other'"), ""},
};

TW_TEST_ROWS(a_session_takes_only_the_machines_that_it_asks_for, TW_COUNT(filters)) {
    const struct tw_process daemon = start_relay_daemon("");
    static const char *const names[] = {"local", "far", "farther", "impostor"};
    struct producer *producers[] = {producer_with_source("app", NO_FLUSH), machine_producer(far, 1),
                                    machine_producer(farther, 1),
                                    machine_producer((struct machine){"c", "host", 0, 0}, 1)};
    consumer_with_session(filters[row].config);
    const char *chosen = "";
    for (size_t i = 0; i < TW_COUNT(producers); i++)
        if (is_asked_for(producers[i]))
            chosen = tw_text("%s%s ", chosen, names[i]);
    ck_assert_str_eq(chosen, filters[row].chosen);
    end_scenario(daemon);
}

static struct link *claiming_our_uid(enum tw_port port) {
    return machine_link(far, getpid(), geteuid(), port);
}

TW_TEST(a_claimed_uid_opens_no_other_port_and_displaces_no_probe) {
    const struct tw_process daemon = start_relay_daemon("");
    ck_assert(!tw_binding_has(&claiming_our_uid(TW_PORT_CONSUMER)->binding, TW_RPC_READ_BUFFERS));
    struct producer *remote = remote_producer_on(claiming_our_uid(TW_PORT_PRODUCER));
    ck_assert(!tw_binding_has(&remote->link->binding, TW_RPC_ATTACH_LEDGER));
    ck_assert(!tw_binding_has(&link_open(tw_producer_socket_name(), TW_PORT_RELAY)->binding,
                              TW_RPC_SYNC_CLOCK));
    ck_assert(!machine_send_clocks(link_adopt(relay_connect(), TW_PORT_RELAY), far, PING));

    struct producer *local = producer_open("probes", NOTHING, -1);
    producer_register(remote, "linux.sys_stats", NO_FLUSH);
    producer_register(local, "linux.sys_stats", NO_FLUSH);
    consumer_with_session(ONE_BUFFER "data_sources { config { name: 'linux.sys_stats' } } "
                                     "trace_all_machines: true");
    ck_assert(is_asked_for(remote) && is_asked_for(local));
    end_scenario(daemon);
}

TW_TEST(a_claimed_uid_does_not_pass_a_lockdown) {
    if (geteuid() != 0)
        tw_test_skip("root, to lock the service down");
    const struct tw_process daemon = start_relay_daemon("");
    struct producer *earlier = remote_producer_on(claiming_our_uid(TW_PORT_PRODUCER));
    consumer_with_session(ALL_MACHINES "lockdown_mode: LOCKDOWN_SET");
    ck_assert(!is_asked_for(earlier));
    ck_assert(!link_try(claiming_our_uid(TW_PORT_PRODUCER), TW_RPC_INITIALIZE_CONNECTION,
                        text_field(3, "later")));
    ck_assert(is_asked_for(producer_with_source("local", NO_FLUSH)));
    TW_ASSERT_CONTAINS(end_scenario(daemon), "refused a producer at 127.0.0.1:");
}

TW_TEST(the_network_cannot_crowd_out_local_producers) {
    const struct tw_process daemon = start_relay_daemon("--max-producers 4");
    machine_producer(far, 1);
    machine_producer(far, 2);
    TW_AUTO_CLOSE int refused = relay_connect();
    ck_assert_int_eq(read(refused, &(char){0}, 1), 0);
    producer_with_source("one", NO_FLUSH);
    producer_with_source("two", NO_FLUSH);
    TW_ASSERT_CONTAINS(end_scenario(daemon), "half of --max-producers");
}

TW_TEST(the_network_cannot_take_every_descriptor) {
    const struct tw_process daemon = start_relay_daemon("");
    const struct rlimit files = {96, 96};
    ck_assert_int_eq(prlimit(daemon.pid, RLIMIT_NOFILE, &files, NULL), 0);
    int last = -1;
    for (rlim_t i = 0; i < files.rlim_cur; i++)
        last = relay_connect();
    ck_assert_int_eq(read(last, &(char){0}, 1), 0);
    producer_with_source("local", NO_FLUSH);
    ck_assert_str_eq(first_session_state(consumer_with_session(PLAIN_CONFIG)), "STARTED");
    TW_ASSERT_CONTAINS(end_scenario(daemon), "a quarter of the limit on open files");
}

TW_TEST(a_users_quotas_count_only_its_local_producers) {
    link_next_as(OTHER_UID);
    const struct tw_process daemon =
        start_relay_daemon("--max-user-producers 2 --max-user-shared-memory 256kb");
    struct producer *remote = machine_producer(far, 1);
    struct producer *first = producer_with_source("first", NO_FLUSH);
    link_next_as(OTHER_UID);
    struct producer *second = producer_with_source("second", NO_FLUSH);
    struct consumer *consumer = consumer_with_session(ALL_MACHINES);
    ck_assert(is_asked_for(remote) && is_asked_for(first) && !is_asked_for(second));
    TW_ASSERT_CONTAINS(notices_of(consumer), "--max-user-shared-memory");

    /* Two more, of which the first has hung up before the daemon looks. */
    struct tw_address address;
    ck_assert_int_eq(tw_address_parse(&address, strrchr(tw_producer_socket_name(), '/') + 1), 0);
    ck_assert(kill(daemon.pid, SIGSTOP) == 0 && seteuid(OTHER_UID) == 0);
    ck_assert_int_eq(close(tw_socket_connect(&address)), 0);
    TW_AUTO_CLOSE int surplus = tw_socket_connect(&address);
    ck_assert(seteuid(0) == 0 && kill(daemon.pid, SIGCONT) == 0);
    TW_WAIT_UNTIL(read(surplus, &(char){0}, 1) == 0);
    TW_ASSERT_CONTAINS(end_scenario(daemon), "--max-user-producers");
}

/* Its list of processes is one packet that spans chunks, and so needs patches. */
TW_TEST(perfettos_probes_record_over_tcp) {
    tw_require_perfetto();
    const struct tw_process daemon = start_relay_daemon("");
    const struct tw_process sleeper = tw_spawn("exec sleep $(yes 60 | head -n 3000)");
    TW_WAIT_UNTIL(tw_run("grep -qx sleep /proc/%d/comm", sleeper.pid).status == 0);
    const struct tw_process probes =
        tw_spawn("PERFETTO_PRODUCER_SOCK_NAME=%s exec traced_probes", relay_address());
    TW_WAIT_UNTIL(strstr(tw_run_ok("perfetto --query"), "linux.process_stats"));
    tw_write_file("config", "buffers { size_kb: 8192 } duration_ms: 100 flush_timeout_ms: 60000 "
                            "data_sources { config { name: 'linux.process_stats' "
                            "process_stats_config { scan_all_processes_on_start: true } } }");
    tw_run_ok("tr \\' '\"' <config | perfetto --txt -c - -o trace");
    tw_signal_and_wait(probes, SIGKILL);
    tw_signal_and_wait(sleeper, SIGKILL);
    tw_stop_daemon(daemon);

    const struct tw_span trees = payloads_in(file_content("trace"), 2);
    size_t n_arguments = 0;
    for (size_t i = 0; i < count_in(trees, 1); i++) {
        struct tw_wire_reader reader = tw_wire_reader_of(nth_in(trees, 1, i).bytes);
        for (struct tw_wire_field process; tw_wire_next(&reader, &process);)
            if (process.number == 1 && number_in(process.bytes, 1) == (uint64_t)sleeper.pid)
                n_arguments = count_in(process.bytes, 3);
    }
    ck_assert_uint_eq(n_arguments, 3001);
}
