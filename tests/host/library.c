/* What libtracewire.so brings into a host. */
#include "tests/support/process.h"

TW_TEST(it_is_at_most_150_kib_stripped) {
    (void)tw_run_ok("strip -o stripped.so '%s'", TW_LIBRARY);
    size_t size;
    tw_read_file("stripped.so", &size);
    ck_assert_uint_le(size, 150 * 1024);
}

TW_TEST(it_needs_only_libc) {
    ck_assert_str_eq(tw_run_ok("objdump -p '%s' | awk '$1 == \"NEEDED\" { print $2 }'", TW_LIBRARY),
                     "libc.so.6\n");
}

/* A version's own name is an absolute symbol. */
TW_TEST(it_exports_exactly_the_listed_symbols_each_with_its_version) {
    const char *listed = tw_run_ok(
        "awk -F'[ ;]+' '/^TRACEWIRE_/ { version = $1 } /^ +tw_/ { print $2 \"@@\" version }'"
        " '%s/producer/sdk/tracewire.map' | sort",
        TW_SOURCE_DIR);
    TW_ASSERT_CONTAINS(listed, "tw_init@@TRACEWIRE_0.1\n");
    ck_assert_str_eq(
        tw_run_ok("nm -D --defined-only '%s' | awk '$2 != \"A\" { print $3 }' | sort", TW_LIBRARY),
        listed);
}
