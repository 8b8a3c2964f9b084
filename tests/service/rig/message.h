/* Protobuf by field number, so that tests do not share the product's schemas or their mistakes.
 * Every result lives as long as the test. */
#pragma once

#include "common/wire/reader.h"
#include "tests/support/test.h"

#define NOTHING ((struct tw_span){0})

struct tw_span number_field(uint32_t field, uint64_t value);

struct tw_span bytes_field(uint32_t field, struct tw_span value);

struct tw_span text_field(uint32_t field, const char *text);

struct tw_span join_spans(const struct tw_span *parts, size_t count);

#define JOIN(...)                                                                                  \
    join_spans((struct tw_span[]){__VA_ARGS__},                                                    \
               sizeof((struct tw_span[]){__VA_ARGS__}) / sizeof(struct tw_span))

/* The last field with this number, or the `index`th. */
uint64_t number_in(struct tw_span message, uint32_t field);

struct tw_span bytes_in(struct tw_span message, uint32_t field);

const char *text_in(struct tw_span message, uint32_t field);

struct tw_wire_field nth_in(struct tw_span message, uint32_t field, size_t index);

size_t count_in(struct tw_span message, uint32_t field);

/* A config in text form, encoded. */
struct tw_span config_of(const char *text);

/* Most tests' buffer and data source. */
#define SOURCE "test.source"
#define WANT_SOURCE " data_sources { config { name: '" SOURCE "' } } "
#define PLAIN_CONFIG "buffers { size_kb: 1024 }" WANT_SOURCE
#define NEVER_MS "600000"

/* A TracePacket that carries a label, padded with so many bytes. */
struct tw_span packet_of(const char *label, size_t padding);

/* The labels in a trace, separated by spaces. One that follows a loss begins with "!". */
const char *labels_in(struct tw_span trace);

struct tw_span packet_labelled(struct tw_span trace, const char *label);

/* This field of each packet that has it, as a message of repeated field 1. */
struct tw_span payloads_in(struct tw_span trace, uint32_t field);

struct tw_span file_content(const char *path);
