/* What is worked out once for each type of event: where its fields lie, and what each becomes. */
#pragma once

#include "producer/probes/ftrace/decode/format/page.h"

/* How a field is stored. */
enum tw_ftrace_storage {
    TW_FTRACE_ABSENT,   /* this kernel's event has no such field */
    TW_FTRACE_SCALAR,   /* one integer */
    TW_FTRACE_INLINE,   /* an array; one of size 0 runs to the end of the record */
    TW_FTRACE_DATA_LOC, /* a length and an offset from the start of the record, in 16 bits each */
    TW_FTRACE_REL_LOC,  /* likewise, from the end of the field */
};

/* What a field holds, which decides how much of it a trace may show. */
enum tw_ftrace_content {
    TW_FTRACE_NUMBER,
    TW_FTRACE_WORD, /* a number, unless its value lies among the kernel's addresses */
    TW_FTRACE_POINTER,
    TW_FTRACE_FUNCTION,
    TW_FTRACE_TEXT, /* characters, or if scalar the address of a constant string */
};

struct tw_ftrace_field {
    uint32_t offset, size;
    uint32_t item_bytes; /* of one integer in it */
    enum tw_ftrace_storage storage;
    enum tw_ftrace_content content;
    bool is_signed;
    uint32_t number;     /* in a typed event's message */
    struct tw_span name; /* in a generic event */
};

/* The events that mean something to the decoder itself. */
enum tw_ftrace_role {
    TW_FTRACE_PLAIN,
    TW_FTRACE_SWITCH,
    TW_FTRACE_WAKING,
    TW_FTRACE_WAKEUP,
    TW_FTRACE_NEWTASK, /* from here to TW_FTRACE_FREE, the steps of a task's life */
    TW_FTRACE_FORK,
    TW_FTRACE_EXEC,
    TW_FTRACE_RENAME,
    TW_FTRACE_EXIT,
    TW_FTRACE_FREE,
    TW_FTRACE_SYSCALL,
    TW_FTRACE_PRINT,
};

/* The fields that those roles need. */
enum tw_ftrace_key {
    TW_FTRACE_KEY_NONE,
    TW_FTRACE_KEY_TID,          /* the task that the event is about */
    TW_FTRACE_KEY_NAME,         /* its name, or the path of its program */
    TW_FTRACE_KEY_RUNNING_NAME, /* of the task that the event ran on */
    TW_FTRACE_KEY_PRIORITY,
    TW_FTRACE_KEY_DETAIL, /* previous state, target CPU, clone flags, system call or text */
    TW_FTRACE_N_KEYS
};

enum {
    TW_FTRACE_NAME_BYTES = 16 /* the kernel's TASK_COMM_LEN */
};

/* Where a switch or a waking has the parts of its compact form. */
struct tw_ftrace_row {
    bool is_possible;
    uint32_t tid_at, priority_at, detail_at, flags_at, name_at;
    uint32_t whole_bytes; /* a record this long has all of those; none is, if the name can move */
};

struct tw_ftrace_plan {
    struct tw_span name;
    uint32_t number; /* its field of FtraceEvent, or 0 if it is generic */
    enum tw_ftrace_role role;
    uint32_t min_bytes; /* a record must have these; only arrays may reach further */
    bool has_use_for_symbols;
    struct tw_ftrace_row row;
    struct tw_ftrace_field running_tid, flags;
    struct tw_ftrace_field keys[TW_FTRACE_N_KEYS];
    size_t n_fields;
    struct tw_ftrace_field fields[];
};

static inline uint64_t tw_ftrace_item(const struct tw_ftrace_field *field, const uint8_t *at) {
    const uint64_t value = tw_ftrace_load(at, field->item_bytes);
    const unsigned spare_bits = 64 - 8 * field->item_bytes;
    return field->is_signed ? (uint64_t)((int64_t)(value << spare_bits) >> spare_bits) : value;
}

/* Extended by its sign; 0 unless the field is a scalar. */
static inline uint64_t tw_ftrace_integer(const struct tw_ftrace_field *field,
                                         const struct tw_ftrace_record *record) {
    if (TW_UNLIKELY(field->storage != TW_FTRACE_SCALAR))
        return 0;
    return tw_ftrace_item(field, record->data + field->offset);
}

/* As much of an array as lies inside the record; empty for any other field. */
static inline struct tw_span tw_ftrace_array(const struct tw_ftrace_field *field,
                                             const struct tw_ftrace_record *record) {
    uint32_t offset = field->offset, size = 0;
    if (TW_LIKELY(field->storage == TW_FTRACE_INLINE)) {
        size = field->size ? field->size : UINT32_MAX;
    } else if (field->storage == TW_FTRACE_DATA_LOC || field->storage == TW_FTRACE_REL_LOC) {
        const uint32_t location = (uint32_t)tw_ftrace_load(record->data + offset, 4);
        offset = (location & 0xffff) + (field->storage == TW_FTRACE_REL_LOC ? offset + 4 : 0);
        size = location >> 16;
    }
    offset = TW_MIN(offset, record->size);
    return tw_span_of(record->data + offset, TW_MIN(size, record->size - offset));
}

/* The same, up to its terminator. */
static inline struct tw_span tw_ftrace_text(const struct tw_ftrace_field *field,
                                            const struct tw_ftrace_record *record) {
    const struct tw_span array = tw_ftrace_array(field, record);
    return tw_span_of(array.data, strnlen((const char *)array.data, array.size));
}
