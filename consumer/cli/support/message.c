#include "consumer/cli/support/message.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "common/system/folders.h"
#include "common/text/text.h"

#define ERASE_TO_END_OF_LINE "\033[K"

static atomic_bool is_progress_shown; /* changes under the lock of stderr */

/* One write for the whole line, so that a recorded command's output cannot split it. */
TW_PRINTF(2, 0) static void print_line(const char *prefix, const char *format, va_list arguments) {
    char text[4096];
    vsnprintf(text, sizeof text, format, arguments);
    char escaped[4 * sizeof text]; /* \xNN for every byte */
    struct tw_bytes out = tw_bytes_fixed(escaped, sizeof escaped);
    for (char *rest = text; rest;) {
        tw_text_append_printable(&out, tw_span_of_text(strsep(&rest, "\n")));
        tw_bytes_append(&out, "\n", 1);
    }
    flockfile(stderr);
    tw_progress_erase();
    fprintf(stderr, "%s%.*s", prefix, TW_SPAN_FORMAT(tw_bytes_span(&out)));
    funlockfile(stderr);
}

int tw_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line("tracewire: ", format, arguments);
    va_end(arguments);
    return TW_EXIT_FAILURE;
}

void tw_warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line("tracewire: warning: ", format, arguments);
    va_end(arguments);
}

void tw_say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line("", format, arguments);
    va_end(arguments);
}

static bool takes_escapes(int fd) {
    const char *terminal = getenv("TERM");
    return isatty(fd) && !(terminal && strcmp(terminal, "dumb") == 0);
}

bool tw_can_show_color(void) {

    return takes_escapes(STDOUT_FILENO) && !tw_nonempty_variable("NO_COLOR");
}

bool tw_can_show_progress(void) {
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    const bool is_background_job = foreground > 0 && foreground != getpgrp();
    return takes_escapes(STDERR_FILENO) && !is_background_job;
}

void tw_progress(const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* A line that wraps could not be redrawn. */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    const struct tw_printable shown = tw_shown(text);
    int width = (int)strnlen(shown.text, window.ws_col ? window.ws_col - 1U : sizeof shown.text);
    while (width > 0 && (shown.text[width] & 0xc0) == 0x80) /* within a character */
        width--;
    flockfile(stderr);
    fprintf(stderr, "\r%.*s" ERASE_TO_END_OF_LINE, width, shown.text);
    is_progress_shown = true;
    funlockfile(stderr);
}

void tw_progress_erase(void) {
    flockfile(stderr);
    if (is_progress_shown)
        fputs("\r" ERASE_TO_END_OF_LINE, stderr);
    is_progress_shown = false;
    funlockfile(stderr);
}
