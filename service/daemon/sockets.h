/* Everything that the daemon listens on, as its flags and its environment ask. */
#pragma once

#include "service/daemon/flags.h"

int tw_sockets_open(struct tw_service *service, const struct tw_flags *flags,
                    struct tw_error *error);
