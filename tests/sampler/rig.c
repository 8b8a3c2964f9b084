#include "tests/sampler/rig.h"

#include "common/wire/reader.h"
#include "producer/probes/perf/event.h"
#include "producer/probes/perf/refusal.h"

enum {
    MAX_IID = 8192,
    OURS = 8400,
};

const char *tw_powerless(void) {
    return geteuid() == 0 ? "setpriv --bounding-set=-all" : "";
}

static void require(int32_t tid) {
    struct tw_event event;
    struct tw_error error;
    if (tw_event_open(&event, &(struct tw_event_form){.counter = tw_dummy_counter},
                      &(struct tw_event_target){.tid = tid, .ring_fd = -1}, &error) < 0)
        tw_test_skip(tid < 0 ? "the privilege to sample whole CPUs" : "perf events");
    tw_event_close(&event);
}

void tw_require_sampling(void) {
    require(0);
}

void tw_require_sampling_privilege(void) {
    require(-1);
}

void tw_require_usual_paranoia(void) {
    tw_require_sampling();
    if (tw_perf_setting("paranoid") != 2)
        tw_test_skip("kernel.perf_event_paranoid=2");
}

struct tw_process tw_start_services(const char *prefix) {
    tw_start_daemon("");
    const struct tw_process probes = tw_start_probes(prefix);
    TW_WAIT_UNTIL(strstr(tw_run_ok("tracewire status"), "linux.perf"));
    return probes;
}

struct tw_process tw_start_target(const char *command) {
    const struct tw_process target = tw_spawn("exec %s", command);
    TW_WAIT_UNTIL(tw_has_printed(target, "ready"));
    return target;
}

struct tw_process tw_start_source(const char *config) {
    tw_write_file("config", tw_text("buffers { size_kb: 16384 }\n"
                                    "data_sources { config { name: 'linux.process_stats' } }\n"
                                    "data_sources { config { %s } }\n",
                                    config));
    return tw_start_recording("-c config -o trace");
}

struct tw_process tw_start_sampler(const char *fields) {
    return tw_start_source(tw_text("name: 'tracewire.sampler' sampler_config { %s }", fields));
}

const char *tw_play(struct tw_process target) {
    return TW_ASSERT_STATUS(tw_signal_and_wait(target, SIGUSR1), 0).out;
}

/* ---- Traces, by Perfetto's field numbers ---- */

/* InternedData's function names, frames and callstacks. */
static struct tw_span interned[3][MAX_IID];

static uint64_t number(struct tw_span message, uint32_t field) {
    return tw_wire_find(message, field).value;
}

static void intern(struct tw_span data) {
    struct tw_wire_reader reader = tw_wire_reader_of(data);
    for (struct tw_wire_field entry; tw_wire_next(&reader, &entry);)
        if (entry.number >= 5 && entry.number <= 7)
            interned[entry.number - 5][number(entry.bytes, 1) % MAX_IID] = entry.bytes;
}

static const char *show_stack(uint64_t iid) {
    const char *text = ";";
    struct tw_wire_reader reader = tw_wire_reader_of(interned[2][iid % MAX_IID]);
    for (struct tw_wire_field frame; tw_wire_next(&reader, &frame);) {
        if (frame.number != 2)
            continue;
        const uint64_t name_iid = number(interned[1][frame.value % MAX_IID], 2);
        const struct tw_span name = tw_wire_find(interned[0][name_iid % MAX_IID], 2).bytes;
        text = tw_text("%s%.*s;", text, TW_SPAN_FORMAT(name));
    }
    return text;
}

const struct tw_seen *tw_read_samples(void) {
    struct tw_seen *const seen = tw_test_keep(calloc(1, sizeof *seen));
    size_t size;
    const char *const content = tw_read_file("trace", &size);
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(content, size));
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);) {
        intern(tw_wire_find(packet.bytes, 12).bytes);
        seen->n_switches += number(tw_wire_find(packet.bytes, 8401).bytes, 4);
        const struct tw_span sample = tw_wire_find(packet.bytes, 66).bytes;
        const struct tw_span details = tw_wire_find(sample, OURS).bytes;
        seen->n_lost += number(sample, 17);
        if (!number(sample, 3))
            continue;
        ck_assert_uint_lt(seen->count, TW_COUNT(seen->samples));
        seen->samples[seen->count++] =
            (struct tw_seen_sample){.time_ns = number(packet.bytes, 8),
                                    .pid = (int32_t)number(sample, 2),
                                    .tid = (int32_t)number(sample, 3),
                                    .stack = show_stack(number(sample, 4)),
                                    .is_in_kernel = number(sample, 5) == 1,
                                    .trigger = number(details, 1),
                                    .weight = number(details, 2),
                                    .state = number(details, 3),
                                    .counter = number(details, 4)};
    }
    return seen;
}

size_t tw_count_samples(const struct tw_seen *seen, int32_t tid, const char *part) {
    size_t count = 0;
    for (size_t i = 0; i < seen->count; i++)
        count += (!tid || seen->samples[i].tid == tid) && strstr(seen->samples[i].stack, part);
    return count;
}

static long printed_number(const char *printed, const char *role, int index) {
    TW_ASSERT_CONTAINS(printed, role);
    char *rest;
    const long first = strtol(strstr(printed, role) + strlen(role), &rest, 10);
    return index == 0 ? first : strtol(rest, NULL, 10);
}

int32_t tw_tid_of(const char *printed, const char *role) {
    return (int32_t)printed_number(printed, role, 0);
}

/* A hypervisor's pauses swallow ticks, or count for the timer and not for the thread. */
void tw_assert_spin_sampled(const struct tw_seen *seen, const char *printed, const char *role) {
    const size_t count = tw_count_samples(seen, tw_tid_of(printed, role), ";spin;");
    const size_t ms = (size_t)printed_number(printed, role, 1);
    ck_assert_msg(count >= ms * 2 / 3 && count <= ms * 3 / 2, "%s: %zu samples in %zu ms", role,
                  count, ms);
}
