/* The protobuf writer: what it writes, at any size, and what it does when memory runs out. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "common/base/random.h"
#include "common/wire/writer.h"
#include "tests/sources/rig.h"

struct stage {
    struct tw_process service;
    struct tw_data_source *source;
    struct consumer *consumer;
    uint64_t instance;
};

static struct stage stage_with(int make, uint64_t shm_bytes, struct tw_data_source_options options,
                               const char *config) {
    struct stage stage = {.service = tw_start_service((enum tw_service_make)make),
                          .source = host_register(options)};
    host_init((struct tw_options){.shm_bytes = shm_bytes});
    stage.consumer = start_session(config);
    stage.instance = tw_data_source_next(stage.source, 0);
    return stage;
}

#define STALLING ((struct tw_data_source_options){.stall_ms = TW_TEST_PATIENCE_MS})
#define DROPPING ((struct tw_data_source_options){0})
#define LARGE_CONFIG "buffers { size_kb: 100000 }" WANT_SOURCE

static void freeze(struct tw_process service) {
    ck_assert(kill(service.pid, SIGSTOP) == 0 &&
              waitpid(service.pid, NULL, WUNTRACED) == service.pid);
}

static uint64_t dropped_in(struct consumer *consumer) {
    return number_in(bytes_in(consumer_stats(consumer), 8400), 2);
}

TW_TEST(each_kind_of_field_has_its_encoding) {
    const struct stage stage = stage_with(TW_OUR_SERVICE, 0, DROPPING, PLAIN_CONFIG);
    struct tw_packet *packet = tw_packet_begin(stage.source, stage.instance);
    tw_packet_open(packet, 900);
    tw_packet_varint(packet, 2, (uint64_t)-2);
    tw_packet_fixed32(packet, 3, 0x04030201);
    tw_packet_double(packet, 4, -2.0);
    tw_packet_string(packet, 300, "a");
    tw_packet_open(packet, 6);
    size_t room;
    *(char *)tw_packet_room(packet, &room) = 'z';
    tw_packet_advance(packet, 1);
    ck_assert_int_eq(tw_packet_end(packet), 0);
    static const char expected[] =
        "\x10\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01\x1d\x01\x02\x03\x04"
        "\x21\0\0\0\0\0\0\0\xc0\xe2\x12\x01\x61\x32\x81\x80\x80\0z";
    ck_assert(tw_span_equal(bytes_in(payloads_in(finish_session(stage.consumer), 900), 1),
                            tw_span_of(expected, sizeof expected - 1)));
    tw_stop_service(stage.service);
}

/* Writes a random tree into the packet, and the same with padded lengths into `expected`. */
static void write_tree(struct tw_packet *packet, struct tw_bytes *expected, uint64_t *random,
                       int depth) {
    static uint8_t filler[20000];
    for (uint64_t n = tw_random_below(random, 5); n > 0; n--) {
        const uint64_t value = tw_random_next(random);
        if (value % 3 == 0 && depth < 5) {
            tw_packet_open(packet, 7);
            tw_bytes_append(expected, "\x3a....", 5);
            const size_t start = expected->size;
            write_tree(packet, expected, random, depth + 1);
            tw_packet_close(packet);
            tw_varint_write_padded(expected->data + start - 4, (uint32_t)(expected->size - start));
        } else {
            const size_t size = value % 5 ? value % 40 : value % sizeof filler;
            memset(filler, (int)(value >> 8 & 255), size);
            tw_packet_bytes(packet, 8, filler, size);
            tw_wire_put_bytes(expected, 8, tw_span_of(filler, size));
        }
    }
}

TW_TEST_ROWS(nested_messages_survive_any_cut_between_chunks, TW_N_SERVICE_MAKES) {
    const struct stage stage = stage_with(row, 128 * TW_KIB, STALLING, LARGE_CONFIG);
    TW_AUTO_BYTES struct tw_bytes expected = {0};
    struct tw_span seen = NOTHING;
    uint64_t random = tw_test_seed();
    for (unsigned i = 0; i < tw_test_repetitions(5000); i++) {
        struct tw_packet *packet = tw_packet_begin(stage.source, stage.instance);
        const size_t begun = tw_wire_begin(&expected, 1);
        tw_packet_open(packet, 900);
        write_tree(packet, &expected, &random, 0);
        tw_wire_end(&expected, begun);
        if (i % 250 == 0) { /* in the middle of a packet, with chunks kept back */
            link_collect(stage.consumer->link, consumer_send_flush(stage.consumer, 0));
            seen = JOIN(seen, payloads_in(consumer_read(stage.consumer), 900));
        }
        ck_assert_int_eq(tw_packet_end(packet), 0);
    }
    seen = JOIN(seen, payloads_in(finish_session(stage.consumer), 900));
    ck_assert_uint_eq(seen.size, expected.size);
    ck_assert(tw_span_equal(seen, tw_bytes_span(&expected)));
    tw_stop_service(stage.service);
}

static int write_padded(struct tw_data_source *source, uint64_t instance, const char *label,
                        size_t size) {
    const struct tw_span content = bytes_in(packet_of(label, size), 900);
    struct tw_packet *packet = tw_packet_begin(source, instance);
    if (!packet)
        return -ENOBUFS;
    tw_packet_open(packet, 900);
    tw_packet_append(packet, content.data, content.size);
    return tw_packet_end(packet);
}

TW_TEST_ROWS(a_packet_of_64_mb_passes_through_a_megabyte, TW_N_SERVICE_MAKES) {
    const struct stage stage = stage_with(row, TW_MIB, STALLING, LARGE_CONFIG);
    ck_assert_int_eq(write_padded(stage.source, stage.instance, "huge", 64 * TW_MIB - 32), 0);
    write_to_all(stage.source, "after");
    ck_assert_str_eq(finish_with_labels(stage.consumer), "huge after");
    tw_stop_service(stage.service);
}

TW_TEST(a_packet_past_a_limit_is_dropped_and_counted) {
    const struct stage stage = stage_with(TW_OUR_SERVICE, 0, STALLING, LARGE_CONFIG);
    static const uint8_t block[TW_MIB];
    struct tw_packet *packet = tw_packet_begin(stage.source, stage.instance);
    for (int i = 0; i < 65; i++)
        tw_packet_bytes(packet, 900, block, sizeof block);
    ck_assert_int_eq(tw_packet_end(packet), -EMSGSIZE);
    packet = tw_packet_begin(stage.source, stage.instance);
    ck_assert_ptr_null(tw_packet_begin(stage.source, stage.instance));
    for (int i = 0; i < 33; i++)
        tw_packet_open(packet, 900);
    ck_assert_int_eq(tw_packet_end(packet), -EMSGSIZE);
    write_to_all(stage.source, "after");
    ck_assert_uint_eq(dropped_in(stage.consumer), 3);
    ck_assert_str_eq(labels_in(finish_session(stage.consumer)), "!after");
    tw_stop_service(stage.service);
}

/* With a stall, the first packet that finds no room waits in vain, and the rest do not wait. */
TW_TEST_ROWS(when_memory_is_full_packets_are_dropped_whole_and_counted, 2 * TW_N_SERVICE_MAKES) {
    const struct stage stage =
        stage_with(row / 2, 64 * TW_KIB,
                   (struct tw_data_source_options){.stall_ms = row % 2 ? 100 : 0}, PLAIN_CONFIG);
    freeze(stage.service);
    uint64_t n_kept = 0, n_lost = 0;
    for (int i = 0; i < 2000; i++)
        ++*(write_padded(stage.source, stage.instance, "x", 11000) == 0 ? &n_kept : &n_lost);
    kill(stage.service.pid, SIGCONT);
    TW_WAIT_UNTIL(write_to(stage.source, stage.instance, "resumed") == 0 || !++n_lost);
    ck_assert(n_kept >= 4 && n_kept <= 5);

    const struct tw_reported report = finish_with_report(stage.consumer);
    ck_assert_uint_eq(report.lost_events, n_lost);
    const struct tw_span trace = file_content("t.pftrace");
    ck_assert_uint_eq(count_in(payloads_in(trace, 900), 1), n_kept + 1);
    TW_ASSERT_CONTAINS(labels_in(trace), "x !resumed");
    tw_stop_service(stage.service);
}

static void flush_a_megabyte(const struct tw_instance_info *info) {
    static const uint8_t block[TW_MIB];
    struct tw_packet *packet = tw_packet_begin(info->source, info->instance);
    tw_packet_bytes(packet, 901, block, sizeof block);
    tw_packet_end(packet);
}

TW_TEST(a_callback_that_stalls_commits_for_itself) {
    struct tw_data_source_options options = STALLING;
    options.on_flush = flush_a_megabyte;
    const struct stage stage = stage_with(TW_OUR_SERVICE, 64 * TW_KIB, options, LARGE_CONFIG);
    link_collect(stage.consumer->link, consumer_send_flush(stage.consumer, TW_TEST_PATIENCE_MS));
    ck_assert_uint_eq(bytes_in(payloads_in(finish_session(stage.consumer), 901), 1).size, TW_MIB);
    tw_stop_service(stage.service);
}

TW_TEST_ROWS(tiny_packets_are_batched_until_a_commit, TW_N_SERVICE_MAKES) {
    const struct stage stage = stage_with(row, 0, DROPPING, PLAIN_CONFIG);
    write_to_all(stage.source, "first");
    ASSERT_READS(stage.consumer, "");
    for (int i = 0; i < 5000; i++) {
        struct tw_packet *packet = tw_packet_begin(stage.source, stage.instance);
        tw_packet_bytes(packet, 15, "", 0);
        tw_packet_end(packet);
    }
    tw_data_source_commit(stage.source);
    size_t n_read = 0;
    TW_WAIT_UNTIL((n_read += count_in(payloads_in(consumer_read(stage.consumer), 15), 1)) == 5000);
    finish_session(stage.consumer);
    tw_stop_service(stage.service);
}

/* Counts this thread's packets in its state. Returns the count, negated if the packet restarts. */
static intptr_t count_packet(struct tw_data_source *source, uint64_t instance) {
    struct tw_packet *packet = tw_packet_begin(source, instance);
    intptr_t *count = tw_packet_thread_state(packet);
    const intptr_t result = tw_packet_restarts(packet) ? -++*count : ++*count;
    tw_packet_end(packet);
    return result;
}

static void *count_on_thread(void *source) {
    return (void *)count_packet(source, tw_data_source_next(source, 0));
}

static atomic_int n_clears;

static void count_clear(const struct tw_instance_info *info) {
    (void)info;
    n_clears++;
}

TW_TEST(each_thread_has_its_own_state_per_instance_and_hears_of_clears) {
    const struct stage stage =
        stage_with(TW_OUR_SERVICE, 0,
                   (struct tw_data_source_options){.thread_state_bytes = sizeof(intptr_t),
                                                   .on_clear_state = count_clear},
                   PLAIN_CONFIG);
    ck_assert_int_eq(count_packet(stage.source, stage.instance), -1);
    ck_assert_int_eq(count_packet(stage.source, stage.instance), 2);
    pthread_t thread;
    void *result = NULL;
    ck_assert(pthread_create(&thread, NULL, count_on_thread, stage.source) == 0 &&
              pthread_join(thread, &result) == 0);
    ck_assert_int_eq((intptr_t)result, -1);
    finish_session(stage.consumer);

    struct consumer *next =
        start_session(PLAIN_CONFIG "incremental_state_config { clear_period_ms: 20 }");
    const uint64_t instance = tw_data_source_next(stage.source, 0);
    ck_assert_uint_ne(instance, stage.instance);
    ck_assert_int_eq(count_packet(stage.source, instance), -1);
    const int before = n_clears;
    TW_WAIT_UNTIL(n_clears > before + 1);
    ck_assert_int_eq(count_packet(stage.source, instance), -2);
    finish_session(next);
    tw_stop_service(stage.service);
}
