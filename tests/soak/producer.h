/* What the soak and soak-producer agree on.
 *
 *   soak-producer LANE FATE N   writes N slices in the category of that lane, from each writer
 *   soak-producer               writes slowly until SIGTERM, then prints how many events */
#pragma once

enum {
    TW_N_LANES = 4
};

enum tw_fate {
    TW_FATE_EXITS,
    TW_FATE_IS_KILLED,
    TW_FATE_HAS_THREAD,
    TW_FATE_FORKS, /* a child that calls _exit(), and one that is killed */
    TW_N_FATES,
};

static inline unsigned tw_count_writers(enum tw_fate fate) {
    return fate == TW_FATE_FORKS ? 3 : fate == TW_FATE_HAS_THREAD ? 2 : 1;
}
