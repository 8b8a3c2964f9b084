/* Writes a binary config as text, one field a line, in the order of the bytes. */
#include <errno.h>
#include <inttypes.h>

#include "common/config/config.h"
#include "common/config/scalar.h"

enum {
    INDENT_STEP = 2
};

static void print_fields(struct tw_bytes *out, const struct tw_schema_message *type,
                         struct tw_span encoded, int indent);

static void print_scalar(struct tw_bytes *out, const struct tw_schema_field *field,
                         const struct tw_wire_field *encoded, int indent) {
    tw_bytes_printf(out, "%*s%s: ", indent, "", field->name);
    tw_scalar_print(out, field, encoded);
    tw_bytes_printf(out, "\n");
}

static void print_packed(struct tw_bytes *out, const struct tw_schema_field *field,
                         struct tw_span packed, int indent) {
    const uint8_t *at = packed.data, *end = packed.data + packed.size;
    struct tw_wire_field element = {0};
    while ((at = tw_varint_read(at, end, &element.value)))
        print_scalar(out, field, &element, indent);
}

static void print_field(struct tw_bytes *out, const struct tw_schema_field *field,
                        const struct tw_wire_field *encoded, int indent) {
    if (!field) {
        tw_bytes_printf(out, "%*s# unknown field %" PRIu32 "\n", indent, "", encoded->number);
    } else if (field->type == TW_SCHEMA_UNDECLARED) {
        tw_bytes_printf(out, "%*s# %s: %zu bytes, not shown\n", indent, "", field->name,
                        encoded->bytes.size);
    } else if (field->type == TW_SCHEMA_MESSAGE) {
        tw_bytes_printf(out, "%*s%s {\n", indent, "", field->name);
        print_fields(out, field->message, encoded->bytes, indent + INDENT_STEP);
        tw_bytes_printf(out, "%*s}\n", indent, "");
    } else if (tw_schema_is_packed(field, encoded)) {
        print_packed(out, field, encoded->bytes, indent);
    } else {
        print_scalar(out, field, encoded, indent);
    }
}

static void print_fields(struct tw_bytes *out, const struct tw_schema_message *type,
                         struct tw_span encoded, int indent) {
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    for (struct tw_wire_field each; tw_wire_next(&reader, &each);)
        print_field(out, tw_schema_field_numbered(type, each.number), &each, indent);
}

int tw_config_print(struct tw_span binary, struct tw_bytes *text, struct tw_error *error) {
    if (!tw_schema_accepts(tw_schema_trace_config, binary))
        return tw_error_set(error, -EINVAL,
                            "the config is not a whole binary TraceConfig; encode it again");
    tw_bytes_printf(text, "%s", ""); /* an empty config gets its terminator too */
    print_fields(text, tw_schema_trace_config, binary, 0);
    return text->failed ? tw_error_no_memory(error) : 0;
}
