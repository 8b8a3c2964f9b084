/* The trace reader, through the report's tables and JSON. */
#include "consumer/report/report.h"
#include "tests/fuzz/files/streams.h"
#include "tests/fuzz/files/traces.h"
#include "tests/fuzz/fuzz.h"

void tw_fuzz_seeds(void) {
    tw_fuzz_add_trace_seeds();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    TW_AUTO_CLOSE int fd = tw_fuzz_open_trace(tw_span_of(data, size));
    TW_AUTO_REPORT struct tw_report report = {0};
    struct tw_error error = {0};
    const int rc = tw_report_read(&report, fd, "trace", &error);
    if (rc < 0) {
        TW_FUZZ_CHECK(rc != -ENOMEM && error.text[0]);
        return 0;
    }
    for (size_t i = 0; i < report.n_slices; i++)
        TW_FUZZ_CHECK(report.slices[i].n_instants <= report.slices[i].count);

    TW_AUTO_FUZZ_OUTPUT struct tw_fuzz_output tables, json;
    tw_fuzz_output_init(&tables);
    tw_fuzz_output_init(&json);
    tw_report_print(&report, 20, tables.file);
    TW_FUZZ_CHECK(tw_fuzz_is_inert(tw_fuzz_output_span(&tables)));
    TW_FUZZ_CHECK(tw_report_print_json(&report, json.file) == 0);
    TW_FUZZ_CHECK(tw_fuzz_is_json(tw_fuzz_output_span(&json)));
    return 0;
}
