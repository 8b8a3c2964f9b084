/* record, status and sessions against a daemon. */
#include <pty.h>

#include "tests/cli/rig.h"

static const struct {
    const char *flags;
    int stop_signal;
    bool is_traced;
} recordings[] = {
    {"-o trace", SIGINT, false},       {"-b 8mb -o trace", SIGTERM, false},
    {"-o - >trace", SIGHUP, false},    {"-o trace", SIGTERM, true},
    {"-b 8mb -o trace", SIGINT, true},
};

TW_TEST_ROWS(a_signal_ends_the_recording_with_every_event, TW_COUNT(recordings)) {
    const struct tw_process daemon =
        recordings[row].is_traced ? tw_start_traced() : tw_start_daemon("");
    const struct tw_process cli = tw_start_recording(recordings[row].flags);
    const struct tw_process emitter = tw_start_emitter(50000);
    const struct tw_outcome outcome = tw_signal_and_wait(cli, recordings[row].stop_signal);
    ck_assert_str_eq(TW_ASSERT_STATUS(outcome, 0).out, "");
    ck_assert_ptr_null(strchr(outcome.err, '\r'));
    ck_assert_uint_eq(tw_count_events("trace"), 50000);
    tw_signal_and_wait(emitter, SIGTERM);
    tw_signal_and_wait(daemon, SIGTERM);
}

static bool is_giving_up(struct tw_process cli) {
    kill(cli.pid, SIGINT);
    return tw_has_printed(cli, "interrupted again");
}

TW_TEST(a_second_interrupt_gives_up_on_a_frozen_daemon) {
    const struct tw_process daemon = tw_start_daemon("");
    const struct tw_process cli = tw_start_recording("-o trace");
    kill(daemon.pid, SIGSTOP);
    TW_WAIT_UNTIL(is_giving_up(cli));
    TW_ASSERT_STATUS(tw_wait(cli), 1);
    kill(daemon.pid, SIGCONT);
    tw_stop_daemon(daemon);
}

TW_TEST(a_refused_config_gives_the_services_reason) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "data_sources{config{name:'x' target_buffer:7}}");
    const struct tw_outcome outcome = tw_run("tracewire record -c config -o trace");
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(outcome, 1).err, "refused");
    TW_ASSERT_CONTAINS(outcome.err, "buffer");
    ck_assert_int_ne(access("trace", F_OK), 0);
    tw_stop_daemon(daemon);
}

TW_TEST(a_terminal_shows_a_live_line_and_then_the_summary) {
    const struct tw_process daemon = tw_start_daemon("");
    int terminal, line;
    ck_assert_int_eq(openpty(&terminal, &line, NULL, NULL, NULL), 0);
    const struct tw_process cli =
        tw_spawn("TERM=xterm exec tracewire record -o trace 2>%s", ttyname(line));
    const struct tw_process emitter = tw_start_emitter(10);
    char shown[65536] = "";
    for (size_t size = 0; !strstr(shown, "\r\033[KWrote trace");) {
        const ssize_t got = read(terminal, shown + size, sizeof shown - 1 - size);
        ck_assert_int_gt(got, 0);
        size += (size_t)got;
        if (strstr(shown, "B  1 producer  nothing lost\033[K"))
            kill(cli.pid, SIGINT);
    }
    TW_ASSERT_STATUS(tw_wait(cli), 0);
    tw_signal_and_wait(emitter, SIGTERM);
    tw_stop_daemon(daemon);
}

TW_TEST(status_and_sessions_show_what_is_going_on_and_names_stay_text) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_write_file("config", TW_TRACK_EVENT_CONFIG "unique_session_name: 'a\\033[2J\\377'");
    const struct tw_process cli = tw_start_recording("-c config -o trace");
    const struct tw_process emitter = tw_start_emitter(1);

    json_auto_t *status = tw_run_json("tracewire status --json");
    int pid, buffer_bytes;
    const char *source, *name;
    ck_assert_int_eq(json_unpack(status, "{s[{si s[s!]}!] s[{ss si}!]}", "producers", "pid", &pid,
                                 "data_sources", &source, "sessions", "name", &name, "buffer_bytes",
                                 &buffer_bytes),
                     0);
    ck_assert(pid == emitter.pid && buffer_bytes == 4096 * 1024);
    ck_assert_str_eq(source, "track_event");
    ck_assert_str_eq(name, "a\033[2J\\xff");
    const char *tables = tw_run_ok("tracewire status");
    TW_ASSERT_CONTAINS(tables, "track_event");
    TW_ASSERT_CONTAINS(tables, "  client\n");
    TW_ASSERT_CONTAINS(tables, "a\\x1b[2J\\xff  STARTED");
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire sessions"), "a\\x1b[2J\\xff  recording");

    TW_ASSERT_STATUS(tw_signal_and_wait(cli, SIGINT), 0);
    tw_signal_and_wait(emitter, SIGTERM);
    tw_stop_daemon(daemon);
}
