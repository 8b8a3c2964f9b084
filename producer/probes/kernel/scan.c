#include "producer/probes/kernel/scan.h"

#include <errno.h>
#include <fcntl.h>

#include "common/base/clock.h"

enum {
    READ_BYTES = 16 << 10
};

int tw_scan_read(int fd, size_t limit, struct tw_bytes *text) {
    tw_bytes_clear(text);
    while (text->size < limit) {
        const size_t wanted = TW_MIN(limit - text->size, (size_t)READ_BYTES);
        uint8_t *const room = tw_bytes_reserve(text, wanted + 1);
        const ssize_t size = room ? pread(fd, room, wanted, (off_t)text->size) : -1;
        if (size < 0) {
            tw_bytes_clear(text);
            return room ? -errno : -ENOMEM;
        }
        room[size] = '\0';
        if (size == 0)
            break;
        text->size += (size_t)size;
    }
    return 0;
}

int tw_scan_read_at(int folder_fd, const char *path, size_t limit, struct tw_bytes *text) {
    tw_bytes_clear(text);
    TW_AUTO_CLOSE int fd = openat(folder_fd, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : tw_scan_read(fd, limit, text);
}

static struct tw_span take(struct tw_span *rest, size_t size) {
    const struct tw_span piece = tw_span_of(rest->data, size);
    if (size > 0)
        *rest = tw_span_of(rest->data + size, rest->size - size);
    return piece;
}

static bool is_blank(uint8_t byte) {
    return byte == ' ' || byte == '\t' || byte == '\n';
}

struct tw_span tw_scan_until(struct tw_span *rest, char separator) {
    const uint8_t *const end = rest->size ? memchr(rest->data, separator, rest->size) : NULL;
    const struct tw_span piece = take(rest, end ? (size_t)(end - rest->data) : rest->size);
    take(rest, end != NULL);
    return piece;
}

struct tw_span tw_scan_trim(struct tw_span text) {
    while (text.size > 0 && is_blank(text.data[0]))
        take(&text, 1);
    while (text.size > 0 && is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

struct tw_span tw_scan_word(struct tw_span *rest) {
    *rest = tw_scan_trim(*rest);
    size_t size = 0;
    while (size < rest->size && !is_blank(rest->data[size]))
        size++;
    return take(rest, size);
}

void tw_scan_skip(struct tw_span *rest, size_t n_words) {
    while (n_words-- > 0)
        tw_scan_word(rest);
}

uint64_t tw_scan_number(struct tw_span *rest) {
    struct tw_span word = tw_scan_word(rest);
    const bool is_negative = tw_scan_prefix(&word, "-");
    uint64_t value = 0;
    for (size_t i = 0; i < word.size && word.data[i] >= '0' && word.data[i] <= '9'; i++)
        value = value * 10 + (uint64_t)(word.data[i] - '0');
    return is_negative ? -value : value;
}

bool tw_scan_prefix(struct tw_span *rest, const char *prefix) {
    const size_t size = strlen(prefix);
    if (rest->size < size || !tw_span_is(tw_span_of(rest->data, size), prefix))
        return false;
    take(rest, size);
    return true;
}

struct tw_span tw_scan_value(struct tw_span text, const char *key) {
    while (text.size > 0) {
        struct tw_span line = tw_scan_line(&text);
        if (tw_scan_prefix(&line, key) && tw_scan_trim(tw_scan_until(&line, ':')).size == 0)
            return tw_scan_trim(line);
    }
    return (struct tw_span){0};
}

uint64_t tw_ticks_to_ns(uint64_t ticks) {
    return ticks * (TW_NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}
