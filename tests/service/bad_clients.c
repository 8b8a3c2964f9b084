/* Whatever one client does, the daemon and another client's session carry on. */
#include <fcntl.h>
#include <sys/mman.h>

#include "common/base/random.h"
#include "common/ipc/socket.h"
#include "tests/service/rig/scenario.h"

/* Returns the daemon's log. */
static const char *expect_unharmed(struct scene scene) {
    writer_write(scene.writer, "honest");
    consumer_stop(scene.consumer);
    ASSERT_READS(scene.consumer, "honest");
    return scene_end(scene);
}

static struct tw_span framed(struct tw_span body) {
    return JOIN(tw_span_of(&(uint32_t){(uint32_t)body.size}, 4), body);
}

TW_TEST(a_malformed_frame_is_skipped_and_logged) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    link_send_raw(scene.producer->link, JOIN(framed(tw_span_of_text("\xff\xff")), framed(NOTHING)));
    TW_ASSERT_CONTAINS(
        expect_unharmed(scene),
        tw_text("pid %d sent a malformed frame, which was skipped; check", getpid()));
}

TW_TEST(an_oversize_frame_costs_only_its_own_connection) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct consumer *stranger = consumer_open();
    link_send_raw(stranger->link, tw_span_of_text("GET / HTTP/1.1\r\n\r\n"));
    link_wait_closed(stranger->link);
    TW_ASSERT_CONTAINS(expect_unharmed(scene), "longer than the 128 KiB allowed; check");
}

TW_TEST(a_frame_that_is_no_request_gets_a_request_error) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    link_send_raw(scene.consumer->link, framed(number_field(2, 999)));
    ck_assert_str_eq(text_in(bytes_in(link_wait(scene.consumer->link, 999).result, 7), 1),
                     "unknown request");
    expect_unharmed(scene);
}

TW_TEST(calls_out_of_order_or_on_the_wrong_socket_fail) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct link *link = link_open(tw_producer_socket_name(), TW_PORT_PRODUCER);
    ck_assert(!link_try(link, TW_RPC_SYNC, NOTHING));
    ck_assert(link_try(link, TW_RPC_INITIALIZE_CONNECTION, NOTHING));
    ck_assert(!link_try(link, TW_RPC_INITIALIZE_CONNECTION, NOTHING));
    ck_assert(!link_try(link, TW_RPC_COMMIT_DATA, tw_span_of_text("\x0a\x7f")));
    link->binding = scene.consumer->link->binding;
    ck_assert(!link_try(link, TW_RPC_QUERY_SERVICE_STATE, NOTHING));
    expect_unharmed(scene);
}

TW_TEST(memory_that_could_shrink_and_a_false_ledger_are_refused) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    const int unsealed = memfd_create("test", 0);
    ck_assert(ftruncate(unsealed, 65536) == 0);
    struct producer *producer = producer_open("unsealed", number_field(1, 4096), unsealed);
    ck_assert_ptr_null(producer->memory.base);
    struct tw_region region;
    const int ledgers[] = {-1, unsealed, tw_region_create(&region, "test", 4096),
                           open("/dev/null", O_RDWR)};
    for (size_t i = 0; i < TW_COUNT(ledgers); i++)
        ck_assert(!link_wait(producer->link,
                             link_send(producer->link, TW_RPC_ATTACH_LEDGER, NOTHING, ledgers[i]))
                       .succeeded);
    expect_unharmed(scene);
}

TW_TEST(a_chunk_for_another_sessions_buffer_is_freed_counted_and_dropped) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct producer *stranger = producer_open("stranger", SCRAPING, -1);
    producer_register(stranger, "other", NOTHING);
    struct consumer *own =
        consumer_with_session("buffers { size_kb: 64 } data_sources { config { name: 'other' } }");
    producer_next(stranger, START);
    struct chunk chunk = chunk_open(producer_writer(stranger, scene.writer->buffer_id), 0);
    chunk_append(&chunk, packet_of("stray", 0));
    chunk_complete(&chunk, 0);
    chunk_commit(&chunk);
    ck_assert_uint_eq(*chunk_page_word(&chunk), 0);
    ck_assert_uint_eq(number_in(consumer_stats(own), 8), 1);
    link_close(own->link);
    expect_unharmed(scene);
}

static const uint32_t reserved_fields[] = {3,  10, 33,  35,  36,  46,  50,  69, 79,
                                           89, 98, 107, 113, 124, 125, 133, 134};

TW_TEST(a_producer_cannot_forge_the_services_packets) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    for (size_t i = 0; i < TW_COUNT(reserved_fields); i++)
        writer_put(scene.writer, JOIN(packet_of("forged", 0), text_field(reserved_fields[i], "")));
    /* The uid's tag, padded, and with bits that a 32-bit reader would cut off. */
    writer_put(scene.writer, JOIN(packet_of("padded", 0), tw_span_of("\x98\x00\x01", 3)));
    writer_put(scene.writer,
               JOIN(packet_of("wrapped", 0), tw_span_of_text("\x98\x80\x80\x80\x80\x01\x01")));
    ASSERT_READS(scene.consumer, "");
    ck_assert_uint_eq(number_in(consumer_stats(scene.consumer), 10), TW_COUNT(reserved_fields) + 2);
    expect_unharmed(scene);
}

TW_TEST(a_producer_that_scribbles_on_its_memory_harms_no_neighbour) {
    const struct scene scene = scene_with("buffers { size_kb: 65536 }" WANT_SOURCE, -1);
    struct producer *vandal = producer_with_source("vandal", NO_FLUSH);
    const struct writer *writer = producer_started_writer(vandal);
    uint64_t random = tw_test_seed();
    for (unsigned round = 0; round < tw_test_repetitions(500); round++) {
        struct tw_span moves = NOTHING;
        for (size_t page = 0; page < 16; page++) {
            uint8_t *bytes = vandal->memory.base + page * vandal->page_bytes;
            for (size_t i = 0; i < vandal->page_bytes; i++) /* small values make valid lengths */
                bytes[i] = (uint8_t)(tw_random_next(&random) & (i < 4 || i == 15 ? 255 : round));
            moves = JOIN(moves, bytes_field(1, JOIN(number_field(1, page + (round & 64)),
                                                    number_field(2, tw_random_below(&random, 3)),
                                                    number_field(3, writer->buffer_id))));
        }
        link_call(vandal->link, TW_RPC_COMMIT_DATA, moves);
        link_collect(scene.consumer->link, consumer_send_flush(scene.consumer, 0));
        writer_write(scene.writer, "honest");
        ASSERT_READS(scene.consumer, "honest");
    }
    ck_assert_uint_gt(number_in(bytes_in(consumer_stats(scene.consumer), 1), 9), 0);
    link_close(vandal->link);
    expect_unharmed(scene);
}

static struct tw_span random_message(uint64_t *random, int depth) {
    struct tw_span message = NOTHING;
    for (uint64_t n = tw_random_below(random, 5); n > 0; n--) {
        const uint32_t field = 1 + (uint32_t)tw_random_below(random, 6);
        const uint64_t value = tw_random_next(random);
        message = JOIN(message, depth > 0 && value % 3 == 0
                                    ? bytes_field(field, random_message(random, depth - 1))
                                    : number_field(field, value % 5 ? value % 4 : value));
    }
    return message;
}

TW_TEST(random_calls_harm_no_other_session) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct link *links[] = {producer_open("random", SCRAPING, -1)->link, consumer_open()->link};
    uint64_t random = tw_test_seed();
    for (unsigned i = 0; i < tw_test_repetitions(20000); i++) {
        const enum tw_method method = (enum tw_method)tw_random_below(&random, TW_N_METHODS);
        struct link *link = links[tw_binding_has(&links[1]->binding, method)];
        link_send(link, method, random_message(&random, 3), -1);
        link_sync(link);
        link->replies = NULL;
    }
    link_close(links[1]);
    expect_unharmed(scene);
}

TW_TEST(a_reader_that_stalls_delays_nobody_and_loses_nothing) {
    const struct scene scene = scene_with("buffers { size_kb: 8192 }" WANT_SOURCE, -1);
    for (int i = 0; i < 4; i++)
        writer_put(scene.writer, packet_of("large", 1000000));
    const uint64_t read_id = link_send(scene.consumer->link, TW_RPC_READ_TRACE, NOTHING, -1);

    struct consumer *other = consumer_with_session(PLAIN_CONFIG);
    writer_write(producer_started_writer(scene.producer), "meanwhile");
    consumer_stop(other);
    ASSERT_READS(other, "meanwhile");
    link_close(other->link);

    struct tw_span trace = NOTHING;
    struct tw_wire_reader replies = tw_wire_reader_of(link_collect(scene.consumer->link, read_id));
    for (struct tw_wire_field data; tw_wire_next(&replies, &data);)
        trace = JOIN(trace, data.bytes);
    ck_assert_str_eq(labels_in(trace), "large large large large");
    scene_end(scene);
}

TW_TEST(a_producer_that_never_reads_is_dropped_before_it_costs_much) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct producer *deaf = producer_open("deaf", NOTHING, -1);
    producer_register(deaf, "bulky", NOTHING);
    const char *config = tw_text("buffers { size_kb: 4 } data_sources { config { name: 'bulky' "
                                 "legacy_config: '%100000d' } }",
                                 0);
    struct consumer *consumer = consumer_open();
    for (int i = 0; i < 30; i++) {
        consumer_enable(consumer, config, -1);
        link_call(consumer->link, TW_RPC_FREE_BUFFERS, NOTHING);
    }
    link_wait_closed(deaf->link);
    TW_ASSERT_CONTAINS(expect_unharmed(scene), "stopped reading its socket");
}

TW_TEST(a_flood_of_registrations_does_not_cost_an_observer_its_session) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    consumer_observe(scene.consumer, 1);
    struct producer *restless = producer_open(tw_text("%1000d", 0), NOTHING, -1);
    for (int i = 0; i < 4000; i++) {
        producer_register(restless, SOURCE, NOTHING);
        link_call(restless->link, TW_RPC_UNREGISTER_DATA_SOURCE, text_field(1, SOURCE));
        restless->link->replies = NULL;
    }
    TW_ASSERT_CONTAINS(expect_unharmed(scene), "is missing events");
}

TW_TEST(patches_reach_a_writers_recent_generations_and_no_further) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct producer *restless = producer_with_source("restless", NO_FLUSH);
    struct writer *writer = producer_started_writer(restless);
    const struct tw_span ids =
        JOIN(number_field(1, writer->id), number_field(2, writer->buffer_id));
    for (int generation = 0; generation < 17; generation++) {
        writer_put(writer, tw_span_of_text("\x40\x01\x40\x01"));
        link_call(restless->link, TW_RPC_UNREGISTER_TRACE_WRITER, ids);
        link_call(restless->link, TW_RPC_REGISTER_TRACE_WRITER, ids);
    }
    for (uint32_t chunk_id = 0; chunk_id < 2; chunk_id++) {
        const struct tw_span patch = JOIN(number_field(1, 4), text_field(2, "\x40\x02\x40\x02"));
        link_call(
            restless->link, TW_RPC_COMMIT_DATA,
            bytes_field(2, JOIN(number_field(1, writer->buffer_id), number_field(2, writer->id),
                                number_field(3, chunk_id), bytes_field(4, patch))));
        const struct tw_span stats = bytes_in(consumer_stats(scene.consumer), 1);
        ck_assert_uint_eq(number_in(stats, 5), chunk_id);
        ck_assert_uint_eq(number_in(stats, 6), 1);
    }
    expect_unharmed(scene);
}

TW_TEST(a_producers_complaints_do_not_crowd_out_the_services_notices) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct producer *noisy = producer_with_source("noisy", NO_FLUSH);
    const uint64_t instance_id = number_in(producer_next(noisy, START), 1);
    for (int i = 0; i < 100; i++)
        link_call(noisy->link, TW_RPC_REPORT_PROBLEM,
                  JOIN(number_field(1, instance_id), text_field(2, tw_text("problem %d", i))));
    ck_assert(!link_try(noisy->link, TW_RPC_ATTACH_LEDGER, NOTHING));
    TW_ASSERT_CONTAINS(notices_of(scene.consumer), "problem 23");
    TW_ASSERT_CONTAINS(notices_of(scene.consumer), "ledger did not arrive");
    expect_unharmed(scene);
}

TW_TEST(descriptors_passed_for_nothing_do_not_pile_up) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    for (int i = 0; i < 200; i++)
        link_collect(scene.producer->link,
                     link_send(scene.producer->link, TW_RPC_SYNC, NOTHING, STDERR_FILENO));
    const char *count = tw_run_ok("ls /proc/%d/fd | wc -l", scene.daemon.pid);
    ck_assert_int_lt(strtol(count, NULL, 10), 40);
    expect_unharmed(scene);
}
