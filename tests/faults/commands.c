/* Faults inside the command line. */
#include "tests/faults/host.h"
#include "tests/faults/sweep.h"
#include "tests/support/daemon.h"

static void record_a_command(void) {
    if (judge(tw_spawn(FAULTY "tracewire record -o trace -- faults_host")).status == 0)
        assert_accounted_for("trace", N_HOST_EVENTS);
}

TW_TEST(record_writes_the_whole_trace_or_says_why_not) {
    sweep_calls(record_a_command, 8);
}

TW_TEST(record_may_be_short_of_descriptors) {
    sweep_descriptors(record_a_command, 3);
}

static const char *const requests[] = {"snapshot all -o trace", "stop all -o trace"};
static const char *request;

static void ask_the_daemon(void) {
    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("tracewire start all -b 1mb && exec faults_host");
    if (judge(tw_spawn(FAULTY "tracewire %s", request)).status != 0)
        tw_run_ok("tracewire stop all -o trace || exec tracewire sessions get 1 -o trace");
    ck_assert_uint_eq(tw_run_report("trace").events, N_HOST_EVENTS);
    tw_stop_daemon(daemon);
}

TW_TEST_ROWS(a_failed_request_leaves_the_trace_with_the_daemon, TW_COUNT(requests)) {
    request = requests[row];
    sweep_calls(ask_the_daemon, 2);
}

/* Each leaves its result in the file "out", which the same command gave without a fault. */
static const struct file_command {
    const char *arguments;
    const char *to_text; /* for a result whose bytes differ from run to run */
} file_commands[] = {
    {"config check ../config >out", NULL},
    {"config encode ../config >out", NULL},
    {"report ../a >out", NULL},
    {"report --json ../b >out", NULL},
    {"export ../a --format json -o out", NULL},
    {"export ../a --format folded -o out", NULL},
    {"export ../a --format svg -o out", NULL},
    {"export ../a --format sqlite -o out", NULL},
    {"merge ../a ../b -o out", "tracewire report --json out"},
};

static const struct file_command *command;

static void process_files(void) {
    const struct tw_outcome outcome = judge(tw_spawn(FAULTY "tracewire %s", command->arguments));
    if (outcome.status != 0)
        return;
    if (command->to_text)
        tw_run_ok("%s >text && mv text out", command->to_text);
    size_t size, right_size;
    const char *result = tw_read_file("out", &size), *right = tw_read_file("../0/out", &right_size);
    ck_assert_msg(size > 0 && size == right_size && memcmp(result, right, size) == 0,
                  "it succeeded with another result\n%s", outcome.err);
}

static void prepare_files(int row) {
    command = &file_commands[row];
    tw_write_file("config", "buffers { size_kb: 1024 } duration_ms: 1000\n"
                            "data_sources { config { name: 'track_event'\n"
                            "  track_event_config { enabled_categories: 'test' } } }\n");
    if (strstr(command->arguments, "../a"))
        tw_run_ok("exec tracewire record -o a -- faults_host");
    if (strstr(command->arguments, "../b"))
        tw_run_ok("{ cat config; echo compression_type: COMPRESSION_TYPE_DEFLATE; } >packed &&"
                  "exec tracewire record -c packed -o b -- faults_host");
}

TW_TEST_ROWS(a_command_on_files_gives_the_right_result_or_an_error, TW_COUNT(file_commands)) {
    prepare_files(row);
    sweep_calls(process_files, 3);
}

TW_TEST_ROWS(a_command_on_files_may_be_short_of_descriptors, TW_COUNT(file_commands)) {
    prepare_files(row);
    sweep_descriptors(process_files, 1);
}
