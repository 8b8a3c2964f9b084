/* What the JSON and the database hold, from traces that are written by hand. */
#include "common/wire/profile_fields.h"
#include "tests/export/checks.h"
#include "tests/report/builder.h"
#include "tests/support/perfetto.h"

/* The statement that follows writes the inside of the message. */
#define IN(field)                                                                                  \
    for (size_t begun##field = tw_wire_begin(&built, field), done##field = 0; !done##field;        \
         tw_wire_end(&built, begun##field), done##field = 1)

static void put(uint32_t field, uint64_t value) {
    tw_wire_put_varint(&built, field, value);
}

static void put_text(uint32_t field, const char *text) {
    tw_wire_put_bytes(&built, field, tw_span_of_text(text));
}

static void export_built(const char *flags) {
    save(built.size);
    export_both("trace", flags);
}

/* A marker if there is `text`, or else a switch from `tid` to `next_tid`. */
static void kernel_event(uint64_t at_ns, int tid, const char *text, int next_tid) {
    const size_t packet = open_packet(9);
    IN(TW_PACKET_FTRACE_EVENTS) {
        put(1, 0);
        IN(2) {
            put(1, at_ns);
            put(2, (uint64_t)tid);
            const size_t body = tw_wire_begin(&built, text ? 3 : 4);
            if (text) {
                put_text(2, text);
            } else {
                put(2, (uint64_t)tid);
                put(4, 1);
                put_text(5, tw_text("task %d", next_tid));
                put(6, (uint64_t)next_tid);
            }
            tw_wire_end(&built, body);
        }
    }
    tw_wire_end(&built, packet);
}

static void build_markers(void) {
    static const char *const markers[] = {
        "B|70|outer\n",    "B|70|in|ner", "I|70|tick",  "E|70",
        "C|70|level|-2.5", "S|70|job|1",  "S|70|job|2", "F|70|job|1",
        "not a marker",    "E",           "E",          "B|70|open"};
    kernel_event(50, 0, NULL, 71);
    for (size_t i = 0; i < TW_COUNT(markers); i++)
        kernel_event(100 + 10 * i, 71, markers[i], 0);
    kernel_event(300, 71, NULL, 0);
    kernel_event(400, 0, NULL, 72);
}

static void build_legacy_events(struct writer *writer) {
    emit(writer, (struct event){.phase = 'B', .at_ns = 1000, .name = "legacy"});
    emit(writer, (struct event){.phase = 'X', .at_ns = 2000, .name = "whole", .duration_us = 3});
    emit(writer, (struct event){.phase = 'I', .at_ns = 3000, .name = "instant"});
    emit(writer, (struct event){.phase = 'R', .at_ns = 6000, .name = "mark"});
    emit(writer, (struct event){.phase = 'E', .at_ns = 7000});
    emit(writer, (struct event){.phase = 'b', .at_ns = 8000, .name = "request", .legacy_id = 1});
    emit(writer, (struct event){.phase = 'b', .at_ns = 8100, .name = "request", .legacy_id = 2});
    emit(writer, (struct event){.phase = 'n', .at_ns = 8200, .name = "step", .legacy_id = 2});
    emit(writer, (struct event){.phase = 'e', .at_ns = 8300, .name = "request", .legacy_id = 1});
    emit(writer, (struct event){.phase = 'S', .at_ns = 8400, .name = "old", .legacy_id = 3});
    emit(writer, (struct event){.phase = 'F', .at_ns = 8500, .name = "old", .legacy_id = 3});
}

TW_TEST(every_kind_of_slice_is_as_perfetto_finds_it) {
    uint64_t random = tw_test_seed();
    build_random_trace(&random, tw_test_repetitions(20000));
    struct writer first = start_writer(50, 51), second = start_writer(50, 52);
    describe_track(&first, 77, "downloads");
    emit(&second, (struct event){TW_EVENT_TYPE_END, 901, .track = 77});
    emit(&first, (struct event){TW_EVENT_TYPE_BEGIN, 100, "download", .track = 77});
    emit(&first, (struct event){TW_EVENT_TYPE_INSTANT, 200, "header", .track = 77});
    emit(&first, (struct event){TW_EVENT_TYPE_BEGIN, 950, "stalled", .track = 77});
    end(&first, 960);
    begin(&first, 970, "across a gap");
    restart(&first, TW_GAP_ANY | TW_GAP_MISSING_CHUNK, 0);
    end(&first, 980);
    begin(&first, 990, "never ends");
    slice(&first, 995, 0, "empty");
    build_legacy_events(&second);
    build_markers();
    export_built("");
    ck_assert_uint_gt(assert_same_slices("trace"), 500);
    ck_assert_str_eq(rows("SELECT s.name, dur, t.name FROM slice s JOIN track t ON t.id = track_id"
                          " WHERE t.name IN ('downloads', 'job') ORDER BY ts, s.name"),
                     "download|801|downloads\njob|20|job\njob|-1|job\nheader|0|downloads\n"
                     "stalled|-1|downloads");
}

TW_TEST(a_recording_has_the_slices_that_perfetto_finds) {
    tw_run_ok("tracewire record -o trace -- tracewire-example --index");
    ck_assert_ptr_null(strstr(export_both("trace", ""), "warning"));
    ck_assert_uint_gt(assert_same_slices("trace"), 3000);
    ck_assert_str_eq(rows("SELECT count(*), p.name FROM slice s JOIN slice p ON p.id = s.parent_id"
                          " WHERE s.name = 'sum orders' GROUP BY 2"),
                     "600|handle request");
}

TW_TEST(both_exports_state_their_version) {
    build_markers();
    export_built("");
    ck_assert_str_eq(rows("PRAGMA user_version; PRAGMA application_id"),
                     tw_text("1\n%d", 0x74776578));
    TW_ASSERT_CONTAINS(tw_read_file("out.json", NULL), "\"otherData\":{\"tracewire_export\":1}");
}

TW_TEST(perfetto_reads_the_json_back) {
    struct writer writer = start_writer(50, 52);
    build_legacy_events(&writer);
    begin(&writer, 9000, "never ends");
    slice(&writer, 10000, 5000, "last");
    describe_track(&writer, 77, "frames");
    emit(&writer, (struct event){TW_EVENT_TYPE_BEGIN, 20000, "frame", .track = 77});
    emit(&writer, (struct event){TW_EVENT_TYPE_BEGIN, 20000, "layout", .track = 77});
    emit(&writer, (struct event){TW_EVENT_TYPE_END, 21000, .track = 77});
    emit(&writer, (struct event){TW_EVENT_TYPE_END, 22000, .track = 77});
    export_built("");
    ck_assert_uint_eq(assert_same_slices("out.json"), 12);
}

TW_TEST(kernel_events_give_turns_counters_and_thread_names) {
    build_markers();
    export_built("");
    ck_assert_str_eq(rows("SELECT * FROM sched"), "50|250|0|71|task 71|0|0|1");
    ck_assert_str_eq(rows("SELECT ts, name, value FROM counter JOIN track ON id = track_id"),
                     "140|level|-2.5");
    ck_assert_str_eq(rows("SELECT pid, tid, t.name, depth FROM slice s JOIN thread t USING (utid)"
                          " JOIN process p ON p.upid = s.upid WHERE s.name = 'in|ner'"),
                     "70|71|task 71|1");
    ck_assert_str_eq(rows("SELECT value ->> '$.args.value' FROM event WHERE ph = 'C'"), "-2.5");
}

static void new_process(uint64_t at_ns, int pid) {
    const size_t packet = open_packet(9);
    IN(TW_PACKET_FTRACE_EVENTS) {
        IN(2) {
            put(1, at_ns);
            IN(235) {
                put(1, (uint64_t)pid);
            }
        }
    }
    tw_wire_end(&built, packet);
}

static void list_thread(uint64_t at_ns, int pid, int tid) {
    const size_t packet = open_packet(9);
    put(TW_PACKET_TIMESTAMP, at_ns);
    IN(TW_PACKET_PROCESS_TREE) {
        IN(2) {
            put(1, (uint64_t)tid);
            put(3, (uint64_t)pid);
        }
    }
    tw_wire_end(&built, packet);
}

/* Thread 8 has a track, 21 is listed only after its turn and then loses its id to a new process,
 * and 30 is never explained. */
TW_TEST(every_turn_joins_its_thread) {
    struct writer writer = start_writer(7, 8);
    slice(&writer, 110, 10, "work");
    kernel_event(100, 0, NULL, 8);
    kernel_event(200, 8, NULL, 21);
    kernel_event(300, 21, NULL, 30);
    list_thread(350, 20, 21);
    new_process(360, 21);
    kernel_event(400, 30, NULL, 21);
    kernel_event(500, 21, NULL, 0);
    export_built("");
    ck_assert_str_eq(rows("SELECT ts, pid, t.tid, t.name FROM sched JOIN thread t USING (utid)"
                          " JOIN process USING (upid) ORDER BY ts"),
                     "100|7|8|thread 8\n200|20|21|task 21\n300|0|30|task 30\n400|21|21|task 21");
    ck_assert_str_eq(rows("SELECT sched.ts, slice.name FROM sched JOIN slice USING (utid)"),
                     "100|work");
}

static void put_arguments(void) {
    IN(TW_EVENT_ARGUMENT) {
        put(TW_ANNOTATION_NAME_ID, 1);
        put(17, 1);
    }
    IN(TW_EVENT_ARGUMENT) {
        put_text(TW_ANNOTATION_NAME, "size");
        IN(11) {
            put_text(TW_ANNOTATION_NAME, "xy");
            IN(12) {
                put(TW_ANNOTATION_INT, (uint64_t)-3);
            }
            IN(12) {
                tw_wire_put_fixed64(&built, TW_ANNOTATION_DOUBLE, UINT64_C(0x3ff8000000000000));
            }
        }
    }
}

static void put_result(void) {
    IN(TW_EVENT_ARGUMENT) {
        put_text(TW_ANNOTATION_NAME, "ok");
        put(TW_ANNOTATION_BOOL, true);
    }
}

static void put_flow(void) {
    tw_wire_put_fixed64(&built, TW_EVENT_FLOW_ID, 5);
}

static void put_last_flow(void) {
    tw_wire_put_fixed64(&built, TW_EVENT_TERMINATING_FLOW_ID, 5);
}

static void emit_with(const struct writer *writer, enum tw_event_type type, uint64_t at_ns,
                      const char *name, void (*put_more)(void)) {
    const size_t packet = open_packet(writer->sequence);
    put(TW_PACKET_TIMESTAMP, at_ns);
    put(TW_PACKET_TIMESTAMP_CLOCK_ID, TW_CLOCK_BOOTTIME);
    IN(TW_PACKET_INTERNED_DATA) {
        IN(TW_INTERNED_ARGUMENT_NAME) {
            put(TW_ENTRY_ID, 1);
            put_text(TW_ENTRY_TEXT, "url");
        }
        IN(TW_INTERNED_ARGUMENT_TEXT) {
            put(TW_ENTRY_ID, 1);
            put_text(TW_ENTRY_TEXT, tw_text("/%d", (int)at_ns));
        }
    }
    IN(TW_PACKET_TRACK_EVENT) {
        put(TW_EVENT_TYPE, type);
        put_text(TW_EVENT_CATEGORY, "net");
        if (name)
            put_text(TW_EVENT_NAME, name);
        put_more();
    }
    tw_wire_end(&built, packet);
}

TW_TEST(a_slice_has_the_arguments_of_both_its_ends) {
    struct writer writer = start_writer(1, 2);
    emit_with(&writer, TW_EVENT_TYPE_END, 5, NULL, put_result);
    emit_with(&writer, TW_EVENT_TYPE_BEGIN, 10, "get", put_arguments);
    slice(&writer, 12, 3, "parse");
    emit_with(&writer, TW_EVENT_TYPE_END, 20, NULL, put_result);
    export_built("");
    ck_assert_str_eq(rows("SELECT name, key, quote(value) FROM arg JOIN slice ON id = slice_id"),
                     "get|url|'/10'\nget|size.xy[0]|-3\nget|size.xy[1]|1.5\nget|ok|1");
    ck_assert_str_eq(rows("SELECT value -> 'args' FROM event WHERE value ->> 'cat' = 'net'"),
                     "{\"url\":\"/10\",\"size\":{\"xy\":[-3,1.5]},\"ok\":true}");
    ck_assert_str_eq(rows("SELECT s.name, p.name, p.category, p.self_dur FROM slice s"
                          " JOIN slice p ON p.id = s.parent_id"),
                     "parse|get|net|7");
}

static void put_reals(void) {
    static const double values[] = {0.1, 0.1 + 0.2};
    for (size_t i = 0; i < TW_COUNT(values); i++) {
        uint64_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        IN(TW_EVENT_ARGUMENT) {
            put_text(TW_ANNOTATION_NAME, i ? "sum" : "tenth");
            tw_wire_put_fixed64(&built, TW_ANNOTATION_DOUBLE, bits);
        }
    }
}

TW_TEST(reals_are_short_and_exact) {
    struct writer writer = start_writer(1, 2);
    emit_with(&writer, TW_EVENT_TYPE_INSTANT, 10, "ratio", put_reals);
    export_built("");
    TW_ASSERT_CONTAINS(tw_read_file("out.json", NULL),
                       "{\"tenth\":0.1,\"sum\":0.30000000000000004}");
}

TW_TEST(flows_link_slices_in_the_order_of_time) {
    struct writer sender = start_writer(1, 2), receiver = start_writer(3, 4);
    emit_with(&receiver, TW_EVENT_TYPE_BEGIN, 3000, "receive", put_last_flow);
    end(&receiver, 3500);
    emit_with(&receiver, TW_EVENT_TYPE_INSTANT, 4000, "another", put_flow);
    emit_with(&sender, TW_EVENT_TYPE_BEGIN, 1000, "queue", put_flow);
    emit_with(&sender, TW_EVENT_TYPE_BEGIN, 2000, "send", put_flow);
    end(&sender, 2500);
    end(&sender, 2600);
    export_built("");
    ck_assert_str_eq(rows("SELECT a.name, b.name FROM flow JOIN slice a ON a.id = slice_out"
                          " JOIN slice b ON b.id = slice_in"),
                     "queue|send\nsend|receive");
    ck_assert_str_eq(rows("SELECT ph, value ->> 'id', value ->> 'ts', value ->> 'tid' FROM event"
                          " WHERE ph IN ('s', 'f')"),
                     "s|1|1.0|2\nf|1|2.0|2\ns|2|2.0|2\nf|2|3.0|4");
}

static void put_old_flow(void) {
    put(36, 5);
}

static void put_old_last_flow(void) {
    put(42, 5);
}

TW_TEST(the_flow_fields_of_older_writers_link_slices_too) {
    struct writer writer = start_writer(1, 2);
    emit_with(&writer, TW_EVENT_TYPE_INSTANT, 1000, "send", put_old_flow);
    emit_with(&writer, TW_EVENT_TYPE_INSTANT, 2000, "receive", put_old_last_flow);
    emit_with(&writer, TW_EVENT_TYPE_INSTANT, 3000, "another", put_old_flow);
    export_built("");
    ck_assert_str_eq(rows("SELECT a.name, b.name FROM flow JOIN slice a ON a.id = slice_out"
                          " JOIN slice b ON b.id = slice_in"),
                     "send|receive");
}

static void intern_function(uint64_t id, const char *name) {
    IN(TW_INTERNED_FUNCTION_NAME) {
        put(TW_ENTRY_ID, id);
        put_text(TW_ENTRY_TEXT, name);
    }
    IN(TW_INTERNED_FRAME) {
        put(TW_ENTRY_ID, id);
        put(TW_FRAME_NAME_ID, id);
        put(TW_FRAME_MAPPING_ID, 1);
    }
}

TW_TEST(a_sample_leads_to_its_stack) {
    const size_t packet = open_packet(5);
    put(TW_PACKET_SEQUENCE_FLAGS, TW_SEQUENCE_STATE_CLEARED);
    put(TW_PACKET_TIMESTAMP, 1500);
    IN(TW_PACKET_DEFAULTS) {
        IN(TW_DEFAULTS_PERF_SAMPLE) {
            IN(TW_SAMPLE_DEFAULTS_TIMEBASE) {
                put(TW_TIMEBASE_FREQUENCY, 250);
            }
        }
    }
    IN(TW_PACKET_INTERNED_DATA) {
        IN(TW_INTERNED_MAPPING) {
            put(TW_ENTRY_ID, 1);
        }
        intern_function(1, "main");
        intern_function(2, "parse");
        IN(TW_INTERNED_CALLSTACK) {
            put(TW_ENTRY_ID, 1);
            put(TW_CALLSTACK_FRAME_ID, 1);
            put(TW_CALLSTACK_FRAME_ID, 2);
        }
    }
    IN(TW_PACKET_PERF_SAMPLE) {
        put(TW_PERF_SAMPLE_PID, 70);
        put(TW_PERF_SAMPLE_TID, 71);
        put(TW_PERF_SAMPLE_CALLSTACK_ID, 1);
    }
    tw_wire_end(&built, packet);
    export_built("");
    ck_assert_str_eq(rows("SELECT ts, tid, f.name, p.name, p.parent_id FROM sample"
                          " JOIN thread USING (utid) JOIN frame f ON f.id = frame_id"
                          " JOIN frame p ON p.id = f.parent_id"),
                     "1500|71|parse|main|");
    ck_assert_str_eq(rows("SELECT f.value ->> 'name', p.value ->> 'name' FROM event e"
                          " JOIN stack_frame f ON f.id = e.value ->> 'sf'"
                          " JOIN stack_frame p ON p.id = f.value ->> 'parent'"),
                     "parse|main");
    ck_assert_str_eq(rows("SELECT weight, unit, is_incomplete FROM sample"), "4000000|ns|0");
    ck_assert_str_eq(rows("SELECT value -> 'args' FROM event WHERE ph = 'P'"),
                     "{\"weight\":4000000,\"unit\":\"ns\"}");
}

TW_TEST(merged_machines_keep_their_processes_apart) {
    struct writer writer = start_writer(1, 2);
    slice(&writer, 10, 5, "work");
    save(built.size);
    tw_run_ok("cp trace east && cp trace west && tracewire merge east west -o both");
    export_both("both", "");
    ck_assert_str_eq(rows("SELECT m.name, pid FROM slice JOIN process USING (upid)"
                          " JOIN machine m ON m.id = machine_id ORDER BY 1"),
                     "east|1\nwest|1");
    ck_assert_str_eq(rows("SELECT value ->> 'pid', value ->> '$.args.name' FROM event"
                          " WHERE value ->> 'name' = 'process_name'"),
                     "4194305|east: process 1\n8388609|west: process 1");
}

TW_TEST(hostile_names_stay_text) {
    static const char *const names[][2] = {
        {"</script><!--", "</script><!--"},
        {"\"},{\\", "\"},{\\"},
        {"'); DROP TABLE slice; --", "'); DROP TABLE slice; --"},
        {"a;b\nc\x1b[2J\xc2\x9b", "a;b\nc\x1b[2J\xc2\x9b"},
        {"caf\xc3\xa9 \xff\xed\xa0\x80\xc2", "caf\xc3\xa9 \\xff\\xed\\xa0\\x80\\xc2"},
    };
    struct writer writer = start_writer(1, 2);
    for (size_t i = 0; i < TW_COUNT(names); i++)
        slice(&writer, 10 * i, 5, names[i][0]);
    export_built("");
    json_t *json = json_load_file("out.json", JSON_REJECT_DUPLICATES, NULL);
    for (size_t i = 0; i < TW_COUNT(names); i++) {
        ck_assert_str_eq(rows(tw_text("SELECT name FROM slice WHERE ts = %zu", 10 * i)),
                         names[i][1]);
        const json_t *event = json_array_get(json_object_get(json, "traceEvents"), i);
        ck_assert_pstr_eq(json_string_value(json_object_get(event, "name")), names[i][1]);
    }
    json_decref(json);
    ck_assert_ptr_null(strpbrk(tw_read_file("out.json", NULL), "<\x1b\x9b"));
}

TW_TEST(filters_choose_and_cut_slices) {
    struct writer first = start_writer(1, 2), second = start_writer(3, 4);
    slice(&first, 0, 3000000, "long");
    slice(&first, 4000000, 1000, "late");
    slice(&second, 1500000, 1000, "other");
    export_built("--process 1 --from 1ms --to 2ms");
    ck_assert_str_eq(rows("SELECT ts, dur, name FROM slice"), "1000000|1000000|long");
    ck_assert_str_eq(rows("SELECT value ->> 'dur' FROM event WHERE ph = 'X'"), "1000.0");
}
