/* The trace reader, through each format of an export. */
#include "consumer/export/export.h"
#include "consumer/flame/flame.h"
#include "tests/fuzz/files/streams.h"
#include "tests/fuzz/files/traces.h"
#include "tests/fuzz/fuzz.h"

/* A database costs far more than the other formats, so only sizes that this divides get one. */
enum {
    SQLITE_EVERY = 4
};

void tw_fuzz_seeds(void) {
    tw_fuzz_add_trace_seeds();
}

/* False if it is no trace. */
static bool read_trace(struct tw_trace *trace, int fd, struct tw_trace_visitor visitor) {
    struct tw_error error = {0};
    TW_FUZZ_CHECK(lseek(fd, 0, SEEK_SET) == 0);
    const int rc = tw_trace_read(trace, fd, "trace", &visitor, &error);
    TW_FUZZ_CHECK(rc != -ENOMEM);
    return rc == 0;
}

static bool export_as(struct tw_format *format, int fd, struct tw_export_totals *totals) {
    TW_AUTO(tw_trace_deinit) struct tw_trace trace = {0};
    TW_AUTO_EXPORT struct tw_export *export = tw_export_new(&trace.model, format, NULL);
    TW_FUZZ_CHECK(format && export);
    const bool is_trace = read_trace(&trace, fd, tw_export_visitor(export));
    const int rc = is_trace ? tw_export_finish(export) : 0;
    if (format->error.code)
        fprintf(stderr, "%s\n", format->error.text);
    TW_FUZZ_CHECK(rc == 0 && format->error.code == 0);
    *totals = tw_export_totals(export);
    return is_trace;
}

static bool export_json(int fd, struct tw_export_totals *totals) {
    TW_AUTO_FUZZ_OUTPUT struct tw_fuzz_output out;
    tw_fuzz_output_init(&out);
    TW_AUTO_FORMAT struct tw_format *format = tw_json_format_new(out.file);
    const bool is_trace = export_as(format, fd, totals);
    TW_FUZZ_CHECK(!is_trace || tw_fuzz_is_json(tw_fuzz_output_span(&out)));
    return is_trace;
}

static void export_sqlite(int fd, struct tw_export_totals expected) {
    TW_AUTO_FUZZ_OUTPUT struct tw_fuzz_output out;
    tw_fuzz_output_init(&out);
    TW_AUTO_FORMAT struct tw_format *format = NULL;
    TW_FUZZ_CHECK(tw_sqlite_format_new(&format, out.file, ".", NULL) == 0);
    struct tw_export_totals totals;
    TW_FUZZ_CHECK(export_as(format, fd, &totals));
    TW_FUZZ_CHECK(totals.n_slices == expected.n_slices && totals.n_samples == expected.n_samples);
}

static void export_flame(int fd, bool splits_threads) {
    TW_AUTO(tw_trace_deinit) struct tw_trace trace = {0};
    TW_AUTO_FLAME struct tw_flame *flame =
        tw_flame_new(&trace.model, (struct tw_flame_options){.splits_threads = splits_threads});
    TW_FUZZ_CHECK(flame && read_trace(&trace, fd, tw_flame_visitor(flame)));
    struct tw_error error;
    if (tw_flame_finish(flame, &error) < 0)
        return;
    TW_AUTO_FUZZ_OUTPUT struct tw_fuzz_output out;
    tw_fuzz_output_init(&out);
    TW_FUZZ_CHECK(tw_flame_write_folded(flame, out.file) == 0);
    TW_FUZZ_CHECK(tw_flame_write_svg(flame, "title", out.file) == 0);
    TW_FUZZ_CHECK(tw_fuzz_is_inert(tw_fuzz_output_span(&out)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    TW_AUTO_CLOSE int fd = tw_fuzz_open_trace(tw_span_of(data, size));
    struct tw_export_totals totals;
    if (!export_json(fd, &totals))
        return 0;
    export_flame(fd, size % 2);
    if (size % SQLITE_EVERY == 0)
        export_sqlite(fd, totals);
    return 0;
}
