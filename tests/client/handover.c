/* Freeing, detaching, attaching and cloning, against tracewired and traced. */
#include <fcntl.h>

#include "common/wire/message.h"
#include "common/wire/trace_fields.h"
#include "proto/perfetto/config/trace_config.pb.h"
#include "proto/perfetto/consumer_port.pb.h"
#include "proto/perfetto/service_packets.pb.h"
#include "proto/perfetto/service_state.pb.h"
#include "tests/client/fixture.h"

#define NAMED CONFIG "unique_session_name: 'ring' "

static int clone_with(struct tw_consumer_clone_options options) {
    options.size = sizeof options;
    return tw_consumer_clone(consumer, &options, NULL, NULL);
}

static struct tw_span trigger_of_clone(void) {
    struct tw_wire_reader reader = tw_wire_reader_of(tw_bytes_span(&trace));
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        if (tw_wire_find(packet.bytes, TW_PACKET_CLONE_TRIGGER).number)
            return tw_wire_find(packet.bytes, TW_PACKET_CLONE_TRIGGER).bytes;
    return (struct tw_span){0};
}

/* Returns the consumer that was in use. */
static struct tw_consumer *open_another(int service) {
    struct tw_consumer *previous = consumer;
    open_consumer((enum service)service);
    return previous;
}

TW_TEST_ROWS(a_freed_session_makes_way_for_another, N_SERVICES) {
    begin(row);
    ck_assert_int_eq(tw_consumer_free_session(consumer, NULL, NULL), -ENOENT);
    ck_assert_int_eq(set_up(NAMED, NULL), 0);
    ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
    emit(11);
    tw_consumer_wait(consumer, tell, "wait");
    ck_assert_int_eq(tw_consumer_free_session(consumer, NULL, NULL), 0);
    ck_assert(story_has("on_start on_stop-failed wait-failed "));
    TW_WAIT_UNTIL(!TW_ENABLED("test"));

    ck_assert_int_eq(set_up(NAMED, NULL), 0);
    ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
    emit(222);
    tw_consumer_stop(consumer, tell, "stop");
    tw_consumer_read(consumer, 0, collect, tell, "read");
    tw_consumer_free_session(consumer, tell, "free");
    ck_assert_int_eq(set_up(NAMED, NULL), 0);
    ck_assert(story_has("wait-failed on_start on_stop stop read free "));
    ck_assert_uint_eq(count_collected(), 222);

    tw_consumer_read(consumer, TW_CONSUMER_FOLLOW, collect, tell, "follow");
    ck_assert_int_eq(tw_consumer_free_session(consumer, NULL, NULL), -EBUSY);
    ck_assert_int_eq(tw_consumer_detach(consumer, "key", NULL, NULL), -EBUSY);
    end();
}

TW_TEST_ROWS(a_detached_session_outlives_its_consumer, PRIVATE) {
    begin(row);
    ck_assert_int_eq(set_up(NAMED, NULL), 0);
    emit(100);
    ck_assert_int_eq(tw_consumer_detach(consumer, "", NULL, NULL), -EINVAL);
    ck_assert_int_eq(tw_consumer_detach(consumer, "key", NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), -ENOENT);
    tw_consumer_free(open_another(row));
    emit(23);
    ck_assert(!story_has("on_stop"));

    ck_assert_int_eq(tw_consumer_attach(consumer, "other", NULL, NULL), -ENOENT);
    TW_ASSERT_CONTAINS(tw_consumer_last_result(consumer)->message, "'other'");
    ck_assert_int_eq(tw_consumer_attach(consumer, "key", NULL, NULL), 0);
    ck_assert(tw_span_is(tw_wire_find(given(), perfetto_TraceConfig_unique_session_name_tag).bytes,
                         "ring"));
    ck_assert_int_eq(tw_consumer_attach(consumer, "key", NULL, NULL), -EBUSY);
    ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    ck_assert(story_has("on_stop "));
    ck_assert_uint_eq(count_read(), 123);
    end();
}

TW_TEST_ROWS(one_consumer_takes_turns_between_sessions, N_SERVICES) {
    begin(row);
    set_up(NAMED "deferred_start: true", tell);
    tw_consumer_detach(consumer, "key", tell, "detach");
    ck_assert_int_eq(set_up(CONFIG, NULL), 0);
    ck_assert(story_has("setup detach "));
    emit(5);
    ck_assert_int_eq(tw_consumer_detach(consumer, "key", NULL, NULL), -EEXIST);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_detach(consumer, "ended", NULL, NULL), 0);
    TW_WAIT_UNTIL(!TW_ENABLED("test"));

    ck_assert_int_eq(tw_consumer_attach(consumer, "key", NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_start(consumer, NULL, NULL), 0);
    emit(70);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    ck_assert_uint_eq(count_read(), 70);
    ck_assert_int_eq(tw_consumer_free_session(consumer, NULL, NULL), 0);

    ck_assert_int_eq(tw_consumer_attach(consumer, "ended", NULL, NULL), 0);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    ck_assert_uint_eq(count_read(), 5);
    ck_assert(!story_has("failed"));
    end();
}

TW_TEST_ROWS(clones_by_name_and_id_leave_the_source_whole, PRIVATE) {
    begin(row);
    ck_assert_int_eq(set_up(NAMED, NULL), 0);
    ck_assert_int_eq(tw_consumer_get_state(consumer, NULL, NULL), 0);
    const struct tw_span listed =
        tw_wire_find(given(), perfetto_ServiceState_tracing_sessions_tag).bytes;
    const uint64_t id = tw_wire_find(listed, perfetto_SessionState_id_tag).value;
    emit(300);
    struct tw_consumer *source = open_another(row);
    ck_assert_int_eq(clone_with((struct tw_consumer_clone_options){0}), -EINVAL);
    ck_assert_int_eq(clone_with((struct tw_consumer_clone_options){.name = "absent"}), -EINVAL);
    TW_ASSERT_CONTAINS(tw_consumer_last_result(consumer)->message, "refused the clone");

    ck_assert_int_eq(clone_with((struct tw_consumer_clone_options){.name = "ring"}), 0);
    ck_assert(tw_wire_find(given(), perfetto_CloneSessionResponse_uuid_lsb_tag).value);
    emit(21);
    ck_assert_int_eq(clone_with((struct tw_consumer_clone_options){.id = id}), -EBUSY);
    ck_assert_uint_eq(count_read(), 300);
    ck_assert(!trigger_of_clone().data);

    trace.size = 0;
    const struct tw_consumer_clone_options by_id = {.size = sizeof by_id,
                                                    .id = id,
                                                    .trigger_name = "slow",
                                                    .trigger_producer_name = "db",
                                                    .trigger_producer_uid = 42,
                                                    .trigger_boot_time_ns = 1000,
                                                    .trigger_delay_ms = 7};
    tw_consumer_free_session(consumer, tell, "free");
    tw_consumer_clone(consumer, &by_id, tell, "clone");
    ck_assert_int_eq(tw_consumer_read(consumer, TW_CONSUMER_FOLLOW, collect, NULL, NULL), 0);
    ck_assert(story_has("free clone "));
    ck_assert_uint_eq(count_collected(), 321);
    perfetto_Trigger trigger = {0};
    ck_assert(tw_message_decode(TW_MESSAGE(perfetto_Trigger, &trigger), trigger_of_clone()));
    ck_assert(tw_span_is(trigger.trigger_name, "slow") && tw_span_is(trigger.producer_name, "db"));
    ck_assert(trigger.trusted_producer_uid == 42 && trigger.stop_delay_ms == 7);

    tw_consumer_free(consumer);
    consumer = source;
    emit(4);
    ck_assert_int_eq(tw_consumer_stop(consumer, NULL, NULL), 0);
    ck_assert_uint_eq(count_read(), 325);
    end();
}

TW_TEST_ROWS(the_clone_of_a_file_session_goes_to_a_descriptor, PRIVATE) {
    begin(row);
    TW_AUTO_CLOSE int fd = open("source", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    TW_AUTO_CLOSE int copy_fd = open("copy", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    const struct tw_consumer_setup_options options = {
        .size = sizeof options, .config_text = NAMED "write_into_file: true", .output_fd = &fd};
    ck_assert_int_eq(tw_consumer_setup(consumer, &options, NULL, NULL), 0);
    emit(456);
    struct tw_consumer *source = open_another(row);
    ck_assert_int_eq(clone_with((struct tw_consumer_clone_options){.name = "ring"}), -EINVAL);
    ck_assert_int_eq(
        clone_with((struct tw_consumer_clone_options){.name = "ring", .output_fd = &copy_fd}), 0);
    ck_assert(tw_wire_find(given(), perfetto_CloneSessionResponse_was_write_into_file_tag).value);
    ck_assert_uint_eq(count_in_file("copy"), 456);
    ck_assert_uint_eq(count_read(), 0);
    ck_assert_int_eq(tw_consumer_stop(source, NULL, NULL), 0);
    ck_assert_uint_eq(count_in_file("source"), 456);
    tw_consumer_free(source);
    end();
}

TW_TEST_ROWS(each_hit_of_a_clone_trigger_can_be_cloned, PRIVATE) {
    begin(row);
    ck_assert_int_eq(tw_consumer_observe(consumer, TW_CONSUMER_EVENT_CLONE_TRIGGER, NULL, NULL), 0);
    ck_assert_int_eq(set_up(CONFIG "trigger_config { trigger_mode: CLONE_SNAPSHOT "
                                   "trigger_timeout_ms: 600000 triggers { name: 'slow' } }",
                            NULL),
                     0);
    struct tw_consumer *source = open_another(row);
    for (size_t i = 1; i <= 2; i++) {
        emit(50);
        ck_assert_int_eq(tw_trigger("slow"), 0);
        ck_assert_int_eq(tw_consumer_next_event(source, NULL, NULL), 0);
        const struct tw_consumer_result *hit = tw_consumer_last_result(source);
        ck_assert_int_eq(clone_with((struct tw_consumer_clone_options){
                             .events = hit->data, .events_size = hit->data_size}),
                         0);
        ck_assert_uint_eq(count_read(), 50 * i);
        ck_assert(tw_span_is(
            tw_wire_find(trigger_of_clone(), perfetto_Trigger_trigger_name_tag).bytes, "slow"));
        ck_assert_int_eq(tw_consumer_free_session(consumer, NULL, NULL), 0);
    }
    ck_assert_int_eq(
        clone_with((struct tw_consumer_clone_options){.events = "\x10\x01", .events_size = 2}),
        -EINVAL);
    tw_consumer_free(source);
    end();
}
