/* Flow ids from W3C traceparent headers. */
#include <tracewire.h>

#include "tests/support/test.h"

#define TRACE "0123456789abcdef00000000000000ff"
#define FLOW UINT64_C(0x0123456789abcd10)

static const struct {
    const char *header;
    uint64_t flow;
} cases[] = {
    {"00-" TRACE "-1111111111111111-01", FLOW},
    {" 00-" TRACE "-ABCDEF2222222222-00\r\n", FLOW},
    {"01-" TRACE "-1111111111111111-01-more", FLOW},
    {"00-00000000000000070000000000000007-1111111111111111-01", 7},
    {"00-" TRACE "-1111111111111111-01-more", 0},
    {"ff-" TRACE "-1111111111111111-01", 0},
    {"00-" TRACE "-0000000000000000-01", 0},
    {"00-" TRACE "0-1111111111111111-01", 0},
    {"00-" TRACE "-111111111111111g-01", 0},
    {"00-00000000000000000000000000000000-1111111111111111-01", 0},
    {"00-" TRACE, 0},
    {"", 0},
    {NULL, 0},
};

TW_TEST_ROWS(the_flow_depends_on_the_trace_id_alone, TW_COUNT(cases)) {
    ck_assert_uint_eq(tw_flow_from_traceparent(cases[row].header), cases[row].flow);
}
