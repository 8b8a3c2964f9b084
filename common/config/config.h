/* Trace configs, between the text that people write and the bytes that the service takes.
 *
 * There is no shared state, so any thread may call these. Each appends to the caller's buffers,
 * and returns 0 or a negative errno. `name` is what messages call the input. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/ipc/frame.h"

enum {
    TW_CONFIG_MAX_TEXT_BYTES = 4 * 1024 * 1024,
    /* Leaves room for the request around it, and for the fields that a service adds. */
    TW_CONFIG_MAX_BINARY_BYTES = TW_FRAME_MAX_PAYLOAD - 128,
    TW_CONFIG_MAX_DEPTH = 32,
};

/* Reads a file. Stops just past the limit on text, for the next functions to refuse it. */
int tw_config_read(int fd, struct tw_bytes *content);

/* Takes a TraceConfig as text or binary; binary passes through untouched. Warnings are whole
 * lines, followed by a terminator if there are any. `warnings` may be NULL. An error in a text is
 * three lines: "NAME:LINE:COLUMN: cause and remedy", the line itself, and a caret. */
int tw_config_load(struct tw_span content, const char *name, struct tw_bytes *binary,
                   struct tw_bytes *warnings, struct tw_error *error);

/* The same, for content that must be text. */
int tw_config_load_text(struct tw_span content, const char *name, struct tw_bytes *binary,
                        struct tw_bytes *warnings, struct tw_error *error);

/* Writes a binary config as text that is safe for a terminal, followed by a terminator. Fields
 * that the schema lacks become comments. */
int tw_config_print(struct tw_span binary, struct tw_bytes *text, struct tw_error *error);
