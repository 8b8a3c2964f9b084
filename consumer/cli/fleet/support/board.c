#include "consumer/cli/fleet/support/board.h"

#include <stdio.h>
#include <sys/ioctl.h>

#include "common/base/clock.h"
#include "common/text/units.h"
#include "consumer/cli/support/message.h"

#define CURSOR_UP "\033[%uA"
#define ERASE_BELOW "\r\033[J"

enum {
    FRAME_MS = 100,
    MAX_HOST_LINES = 40,
    NAME_COLUMNS = 24,
};

/* Lines are ASCII, since a host's own words wait for the end: one byte is one column. */
struct frame {
    struct tw_bytes text;
    unsigned n_lines;
    int width;
};

static void add_line(struct frame *frame, const char *line) {
    tw_bytes_printf(&frame->text, "%.*s\n", frame->width, line);
    frame->n_lines++;
}

static void add_host(struct frame *frame, const struct tw_part *part) {
    char line[256] = "";
    struct tw_bytes out = tw_bytes_fixed(line, sizeof line);
    const bool is_down = part->phase == TW_PART_UNANSWERED && part->absence;
    tw_bytes_printf(&out, "  %-*s %s", NAME_COLUMNS, part->host.text,
                    is_down ? "down" : tw_part_phase_name(part->phase));
    if (part->phase == TW_PART_UPLOADING && part->trace_bytes > 0)
        tw_bytes_printf(&out, "  %s of %s", tw_format_size(part->uploaded_bytes).text,
                        tw_format_size(part->trace_bytes).text);
    else if (part->phase == TW_PART_DELIVERED)
        tw_bytes_printf(&out, "  %s", tw_format_size(part->trace_bytes).text);
    add_line(frame, line);
}

static void add_totals(struct frame *frame, const struct tw_roll *roll, uint64_t now_ns) {
    unsigned counts[TW_N_PART_PHASES] = {0};
    for (const struct tw_part *part = roll->parts; part; part = part->hh.next)
        counts[part->phase]++;
    char line[256] = "";
    struct tw_bytes out = tw_bytes_fixed(line, sizeof line);
    for (enum tw_part_phase phase = 0; phase < TW_N_PART_PHASES; phase++)
        if (counts[phase] > 0)
            tw_bytes_printf(&out, "%s%u %s", out.size ? ", " : "", counts[phase],
                            tw_part_phase_name(phase));
    if (now_ns < roll->due_ns)
        tw_bytes_printf(&out, "; %s to go", tw_format_duration(roll->due_ns - now_ns).text);
    add_line(frame, line);
}

void tw_board_draw(struct tw_board *board, const struct tw_roll *roll, uint64_t now_ns) {
    if (now_ns < board->drawn_ns + FRAME_MS * TW_NS_PER_MS || !tw_can_show_progress())
        return;
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    /* Lines that wrap or scroll away could not be redrawn. */
    struct frame frame = {.width = window.ws_col ? window.ws_col - 1 : 79};
    const unsigned room = TW_MIN(window.ws_row ? TW_MAX(window.ws_row, 2) - 2 : 22, MAX_HOST_LINES);
    if (board->n_lines > 0)
        tw_bytes_printf(&frame.text, CURSOR_UP ERASE_BELOW, board->n_lines);
    /* Where not all fit, those that have succeeded make way. */
    const bool all_fit = HASH_COUNT(roll->parts) <= room;
    for (const struct tw_part *part = roll->parts; part && frame.n_lines < room;
         part = part->hh.next)
        if (all_fit || !tw_roll_has_succeeded(roll, part))
            add_host(&frame, part);
    add_totals(&frame, roll, now_ns);
    if (!frame.text.failed) {
        fwrite(frame.text.data, 1, frame.text.size, stderr);
        *board = (struct tw_board){.n_lines = frame.n_lines, .drawn_ns = now_ns};
    }
    tw_bytes_deinit(&frame.text);
}

void tw_board_erase(struct tw_board *board) {
    if (board->n_lines > 0)
        fprintf(stderr, CURSOR_UP ERASE_BELOW, board->n_lines);
    *board = (struct tw_board){0};
}
