/* Trace configs, as text and as binary. What loads must print, and what is printed must load. */
#include "common/config/config.h"
#include "tests/fuzz/files/streams.h"
#include "tests/fuzz/fuzz.h"

static const char *const texts[] = {
    "# comment\nbuffers { size_kb: 1024 fill_policy: RING_BUFFER }\nduration_ms: 0x10\n"
    "data_sources { config { name: \"track_event\" target_buffer: 0 track_event_config {\n"
    "  enabled_categories: [\"a\", 'b' \"c\"] disabled_categories: \"*\" } } }\n",
    "\xef\xbb\xbf"
    "buffers: < size_kb: 010; >,\r\nwrite_into_file: true\r\n"
    "unique_session_name: \"\\x41\\101\\n\\u00e9\\U0001F600\xc3\xa9\"\r\n",
    "data_sources: [{ config { name: 'linux.ftrace' ftrace_config {\n"
    "  ftrace_events: 'sched/sched_switch' compact_sched { enabled: true } } } }, {}]\n"
    "trigger_config { trigger_mode: STOP_TRACING triggers { name: 'x' skip_probability: 2.5e-1 } "
    "}\n"
    "trace_uuid_msb: -9223372036854775808\n",
    "data_sources { config { name: 'other' heapprofd_config { pid: [1, 2] nested { a: -inf } } } }",
};

void tw_fuzz_seeds(void) {
    for (size_t i = 0; i < TW_COUNT(texts); i++) {
        const struct tw_span text = tw_span_of_text(texts[i]);
        TW_AUTO_BYTES struct tw_bytes binary = {0};
        TW_FUZZ_CHECK(tw_config_load(text, "seed", &binary, NULL, NULL) == 0);
        tw_fuzz_add_seed(text);
        tw_fuzz_add_seed(tw_bytes_span(&binary));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const struct tw_span input = tw_span_of(data, size);
    TW_AUTO_BYTES struct tw_bytes binary = {0}, warnings = {0}, text = {0}, again = {0};
    struct tw_error error = {0};
    const int rc = tw_config_load(input, "config", &binary, &warnings, &error);
    TW_FUZZ_CHECK(tw_fuzz_is_inert(tw_bytes_span(&warnings)));
    if (rc < 0) {
        TW_FUZZ_CHECK(error.text[0] && tw_fuzz_is_inert(tw_span_of_text(error.text)));
        return 0;
    }
    TW_FUZZ_CHECK(tw_config_print(tw_bytes_span(&binary), &text, &error) == 0);
    TW_FUZZ_CHECK(tw_fuzz_is_inert(tw_bytes_span(&text)));

    /* A binary config may hold what text cannot, such as a field that is set twice. */
    if (tw_span_equal(input, tw_bytes_span(&binary)))
        return 0;
    TW_FUZZ_CHECK(tw_config_load_text(tw_bytes_span(&text), "printed", &again, NULL, &error) == 0 ||
                  warnings.size > 0);
    TW_FUZZ_CHECK(tw_span_equal(tw_bytes_span(&again), tw_bytes_span(&binary)) ||
                  warnings.size > 0);
    return 0;
}
