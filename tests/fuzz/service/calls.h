/* The steps of a conversation between a service and several clients. */
#pragma once

#include "tests/fuzz/service/script.h"
#include "tests/fuzz/service/stage.h"

/* Each is followed by a seat, and then by what is noted. */
enum call_step {
    CALL,         /* method, manner, arguments */
    CALL_WRAPPED, /* the same, with the content of the arguments' first field */
    WRITE_MEMORY, /* page, offset, bytes */
    WRITE_LEDGER, /* whether in its header or its pages, offset, bytes */
    HANG_UP,
    SKIP_TIME,
    SHUT_DOWN,
    N_CALL_STEPS,
};

enum manner {
    PLAINLY,
    WITH_MEMORY,
    WITH_LEDGER,
    WITH_FILE,
    DESCRIPTOR_MASK = 3,
    WITHOUT_REPLY = 4,
    HASTILY = 8, /* the next step comes before the service has had a turn */
};

/* Returns how many of producers' packets the consumers have read with ReadBuffers. */
size_t calls_play(struct tw_span input);
