#include "tests/config/helpers.h"

#include <stdio.h>

struct tw_loaded tw_load(struct tw_span content) {
    struct tw_bytes binary = {0}, warnings = {0};
    struct tw_error error;
    const int rc = tw_config_load(content, "test.cfg", &binary, &warnings, &error);
    ck_assert_msg(rc == 0, "%s", error.text);
    return (struct tw_loaded){tw_span_of(tw_test_keep(binary.data), binary.size),
                              warnings.data ? tw_test_keep(warnings.data) : ""};
}

struct tw_span tw_encode(const char *text) {
    return tw_load(tw_span_of_text(text)).binary;
}

const char *tw_print(struct tw_span binary) {
    struct tw_bytes text = {0};
    struct tw_error error;
    const int rc = tw_config_print(binary, &text, &error);
    ck_assert_msg(rc == 0, "%s", error.text);
    return tw_test_keep(text.data);
}

struct tw_span tw_read_span(const char *path) {
    size_t size;
    const char *content = tw_read_file(path, &size);
    return tw_span_of(content, size);
}

struct tw_span tw_protoc(const char *action, struct tw_span input) {
    FILE *file = fopen("protoc.in", "we");
    ck_assert(file && fwrite(input.data, 1, input.size, file) == input.size && fclose(file) == 0);
    const struct tw_outcome outcome =
        tw_run("protoc --%s=perfetto.TraceConfig -I '%s' proto/perfetto/config/trace_config.proto"
               " <protoc.in >protoc.out",
               action, TW_SOURCE_DIR);
    TW_ASSERT_STATUS(outcome, 0);
    return tw_read_span("protoc.out");
}

void tw_assert_same_config(struct tw_span a, struct tw_span b, const char *file, int line) {
    ck_assert_msg(tw_span_equal(a, b), "%s:%d: these differ:\n%.1500s\n---\n%.1500s", file, line,
                  tw_print(a), tw_print(b));
}
