/* The installed header and pkg-config file, moved, from C and from C++. */
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "tests/support/daemon.h"

/* C++ has designated initializers from 2020 on, and warns of the fields that they leave out. */
static const struct {
    const char *compiler;
    const char *language;
    const char *oldest;
    const char *for_example;
} rows[] = {
    {"cc", "c", "-std=c99", "-std=c11 -Wextra"},
    {"c++", "c++", "-std=c++11", "-std=c++20"},
};

TW_TEST_ROWS(the_example_in_the_manual_builds_with_pkg_config_and_records, TW_COUNT(rows)) {
    const char *compiler = rows[row].compiler, *language = rows[row].language;
    if (tw_run("command -v %s", compiler).status != 0)
        tw_test_skip(compiler);
    tw_run_ok("for part in service producer/sdk consumer/client; do '%s' --install '%s'/$part "
              "--prefix \"$PWD/first\" || exit; done && mv first moved",
              TW_CMAKE, TW_BUILD_DIR);
    tw_run_ok("%s %s -pedantic -Wall -Wextra -Werror -fsyntax-only -x %s "
              "moved/include/tracewire-consumer.h",
              compiler, rows[row].oldest, language);
    tw_run_ok("export PKG_CONFIG_LIBDIR=$PWD/moved/lib/pkgconfig && sed s/1000/10/ '%s' | "
              "%s %s %s -Wall -Werror -x %s - -o example "
              "$(pkg-config --cflags --libs tracewire-consumer)",
              TW_EXAMPLE, compiler, rows[row].for_example, TW_SANITIZE, language);

    const struct tw_process daemon = tw_start_daemon("");
    tw_run_ok("LD_LIBRARY_PATH=moved/lib ./example >trace");
    size_t size;
    const char *file = tw_read_file("trace", &size);
    const struct tw_span last = tw_wire_find(tw_span_of(file, size), TW_TRACE_PACKET).bytes;
    ck_assert(tw_wire_find(last, TW_PACKET_TRACE_STATS).number);
    tw_stop_daemon(daemon);
}
