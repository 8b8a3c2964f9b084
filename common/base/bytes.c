#include "common/base/bytes.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    FIRST_CAPACITY = 256
};

void tw_bytes_deinit(struct tw_bytes *bytes) {
    if (!bytes->is_fixed)
        free(bytes->data);
    *bytes = (struct tw_bytes){0};
}

static bool grow(struct tw_bytes *bytes, size_t size) {
    if (bytes->is_fixed || size > SIZE_MAX / 2 - bytes->size)
        return false;
    const size_t capacity = TW_MAX(bytes->size + size, bytes->capacity * 2 + FIRST_CAPACITY);
    uint8_t *data = realloc(bytes->data, capacity);
    if (!data)
        return false;
    bytes->data = data;
    bytes->capacity = capacity;
    return true;
}

uint8_t *tw_bytes_reserve_slow(struct tw_bytes *bytes, size_t size) {
    const bool fits = bytes->data && size <= bytes->capacity - bytes->size;
    if (bytes->failed || !(fits || grow(bytes, size))) {
        bytes->failed = true;
        return NULL;
    }
    return bytes->data + bytes->size;
}

void tw_bytes_append(struct tw_bytes *bytes, const void *data, size_t size) {
    uint8_t *room = size ? tw_bytes_reserve(bytes, size) : NULL;
    if (!room)
        return;
    memcpy(room, data, size);
    bytes->size += size;
}

void tw_bytes_printf(struct tw_bytes *bytes, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    TW_AUTO_FREE char *text = NULL;
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        text = NULL;
        bytes->failed = true;
        return;
    }
    tw_bytes_append(bytes, text, (size_t)length + 1);
    if (!bytes->failed)
        bytes->size--;
}

void tw_bytes_remove_front(struct tw_bytes *bytes, size_t size) {
    if (size == 0)
        return;
    bytes->size -= size;
    memmove(bytes->data, bytes->data + size, bytes->size);
}
