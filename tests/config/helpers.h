/* Shorthand for the config tests. Results live as long as the test. */
#pragma once

#include "common/config/config.h"
#include "tests/support/process.h"

struct tw_loaded {
    struct tw_span binary;
    const char *warnings;
};

/* Each of these fails the test if the config is refused. */
struct tw_loaded tw_load(struct tw_span content);

struct tw_span tw_encode(const char *text);

const char *tw_print(struct tw_span binary);

/* What protoc makes of the input with our schema; `action` is "encode" or "decode". */
struct tw_span tw_protoc(const char *action, struct tw_span input);

struct tw_span tw_read_span(const char *path);

#define TW_ASSERT_SAME_CONFIG(a, b) tw_assert_same_config(a, b, __FILE__, __LINE__)

void tw_assert_same_config(struct tw_span a, struct tw_span b, const char *file, int line);
