/* TraceConfig and all that it contains, as constant tables that the build generates from
 * proto/perfetto/config. No message contains itself, so a walk by the schema has a small depth. */
#pragma once

#include "common/wire/reader.h"

enum tw_schema_type {
    TW_SCHEMA_BOOL,
    TW_SCHEMA_INT32,
    TW_SCHEMA_INT64,
    TW_SCHEMA_UINT32,
    TW_SCHEMA_UINT64,
    TW_SCHEMA_ENUM,
    TW_SCHEMA_DOUBLE,
    TW_SCHEMA_STRING,
    TW_SCHEMA_BYTES,
    TW_SCHEMA_MESSAGE,
    TW_SCHEMA_UNDECLARED, /* a message whose fields we do not know */
};

struct tw_schema_constant {
    const char *name;
    int32_t number;
};

struct tw_schema_enum {
    size_t n_constants;
    const struct tw_schema_constant *constants;
};

struct tw_schema_field {
    const char *name;
    uint32_t number;
    enum tw_schema_type type;
    bool is_repeated;
    uint8_t oneof; /* fields that share a value other than 0 exclude one another */
    const struct tw_schema_message *message;
    const struct tw_schema_enum *enumeration;
};

struct tw_schema_message {
    size_t n_fields;
    const struct tw_schema_field *fields; /* in order of number */
};

extern const struct tw_schema_message *const tw_schema_trace_config;

/* Each lookup gives NULL when there is no match. */
const struct tw_schema_field *tw_schema_field_named(const struct tw_schema_message *message,
                                                    struct tw_span name);

const struct tw_schema_field *tw_schema_field_numbered(const struct tw_schema_message *message,
                                                       uint32_t number);

const char *tw_schema_constant_name(const struct tw_schema_enum *enumeration, int64_t number);

/* The first block within `message`, at any depth, that has a field of this name. */
const struct tw_schema_field *tw_schema_block_with(const struct tw_schema_message *message,
                                                   struct tw_span name);

/* Whether the field holds a list of numbers in one run of bytes. */
bool tw_schema_is_packed(const struct tw_schema_field *field, const struct tw_wire_field *encoded);

/* Whether `encoded` is whole, and each field that the schema knows has the right wire type. */
bool tw_schema_accepts(const struct tw_schema_message *message, struct tw_span encoded);
