/* Faults inside the daemon. Whatever it was asked, it does it or fails it with a message, and then
 * either serves a fresh session or has exited with a message. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tracewire-consumer.h>

#include "tests/faults/host.h"
#include "tests/faults/sweep.h"
#include "tests/support/daemon.h"

#define CONFIG                                                                                     \
    "buffers { size_kb: 1024 } data_sources { config { name: 'track_event' } } tracewire { "       \
    "producer_share_percent: 10 }"

static struct tw_process subject;

static bool has_exited(struct tw_process process) {
    siginfo_t child = {0};
    waitid(P_PID, (id_t)process.pid, &child, WEXITED | WNOHANG | WNOWAIT);
    return child.si_pid != 0;
}

static bool start_subject(void) {
    subject = tw_spawn(FAULTY "tracewired");
    TW_WAIT_UNTIL(tw_has_printed(subject, "listening on") || has_exited(subject));
    return !has_exited(subject);
}

static bool has_complained(void) {
    return tw_has_printed(subject, "warning: ") || tw_has_printed(subject, "error: ");
}

static void lift_descriptor_limit(void) {
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    prlimit(subject.pid, RLIMIT_NOFILE, &usual, NULL);
}

/* A client that cannot be accepted waits, so give the daemon what it asks for. */
static struct tw_outcome run_client(const char *command) {
    const struct tw_process client = tw_spawn("exec %s", command);
    if (script->fault.max_descriptors > 0) {
        TW_WAIT_UNTIL(has_exited(client) || tw_has_printed(subject, "cannot accept a client"));
        if (!has_exited(client))
            lift_descriptor_limit();
    }
    const struct tw_outcome outcome = tw_wait(client);
    ck_assert_msg(outcome.status == 0 ||
                      (outcome.status == 1 && has_fault_struck() && *outcome.err),
                  "%s: status %d\n%s", command, outcome.status, outcome.err);
    return outcome;
}

static bool succeeds(const char *command) {
    return run_client(command).status == 0;
}

/* A producer that the daemon has turned away writes nothing, and the log must tell of that. */
static uint64_t run_host(void) {
    const uint64_t n_written = strtoull(run_client("faults_host").out, NULL, 10);
    ck_assert_msg(n_written == N_HOST_EVENTS || has_exited(subject) || has_complained(),
                  "a producer was not recorded, and the log is silent");
    return n_written;
}

static int write_trace(void *file, const void *data, size_t size) {
    return fwrite(data, 1, size, file) == size ? 0 : -EIO;
}

/* Returns the failure's message, or NULL. */
static const char *record_session(const char *path) {
    struct tw_consumer *consumer;
    ck_assert_int_eq(tw_consumer_new(&consumer, NULL), 0);
    const struct tw_consumer_setup_options setup = {sizeof setup, .config_text = CONFIG};
    FILE *file = fopen(path, "we");
    const bool has_started = tw_consumer_setup(consumer, &setup, NULL, NULL) == 0 &&
                             tw_consumer_start(consumer, NULL, NULL) == 0;
    const uint64_t n_written = has_started ? run_host() : 0;
    const bool is_whole = has_started && tw_consumer_flush(consumer, 0, NULL, NULL) == 0 &&
                          tw_consumer_read(consumer, 0, write_trace, NULL, file) == 0 &&
                          tw_consumer_stop(consumer, NULL, NULL) == 0 &&
                          tw_consumer_read(consumer, 0, write_trace, NULL, file) == 0;
    const char *failure = tw_text("%s", tw_consumer_last_result(consumer)->message);
    tw_consumer_free(consumer);
    fclose(file);
    if (is_whole)
        assert_accounted_for(path, n_written);
    return is_whole ? NULL : failure;
}

static void end_subject(void) {
    if (has_fault_struck() && !has_exited(subject)) {
        lift_descriptor_limit();
        const char *failure = record_session("fresh");
        if (failure) /* it may have been on its way out */
            TW_WAIT_UNTIL(has_exited(subject));
        else
            ck_assert_uint_eq(tw_run_report("fresh").events, N_HOST_EVENTS);
    }
    const bool has_given_up = has_exited(subject);
    kill(subject.pid, SIGTERM);
    const struct tw_outcome outcome = judge(subject);
    ck_assert_int_eq(outcome.status, has_given_up);
    if (has_given_up)
        TW_ASSERT_CONTAINS(outcome.err, "error: ");
}

static void serve_a_consumer(void) {
    if (start_subject()) {
        const char *failure = record_session("trace");
        ck_assert_msg(!failure || (*failure && has_fault_struck()), "failed: %s", failure);
    }
    end_subject();
}

TW_TEST(from_its_start_through_a_session_to_its_exit) {
    sweep_calls(serve_a_consumer, 8);
}

static void use_a_named_session(void) {
    if (!succeeds("tracewire start all -b 1mb"))
        return;
    const uint64_t n_written = run_host();
    if (succeeds("tracewire snapshot all -o snapshot"))
        assert_accounted_for("snapshot", n_written);
    if (succeeds("tracewire stop all -o trace"))
        assert_accounted_for("trace", n_written);
    succeeds("tracewire sessions");
}

static void keep_a_named_session(void) {
    script->is_paused = true;
    ck_assert(start_subject() && succeeds("tracewire sessions"));
    script->is_paused = false;
    use_a_named_session();
    script->is_paused = true;
    end_subject();
}

TW_TEST(in_a_named_session_its_snapshot_and_the_catalog) {
    sweep_calls(keep_a_named_session, 4);
}

static void start_and_keep_a_named_session(void) {
    if (start_subject())
        use_a_named_session();
    end_subject();
}

TW_TEST(with_each_limit_on_descriptors) {
    sweep_descriptors(start_and_keep_a_named_session, 3);
}

static void recover_a_session(void) {
    const struct tw_process killed = tw_start_daemon("");
    tw_run_ok("tracewire start all -b 1mb && faults_host && exec tracewire flush all");
    tw_signal_and_wait(killed, SIGKILL);
    const bool serves = start_subject() && succeeds("tracewire sessions");
    script->is_paused = true;
    const bool is_recovered = serves && succeeds("tracewire stop all -o trace");
    if (is_recovered)
        assert_accounted_for("trace", N_HOST_EVENTS);
    end_subject();
    ck_assert_msg(is_recovered || !serves || has_complained(),
                  "the session is gone, without a word");
}

TW_TEST(while_it_recovers_a_session) {
    sweep_calls(recover_a_session, 4);
}
