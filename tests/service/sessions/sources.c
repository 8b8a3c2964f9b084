/* Which producers a session takes, what they are told, and the memory that they write into. */
#include "common/ipc/socket.h"
#include "tests/service/rig/scenario.h"

#define FILTERED(filters) ONE_BUFFER "data_sources { config { name: '" SOURCE "' } " filters " }"

TW_TEST(a_late_producer_is_started_at_once_but_not_after_the_end) {
    const struct tw_process daemon = tw_start_daemon("");
    struct consumer *consumer = consumer_with_session(PLAIN_CONFIG);
    writer_write(producer_started_writer(producer_with_source("late", NOTHING)), "a");
    consumer_stop(consumer);
    ASSERT_COMMANDS(producer_with_source("too late", NOTHING), "");
    ASSERT_READS(consumer, "a");
    end_scenario(daemon);
}

static const struct {
    const char *config, *chosen;
} filters[] = {
    {PLAIN_CONFIG, "app app2 db "},
    {ONE_BUFFER "data_sources { config { name: 'test' } }", ""},
    {FILTERED("producer_name_filter: 'app'"), "app "},
    {FILTERED("producer_name_regex_filter: 'app'"), "app "},
    {FILTERED("producer_name_regex_filter: 'ap|pp2|d'"), ""},
    {FILTERED("producer_name_regex_filter: 'app\\\\d+' producer_name_filter: 'db'"), "app2 db "},
    {FILTERED("machine_name_filter: 'host'"), "app app2 db "},
    {FILTERED("machine_name_filter: ['far', 'here'] producer_name_filter: 'db'"), "db "},
    {FILTERED("machine_name_filter: 'far'") "trace_all_machines: true", ""},
};

TW_TEST_ROWS(filters_choose_producers, TW_COUNT(filters)) {
    setenv("PERFETTO_MACHINE_NAME", "here", 1);
    const struct tw_process daemon = tw_start_daemon("");
    consumer_with_session(filters[row].config);
    const char *const names[] = {"app", "app2", "db"}, *chosen = "";
    for (size_t i = 0; i < TW_COUNT(names); i++)
        if (*producer_drain(producer_with_source(names[i], NOTHING)))
            chosen = tw_text("%s%s ", chosen, names[i]);
    ck_assert_str_eq(chosen, filters[row].chosen);
    end_scenario(daemon);
}

static bool change_config(struct consumer *consumer, const char *config) {
    return link_try(consumer->link, TW_RPC_CHANGE_TRACE_CONFIG, bytes_field(1, config_of(config)));
}

TW_TEST(a_change_of_config_adds_producers_and_stops_none) {
    const struct scene scene = scene_with(FILTERED("producer_name_filter: 'producer'"), -1);
    struct producer *added = producer_with_source("added", NOTHING);
    producer_register(added, "other", NOTHING);
    ASSERT_COMMANDS(added, "");
    ck_assert(change_config(
        scene.consumer,
        FILTERED(
            "producer_name_regex_filter: 'add.*'") "data_sources { config { name: 'other' } }"));
    ASSERT_COMMANDS(added, "memory setup start");
    ASSERT_COMMANDS(scene.producer, "");
    ASSERT_COMMANDS(producer_with_source("producer", NOTHING), "");
    end_scenario(scene.daemon);
}

TW_TEST(a_change_with_a_bad_pattern_fails_and_keeps_the_old_filters) {
    const struct scene scene = scene_with(FILTERED("producer_name_filter: 'producer'"), -1);
    ck_assert(!change_config(scene.consumer, FILTERED("producer_name_regex_filter: '('")));
    TW_ASSERT_CONTAINS(notices_of(scene.consumer), "producer_name_regex_filter '('");
    ASSERT_COMMANDS(producer_with_source("producer", NOTHING), "memory setup start");
    ASSERT_COMMANDS(producer_with_source("stranger", NOTHING), "");
    end_scenario(scene.daemon);
}

TW_TEST(each_pair_of_entry_and_registration_is_an_instance_until_unregistered) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", NOTHING);
    producer_register(producer, SOURCE, NOTHING);
    consumer_with_session(PLAIN_CONFIG WANT_SOURCE);
    ASSERT_COMMANDS(producer, "memory setup setup setup setup start start start start");
    link_call(producer->link, TW_RPC_UNREGISTER_DATA_SOURCE, text_field(1, SOURCE));
    ASSERT_COMMANDS(producer, "stop stop stop stop");
    end_scenario(daemon);
}

TW_TEST(an_updated_descriptor_affects_only_later_instances) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer =
        producer_with_source("producer", JOIN(number_field(7, 9), NO_FLUSH));
    struct consumer *before = consumer_with_session(PLAIN_CONFIG);
    link_call(producer->link, TW_RPC_UPDATE_DATA_SOURCE,
              bytes_field(1, JOIN(text_field(1, SOURCE), number_field(7, 9))));
    struct consumer *after = consumer_with_session(PLAIN_CONFIG);
    ck_assert(link_try(before->link, TW_RPC_FLUSH, number_field(1, 1)));
    ck_assert(!link_try(after->link, TW_RPC_FLUSH, number_field(1, 1)));
    end_scenario(daemon);
}

TW_TEST(a_source_config_arrives_unchanged_but_for_the_services_fields) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer = producer_with_source("producer", NOTHING);
    const struct tw_span kept = JOIN(text_field(1, SOURCE), text_field(7777, "unknown"));
    const struct tw_span forged = JOIN(number_field(4, 99), number_field(8, 1), number_field(6, 1));
    link_send(consumer_open()->link, TW_RPC_ENABLE_TRACING,
              bytes_field(1, JOIN(config_of(ONE_BUFFER "prefer_suspend_clock_for_duration: true "
                                                       "duration_ms: " NEVER_MS),
                                  bytes_field(2, bytes_field(1, JOIN(forged, kept))))),
              -1);
    const struct tw_span config = bytes_in(producer_next(producer, SETUP), 2);
    ck_assert(tw_span_equal(config,
                            JOIN(kept, number_field(2, number_in(config, 2)),
                                 number_field(3, 600000), number_field(4, 1), number_field(6, 0),
                                 number_field(7, 5000), number_field(8, 0), number_field(122, 1))));
    ck_assert(tw_span_equal(bytes_in(producer_next(producer, START), 2), config));
    end_scenario(daemon);
}

TW_TEST(a_source_finds_its_buffer_by_name_and_buffers_are_read_in_order) {
    const struct scene scene = scene_with(ONE_BUFFER "buffers { size_kb: 64 name: 'second' } "
                                                     "data_sources { config { name: '" SOURCE
                                                     "' target_buffer_name: 'second' } } "
                                                     "data_sources { config { name: 'other' } }",
                                          -1);
    writer_write(scene.writer, "second");
    producer_register(scene.producer, "other", NOTHING);
    writer_write(producer_started_writer(scene.producer), "first");
    ASSERT_READS(scene.consumer, "first second");
    end_scenario(scene.daemon);
}

TW_TEST(lockdown_keeps_other_users_out_until_it_is_cleared) {
    const struct tw_process daemon = tw_start_daemon("");
    link_next_as(OTHER_UID);
    struct producer *stranger = producer_with_source("stranger", NOTHING);
    struct producer *own = producer_with_source("own", NOTHING);
    TW_ASSERT_CONTAINS(refusal_of("lockdown_mode: LOCKDOWN_SET buffers {}"), "size_kb");
    consumer_with_session(PLAIN_CONFIG);
    ASSERT_COMMANDS(own, "memory setup start");
    ASSERT_COMMANDS(stranger, "");
    link_next_as(OTHER_UID);
    ck_assert(!link_try(link_open(tw_producer_socket_name(), TW_PORT_PRODUCER),
                        TW_RPC_INITIALIZE_CONNECTION, text_field(3, "newcomer")));
    consumer_with_session(PLAIN_CONFIG "lockdown_mode: LOCKDOWN_CLEAR");
    ASSERT_COMMANDS(stranger, "memory setup start");
    end_scenario(daemon);
}

static const struct {
    uint64_t hinted_kb, hinted_page_kb;
    const char *config;
    size_t kb, page_kb;
} sizes[] = {
    {0, 0, "", 256, 4},
    {2048, 32, "", 2048, 32},
    {2048, 32, "producers { producer_name: 'p' shm_size_kb: 512 }", 512, 32},
    {0, 0,
     "producers { producer_name: 'p' page_size_kb: 8 } "
     "producers { producer_name: 'p' shm_size_kb: 64 }",
     256, 8},
    {0, 0, "producers { producer_name: 'q' shm_size_kb: 512 }", 256, 4},
    {65536, 64, "", 32768, 32},
    {1200, 12, "", 256, 4},
    {1028, 8, "", 256, 4},
};

TW_TEST_ROWS(shared_memory_is_sized_once_by_config_hint_or_default, TW_COUNT(sizes)) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer *producer =
        producer_open("p",
                      JOIN(number_field(1, sizes[row].hinted_page_kb * TW_KIB),
                           number_field(2, sizes[row].hinted_kb * TW_KIB)),
                      -1);
    producer_register(producer, SOURCE, NOTHING);
    consumer_with_session(tw_text(PLAIN_CONFIG "%s", sizes[row].config));
    consumer_with_session(PLAIN_CONFIG "producers { producer_name: 'p' shm_size_kb: 128 }");
    ASSERT_COMMANDS(producer, "memory setup start setup start");
    ck_assert_uint_eq(producer->memory.size, sizes[row].kb * TW_KIB);
    ck_assert_uint_eq(producer->page_bytes, sizes[row].page_kb * TW_KIB);
    end_scenario(daemon);
}

TW_TEST(a_producers_own_memory_is_adopted_with_what_it_already_holds) {
    const struct tw_process daemon = tw_start_daemon("");
    struct producer early = {.page_bytes = 8192};
    const int fd = tw_region_create(&early.memory, "early", 64 * TW_KIB);
    struct chunk chunk = chunk_open(&(struct writer){.producer = &early, .id = 1}, 0);
    chunk_append(&chunk, packet_of("early", 0));
    chunk_complete(&chunk, 0);

    struct producer *producer = producer_open("producer", number_field(1, 8192), fd);
    ck_assert_ptr_nonnull(producer->memory.base);
    ck_assert_uint_eq(producer_next(producer, MEMORY).size, 0);
    producer_register(producer, SOURCE, NOTHING);
    struct consumer *consumer = consumer_with_session(PLAIN_CONFIG);
    chunk.writer = producer_started_writer(producer);
    ck_assert_int_eq(producer->link->received_fd, -1);
    chunk_commit(&chunk);
    ASSERT_READS(consumer, "early");
    end_scenario(daemon);
}

TW_TEST(direct_patching_is_offered_and_a_chunk_patched_in_place_is_whole) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    const struct tw_span response =
        link_call(link_open(tw_producer_socket_name(), TW_PORT_PRODUCER),
                  TW_RPC_INITIALIZE_CONNECTION, text_field(3, "other"));
    ck_assert_uint_eq(number_in(response, 2), true);
    ck_assert_uint_eq(number_in(response, 3), false);

    const struct tw_span packet = packet_of("patched", 100);
    struct chunk head = chunk_open(scene.writer, TW_CHUNK_TO_NEXT);
    chunk_append(&head, tw_span_of((uint8_t[8]){0}, 8));
    link_call(scene.consumer->link, TW_RPC_FLUSH, NOTHING); /* which scrapes it unpatched */
    memcpy(chunk_payload(&head) + TW_PADDED_BYTES, packet.data, 8);
    chunk_complete(&head, 0);
    chunk_commit(&head);
    struct chunk tail = chunk_open(scene.writer, TW_CHUNK_FROM_PREVIOUS);
    chunk_append(&tail, tw_span_of(packet.data + 8, packet.size - 8));
    chunk_complete(&tail, 0);
    chunk_commit(&tail);
    ASSERT_READS(scene.consumer, "patched");
    end_scenario(scene.daemon);
}

static void commit_inline(const struct chunk *chunk, bool is_incomplete) {
    const struct writer *writer = chunk->writer;
    const struct tw_span data =
        tw_span_of(chunk_payload(chunk) - 8, writer->producer->page_bytes - 8);
    link_call(writer->producer->link, TW_RPC_COMMIT_DATA,
              bytes_field(1, JOIN(number_field(1, 99999), number_field(3, writer->buffer_id),
                                  bytes_field(4, data), number_field(5, is_incomplete))));
}

TW_TEST(an_inline_chunk_sent_unfinished_and_then_whole_is_delivered_once) {
    const struct scene scene = scene_with(PLAIN_CONFIG, -1);
    struct chunk chunk = chunk_open(scene.writer, 0);
    chunk_append(&chunk, packet_of("a", 0));
    chunk_append(&chunk, packet_of("b", 0));
    commit_inline(&chunk, true);
    ASSERT_READS(scene.consumer, "a");
    chunk_append(&chunk, packet_of("c", 0));
    commit_inline(&chunk, false);
    ASSERT_READS(scene.consumer, "b c");
    end_scenario(scene.daemon);
}
