/* Cuts protobuf text into tokens, and words errors and warnings that point at them. A lexer lives
 * on its caller's stack and borrows the text. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"

enum tw_token_kind {
    TW_TOKEN_END,
    TW_TOKEN_WORD,
    TW_TOKEN_NUMBER, /* anything that starts like one, such as 10s */
    TW_TOKEN_STRING, /* with its quotes, and its escapes as written */
    TW_TOKEN_SYMBOL,
};

struct tw_token {
    enum tw_token_kind kind;
    struct tw_span text;
};

struct tw_lexer {
    struct tw_span source;
    const char *name;
    struct tw_bytes *warnings; /* may be NULL */
    struct tw_error *error;
    struct tw_token token; /* the next one that the parser has not taken */
    unsigned line;         /* on which it starts */
};

/* Reads the first token, once the fields before `token` are set. */
int tw_lexer_start(struct tw_lexer *lexer);

int tw_lexer_advance(struct tw_lexer *lexer);

static inline bool tw_lexer_is_at(const struct tw_lexer *lexer, char symbol) {
    return lexer->token.kind == TW_TOKEN_SYMBOL && lexer->token.text.data[0] == (uint8_t)symbol;
}

/* Advances if the token is one of these symbols. */
int tw_lexer_skip_optional(struct tw_lexer *lexer, const char *symbols);

/* Sets the error, with the line and a caret under `at`. Returns -EINVAL. */
int tw_lexer_fail(const struct tw_lexer *lexer, const uint8_t *at, const char *format, ...)
    TW_PRINTF(3, 4);

/* Fails at the token with "expected ..., but found TOKEN". */
int tw_lexer_expected(const struct tw_lexer *lexer, const char *format, ...) TW_PRINTF(2, 3);

/* Adds a warning about the token's line. */
void tw_lexer_warn(const struct tw_lexer *lexer, const char *format, ...) TW_PRINTF(2, 3);
