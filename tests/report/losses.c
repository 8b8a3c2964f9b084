/* What the report says was lost, and how it reads on after a loss. */
#include "consumer/report/losses/losses.h"
#include "common/wire/message.h"
#include "tests/report/builder.h"

static void put_stats(const perfetto_TraceStats *stats) {
    const size_t packet = open_packet(TW_SERVICE_SEQUENCE_ID);
    tw_message_encode_field(&built, TW_PACKET_TRACE_STATS, TW_MESSAGE(perfetto_TraceStats, stats));
    tw_wire_end(&built, packet);
}

static void put_summary(uint64_t memory_full, uint64_t too_large) {
    tracewire_ProducerLoss loss = {.producer_name = tw_span_of_text("server")};
    TW_SET(loss, pid, 7);
    TW_SET(loss, memory_full, memory_full);
    TW_SET(loss, too_large, too_large);
    tracewire_Notice notice = {.text = tw_span_of_text("A source\033 was slow.")};
    perfetto_TraceStats stats = {
        .has_summary = true,
        .summary = {.losses = &loss, .losses_count = 1, .notices = &notice, .notices_count = 1}};
    TW_SET(stats.summary, dropped_events, memory_full + too_large);
    put_stats(&stats);
}

/* As when the last events of a program are dropped, and nothing follows to mark the gap. */
TW_TEST(an_export_warns_of_losses_that_only_the_summary_has) {
    struct writer writer = start_writer(7, 8);
    slice(&writer, 0, 10, "work");
    put_summary(3, 0);
    save(built.size);
    TW_ASSERT_CONTAINS(TW_ASSERT_STATUS(tw_run("tracewire export trace -o out.json"), 0).err,
                       "trace has losses");
}

TW_TEST_ROWS(what_a_producer_lost_for_its_share_is_counted_once, 2) {
    start_writer(7, 8);
    tracewire_ShareLoss share = {.producer_name = tw_span_of_text("flood")};
    TW_SET(share, pid, 9);
    TW_SET(share, chunks, 30);
    TW_SET(share, was_discarded, row == 1);
    perfetto_BufferStats buffer = {0};
    TW_SET(buffer, chunks_overwritten, 100);
    TW_SET(buffer, chunks_discarded, 20);
    put_stats(&(perfetto_TraceStats){.buffer_stats = &buffer,
                                     .buffer_stats_count = 1,
                                     .has_summary = true,
                                     .summary = {.share_losses = &share, .share_losses_count = 1}});

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(tw_reported_loss(report, "over_share"), 30);
    ck_assert_uint_eq(tw_reported_loss(report, "buffer_overwritten"), row ? 100 : 70);
    ck_assert_uint_eq(tw_reported_loss(report, "buffer_discarded"), row ? 0 : 20);
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report trace"), "flood (pid 9) lost 30 chunks");
}

TW_TEST(our_own_drops_keep_slices_nested_and_are_counted_in_band) {
    struct writer writer = start_writer(7, 8);
    begin(&writer, 0, "outer");
    begin(&writer, 100, "inner");
    restart(&writer, TW_GAP_ANY | TW_GAP_MEMORY_FULL, 41);
    emit(&writer, (struct event){TW_EVENT_TYPE_END, 700, .is_late = true});
    restart(&writer, TW_GAP_ANY, 1);
    end(&writer, 1000);

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.lost_events, 42);
    ck_assert_uint_eq(tw_reported_loss(report, "sequence_gaps"), 0);
    ck_assert_uint_eq(tw_reported_slice(report, "outer", "total_ns"), 1000);
    ck_assert_uint_eq(tw_reported_slice(report, "outer", "late_ends"), 0);
    ck_assert_uint_eq(tw_reported_slice(report, "inner", "late_ends"), 1);
    const char *text = tw_run_ok("tracewire report trace");
    TW_ASSERT_CONTAINS(text, "inner  (1 ended late)");
    TW_ASSERT_CONTAINS(text, "process 7 (pid 7) dropped 42 events");
}

TW_TEST_ROWS(no_slice_is_paired_across_lost_chunks, 2) {
    struct writer writer = start_writer(7, 8);
    begin(&writer, 0, "before");
    restart(&writer, TW_GAP_ANY | TW_GAP_MISSING_CHUNK, (uint64_t)row);
    slice(&writer, 5000, 10, "after");
    end(&writer, 9000);

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(tw_reported_slice(report, "before", "unfinished"), 1);
    ck_assert_uint_eq(tw_reported_slice(report, "after", "total_ns"), 10);
    ck_assert_uint_eq(tw_json_number(report.json, "unmatched_ends"), 1);
    ck_assert_uint_eq(tw_reported_loss(report, "sequence_gaps"), 1);
}

TW_TEST(events_are_skipped_until_their_state_is_restarted) {
    struct writer headless = {.sequence = 9, .pid = 7, .tid = 9};
    lose_state(&headless); /* the first packet that is left in a wrapped ring */
    slice(&headless, 0, 10, "work");
    struct writer writer = start_writer(7, 8);
    slice(&writer, 0, 10, "work");
    lose_state(&writer);
    slice(&writer, 100, 10, "work");
    restart(&writer, 0, 0);
    slice(&writer, 200, 10, "work");

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.events, 4);
    ck_assert_uint_eq(report.undecodable_events, 4);
    ck_assert_uint_eq(report.lost_events, 0);
    ck_assert_uint_eq(tw_reported_loss(report, "state_lost"), 4);
    ck_assert_uint_eq(tw_reported_loss(report, "sequence_gaps"), 1);
}

TW_TEST(the_last_summary_outranks_the_writers_own_counts) {
    struct writer writer = start_writer(7, 8);
    put_summary(3, 0);
    restart(&writer, TW_GAP_ANY, 5);
    put_summary(9, 1);

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.lost_events, 10);
    ck_assert_uint_eq(tw_reported_loss(report, "shared_memory_full"), 9);
    ck_assert_uint_eq(tw_reported_loss(report, "event_too_large"), 1);
    const char *text = tw_run_ok("tracewire report trace");
    TW_ASSERT_CONTAINS(text, "server (pid 7) dropped 9 events: shared memory was full.\n"
                             "    Set TRACEWIRE_SHM_SIZE=64mb");
    TW_ASSERT_CONTAINS(text, "dropped 1 event: ");
    TW_ASSERT_CONTAINS(text, "Notice: A source\\x1b was slow.");
}

TW_TEST(a_loss_that_cannot_be_counted_is_still_a_loss) {
    perfetto_TraceStats stats = {.has_summary = true};
    TW_SET(stats.summary, has_uncounted_loss, true);
    put_stats(&stats);

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.lost_events, 0);
    ck_assert(json_is_true(json_object_get(report.json, "has_uncounted_loss")));
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire report trace"),
                       "Losses:\n  The session lost events: how many is unknown.");
}

TW_TEST(buffers_lose_chunks_and_the_service_packets) {
    perfetto_BufferStats buffers[2] = {0};
    TW_SET(buffers[0], chunks_overwritten, 128);
    TW_SET(buffers[0], bytes_overwritten, TW_MIB);
    TW_SET(buffers[1], chunks_discarded, 3);
    perfetto_TraceStats stats = {.buffer_stats = buffers, .buffer_stats_count = 2};
    TW_SET(stats, invalid_packets, 2);
    put_stats(&stats);

    const struct tw_reported report = report_built();
    ck_assert_uint_eq(report.lost_events, 0);
    ck_assert_uint_eq(tw_reported_loss(report, "buffer_overwritten"), 128);
    ck_assert_uint_eq(tw_reported_loss(report, "buffer_discarded"), 3);
    ck_assert_uint_eq(tw_reported_loss(report, "invalid_packets"), 2);
    const char *text = tw_run_ok("tracewire report trace");
    TW_ASSERT_CONTAINS(text, "Buffer 0 overwrote 128 chunks (1.00 M");
    TW_ASSERT_CONTAINS(text, "Buffer 1 discarded 3 chunks");
    TW_ASSERT_CONTAINS(text, "Use a larger buffer (-b, or size_kb");
}

TW_TEST(the_advice_never_names_a_size_that_is_already_in_use) {
    struct tw_loss loss = {.cause = TW_LOSS_SHARED_MEMORY_FULL, .shm_bytes = 64 * TW_MIB};
    TW_ASSERT_CONTAINS(tw_loss_remedy(&loss).text, "TRACEWIRE_SHM_SIZE=256mb");
    loss.shm_bytes = 256 * TW_MIB;
    TW_ASSERT_CONTAINS(tw_loss_remedy(&loss).text, "already at its limit");
}
