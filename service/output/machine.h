/* What a trace says about the machine that it was recorded on. */
#pragma once

#include "common/base/bytes.h"
#include "proto/perfetto/service_packets.pb.h"

#define TW_SERVICE_VERSION "tracewire " TW_VERSION

/* PERFETTO_MACHINE_NAME, or else the kernel's name. */
const char *tw_machine_name(void);

struct tw_boot_id {
    char text[40];
};

/* Differs from one boot to the next. */
struct tw_boot_id tw_machine_boot_id(void);

/* Every built-in clock, CLOCK_BOOTTIME first. */
perfetto_ClockSnapshot tw_machine_clocks(void);

/* Whether some clock has moved noticeably against CLOCK_BOOTTIME between the two. */
bool tw_clocks_drifted(const perfetto_ClockSnapshot *before, const perfetto_ClockSnapshot *after);

/* Appends an encoded SystemInfo. */
void tw_machine_describe(struct tw_bytes *out);
