/* What reaches a terminal: progress, colour, and never a name's own escape sequences. */
#include <fcntl.h>
#include <pty.h>
#include <termios.h>

#include "tests/report/builder.h"

#define HOSTILE "\033]0;title\007\r\n\xc2\x9b\xff"
#define ESCAPED "\\x1b]0;title\\x07\\x0d\\x0a\\xc2\\x9b\\xff"

static int terminal;
static char screen[64 * 1024];

/* Returns its path. */
static const char *open_terminal(void) {
    int line;
    struct termios raw = {0};
    cfmakeraw(&raw);
    ck_assert_int_eq(openpty(&terminal, &line, NULL, &raw, NULL), 0);
    ck_assert_int_eq(fcntl(terminal, F_SETFL, O_NONBLOCK), 0);
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
    return tw_text("%s", ttyname(line));
}

static bool has_shown(const char *text) {
    const size_t size = strlen(screen);
    const ssize_t n_read = read(terminal, screen + size, sizeof screen - 1 - size);
    screen[size + (size_t)TW_MAX(n_read, 0)] = 0;
    return strstr(screen, text);
}

static const char *run_on_terminal(const char *command) {
    screen[0] = 0;
    tw_run_ok("{ %s; echo THE END; } >%s 2>&1", command, open_terminal());
    TW_WAIT_UNTIL(has_shown("THE END"));
    return screen;
}

static void build(const char *path, uint64_t duration_ns) {
    struct writer writer = start_writer(7, 8);
    emit(&writer, (struct event){TW_EVENT_TYPE_BEGIN, 0, HOSTILE, .categories = {HOSTILE}});
    end(&writer, duration_ns);
    save_as(path);
}

/* Both wait for their input until the one on the terminal has drawn its line twice. */
TW_TEST_ROWS(long_work_shows_progress_only_on_a_terminal, 2) {
    build("a", 10);
    const char *command = row == 0 ? "report - --json" : "merge - -o -";
    const char *feed = "{ until test -e go; do sleep 0.02; done; cat a; }";
    const struct tw_process piped = tw_spawn("%s | tracewire %s >piped", feed, command);
    const struct tw_process shown =
        tw_spawn("%s | tracewire %s >shown 2>%s", feed, command, open_terminal());
    TW_WAIT_UNTIL(has_shown(row == 0 ? "\033[K\rReading standard input: "
                                     : "\033[K\rMerging standard input: "));
    tw_write_file("go", "");
    TW_ASSERT_STATUS(tw_wait(shown), 0);
    TW_WAIT_UNTIL(has_shown("\r\033[K"));
    ck_assert_ptr_null(strpbrk(TW_ASSERT_STATUS(tw_wait(piped), 0).err, "\r\033"));
    tw_run_ok("cmp piped shown");
}

TW_TEST(colour_needs_a_terminal_and_yields_to_no_color) {
    build("a", 10);
    build("b", 20);
    TW_ASSERT_CONTAINS(run_on_terminal("NO_COLOR= tracewire report --compare a b"),
                       "\033[31m    +10 ns   +100%\033[0m");
    const char *plain = tw_text("%sTHE END\n", tw_run_ok("tracewire report --compare a b"));
    ck_assert_ptr_null(strchr(plain, '\033'));
    ck_assert_str_eq(run_on_terminal("NO_COLOR=1 tracewire report --compare a b 2>/dev/null"),
                     plain);
    ck_assert_str_eq(run_on_terminal("TERM=dumb tracewire report --compare a b"), plain);
}

TW_TEST(names_of_slices_categories_and_files_stay_text) {
    build("a", 10);
    build("b" HOSTILE, 20);
    static const char *const commands[] = {"report a", "report --compare a b*",
                                           "report a --category x", "report b* --process 9",
                                           "merge a b* -o m"};
    for (size_t i = 0; i < TW_COUNT(commands); i++) {
        const struct tw_outcome outcome = tw_run("tracewire %s 2>&1", commands[i]);
        ck_assert_ptr_null(strpbrk(outcome.out, "\033\007\r\x9b\xff"));
        TW_ASSERT_CONTAINS(outcome.out, ESCAPED);
    }
}
