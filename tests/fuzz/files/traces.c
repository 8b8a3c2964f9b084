#include "tests/fuzz/files/traces.h"

#include <zlib.h>
#include <zstd.h>

#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "tests/fuzz/files/sketch.h"
#include "tests/fuzz/files/streams.h"
#include "tests/fuzz/fuzz.h"

/* The numbers are those of common/wire/trace_fields.h and its neighbours. */

/* The service's clocks and the host's name. */
#define HEADER                                                                                     \
    "#1{10:1 6{1{1:6 2:1000} 1{1:1 2:1700000000000000000} 1{1:3 2:900} 2:6}}"                      \
    "1{10:1 45{1{1\"Linux\" 3\"6.1\" 4\"x86_64\"} 17\"host\"}} 1{10:1 89{1:5 2:6}}"

/* A sequence with an incremental clock, on a thread's track. */
#define WRITER                                                                                     \
    "1{10:2 79:7 13:1 87:1 6{1{1:6 2:1000} 1{1:64 2:1000 3:1 4:1}} 59{58:64 11{11:2}}}"            \
    "1{10:2 60{1:1 3{1:7 2\"/bin/app\" 6\"app\"}}} 1{10:2 60{1:2 4{1:7 2:8 5\"main\"}}}"

static const char slices[] = HEADER WRITER
    "1{10:2 13:2 8:10 12{1{1:1 2\"io\"} 2{1:1 2\"read\"} 3{1:1 2\"size\"} 29{1:1 2\"text\"}"
    "  4{1:1 2\"a.c\" 3\"f\" 4:9}} 11{9:1 3:1 10:1 34:1 47=5 4{1:1 3:4096} 4{10\"s\" 17:1}}}"
    "1{10:2 8:10 11{9:1 22\"net\" 23\"send\" 33{1:1 2\"b.c\" 4:3} 4{10\"on\" 2:1} 4{10\"n\" 4:-1}"
    "  4{10\"x\" 5=4609434218613702656} 4{10\"p\" 7:64} 4{10\"j\" 9\"[1]\"}"
    "  4{10\"map\" 11{10\"k\" 6\"v\"}} 4{10\"list\" 12{3:1} 12{3:2}}}}"
    "1{10:2 8:10 11{9:3 23\"mark\" 48=5 36:6}} 1{10:2 8:10 11{9:2}}"
    "1{10:2 8:10 11{9:2 4{10\"tracewire.late\" 2:1}}} 1{10:2 8:10 11{9:1 10:1}}"
    "1{10:2 42:257 13:1 8400{1:3}} 1{10:2 8:2000 58:3 11{9:2 11:2}}";

static const char tracks[] = HEADER WRITER
    "1{10:2 60{1:3 5:1 2\"queue\"}} 1{10:2 60{1:4 5:3 10\"depth\" 8{3:2 4:10 5:1 6\"items\"}}}"
    "1{10:2 8:5 11{9:4 11:4 30:12}} 1{10:2 8:5 11{9:4 11:4 44=4609434218613702656}}"
    "1{10:2 8:5 11{9:1 11:3 23\"wait\" 31:4 12:1}} 1{10:2 8:5 11{9:2 11:3}}"
    "1{10:2 8:5 11{23\"whole\" 6{2:88 3:20}}} 1{10:2 8:5 11{23\"async\" 6{2:98 6:9}}}"
    "1{10:2 8:5 11{23\"async\" 6{2:101 6:9}}} 1{10:2 8:5 11{23\"now\" 6{2:73 14:2}}}"
    "1{10:3 13:1 44{1:7 2:9 6:50}} 1{10:3 11{1:4 23\"old\" 6{2:66}}} 1{10:3 11{16:70 6{2:69}}}";

static const char kernel[] = HEADER
    "1{10:4 34{1:1 2{1:0 3:1}}} 1{10:4 8:1000 2{1{1:7 2:1 3\"app\"} 2{1:8 2\"main\" 3:7}}}"
    "1{10:4 1{1:0 10:1050 2{1:1100 2:0 4{1\"idle\" 2:0 4:0 5\"main\" 6:8}}"
    "  2{1:1110 2:8 3{2\"B|7|draw\"}} 2{1:1120 2:8 3{2\"C|7|fps|60\"}} 2{1:1130 2:8 3{2\"E|7\"}}"
    "  2{1:1140 2:8 3{2\"S|7|load|1\"}} 2{1:1150 2:8 3{2\"F|7|load|1\"}}"
    "  2{1:1160 2:8 235{1:9 2\"main\" 3:65536}} 2{1:1170 2:9 236{1:9 3\"pool\"}}"
    "  2{1:1180 2:8 20{1\"pool\" 2:9}} 2{1:1200 2:8 4{1\"main\" 2:8 4:256 5\"pool\" 6:9}}}}"
    "1{10:4 1{1:1 3:1 6:10 7:20 4{5\"main\" 5\"pool\" 1[1300 50 50] 2[1 0 1] 3[8 9 0] 6[0 1 0]"
    "  7[1290] 8[8] 11[0]}}} 1{10:4 34{1:2 2{1:0 3:5}}}";

#define STACKS                                                                                     \
    "12{5{1:1 2\"main\"} 5{1:2 2\"a<b>;\"} 16{1:1 2\"id\"} 17{1:1 2\"app\"}"                       \
    "  19{1:1 2:1 7:1} 6{1:1 2:1 3:1 4:16} 6{1:2 2:2 3:1} 6{1:3 3:1 4:32}"                         \
    "  7{1:1 2:1 2:2} 7{1:2 2:1 2:3 2:1}}"

static const char samples[] = HEADER WRITER
    "1{10:5 13:1 59{12{1{2:250} 8400{1:1 2{1\"timer\" 2:1 3:1 4\"cycles\"} 2{1\"faults\" 2:2}}}}}"
    "1{10:5 8:1100 " STACKS " 66{1:0 2:7 3:8 4:1 5:2 8400{1:0 2:1000 3:1 4:77}}}"
    "1{10:5 8:1200 66{2:7 3:8 4:2 16:3 8400{1:1 2:5}}} 1{10:5 66{17:4}} 1{10:5 66{18:3}}"
    "1{10:6 13:1 59{12{1{1:100 4:1 10\"cpu\"} 4{1:2 4\"more\"}}}}"
    "1{10:6 8:1300 " STACKS " 66{2:7 3:9 4:1 6:100 7:1}} 1{10:6 8:1400 66{2:7 3:9 4:2 6:200}}"
    "1{10:7 8402{1{1:1 2\"timer\"} 4{1:8 2:1000} 5:1}}";

static const char machines[] = HEADER WRITER
    "1{10:2 8:10 11{9:3 23\"ask\" 47=9}} 1{10:1 98:3 6{1{1:6 2:50} 1{1:1 2:1700000000000000100}}}"
    "1{10:1 98:3 107{1{1{1{1:6 2:50}} 2{1{1:6 2:1050}}} 1{1{1{1:6 2:60}} 2{1{1:6 2:1070}}}}}"
    "1{10:8 98:3 13:1 60{1:2 4{1:7 2:8}}} 1{10:8 98:3 8:90 11{9:3 11:2 23\"answer\" 48=9}}"
    "1{10:1 33{1{1:1024} 2{1{1\"track_event\"}}}} 1{10:1 8:1500 46{1\"slow\"}} 1{10:1 8:9 69{2:1}}"
    "1{10:1 35{1{12:4096 1:8192 3:1 13:64 18:2 9:1 19:1} 8:1 9:1 10:1 14:1 15:2"
    "  8400{1:1 2:3 3{1\"app\" 2:7 3:4096 4:3} 4{1\"absent\" 2:0} 5{1\"note\" 2\"app\"} 11:1}}}";

/* Values that no writer means: the ends of each range, NaN, cycles and control characters. */
static const char extremes[] = HEADER WRITER
    "1{10:2 60{1:3 5:4 2\"\033[2J\xff\"}} 1{10:2 60{1:4 5:3 8{4:-1 5:1}}} 1{10:2 60{1:5 5:5}}"
    "1{10:2 8:0 58:6 11{9:1 11:3 23\"\033\xc3\" 4{10\"\001\" 5=-1} 4{10\"i\" "
    "5=9218868437227405312}}}"
    "1{10:2 8:-1 58:6 11{9:2 11:3}} 1{10:2 8:-1 11{9:4 11:4 30:9223372036854775807}}"
    "1{10:2 8:9223372036854775807 11{9:4 11:4 30:9223372036854775807}} 1{10:2 11{9:4 11:5 44=-1}}"
    "1{10:2 8:9223372036854775808 58:6 11{23\"x\" 11:5 47=-1 6{2:88 3:9223372036854775807}}}"
    "1{10:4 1{1:65535 6:-1 2{1:1 2:-1 4{2:-1 5\"\033\" 6:2147483648}} 2{1:-2 4{2:2147483648 6:-1}}"
    "  2{1:-1 2:8 3{2\"C|nan|x|inf\"}} 2{1:-1 2:8 3{2\"S|7|x|nan\"}} 2{1:-1 2:8 "
    "3{2\"F|7|x|1e99\"}}}}"
    "1{10:5 13:1 59{12{1{2:0} 8400{1:1 2{1\"\033\" 2:1 3:1}}}}}"
    "1{10:5 8:-1 " STACKS " 66{2:-1 3:-1 4:1 8400{2:-1 3:99}}} 1{10:5 8:1 66{4:2 8400{2:1}}}";

static const char extreme_clocks[] =
    "#1{10:1 6{1{1:6 2:9223372036854775808} 1{1:1 2:9223372036854775807} 1{1:3 2:-1 4:-1}}}" WRITER
    "1{10:1 6{1{1:6 2:1} 1{1:1 2:-1}}} 1{10:1 98:-1 6{1{1:6 2:-1} 1{1:1 2:1}}}"
    "1{10:1 98:-1 107{1{1{1{1:6 2:9223372036854775808}} 2{1{1:6 2:1}}}"
    "  1{1{1{1:6 2:1}} 2{1{1:6 2:9223372036854775807}}}}}"
    "1{10:2 8:-1 58:3 11{9:3 23\"a\" 47=1}} 1{10:9 98:-1 8:-1 11{9:3 23\"b\" 48=1}}"
    "1{10:1 35{1{12:-1 1:-1 3:-1 13:-1 18:-1} 8:-1 8400{1:1 2:-1 3{1\"\033\" 3:-1 4:-1} "
    "5{1\"\033\"}}}}";

static void add_container(enum tw_packet_field field, struct tw_span compressed) {
    TW_AUTO_BYTES struct tw_bytes trace = {0};
    const size_t packet = tw_wire_begin(&trace, TW_TRACE_PACKET);
    tw_wire_put_bytes(&trace, field, compressed);
    tw_wire_end(&trace, packet);
    tw_fuzz_add_seed(tw_bytes_span(&trace));
}

static void add_compressed(struct tw_span trace) {
    uint8_t packed[4096];
    const size_t zstd_size = ZSTD_compress(packed, sizeof packed, trace.data, trace.size, 1);
    TW_FUZZ_CHECK(!ZSTD_isError(zstd_size));
    tw_fuzz_add_seed(tw_span_of(packed, zstd_size));
    add_container(TW_PACKET_ZSTD_PACKETS, tw_span_of(packed, zstd_size));

    uLongf deflated_size = sizeof packed;
    TW_FUZZ_CHECK(compress(packed, &deflated_size, trace.data, trace.size) == Z_OK);
    add_container(TW_PACKET_DEFLATED_PACKETS, tw_span_of(packed, deflated_size));

    TW_AUTO_CLOSE int fd = tw_fuzz_file_of(tw_span_of_text(""));
    gzFile gzip = gzdopen(dup(fd), "w");
    TW_FUZZ_CHECK(gzfwrite(trace.data, trace.size, 1, gzip) == 1 && gzclose(gzip) == Z_OK);
    const ssize_t gzip_size = pread(fd, packed, sizeof packed, 0);
    TW_FUZZ_CHECK(gzip_size > 0);
    tw_fuzz_add_seed(tw_span_of(packed, (size_t)gzip_size));
}

void tw_fuzz_add_trace_seeds(void) {
    const char *const sketches[] = {slices,   tracks,   kernel,        samples,
                                    machines, extremes, extreme_clocks};
    for (size_t i = 0; i < TW_COUNT(sketches); i++)
        tw_sketch_add_seeds(sketches[i]);
    TW_AUTO_BYTES struct tw_bytes trace = {0};
    tw_sketch_encode(&trace, tw_span_of_text(slices));
    add_compressed(tw_bytes_span(&trace));
}

int tw_fuzz_open_trace(struct tw_span input) {
    TW_AUTO_BYTES struct tw_bytes trace = {0};
    tw_sketch_encode(&trace, input);
    return tw_fuzz_file_of(tw_bytes_span(&trace));
}
