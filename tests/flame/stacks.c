/* Which stacks a trace comes to, and what each weighs. */
#include "consumer/flame/flame.h"
#include "tests/report/builder.h"
#include "tests/support/process.h"

static const char *fold(const char *flags) {
    save(built.size);
    return tw_run_ok("tracewire export trace --format folded -o - %s", flags);
}

TW_TEST(slices_fold_by_self_time_under_their_process) {
    for (int tid = 11; tid <= 12; tid++) {
        struct writer writer = start_writer(10, tid);
        begin(&writer, 100, "never ends");
        begin(&writer, 200, "request");
        slice(&writer, 210, (uint64_t)tid, "parse");
        slice(&writer, 230, 50, "a;b\n\xff");
        end(&writer, 300);
    }
    ck_assert_str_eq(fold(""), "process 10;never ends;request 77\n"
                               "process 10;never ends;request;a\\x3bb\\x0a\\xff 100\n"
                               "process 10;never ends;request;parse 23\n");
    TW_ASSERT_CONTAINS(fold("--threads"), "process 10;thread 12;never ends;request;parse 12\n");
}

TW_TEST(a_filter_chooses_among_the_slices) {
    for (int pid = 10; pid <= 20; pid += 10) {
        struct writer writer = start_writer(pid, pid + 1);
        slice(&writer, 100, (uint64_t)pid, "work");
    }
    ck_assert_str_eq(fold("--process 20"), "process 20;work 20\n");
}

TW_TEST(folded_weights_add_up_to_the_self_times_of_the_report) {
    uint64_t random = tw_test_seed();
    build_random_trace(&random, 3000);
    uint64_t folded = 0, reported = 0;
    for (const char *line = fold(""), *end; (end = strchr(line, '\n')); line = end + 1)
        folded += strtoull(memrchr(line, ' ', (size_t)(end - line)), NULL, 10);
    const json_t *rows = json_object_get(report_built().json, "slices");
    for (size_t i = 0; i < json_array_size(rows); i++)
        reported +=
            (uint64_t)json_integer_value(json_object_get(json_array_get(rows, i), "self_ns"));
    ck_assert_uint_gt(folded, 0);
    ck_assert_uint_eq(folded, reported);
}

/* ---- Samples, handed straight to the visitor ---- */

static struct tw_trace_model model;

static const struct tw_trace_name *name_of(const char *text) {
    return tw_model_name(&model, tw_span_of_text(text));
}

static const struct tw_trace_call *call_of(const struct tw_trace_call *caller, const char *name) {
    static struct tw_trace_module module;
    module.path = name_of("/usr/lib/libz.so");
    struct {
        struct tw_trace_function function;
        struct tw_trace_call call;
    } *made = tw_test_keep(calloc(1, sizeof *made));
    made->function = (struct tw_trace_function){.module = &module, .name = name_of(name)};
    made->call = (struct tw_trace_call){.function = &made->function, .caller = caller};
    return &made->call;
}

static void add_sample(struct tw_flame *flame, struct tw_trace_sample sample) {
    sample.thread = tw_model_thread(&model, 0, 70, 71);
    const struct tw_trace_visitor visitor = tw_flame_visitor(flame);
    ck_assert_int_eq(visitor.on_sample(visitor.context, &sample), 0);
}

/* The output, or else the error. */
static const char *finish(struct tw_flame *flame, bool wants_svg) {
    struct tw_error error;
    if (tw_flame_finish(flame, &error) < 0)
        return tw_text("%s", error.text);
    FILE *out = fopen("out", "we");
    ck_assert_int_eq(
        wants_svg ? tw_flame_write_svg(flame, "title", out) : tw_flame_write_folded(flame, out), 0);
    fclose(out);
    return tw_read_file("out", NULL);
}

#define OTHERS "The trace has other stacks: try --trigger timer:99hz, --trigger faults"

static const struct {
    struct tw_flame_options options;
    const char *expected;
} choices[] = {
    {{0}, "app;main;[libz.so] 20\napp;[incomplete];main;[libz.so] 7\n"},
    {{.trigger = "timer"}, "app;main;[libz.so] 20\napp;[incomplete];main;[libz.so] 7\n"},
    {{.trigger = "faults"}, "app;main 3\n"},
    {{.trigger = "time"}, "there are no samples of 'time' to show. " OTHERS},
    {{.source = TW_FLAME_SLICES}, "there are no finished slices to show. " OTHERS},
};

TW_TEST_ROWS(the_samples_of_one_trigger_are_shown, TW_COUNT(choices)) {
    TW_AUTO_FLAME struct tw_flame *flame = tw_flame_new(&model, choices[row].options);
    const struct tw_trace_trigger timer = {.name = name_of("timer:99hz"), .weighs_time = true};
    const struct tw_trace_trigger faults = {.name = name_of("faults")};
    const struct tw_trace_call *outer = call_of(NULL, "main"), *inner = call_of(outer, "");
    for (int i = 0; i < 2; i++)
        add_sample(flame, (struct tw_trace_sample){&timer, .call = inner, .weight = 10});
    add_sample(flame,
               (struct tw_trace_sample){&timer, .call = inner, .weight = 7, .is_incomplete = true});
    add_sample(flame, (struct tw_trace_sample){&faults, .call = outer, .weight = 3});
    tw_model_process(&model, 0, 70)->name = name_of("app"); /* only after its samples */
    ck_assert_str_eq(finish(flame, false), choices[row].expected);
}

TW_TEST(a_graph_says_how_many_frames_it_leaves_out) {
    TW_AUTO_FLAME struct tw_flame *flame = tw_flame_new(&model, (struct tw_flame_options){0});
    const struct tw_trace_trigger faults = {.name = name_of("faults")};
    const struct tw_trace_call *call = NULL;
    for (int i = 0; i < 1500; i++)
        call = call_of(call, i % 2 ? "ping" : "pong");
    add_sample(flame, (struct tw_trace_sample){&faults, .call = call, .weight = 5});
    ck_assert(strstr(finish(flame, true),
                     "5 in samples of faults; frames too light or deep to draw: 502<"));
}
