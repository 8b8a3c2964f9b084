/* The agent, preloaded into agent_host, judged by the raw packets that it writes. */
#include "common/wire/raw_sample_fields.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "tests/support/daemon.h"

#define PRELOAD "env TRACEWIRE_AGENT=1 LD_PRELOAD=" AGENT

#if defined(__x86_64__)
enum {
    PC_INDEX = 8
};
#else
enum {
    PC_INDEX = 32
};
#endif

struct tally {
    const char *said; /* the text in the trace, which has the notices */
    uint64_t n_samples, n_stacks, n_mappings, n_lost, asked_hz, real_hz;
    uint64_t all_ms, late_ms, plugin_ms;

    uint64_t late_tid, plugin_start, plugin_end;
};

static uint64_t number_in(struct tw_span message, uint32_t field) {
    return tw_wire_find(message, field).value;
}

static void count_sample(struct tally *tally, struct tw_span sample) {
    const uint64_t weight_ms = number_in(sample, TW_RAW_SAMPLE_WEIGHT) / TW_NS_PER_MS;
    const struct tw_span registers = tw_wire_find(sample, TW_RAW_SAMPLE_REGISTERS).bytes;
    uint64_t pc = 0;
    if (registers.data)
        memcpy(&pc, registers.data + PC_INDEX * sizeof pc, sizeof pc);
    tally->n_samples++;
    tally->n_stacks += tw_wire_find(sample, TW_RAW_SAMPLE_STACK).bytes.size > 0;
    tally->all_ms += weight_ms;
    tally->late_ms += number_in(sample, TW_RAW_SAMPLE_TID) == tally->late_tid ? weight_ms : 0;
    tally->plugin_ms += pc >= tally->plugin_start && pc < tally->plugin_end ? weight_ms : 0;
}

static void count_part(struct tally *tally, struct tw_wire_field part) {
    if (part.number == TW_RAW_DESCRIPTION) {
        tally->asked_hz = number_in(part.bytes, TW_RAW_DESCRIPTION_ASKED_HZ);
        tally->real_hz = number_in(part.bytes, TW_RAW_DESCRIPTION_REAL_HZ);
    } else if (part.number == TW_RAW_MAPPING) {
        const struct tw_span path = tw_wire_find(part.bytes, TW_RAW_MAPPING_PATH).bytes;
        tally->n_mappings++;
        if (path.size > 0 && memmem(path.data, path.size, "agent_plugin", strlen("agent_plugin"))) {
            tally->plugin_start = number_in(part.bytes, TW_RAW_MAPPING_START);
            tally->plugin_end = number_in(part.bytes, TW_RAW_MAPPING_END);
        }
    } else if (part.number == TW_RAW_THREAD) {
        if (tw_span_is(tw_wire_find(part.bytes, TW_RAW_THREAD_NAME).bytes, "late"))
            tally->late_tid = number_in(part.bytes, TW_RAW_THREAD_TID);
    } else if (part.number == TW_RAW_SAMPLE) {
        count_sample(tally, part.bytes);
    } else if (part.number == TW_RAW_LOST_SAMPLES) {
        tally->n_lost += part.value;
    }
}

/* The CLI resolves packets on their way to a file, so the daemon keeps them and a pipe gets them.
 */
static void start_session(const char *sampler) {
    tw_write_file("config", tw_text("buffers { size_kb: 16384 } data_sources { config {"
                                    " name: 'tracewire.agent' sampler_config { %s } } }",
                                    sampler));
    tw_start_daemon("");
    tw_run_ok("tracewire start agent -c config");
}

static struct tally count(void) {
    tw_run_ok("tracewire snapshot agent -o - | cat > trace");
    struct tally tally = {.said = tw_run_ok("tr -cd '[:print:]' < trace")};
    size_t size;
    const char *trace = tw_read_file("trace", &size);
    struct tw_wire_reader packets = tw_wire_reader_of(tw_span_of(trace, size));
    for (struct tw_wire_field packet; tw_wire_next(&packets, &packet);) {
        struct tw_wire_reader parts =
            tw_wire_reader_of(tw_wire_find(packet.bytes, TW_PACKET_RAW_SAMPLES).bytes);
        for (struct tw_wire_field part; tw_wire_next(&parts, &part);)
            count_part(&tally, part);
    }
    return tally;
}

static struct tally record_with(const char *sampler, const char *scene) {
    start_session(sampler);
    tw_run_ok(PRELOAD " agent_host %s", scene);
    return count();
}

static struct tally record(const char *scene) {
    return record_with("sample: 'timer:250hz'", scene);
}

/* A timer fires only at a tick that finds its thread running, so the end of a run goes unseen. */
static void assert_about(uint64_t actual_ms, uint64_t expected_ms) {
    ck_assert_uint_ge(actual_ms, expected_ms * 6 / 10);
    ck_assert_uint_le(actual_ms, expected_ms * 12 / 10);
}

TW_TEST(weights_add_up_to_the_cpu_time_of_early_and_late_threads) {
    const struct tally tally = record_with("sample: 'timer:50hz'", "both 200");
    assert_about(tally.all_ms - tally.late_ms, 200);
    assert_about(tally.late_ms, 200);
    ck_assert_uint_eq(tally.n_stacks, tally.n_samples);
    ck_assert_uint_eq(tally.n_lost, 0);
    ck_assert_uint_eq(tally.asked_hz, 50);
}

TW_TEST(says_what_rate_it_got) {
    const struct tally tally = record_with("sample: 'timer:10000hz'", "work 400");
    ck_assert_uint_le(tally.real_hz, 1500);
    assert_about(tally.n_samples * 1000 / tally.real_hz, 400);
    TW_ASSERT_CONTAINS(tally.said,
                       tw_text("about %u Hz of the 10000 Hz asked for", (unsigned)tally.real_hz));
}

TW_TEST(brief_threads_count) {
    ck_assert_uint_ge(record("brief 30").late_ms, 100);
}

TW_TEST(copies_no_stack_unless_asked) {
    const struct tally tally = record_with(
        "triggers { kind: TIMER frequency_hz: 250 action: 'bare' } actions { name: 'bare' }",
        "work 100");
    ck_assert_uint_gt(tally.n_samples, 0);
    ck_assert_uint_eq(tally.n_stacks + tally.n_mappings, 0);
}

/* The shell's pid is the main thread's id after the exec. */
TW_TEST(samples_only_the_chosen_threads) {
    tw_run_ok("mkfifo go");
    const struct tw_process host = tw_spawn("read x < go; exec " PRELOAD " agent_host both 150");
    start_session(tw_text("sample: 'timer:250hz' filter { tid: %d }", host.pid));
    tw_run_ok("echo > go");
    TW_ASSERT_STATUS(tw_wait(host), 0);
    const struct tally tally = count();
    assert_about(tally.all_ms, 150);
    ck_assert_uint_eq(tally.late_ms, 0);
}

TW_TEST(writes_a_loaded_library_before_its_samples) {
    assert_about(record("plugin 150").plugin_ms, 150);
}

TW_TEST(never_deadlocks_a_host_that_allocates_and_loads) {
    const struct tally tally = record(tw_text("loader %u", tw_test_repetitions(1500)));
    ck_assert_uint_ge(tally.all_ms, 2 * tw_test_repetitions(1500));
}

TW_TEST(the_host_keeps_its_signals_and_is_still_sampled) {
    assert_about(record("signals 150").all_ms, 150);
}

TW_TEST(says_so_when_no_signal_is_left) {
    TW_ASSERT_CONTAINS(record("greedy 100").said, "leave one at its default");
}

TW_TEST(a_host_may_reset_every_signal) {
    ck_assert_uint_gt(record("reset 150").all_ms, 50);
}

TW_TEST(names_a_thread_that_blocks_the_signal) {
    TW_ASSERT_CONTAINS(record("blocker 400").said, "blocks signal");
}

TW_TEST(sleeps_are_not_cut_short) {
    const char *scene = tw_text("sleeper %u", tw_test_repetitions(1500));
    ck_assert_uint_gt(record(scene).n_samples, 0);
}

TW_TEST(a_forked_child_is_sampled) {
    ck_assert_uint_ge(record("forker 200").late_ms, 100);
}

TW_TEST(exec_leaves_no_signal_behind) {
    start_session("sample: 'timer:250hz'");
    TW_ASSERT_STATUS(tw_run(PRELOAD " agent_host execer 20"), 0);
}

TW_TEST(detaching_delivers_and_restores_the_signal) {
    assert_about(record("detacher 150").all_ms, 150);
}

TW_TEST(the_process_ends_with_the_hosts_last_thread) {
    start_session("sample: 'timer:250hz'");
    ck_assert_str_eq(tw_run_ok("timeout -s KILL 10 " PRELOAD " agent_host leaver 0"),
                     "worker done");
}

TW_TEST(leaves_the_alternate_stack_alone) {
    ck_assert_uint_gt(record("stacker 100").n_samples, 0);
}

TW_TEST(uses_the_alternate_stack_of_a_host_like_go) {
    ck_assert_uint_gt(record("gopher 100").n_samples, 0);
}

TW_TEST(refuses_what_only_perf_can_do) {
    const struct tally tally = record_with("sample: 'timer:250hz=kstack'", "work 50");
    TW_ASSERT_CONTAINS(tally.said, "no kernel stacks");
    ck_assert_uint_eq(tally.n_samples, 0);
}

TW_TEST(needs_only_libc_and_exports_three_functions) {
    ck_assert_str_eq(tw_run_ok("objdump -p " AGENT " | awk '/NEEDED/ { print $2 }'"),
                     "libc.so.6\n");
    ck_assert_str_eq(
        tw_run_ok("nm -D --defined-only " AGENT " | awk -F '[ @]' '$2 != \"A\" { print $3 }'"),
        "tw_agent_open\ntw_profiler_attach\ntw_profiler_detach\n");
}
