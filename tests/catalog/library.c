/* The catalog as the service calls it: keeping traces, and the bounds on a session's rows. */
#include <sqlite3.h>

#include "common/wire/writer.h"
#include "proto/perfetto/trace_stats.pb.h"
#include "service/catalog/catalog.h"
#include "tests/support/process.h"

enum {
    KEY = 77
};

static struct tw_loop loop;
static struct tw_catalog *catalog;
static const char *last_failure;

static void on_failure(struct tw_loop *failed, const struct tw_error *failure) {
    (void)failed;
    last_failure = tw_text("%s", failure->text);
}

static void record(const char *state, uint64_t ended_ns, struct tw_span trace_stats) {
    tw_catalog_record(catalog, KEY,
                      (struct tw_session_entry){.id = 1,
                                                .state = state,
                                                .is_resumable = true,
                                                .trace_stats = trace_stats,
                                                .created_ns = 1,
                                                .started_ns = 2,
                                                .ended_ns = ended_ns});
}

static void open_with_session(void) {
    ck_assert_int_eq(tw_loop_init(&loop), 0);
    ck_assert_int_eq(
        tw_catalog_new(&catalog, &loop, "daemon", (struct tw_retention){0}, on_failure), 0);
    record("recording", 0, (struct tw_span){0});
}

static void close_catalog(void) {
    tw_catalog_close(catalog);
    tw_loop_run(&loop);
    tw_loop_deinit(&loop);
}

static const char *ask(const char *sql) {
    return tw_run_ok("sqlite3 -newline ' ' state/catalog.db \"%s\"", sql);
}

static void write_trace(const struct tw_trace_label *label, const char *text) {
    TW_AUTO_CLOSE int fd = tw_catalog_open_trace(catalog, label, NULL);
    lseek(fd, 0, SEEK_END);
    ck_assert_int_eq(write(fd, text, strlen(text)), (ssize_t)strlen(text));
}

static void on_filed(void *out, const struct tw_filing *filing) {
    *(struct tw_filing *)out = *filing;
}

static struct tw_filing keep(const struct tw_trace_label *label) {
    struct tw_filing filing = {0};
    tw_catalog_keep_trace(catalog, label, on_filed, &filing);
    while (filing.trace_id == 0 && filing.error.code == 0)
        uv_run(&loop.uv, UV_RUN_ONCE);
    return filing;
}

TW_TEST(keeping_a_trace_may_be_repeated_and_never_changes_it) {
    open_with_session();
    struct tw_trace_label label = {KEY, 1, TW_TRACE_FINAL, ""};
    ck_assert_int_eq(keep(&label).error.code, -ENOENT);
    write_trace(&label, "ab");
    write_trace(&label, "c");
    ck_assert_int_eq(keep(&label).trace_id, 1);
    ck_assert_int_eq(keep(&label).trace_id, 1);
    label.kind = TW_TRACE_INTERRUPTED;
    write_trace(&label, "again");
    ck_assert_int_eq(keep(&label).trace_id, 1);

    const struct tw_trace_label snapshot = {KEY, 1, TW_TRACE_SNAPSHOT, "slow"};
    write_trace(&snapshot, "unwanted");
    tw_catalog_drop_trace(catalog, &snapshot);
    write_trace(&snapshot, "first");
    ck_assert_int_eq(keep(&snapshot).trace_id, 2);
    write_trace(&snapshot, "second");
    tw_catalog_cancel(tw_catalog_keep_trace(catalog, &snapshot, on_filed, NULL));
    close_catalog();
    ck_assert_str_eq(ask("SELECT session_id, kind, number, bytes, trigger_name FROM trace"),
                     "1|final|1|3| 1|snapshot|1|5|slow 1|snapshot|2|6|slow ");
    ck_assert_str_eq(ask("SELECT sha256 FROM trace WHERE id = 1"),
                     "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad ");
    ck_assert_str_eq(tw_run_ok("ls state/unfinished"), "");
}

TW_TEST(a_trace_kept_while_the_catalog_is_locked_is_listed_later) {
    open_with_session();
    struct tw_trace_label label = {KEY, 1, TW_TRACE_PART, ""};
    write_trace(&label, "one");
    keep(&label);
    sqlite3 *holder;
    ck_assert_int_eq(sqlite3_open("state/catalog.db", &holder), SQLITE_OK);
    sqlite3_busy_timeout(holder, TW_TEST_PATIENCE_MS);
    ck_assert_int_eq(sqlite3_exec(holder, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);
    label.number++;
    write_trace(&label, "two");
    const struct tw_filing filing = keep(&label);
    ck_assert(filing.is_kept);
    TW_ASSERT_CONTAINS(filing.error.text, "-000002-part.pftrace, but not listed at once");
    TW_ASSERT_CONTAINS(last_failure, "database is locked");
    sqlite3_close(holder);
    close_catalog();
    ck_assert_str_eq(ask("SELECT number FROM trace"), "1 2 ");
}

static void record_instance(uint64_t id, bool has_ended) {
    tw_catalog_record_instance(catalog, KEY,
                               (struct tw_instance_entry){id, has_ended, tw_span_of_text("app"),
                                                          tw_span_of_text("source"), .pid = 9});
}

TW_TEST(a_session_keeps_its_newest_details_and_its_running_instances) {
    open_with_session();
    for (int i = 0; i < 1500; i++)
        tw_catalog_record_event(catalog, KEY, (struct tw_event_entry){.kind = "flush"});
    for (uint64_t id = 1; id <= 20010; id++) {
        record_instance(id, false);
        if (id > 2)
            record_instance(id, true);
    }
    record_instance(2, true);
    close_catalog();
    ck_assert_str_eq(ask("SELECT kind, min(number), count(*) FROM event GROUP BY kind"),
                     "flush|501|1000 state|1|1 ");
    ck_assert_str_eq(ask("SELECT number FROM instance LIMIT 2; SELECT count(*) FROM instance"),
                     "1 11 20001 ");
}

TW_TEST(a_resumed_session_and_its_instances_keep_their_rows) {
    open_with_session();
    record_instance(1, false);
    record_instance(2, false);
    close_catalog();
    open_with_session();
    record_instance(2, false);
    close_catalog();
    ck_assert_str_eq(ask("SELECT session_id, name, detail FROM event"),
                     "1|recording| 1|recording|after a restart of the daemon ");
    ck_assert_str_eq(ask("SELECT number, ended_ns IS NULL FROM instance"), "1|0 2|1 ");
    ck_assert_str_eq(ask("SELECT name, pid, instances, ended_ns FROM producer"), "app|9|2| ");
}

TW_TEST(a_producers_losses_get_a_row_for_each_cause) {
    TW_AUTO_BYTES struct tw_bytes stats = {0};
    const size_t summary = tw_wire_begin(&stats, perfetto_TraceStats_summary_tag);
    const size_t loss = tw_wire_begin(&stats, tracewire_SessionSummary_losses_tag);
    tw_wire_put_bytes(&stats, tracewire_ProducerLoss_producer_name_tag, tw_span_of_text("app"));
    tw_wire_put_varint(&stats, tracewire_ProducerLoss_pid_tag, 9);
    tw_wire_put_varint(&stats, tracewire_ProducerLoss_memory_full_tag, 40);
    tw_wire_put_varint(&stats, tracewire_ProducerLoss_too_large_tag, 2);
    tw_wire_end(&stats, loss);
    tw_wire_end(&stats, summary);
    open_with_session();
    record("stopping", 0, tw_bytes_span(&stats));
    record("finished", 3, tw_bytes_span(&stats));
    close_catalog();
    ck_assert_str_eq(ask("SELECT * FROM loss"),
                     "1|memory_full|40|events|app|9| 1|too_large|2|events|app|9| ");
}
