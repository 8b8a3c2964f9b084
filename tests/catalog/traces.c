/* Stored traces: finding, reading and removing them. */
#include "tests/catalog/rig.h"

static struct tw_process daemon_with_traces(const char *count) {
    const struct tw_process daemon = start_daemon("");
    TW_WAIT_UNTIL(strcmp(ask("SELECT count(*) FROM trace"), count) == 0);
    return daemon;
}

TW_TEST(traces_that_a_dead_daemon_did_not_list_are_listed_read_and_removed) {
    const char *first = plant_trace(1, 1, "part", 300000, 50);
    plant_trace(1, 2, "part", 120 * TW_KIB - 20, 40);
    plant_trace(1, 1, "snapshot", 0, 30);
    plant_trace(1, 3, "final", 0, 20);
    plant_trace(2, 1, "snapshot", 0, 10);
    plant_trace(2, 2, "snapshot", 0, 5);
    tw_write_file("state/traces/notes.txt", "not ours");
    const struct tw_process daemon = daemon_with_traces("6");
    ck_assert_str_eq(LISTED_STATES(), "interrupted finished");
    ck_assert_str_eq(listed(NOTHING, 15), "2 4");
    const struct tw_span trace = nth_in(describe(1), 7, 0).bytes;
    ck_assert_str_eq(text_in(trace, 2), "part");
    ck_assert_uint_eq(number_in(trace, 4), file_content(first).size);
    TW_ASSERT_CONTAINS(tw_run_ok("sha256sum '%s'", text_in(trace, 6)),
                       tw_text("%s  /", text_in(trace, 5)));

    ck_assert_str_eq(labels_in(read_stored(1, 0).data), "part1 part2 final3");
    ck_assert_str_eq(labels_in(read_stored(2, 0).data), "snapshot2");
    ck_assert(tw_span_equal(read_stored(1, 1).data, file_content(first)));
    ck_assert_str_eq(read_stored(1, 1).error, "");
    TW_ASSERT_CONTAINS(read_stored(2, 1).error, "session 2 has no stored trace 1");
    ck_assert_str_eq(remove_session(1), "");
    end_scenario(daemon);

    enter_private();
    ck_assert_str_eq(labels_in(read_stored(2, 5).data), "snapshot1");
    ck_assert_str_eq(remove_session(2), "");
    leave_private();
    ck_assert_str_eq(tw_run_ok("ls state/traces"), "notes.txt\n");
    ck_assert_str_eq(ask("SELECT *, (SELECT count(*) FROM trace) FROM usage"), "0|0|0");
}

static const struct {
    const char *harm, *complaint;
} harms[] = {
    {"printf x | dd conv=notrunc bs=1 seek=1500000 of=", "no longer matches its checksum"},
    {"truncate -s 100 ", "no longer matches its checksum"},
    {"rm ", "it has been removed"},
};

TW_TEST_ROWS(a_trace_that_has_changed_ends_in_an_error, TW_COUNT(harms)) {
    const char *path = plant_trace(1, 1, "final", 2 * TW_MIB, 0);
    const struct tw_process daemon = daemon_with_traces("1");
    tw_run_ok("%s%s", harms[row].harm, path);
    TW_ASSERT_CONTAINS(read_stored(1, 0).error, harms[row].complaint);
    end_scenario(daemon);
}

TW_TEST(a_reader_that_stalls_holds_up_nobody_and_is_sent_little) {
    const char *path = plant_trace(1, 1, "final", 0, 0);
    tw_run_ok("truncate -s 32M %s", path);
    const struct tw_process daemon = daemon_with_traces("1");
    struct link *stalled = open_link();
    link_wait(stalled, link_send(stalled, TW_RPC_READ_STORED_TRACE, number_field(1, 1), -1));
    const char *position = tw_text("cd /proc/%d; for fd in $(find fd -lname '*.pftrace'); do"
                                   " sed -n 's/^pos:.//p' fdinfo/${fd#fd/}; done",
                                   daemon.pid);
    TW_WAIT_UNTIL(strtol(tw_run_ok("%s", position), NULL, 10) > 0);
    record_session("meanwhile");
    ck_assert_str_eq(LISTED_STATES(), "finished finished");
    ck_assert_uint_eq(read_stored(1, 0).data.size, 32 * TW_MIB);
    ck_assert_int_lt(strtol(tw_run_ok("%s", position), NULL, 10), 4 * TW_MIB);
    link_close(stalled);
    TW_WAIT_UNTIL(!*tw_run("%s", position).out);
    end_scenario(daemon);
}

TW_TEST(what_a_dead_daemon_left_unfinished_is_salvaged_or_swept) {
    const char *cut = plant_trace(1, 1, "open", 0, 60);
    const char *snapshot = plant_trace(1, 1, "snapshot", 0, 60);
    tw_run_ok("printf '\\n\\100half a packet' >>%s && mv %s state/unfinished && : >%s &&"
              " touch -d '1 minute ago' state/unfinished/*",
              cut, snapshot, plant_trace(2, 1, "open", 0, 60));
    const struct tw_process daemon = daemon_with_traces("1");
    ck_assert_str_eq(ask("SELECT kind FROM trace"), "interrupted");
    ck_assert(tw_span_equal(read_stored(1, 0).data, bytes_field(1, packet_of("open1", 0))));
    ck_assert_str_eq(tw_run_ok("ls state/unfinished"), "");
    end_scenario(daemon);
}
