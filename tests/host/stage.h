/* A service of either make with one running session, for a host program to perform on. */
#pragma once

#include "tests/sdk/rig.h"

struct tw_stage {
    enum tw_service_make make;
    struct tw_process service;
    struct tw_process recorder;
};

/* `make` is the row of a test with TW_N_SERVICE_MAKES rows. */
struct tw_stage tw_stage_open(int make);

/* Ends the session and the service, and reads t.pftrace as tw_assert_sound() does. */
struct tw_reported tw_stage_close(struct tw_stage stage);

/* Every event in t.pftrace decodes, and every end has its begin. */
struct tw_reported tw_assert_sound(void);

/* The next number that a program printed. */
long tw_take_number(const char **text);

/* For a host's growth in KiB. A sanitizer's own records grow, so under one any figure passes. */
void tw_assert_flat(long growth_kib);
