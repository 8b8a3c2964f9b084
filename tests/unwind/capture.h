/* The file "captures", which the subject writes, is an array of these. */
#pragma once

#include <stdint.h>

enum {
    TW_CAPTURED_BP = 6,
    TW_CAPTURED_SP = 7,
    TW_CAPTURED_IP = 8,
};

struct tw_capture {
    uint64_t registers[17]; /* in the order that the kernel samples them */
    uint64_t stack_bytes;
    uint8_t stack[16384];
};
