/* Traces past the reader's limits, and things that are no trace and have no end.
 * tests/report has the limits on sorting and on percentiles, and tests/flame those of a graph. */
#include <zstd.h>

#include "tests/limits/bound.h"
#include "tests/report/builder.h"

#define NO_TRACE "is not a Perfetto trace"

static const struct tw_refusal excesses[] = {
    {"yes | tracewire report -", 1, NO_TRACE},
    {"tracewire report sparse", 1, NO_TRACE},
    {"tracewire report --compare trace /dev/zero", 1, NO_TRACE},
    {"gzip -1 </dev/zero | tracewire report -", 1, NO_TRACE},
    {"tracewire export /dev/zero -o out.db", 1, NO_TRACE},
    {"tracewire merge trace sparse -o out", 1, NO_TRACE},
    /* These read twice, and so copy a pipe. */
    {"yes | tracewire merge trace - -o out", 1, NO_TRACE},
    {"yes | tracewire report --process a -", 1, NO_TRACE},
    {"cat /dev/zero | tracewire export --from 1s - -o out.json", 1, NO_TRACE},
    {"ulimit -f 1; while cat trace; do :; done | tracewire merge - trace -o out", 1,
     "File too large"},
};

static void save_small_trace(void) {
    struct writer writer = start_writer(1, 1);
    slice(&writer, 10, 10, "work");
    save(built.size);
}

TW_TEST_ROWS(what_is_no_trace_is_refused_at_its_start, TW_COUNT(excesses)) {
    save_small_trace();
    tw_run_ok("truncate -s 1T sparse");
    tw_assert_refused(excesses[row]);
}

/* What precedes the damage must still be read. */
static void assert_warned(const char *warning) {
    tw_assert_refused((struct tw_refusal){"tracewire report trace >report", 0, warning});
    TW_ASSERT_CONTAINS(tw_read_file("report", NULL), "work");
}

TW_TEST(a_packet_over_256_mib_is_named_and_not_read) {
    tw_assert_stated((struct tw_stated){"A packet", "256 MiB"});
    save_small_trace();
    tw_run_ok("printf '\\n\\200\\200\\200\\200\\1' >>trace && truncate -s 1G trace");
    assert_warned(tw_text("over the limit of 256 MiB at byte %zu", built.size));
}

/* A packet of some 50 KiB that unpacks to 1 GiB of zeros. */
static void put_bomb(void) {
    static const uint8_t zeros[TW_MIB];
    uint8_t frame[256];
    const size_t size = ZSTD_compress(frame, sizeof frame, zeros, sizeof zeros, 1);
    ck_assert(!ZSTD_isError(size));
    const size_t packet = tw_wire_begin(&built, TW_TRACE_PACKET);
    const size_t container = tw_wire_begin(&built, TW_PACKET_ZSTD_PACKETS);
    for (int i = 0; i < 1024; i++)
        tw_bytes_append(&built, frame, size);
    tw_wire_end(&built, container);
    tw_wire_end(&built, packet);
}

TW_TEST(compression_bombs_are_skipped_without_going_off) {
    save_small_trace();
    for (int i = 0; i < 20; i++)
        put_bomb();
    save(built.size);
    assert_warned("damaged packets; skipped: 20");
    tw_assert_refused((struct tw_refusal){"tracewire merge trace trace -o out", 0, "skipped: 20"});
}

TW_TEST_ROWS(a_track_holds_1024_open_slices, 2) {
    tw_assert_stated((struct tw_stated){"Slices open on one track", "1,024"});
    const uint64_t depth = 1024 + (uint64_t)row;
    struct writer writer = start_writer(1, 1);
    for (uint64_t i = 0; i < depth; i++)
        begin(&writer, 10 + i, "deep");
    for (uint64_t i = 0; i < depth; i++)
        end(&writer, 10 + depth + i);
    ck_assert_uint_eq(tw_reported_slice(report_built(), "deep", "unfinished"), row ? 512 : 0);
}
