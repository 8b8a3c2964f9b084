/* The time for which a session waits for a consumer whose link has failed. */
#pragma once

#include "service/loop/loop.h"

struct tw_grace {
    struct tw_timer deadline;
};
