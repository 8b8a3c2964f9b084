/* Clock sync: in every trace that has a machine's events, ahead of them, or else a warning. */
#include <signal.h>
#include <stdio.h>

#include "tests/relay/rig.h"
#include "tests/support/perfetto.h"

#define NO_SYNC "machine 'far' (id 2248273036) has no clock sync"

static const struct machine far = {"a", "far", 0x8601ec8c, HOUR_NS};

/* An instant track event of the process, at a time on CLOCK_BOOTTIME. */
static void put_instant(void (*put)(struct writer *, struct tw_span), struct writer *writer,
                        const char *name, uint64_t track, uint64_t ns) {
    const struct tw_span process = bytes_field(3, number_field(1, 77));
    put(writer, JOIN(number_field(13, 1), bytes_field(60, JOIN(number_field(1, track), process))));
    put(writer, JOIN(number_field(8, ns), number_field(58, 6),
                     bytes_field(11, JOIN(number_field(9, 3), number_field(11, track),
                                          text_field(23, name)))));
}

static void save(const char *path, struct tw_span trace) {
    FILE *file = fopen(path, "we");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(trace.data, 1, trace.size, file), trace.size);
    ck_assert_int_eq(fclose(file), 0);
}

/* The packets of a machine, as in "sync info data". */
static const char *packets_of(struct tw_span trace, struct machine machine) {
    const char *text = "";
    struct tw_wire_reader reader = tw_wire_reader_of(trace);
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        if (number_in(packet.bytes, MACHINE_ID) == machine.id)
            text = tw_text("%s%s%s", text, *text ? " " : "",
                           count_in(packet.bytes, CLOCK_SYNC)    ? "sync"
                           : count_in(packet.bytes, SYSTEM_INFO) ? "info"
                                                                 : "data");
    return text;
}

/* No estimate of an offset can be out by more than its round took, however long that was. */
static uint64_t timed_round_ns(struct machine machine) {
    const uint64_t began_ns = tw_clock_ns(CLOCK_BOOTTIME);
    machine_relay(machine);
    return tw_clock_ns(CLOCK_BOOTTIME) - began_ns;
}

TW_TEST(machines_whose_clocks_are_off_line_up_with_the_host) {
    const int64_t uptime_ns = (int64_t)tw_clock_ns(CLOCK_BOOTTIME);
    const struct machine machines[] = {
        {"a", "ahead", .lead_ns = HOUR_NS},
        {"b", "behind", .lead_ns = -TW_MIN(HOUR_NS, uptime_ns / 2)},
        {"c", "unsynced", .lead_ns = HOUR_NS},
    };
    const struct tw_process daemon = start_relay_daemon("");
    const uint64_t slack_ns = timed_round_ns(machines[0]) + timed_round_ns(machines[1]);
    struct consumer *consumer = consumer_with_session(ALL_MACHINES);
    const uint64_t now_ns = tw_clock_ns(CLOCK_BOOTTIME);
    put_instant(writer_put, producer_started_writer(producer_with_source("app", NO_FLUSH)), "host",
                1, now_ns);
    for (size_t i = 0; i < TW_COUNT(machines); i++)
        put_instant(remote_put, remote_started_writer(machine_producer(machines[i], 77)),
                    machines[i].name, 2 + i, now_ns + (uint64_t)machines[i].lead_ns);
    consumer_stop(consumer);
    save("trace", consumer_read(consumer));
    const char *notices = notices_of(consumer);
    TW_ASSERT_CONTAINS(notices, "machine 'unsynced'");
    ck_assert(!strstr(notices, "ahead") && !strstr(notices, "behind"));
    end_scenario(daemon);
    if (!tw_has_reader())
        return;
    /* The same pid is a different process on each machine. */
    const char *query = tw_text(
        "SELECT s.name, abs(ts - %ju) <= %ju, ts - %ju = %jd, count(*) OVER (PARTITION BY upid) "
        "FROM slice s JOIN process_track t ON s.track_id = t.id ORDER BY s.name",
        (uintmax_t)now_ns, (uintmax_t)slack_ns, (uintmax_t)now_ns, (intmax_t)HOUR_NS);
    ck_assert_str_eq(tw_query_clean("trace", query),
                     "ahead,1,0,1\nbehind,1,0,1\nhost,1,0,1\nunsynced,0,1,1");
}

TW_TEST(statistics_from_another_machine_name_their_clock) {
    const struct tw_process daemon = start_relay_daemon("");
    struct consumer *consumer = consumer_with_session(ALL_MACHINES);
    struct writer *writer = remote_started_writer(machine_producer(far, 77));
    const struct tw_span statistics = JOIN(number_field(8, 1000), text_field(7, ""));
    remote_put(writer, JOIN(packet_of("implied", 0), statistics));
    remote_put(writer, JOIN(packet_of("named", 0), statistics, number_field(58, 3)));
    remote_put(writer, JOIN(packet_of("default", 0), statistics, number_field(13, 2)));
    remote_put(writer, JOIN(packet_of("event", 0), number_field(8, 1000)));
    const struct tw_span trace = consumer_read(consumer);
    ck_assert_uint_eq(number_in(packet_labelled(trace, "implied"), 58), 6);
    ck_assert_uint_eq(number_in(packet_labelled(trace, "named"), 58), 3);
    ck_assert_uint_eq(count_in(packet_labelled(trace, "default"), 58), 0);
    ck_assert_uint_eq(count_in(packet_labelled(trace, "event"), 58), 0);
    end_scenario(daemon);
}

TW_TEST(every_trace_has_the_clocks_once_even_if_the_machine_has_left) {
    const struct tw_process daemon = start_relay_daemon("");
    struct consumer *consumer = consumer_with_session(ALL_MACHINES "unique_session_name: 's'");
    struct link *relay = machine_relay(far);
    struct writer *writer = remote_started_writer(machine_producer(far, 77));
    remote_write(writer, "one");
    const struct tw_span first = consumer_read(consumer);
    ck_assert_str_eq(packets_of(first, far), "sync info data");
    const struct tw_span info = nth_in(payloads_in(first, SYSTEM_INFO), 1, 1).bytes;
    ck_assert_str_eq(text_in(bytes_in(info, 1), 4), "riscv64");
    ck_assert_str_eq(text_in(info, 17), "far");

    ck_assert(machine_send_clocks(relay, far, PING) && machine_send_clocks(relay, far, UPDATE));
    remote_write(writer, "two");
    link_close(relay);
    link_close(writer->producer->link);
    TW_WAIT_UNTIL(count_in(consumer_state(consumer), 1) == 0);
    struct consumer *clone = consumer_with_clone(text_field(4, "s"), -1);
    ck_assert_str_eq(packets_of(consumer_read(clone), far), "sync info data");
    ck_assert_str_eq(packets_of(consumer_read(consumer), far), "data");
    ck_assert_str_eq(notices_of(consumer), "");
    end_scenario(daemon);
}

TW_TEST_ROWS(a_late_sync_withdraws_the_warning_unless_events_were_read, 2) {
    const struct tw_process daemon = start_relay_daemon("");
    struct consumer *consumer = consumer_with_session(ALL_MACHINES);
    remote_write(remote_started_writer(machine_producer(far, 77)), "early");
    TW_ASSERT_CONTAINS(notices_of(consumer), NO_SYNC);
    if (row == 1)
        ck_assert_str_eq(packets_of(consumer_read(consumer), far), "info data");
    machine_relay(far);
    ck_assert_str_eq(packets_of(consumer_read(consumer), far),
                     row == 1 ? "sync info" : "sync info data");
    ck_assert_ptr_null(strstr(notices_of(consumer), NO_SYNC));
    ck_assert_int_eq(strstr(notices_of(consumer), "had no clock sync at first") != NULL, row);
    end_scenario(daemon);
}

TW_TEST(rounds_that_give_no_offset_are_refused_and_the_recorder_is_warned) {
    const struct tw_process daemon = start_relay_daemon("");
    struct link *relay = machine_link(far, 1, 0, TW_PORT_RELAY);
    ck_assert(!machine_send_clocks(relay, far, UPDATE));
    ck_assert(!link_try(relay, TW_RPC_SYNC_CLOCK, number_field(1, PING)));
    ck_assert(!link_try(relay, TW_RPC_INIT_RELAY, text_field(1, "\xff")));
    static const int64_t jumps_ns[] = {-HOUR_NS / 2, HOUR_NS};
    for (size_t i = 0; i < TW_COUNT(jumps_ns); i++) {
        ck_assert(machine_send_clocks(relay, far, PING));
        ck_assert(!machine_send_clocks(relay, (struct machine){.lead_ns = HOUR_NS + jumps_ns[i]},
                                       UPDATE));
    }
    struct producer *producer = machine_producer(far, 77);
    tw_write_file("config", ALL_MACHINES);
    const struct tw_process recorder = tw_spawn("exec tracewire record -c config -o trace");
    remote_write(remote_started_writer(producer), "adrift");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_signal_and_wait(recorder, SIGINT), 0).err, NO_SYNC);
    ck_assert_str_eq(packets_of(file_content("trace"), far), "info data");
    TW_ASSERT_CONTAINS(end_scenario(daemon), NO_SYNC);
}

static struct consumer *attach_after_crash(struct tw_process *daemon) {
    tw_signal_and_wait(*daemon, SIGKILL);
    *daemon = tw_start_daemon("");
    struct consumer *consumer = consumer_open();
    link_call(consumer->link, TW_RPC_ATTACH, text_field(1, "key"));
    return consumer;
}

/* In the second row the sequence is known from a bookmark, and the trace gets its clocks twice. */
TW_TEST_ROWS(machines_and_their_clocks_outlive_the_daemon, 2) {
    struct tw_process daemon = start_relay_daemon("");
    const uint64_t slack_ns = timed_round_ns(far), now_ns = tw_clock_ns(CLOCK_BOOTTIME);
    struct consumer *consumer = consumer_with_session(ALL_MACHINES);
    struct writer *writer = remote_started_writer(machine_producer(far, 77));
    put_instant(remote_put, writer, "before", 1, now_ns + HOUR_NS);
    const struct tw_span before = row == 1 ? consumer_read(consumer) : NOTHING;
    put_instant(remote_put, writer, "after", 1, now_ns + HOUR_NS);
    link_call(consumer->link, TW_RPC_DETACH, text_field(1, "key"));
    link_sync(writer->producer->link);

    const struct tw_span after = consumer_read(attach_after_crash(&daemon));
    ck_assert_str_eq(packets_of(after, far),
                     row == 1 ? "sync info data data" : "sync info data data data data");
    save("trace", JOIN(before, after));
    end_scenario(daemon);
    if (row == 1 && tw_has_reader())
        ck_assert_str_eq(
            tw_query_clean("trace", tw_text("SELECT count(*), max(abs(ts - %ju)) <= %ju, "
                                            "max(ts) - min(ts) <= 2 FROM slice",
                                            (uintmax_t)now_ns, (uintmax_t)slack_ns)),
            "2,1,1");
}
