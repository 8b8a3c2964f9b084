#include "common/config/parser.h"

#include "common/config/config.h"
#include "common/config/scalar.h"
#include "common/text/suggest.h"
#include "common/text/text.h"
#include "common/wire/writer.h"

/* A message that is being read. */
struct block {
    const struct tw_schema_field *field; /* that holds it; NULL at the top level */
    const struct tw_schema_message *type;
    int depth;
    struct tw_bytes *values; /* for each field of the type, what has been encoded so far */
};

static int parse_block(struct tw_lexer *lexer, const struct tw_schema_field *field, int depth,
                       struct tw_bytes *out);

static void block_deinit(struct block *block) {
    for (size_t i = 0; block->values && i < block->type->n_fields; i++)
        tw_bytes_deinit(&block->values[i]);
    free(block->values);
}

static bool is_at_opening(const struct tw_lexer *lexer) {
    return tw_lexer_is_at(lexer, '{') || tw_lexer_is_at(lexer, '<');
}

static bool is_at_closing(const struct tw_lexer *lexer) {
    return tw_lexer_is_at(lexer, '}') || tw_lexer_is_at(lexer, '>') ||
           lexer->token.kind == TW_TOKEN_END;
}

static int close_block(struct tw_lexer *lexer, const uint8_t *opened_at) {
    const char closing = *opened_at == '{' ? '}' : '>';
    if (lexer->token.kind == TW_TOKEN_END)
        return tw_lexer_fail(lexer, opened_at, "this block is never closed; add a '%c'", closing);
    if (!tw_lexer_is_at(lexer, closing))
        return tw_lexer_expected(lexer, "'%c' to close the block", closing);
    return tw_lexer_advance(lexer);
}

/* Without a schema, only the brackets can be checked. */
static int skip_block(struct tw_lexer *lexer, int depth) {
    const uint8_t *opened_at = lexer->token.text.data;
    if (depth > TW_CONFIG_MAX_DEPTH)
        return tw_lexer_fail(lexer, opened_at,
                             "blocks nest more than %d deep; look for a missing '}'",
                             TW_CONFIG_MAX_DEPTH);
    int rc = tw_lexer_advance(lexer);
    while (rc == 0 && !is_at_closing(lexer))
        rc = is_at_opening(lexer) ? skip_block(lexer, depth + 1) : tw_lexer_advance(lexer);
    return rc < 0 ? rc : close_block(lexer, opened_at);
}

static int parse_value(struct tw_lexer *lexer, const struct tw_schema_field *field, int depth,
                       struct tw_bytes *out) {
    if (field->type != TW_SCHEMA_MESSAGE && field->type != TW_SCHEMA_UNDECLARED)
        return tw_scalar_parse(lexer, field, out);
    if (!is_at_opening(lexer))
        return tw_lexer_expected(lexer, "'{' to open the block '%s'", field->name);
    if (field->type == TW_SCHEMA_MESSAGE)
        return parse_block(lexer, field, depth + 1, out);
    tw_lexer_warn(lexer,
                  "skipped '%s', a block that tracewire does not read as text; "
                  "a binary config would carry it",
                  field->name);
    return skip_block(lexer, depth + 1);
}

static int parse_list(struct tw_lexer *lexer, const struct tw_schema_field *field, int depth,
                      struct tw_bytes *out) {
    if (!field->is_repeated)
        return tw_lexer_fail(lexer, lexer->token.text.data,
                             "'%s' takes one value, not a list; remove the brackets", field->name);
    int rc = tw_lexer_advance(lexer);
    while (rc == 0 && !tw_lexer_is_at(lexer, ']')) {
        rc = parse_value(lexer, field, depth, out);
        if (rc < 0)
            return rc;
        if (!tw_lexer_is_at(lexer, ',') && !tw_lexer_is_at(lexer, ']'))
            return tw_lexer_expected(lexer, "',' or ']' in the list '%s'", field->name);
        rc = tw_lexer_skip_optional(lexer, ",");
    }
    return rc < 0 ? rc : tw_lexer_advance(lexer);
}

/* A name that is right in another place usually means a misplaced bracket, so say where. */
static void describe_remedy(struct tw_bytes *out, const struct block *block, struct tw_span name) {
    struct tw_suggestion nearest = tw_suggestion_for(name);
    for (size_t i = 0; i < block->type->n_fields; i++)
        tw_suggestion_offer(&nearest, tw_span_of_text(block->type->fields[i].name));
    if (nearest.best.data)
        tw_bytes_printf(out, "the nearest is '%.*s'", TW_SPAN_FORMAT(nearest.best));
    else
        tw_bytes_printf(out, "leave the block empty");

    const struct tw_schema_field *home = tw_schema_block_with(block->type, name);
    if (!home)
        home = tw_schema_block_with(tw_schema_trace_config, name);
    if (tw_schema_field_named(tw_schema_trace_config, name))
        tw_bytes_printf(out, ", or move it to the top level");
    else if (home)
        tw_bytes_printf(out, ", or move it into '%s'", home->name);
}

static int refuse_unknown_field(const struct tw_lexer *lexer, const struct block *block) {
    const struct tw_span name = lexer->token.text;
    TW_AUTO_BYTES struct tw_bytes remedy = {0};
    describe_remedy(&remedy, block, name);
    return tw_lexer_fail(lexer, name.data, "unknown field '%s' in %s; %.*s",
                         tw_printable(name).text, block->field ? block->field->name : "the config",
                         TW_SPAN_FORMAT(tw_bytes_span(&remedy)));
}

/* Letting the last one win would hide a mistake. */
static int check_conflicts(const struct tw_lexer *lexer, const struct block *block,
                           const struct tw_schema_field *field) {
    const uint8_t *at = lexer->token.text.data;
    for (size_t i = 0; i < block->type->n_fields && !field->is_repeated; i++) {
        const struct tw_schema_field *earlier = &block->type->fields[i];
        if (block->values[i].size == 0)
            continue;
        if (earlier == field)
            return tw_lexer_fail(lexer, at, "'%s' is set twice; keep one", field->name);
        if (field->oneof && earlier->oneof == field->oneof)
            return tw_lexer_fail(lexer, at, "'%s' and '%s' exclude each other; keep one",
                                 earlier->name, field->name);
    }
    return 0;
}

static int parse_field(struct tw_lexer *lexer, struct block *block) {
    if (lexer->token.kind != TW_TOKEN_WORD)
        return tw_lexer_expected(lexer, "the name of a field");
    const struct tw_schema_field *field = tw_schema_field_named(block->type, lexer->token.text);
    if (!field)
        return refuse_unknown_field(lexer, block);
    struct tw_bytes *values = &block->values[field - block->type->fields];
    int rc = check_conflicts(lexer, block, field);
    if (rc == 0)
        rc = tw_lexer_advance(lexer);
    if (rc == 0)
        rc = tw_lexer_skip_optional(lexer, ":");
    if (rc == 0)
        rc = tw_lexer_is_at(lexer, '[') ? parse_list(lexer, field, block->depth, values)
                                        : parse_value(lexer, field, block->depth, values);
    return rc < 0 ? rc : tw_lexer_skip_optional(lexer, ",;");
}

/* Stops at a closing bracket or the end of the text. */
static int parse_fields(struct tw_lexer *lexer, const struct tw_schema_field *field, int depth,
                        struct tw_bytes *out) {
    TW_AUTO(block_deinit) struct block block = {.field = field, .depth = depth};
    block.type = field ? field->message : tw_schema_trace_config;
    block.values = calloc(TW_MAX(block.type->n_fields, 1), sizeof *block.values);
    if (!block.values)
        return tw_error_no_memory(lexer->error);
    while (!is_at_closing(lexer)) {
        const int rc = parse_field(lexer, &block);
        if (rc < 0)
            return rc;
    }
    for (size_t i = 0; i < block.type->n_fields; i++) {
        tw_bytes_append(out, block.values[i].data, block.values[i].size);
        out->failed |= block.values[i].failed;
    }
    return 0;
}

static int parse_block(struct tw_lexer *lexer, const struct tw_schema_field *field, int depth,
                       struct tw_bytes *out) {
    const uint8_t *opened_at = lexer->token.text.data;
    const size_t begun = tw_wire_begin(out, field->number);
    int rc = tw_lexer_advance(lexer);
    if (rc == 0)
        rc = parse_fields(lexer, field, depth, out);
    tw_wire_end(out, begun);
    return rc < 0 ? rc : close_block(lexer, opened_at);
}

int tw_config_parse(struct tw_lexer *lexer, struct tw_bytes *out) {
    const int rc = parse_fields(lexer, NULL, 0, out);
    if (rc < 0)
        return rc;
    if (lexer->token.kind != TW_TOKEN_END)
        return tw_lexer_fail(lexer, lexer->token.text.data, "this closes no block; remove it");
    return out->failed ? tw_error_no_memory(lexer->error) : 0;
}
