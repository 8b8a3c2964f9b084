/* From shared memory to the consumer: commits, scrapes, patches and the trusted fields. */
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/ipc/socket.h"
#include "common/shm/ledger.h"
#include "tests/service/rig/consumer.h"

static void flush(struct consumer *consumer) {
    link_collect(consumer->link, consumer_send_flush(consumer, 0));
}

TW_TEST(packets_carry_their_producers_uid_pid_and_a_sequence_per_writer) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    writer_write(scene.writer, "a1");
    writer_write(producer_writer(scene.producer, scene.writer->buffer_id), "b");
    writer_write(scene.writer, "a2");
    const struct tw_span trace = consumer_read(scene.consumer);
    const struct tw_span first = packet_labelled(trace, "a1");
    ck_assert_uint_eq(count_in(first, 3), 1);
    ck_assert_uint_eq(number_in(first, 3), geteuid());
    ck_assert_uint_eq(number_in(first, 79), (uint64_t)getpid());
    ck_assert_uint_eq(number_in(first, 10), 2);
    ck_assert_uint_eq(number_in(packet_labelled(trace, "a2"), 10), 2);
    ck_assert_uint_eq(number_in(packet_labelled(trace, "b"), 10), 3);
    scene_end(scene);
}

TW_TEST(a_packet_larger_than_shared_memory_and_a_frame_arrives_whole) {
    const struct scene scene = scene_with("buffers { size_kb: 4096 }" WANT_SOURCE, -1);
    writer_put(scene.writer, packet_of("huge", 1500000));
    writer_write(scene.writer, "after");
    ASSERT_READS(scene.consumer, "huge after");
    scene_end(scene);
}

TW_TEST(a_chunk_scraped_twice_and_then_committed_is_delivered_once) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct chunk chunk = chunk_open(scene.writer, 0);
    chunk_append(&chunk, packet_of("a", 0));
    chunk_append(&chunk, packet_of("b", 0));
    flush(scene.consumer);
    ASSERT_READS(scene.consumer, "a");
    chunk_append(&chunk, packet_of("c", 0));
    flush(scene.consumer);
    chunk_complete(&chunk, 0);
    chunk_commit(&chunk);
    ck_assert_uint_eq(*chunk_page_word(&chunk), 0);
    ASSERT_READS(scene.consumer, "b c");
    scene_end(scene);
}

TW_TEST(a_producer_that_did_not_ask_is_not_scraped) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct producer *private = producer_open("private", NOTHING, -1);
    producer_register(private, SOURCE, NO_FLUSH);
    struct chunk chunk = chunk_open(producer_started_writer(private), 0);
    chunk_append(&chunk, packet_of("uncommitted", 0));
    chunk_announce(&chunk);
    consumer_stop(scene.consumer);
    ASSERT_READS(scene.consumer, "");
    scene_end(scene);
}

TW_TEST(an_idle_writers_open_chunk_outlasts_a_ring_that_wraps) {
    const struct scene scene = scene_with("buffers { size_kb: 32 }" WANT_SOURCE, -1);
    struct chunk idle = chunk_open(producer_writer(scene.producer, scene.writer->buffer_id), 0);
    chunk_append(&idle, packet_of("idle", 0));
    chunk_announce(&idle);
    flush(scene.consumer);
    for (int i = 0; i < 100; i++)
        writer_put(scene.writer, packet_of("busy", 3000));
    consumer_stop(scene.consumer);
    const char *labels = labels_in(consumer_read(scene.consumer));
    ck_assert_msg(strncmp(labels, "!busy busy", 10) == 0, "%s", labels);
    TW_ASSERT_CONTAINS(labels, " idle");
    scene_end(scene);
}

/* Open chunks fill most of the ring, so storing any of them again would overwrite another. */
TW_TEST(scraping_the_same_chunks_again_loses_nothing) {
    const struct scene scene = scene_with("buffers { size_kb: 1024 }" WANT_SOURCE, -1);
    struct producer *last = NULL;
    for (int i = 0; i < 5; i++) {
        last = producer_with_source("idle", NO_FLUSH);
        const uint32_t buffer_id = producer_started_writer(last)->buffer_id;
        for (int thread = 0; thread < 50; thread++) {
            struct chunk chunk = chunk_open(producer_writer(last, buffer_id), 0);
            chunk_append(&chunk, packet_of("x", 3900));
            chunk_announce(&chunk);
        }
    }
    flush(scene.consumer);
    flush(scene.consumer);
    consumer_stop(scene.consumer);
    link_close(last->link);
    ck_assert_uint_eq(strlen(labels_in(consumer_read(scene.consumer))), 250 * strlen("x ") - 1);
    scene_end(scene);
}

TW_TEST(scraping_leaves_unused_shared_memory_unallocated) {
    const struct tw_process daemon = tw_start_daemon("");
    struct tw_region memory;
    const int fd = tw_region_create(&memory, "test", 16 * TW_MIB);
    struct producer *producer = producer_open("p", JOIN(SCRAPING, number_field(1, 4096)), fd);
    producer_register(producer, SOURCE, NOTHING);
    struct consumer *consumer = consumer_with_session(PLAIN_CONFIG);
    struct chunk chunk = chunk_open(producer_started_writer(producer), 0);
    chunk_append(&chunk, packet_of("scraped", 0));
    chunk_announce(&chunk);
    consumer_stop(consumer);
    ASSERT_READS(consumer, "scraped");
    struct stat file;
    ck_assert(fstat(fd, &file) == 0);
    ck_assert_int_le(file.st_blocks * 512, 2 * TW_MIB); /* one page, even if it is a huge one */
    link_close(consumer->link);
    tw_stop_daemon(daemon);
}

TW_TEST(a_patch_releases_its_packet_and_one_out_of_bounds_does_not) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    const struct tw_span packet = packet_of("patched", 100);
    struct chunk head = chunk_open(scene.writer, 0);
    chunk_append(&head, tw_span_of(packet.data, 50));
    memset(chunk_payload(&head) + 4, 0, 4);
    chunk_complete(&head, TW_CHUNK_TO_NEXT | TW_CHUNK_NEEDS_PATCH);
    chunk_commit(&head);
    struct chunk tail = chunk_open(scene.writer, TW_CHUNK_FROM_PREVIOUS);
    chunk_append(&tail, tw_span_of(packet.data + 50, packet.size - 50));
    chunk_complete(&tail, 0);
    chunk_commit(&tail);

    const uint32_t offsets[] = {UINT32_MAX - 1, 51, 4};
    for (size_t i = 0; i < TW_COUNT(offsets); i++) {
        ASSERT_READS(scene.consumer, "");
        const struct tw_span patch =
            JOIN(number_field(1, offsets[i]), bytes_field(2, tw_span_of(packet.data, 4)));
        link_call(scene.producer->link, TW_RPC_COMMIT_DATA,
                  bytes_field(2, JOIN(number_field(1, scene.writer->buffer_id),
                                      number_field(2, scene.writer->id), number_field(3, head.id),
                                      bytes_field(4, patch))));
    }
    ASSERT_READS(scene.consumer, "patched");
    const struct tw_span stats = bytes_in(consumer_stats(scene.consumer), 1);
    ck_assert(number_in(stats, 5) == 1 && number_in(stats, 6) == 2);
    scene_end(scene);
}

TW_TEST(what_waits_at_a_gap_is_released_when_the_producer_dies) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    writer_write(scene.writer, "before");
    scene.writer->next_chunk_id++;
    writer_write(scene.writer, "after");
    ASSERT_READS(scene.consumer, "before");
    link_close(scene.producer->link);
    ASSERT_READS(scene.consumer, "!after");
    scene_end(scene);
}

TW_TEST(a_writer_id_that_is_used_again_begins_a_new_sequence) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    writer_write(scene.writer, "old");
    link_call(scene.producer->link, TW_RPC_UNREGISTER_TRACE_WRITER,
              number_field(1, scene.writer->id));
    scene.producer->last_writer_id--;
    writer_write(producer_writer(scene.producer, scene.writer->buffer_id), "new");
    const struct tw_span trace = consumer_read(scene.consumer);
    ck_assert_str_eq(labels_in(trace), "old new");
    ck_assert_uint_eq(number_in(packet_labelled(trace, "new"), 10), 3);
    scene_end(scene);
}

TW_TEST(a_chunk_larger_than_its_buffer_is_counted_and_skipped) {
    const struct scene scene = scene_with("buffers { size_kb: 2 }" WANT_SOURCE, -1);
    writer_write(scene.writer, "a");
    writer_put(scene.writer, packet_of("large", 3000));
    writer_write(scene.writer, "b");
    ASSERT_READS(scene.consumer, "a !b");
    ck_assert_uint_eq(number_in(bytes_in(consumer_stats(scene.consumer), 1), 18), 1);
    scene_end(scene);
}

/* The daemon is frozen, so it finds the producer and the stop both waiting when it wakes. */
TW_TEST(a_stop_does_not_overtake_a_producer_that_came_and_went) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    int status;
    ck_assert(kill(scene.daemon.pid, SIGSTOP) == 0 &&
              waitpid(scene.daemon.pid, &status, WUNTRACED) == scene.daemon.pid);
    link_send(scene.consumer->link, TW_RPC_DISABLE_TRACING, NOTHING, -1);

    struct tw_address address;
    tw_address_parse(&address, tw_producer_socket_name());
    struct link link = {.fd = tw_socket_connect(&address),
                        .binding = scene.producer->link->binding};
    struct producer brief = {.link = &link, .page_bytes = 4096};
    struct tw_region ledger_region;
    const int memory_fd = tw_region_create(&brief.memory, "test", 64 * TW_KIB);
    const int ledger_fd = tw_region_create(&ledger_region, "test", sizeof(struct tw_ledger));
    struct tw_ledger *ledger = (void *)ledger_region.base;
    ledger->magic = TW_LEDGER_MAGIC;
    ledger->version = TW_LEDGER_VERSION;
    ledger->pages_used = 1;
    ledger->pages[0].buffer_id = scene.writer->buffer_id;
    ledger->tallies[scene.writer->buffer_id].session_id = 1;
    ledger->tallies[scene.writer->buffer_id].dropped[TW_DROP_MEMORY_FULL] = 7;
    link_send(&link, TW_RPC_INITIALIZE_CONNECTION,
              JOIN(number_field(1, 4096), SCRAPING, number_field(6, 1)), memory_fd);
    link_send(&link, TW_RPC_ATTACH_LEDGER, NOTHING, ledger_fd);
    link_send(&link, TW_RPC_REGISTER_DATA_SOURCE, bytes_field(1, text_field(1, SOURCE)), -1);
    struct chunk chunk = chunk_open(&(struct writer){.producer = &brief, .id = 1}, 0);
    chunk_append(&chunk, packet_of("last-words", 0));
    chunk_announce(&chunk);
    link_close(&link);

    ck_assert(kill(scene.daemon.pid, SIGCONT) == 0);
    ck_assert_str_eq(consumer_wait_end(scene.consumer), "");
    ASSERT_READS(scene.consumer, "last-words");
    ck_assert_uint_eq(number_in(bytes_in(consumer_stats(scene.consumer), 8400), 2), 7);
    scene_end(scene);
}
