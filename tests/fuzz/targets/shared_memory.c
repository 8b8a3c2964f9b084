/* Pages, chunks and patches, from a producer's memory through a buffer to packets. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/service/intake.h"

static const struct intake_variant variant = {.n_steps = N_INTAKE_STEPS};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    intake_play(&variant, tw_span_of(data, size));
    return 0;
}

void tw_fuzz_seeds(void) {
    TW_AUTO_BYTES struct tw_bytes seed = {0};
    SCRIPT_BYTES(&seed, 3, TW_FILL_DISCARD);
    intake_put_samples(&seed, 1);
    SCRIPT_STEP(&seed, INTAKE_CLONE);
    SCRIPT_STEP(&seed, INTAKE_READ, 0, true);
    SCRIPT_STEP(&seed, INTAKE_CONFIRM);
    intake_add_seed(&variant, &seed, N_SAMPLE_PACKETS);

    /* The smallest ring, which wraps, with a producer on another machine. */
    SCRIPT_BYTES(&seed, 0, TW_FILL_RING);
    SCRIPT_STEP(&seed, INTAKE_RECONNECT, 1);
    for (uint16_t writer_id = 1; writer_id <= 4; writer_id++) {
        intake_put_samples(&seed, writer_id);
        SCRIPT_STEP(&seed, INTAKE_READ, 8, false);
    }
    SCRIPT_STEP(&seed, INTAKE_INLINE, true);
    put_sample_chunk(&seed, 4, SAMPLE_OPEN);
    intake_add_seed(&variant, &seed, 4 * N_SAMPLE_PACKETS + 1);

    /* A ring with shares, in which a quiet process is followed by one that floods it. */
    SCRIPT_BYTES(&seed, 0, TW_FILL_RING, 49);
    intake_put_samples(&seed, 1);
    SCRIPT_STEP(&seed, INTAKE_RECONNECT, 0, 1);
    for (unsigned id = 0; id < 120; id++)
        SCRIPT_STEP(&seed, INTAKE_SAMPLE, SAMPLE_WHOLE, 1, 0, (uint8_t)id, 0);
    tw_fuzz_add_seed(tw_bytes_span(&seed));
    tw_bytes_clear(&seed);

    /* Chunk ids that go all the way round. */
    SCRIPT_BYTES(&seed, 0, TW_FILL_RING);
    for (unsigned top = 0; top <= UINT8_MAX; top += 0x20)
        SCRIPT_STEP(&seed, INTAKE_SAMPLE, SAMPLE_WHOLE, 1, (uint8_t)top, 0, 0);
    SCRIPT_STEP(&seed, INTAKE_READ, 8, true);
    SCRIPT_STEP(&seed, INTAKE_FORGET, true);
    tw_fuzz_add_seed(tw_bytes_span(&seed));
}
