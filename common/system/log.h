/* The log of a program that runs as a daemon: "PROGRAM: LEVEL: TEXT" on standard error. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#include "common/base/util.h"

#define TW_LOG_LEVEL_VARIABLE "TRACEWIRE_LOG_LEVEL"

enum tw_log_level {
    TW_LOG_ERROR,   /* data is lost, or something that was asked for is not done */
    TW_LOG_WARNING, /* a peer was refused, or the work goes on in a lesser way */
    TW_LOG_INFO,
    TW_N_LOG_LEVELS,
};

/* Reads the environment. Call it before starting a thread. */
void tw_log_init(void);

bool tw_log_shows(enum tw_log_level level);

/* Writes exactly one line, in one piece, whatever bytes the text holds. */
void tw_log_line(enum tw_log_level level, const char *format, ...) TW_PRINTF(2, 3);

void tw_log_vline(enum tw_log_level level, const char *format, va_list arguments) TW_PRINTF(2, 0);
