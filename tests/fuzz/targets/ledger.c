/* A ledger that its producer rewrites between any two looks at it. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/service/intake.h"

enum step {
    WRITE_HEADER = N_INTAKE_STEPS, /* offset, bytes */
    WRITE_TALLIES,
    WRITE_PAGES,
    ATTACH,       /* by how much the file is too short */
    COUNT_DROPS,  /* buffer, session */
    RELEASE_KEPT, /* buffer */
    N_STEPS,
};

enum {
    N_TALLIES = 4,
    SESSION_ID = 9
};

static struct tw_region region;
static int region_fd;
static uint64_t n_dropped;

static void attach(struct intake *intake, uint8_t missing_bytes) {
    struct tw_region other = {0};
    TW_AUTO_CLOSE int other_fd =
        missing_bytes ? tw_region_create(&other, "short", region.size - missing_bytes) : -1;
    if (other.base)
        memcpy(other.base, region.base, offsetof(struct tw_ledger, tallies));
    const int rc = tw_memory_adopt_ledger(&intake->memory, missing_bytes ? other_fd : region_fd,
                                          &intake->producer.token);
    TW_FUZZ_CHECK(rc < 0 || (missing_bytes == 0 && !intake->producer.has_ledger));
    tw_region_deinit(&other);
    if (rc < 0)
        return;
    /* The service takes a ledger only from a local producer that has written nothing. */
    tw_buffer_close_producer(intake->buffer, intake->producer.producer_id++);
    intake->producer.has_ledger = true;
    intake->producer.machine_id = 0;
}

static void count_drops(const struct intake *intake, struct tw_span data) {
    const uint16_t buffer_id = script_byte(&data);
    uint64_t dropped[TW_N_DROP_CAUSES] = {0};
    tw_memory_add_drops(&intake->memory, buffer_id, script_byte(&data), dropped);
    for (size_t cause = 0; cause < TW_N_DROP_CAUSES; cause++) {
        /* Or the sum over all causes and ten thousand producers could wrap. */
        TW_FUZZ_CHECK(dropped[cause] <= UINT64_C(1) << 48);
        n_dropped += dropped[cause];
    }
}

static void take_step(struct intake *intake, unsigned kind, struct tw_span data) {
    struct tw_ledger *ledger = (void *)region.base;
    if (kind == WRITE_HEADER)
        script_poke(data, ledger, offsetof(struct tw_ledger, tallies));
    else if (kind == WRITE_TALLIES)
        script_poke(data, ledger->tallies, N_TALLIES * sizeof *ledger->tallies);
    else if (kind == WRITE_PAGES)
        script_poke(data, ledger->pages, INTAKE_PAGES * sizeof *ledger->pages);
    else if (kind == ATTACH)
        attach(intake, script_byte(&data));
    else if (kind == COUNT_DROPS)
        count_drops(intake, data);
    else
        tw_memory_release_kept(&intake->memory, script_byte(&data));
}

static size_t play(struct tw_span input) {
    static const struct intake_variant variant = {.n_steps = N_STEPS, .take_own_step = take_step};
    TW_FUZZ_CHECK((region_fd = tw_region_create(&region, "ledger", sizeof(struct tw_ledger))) >= 0);
    n_dropped = 0;
    const size_t n_packets = intake_play(&variant, input);
    tw_region_deinit(&region);
    close(region_fd);
    return n_packets;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    play(tw_span_of(data, size));
    return 0;
}

void tw_fuzz_seeds(void) {
    TW_AUTO_BYTES struct tw_bytes seed = {0};
    SCRIPT_BYTES(&seed, 2, TW_FILL_RING);
    const uint32_t header[] = {TW_LEDGER_MAGIC, TW_LEDGER_VERSION, 7, 0,
                               INTAKE_PAGES,    INTAKE_BUFFER_ID};
    SCRIPT_STEP(&seed, WRITE_HEADER, 0, 0);
    tw_bytes_append(&seed, header, sizeof header);
    SCRIPT_STEP(&seed, ATTACH, 0);

    /* One writer id, used twice. */
    for (uint32_t generation = 1; generation <= 2; generation++) {
        SCRIPT_STEP(&seed, WRITE_PAGES, 0, 0);
        for (size_t page = 0; page < N_SAMPLE_CHUNKS; page++)
            tw_bytes_append(&seed, &(struct tw_ledger_page){generation - 1, generation},
                            sizeof(struct tw_ledger_page));
        intake_put_samples(&seed, 1);
    }
    SCRIPT_STEP(&seed, RELEASE_KEPT, INTAKE_BUFFER_ID);

    const struct tw_ledger_tally tallies[] = {{.session_id = SESSION_ID, .dropped = {1, 2}},
                                              {.session_id = SESSION_ID, .dropped = {4, -1ULL}}};
    SCRIPT_STEP(&seed, WRITE_TALLIES, 0, 0);
    tw_bytes_append(&seed, tallies, sizeof tallies);
    SCRIPT_STEP(&seed, COUNT_DROPS, INTAKE_BUFFER_ID, SESSION_ID);
    TW_FUZZ_CHECK(play(tw_bytes_span(&seed)) == (size_t)2 * N_SAMPLE_PACKETS && n_dropped == 7);
    tw_fuzz_add_seed(tw_bytes_span(&seed));
}
