/* Hands a target's seeds to libFuzzer, as files in the folder that TW_FUZZ_CORPUS names. */
#include "tests/fuzz/fuzz.h"

#include "common/system/path.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);

static const char *corpus;

void tw_fuzz_add_seed(struct tw_span seed) {
    static unsigned n_seeds;
    if (!corpus)
        return;
    FILE *file = fopen(tw_path_of("%s/seed-%u", corpus, n_seeds++).text, "we");
    TW_FUZZ_CHECK(file);
    TW_FUZZ_CHECK(seed.size == 0 || fwrite(seed.data, seed.size, 1, file) == 1);
    TW_FUZZ_CHECK(fclose(file) == 0);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    corpus = getenv("TW_FUZZ_CORPUS");
    tw_fuzz_seeds();
    return 0;
}
