#include "producer/agent/sampling/self.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    READ_BYTES = 4096
};

int tw_self_keep_open(struct tw_descriptor *file, const char *path) {
    const int fd = tw_descriptor_check(file);
    if (fd >= 0)
        return fd;
    return tw_descriptor_take(file, open(path, O_RDONLY | O_CLOEXEC)) < 0 ? -1 : file->fd;
}

bool tw_self_read(int fd, struct tw_bytes *text) {
    tw_bytes_clear(text);
    for (uint8_t *room; (room = tw_bytes_reserve(text, READ_BYTES));) {
        const ssize_t size = pread(fd, room, READ_BYTES, (off_t)text->size);
        if (size <= 0) {
            *room = '\0';
            return size == 0 && text->size > 0;
        }
        text->size += (size_t)size;
    }
    return false;
}

bool tw_self_read_path(struct tw_bytes *text, const char *format, ...) {
    char path[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    TW_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && tw_self_read(fd, text);
}

const char *tw_self_status_field(const struct tw_bytes *status, const char *key) {
    const char *found = strstr((const char *)status->data, key);
    return found ? found + strlen(key) : "";
}
