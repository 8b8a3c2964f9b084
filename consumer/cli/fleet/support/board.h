/* Live progress on a terminal: a line for each host that fits, and a line of totals. Elsewhere it
 * draws nothing. All zeros is a board that is not shown. */
#pragma once

#include "consumer/fleet/operator/roll.h"

struct tw_board {
    unsigned n_lines; /* on the screen */
    uint64_t drawn_ns;
};

/* Redraws ten times a second at most. */
void tw_board_draw(struct tw_board *board, const struct tw_roll *roll, uint64_t now_ns);

/* Call before printing anything else. */
void tw_board_erase(struct tw_board *board);
