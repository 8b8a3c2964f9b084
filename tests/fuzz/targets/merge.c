/* The trace reader, through a merge of the input with itself, and a merge of that result. */
#include "consumer/merge/merge.h"
#include "tests/fuzz/files/streams.h"
#include "tests/fuzz/files/traces.h"
#include "tests/fuzz/fuzz.h"

void tw_fuzz_seeds(void) {
    tw_fuzz_add_trace_seeds();
}

/* Returns the number of machines, which is 0 if the input was refused. */
static size_t merge_copies(int fd, unsigned n_copies, FILE *out, struct tw_trace_flaws *flaws) {
    TW_AUTO_MERGE struct tw_merge *merge = tw_merge_new(out);
    TW_FUZZ_CHECK(merge);
    struct tw_error error = {0};
    for (unsigned i = 0; i < n_copies; i++) {
        TW_FUZZ_CHECK(lseek(fd, 0, SEEK_SET) == 0);
        *flaws = (struct tw_trace_flaws){0};
        const struct tw_merge_input input = {.fd = fd, .label = "trace"};
        const int rc = tw_merge_add(merge, &input, flaws, &error);
        TW_FUZZ_CHECK(rc == 0 || (rc != -ENOMEM && error.text[0]));
        if (rc < 0)
            return 0;
    }
    TW_FUZZ_CHECK(tw_merge_finish(merge, &error) == 0);
    size_t count;
    const struct tw_merged_machine *machines = tw_merge_borrow_machines(merge, &count);
    for (size_t i = 1; i < count; i++)
        TW_FUZZ_CHECK(strcmp(machines[i].name, machines[i - 1].name) != 0);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    TW_AUTO_CLOSE int fd = tw_fuzz_open_trace(tw_span_of(data, size));
    TW_AUTO_FUZZ_OUTPUT struct tw_fuzz_output first, second;
    tw_fuzz_output_init(&first);
    tw_fuzz_output_init(&second);
    struct tw_trace_flaws flaws;
    const size_t n_machines = merge_copies(fd, 2, first.file, &flaws);
    if (n_machines == 0)
        return 0;
    TW_AUTO_CLOSE int merged = tw_fuzz_file_of(tw_fuzz_output_span(&first));
    TW_FUZZ_CHECK(merge_copies(merged, 1, second.file, &flaws) == n_machines);
    TW_FUZZ_CHECK(!flaws.is_truncated && !flaws.is_garbled);
    return 0;
}
