#include "service/state/value.h"

#include <errno.h>
#include <sys/stat.h>

#include "common/base/checksum.h"

#define MAGIC UINT64_C(0x45554c4156205754) /* "TW VALUE" */

enum {
    VERSION = 1, /* also of what the values mean */
    MAX_VALUE_BYTES = 1 << 30
};

struct header {
    uint64_t magic;
    uint32_t version;
    uint32_t offset, size;
    uint32_t value_sum;
    uint32_t reserved;
    uint32_t header_sum;
};

_Static_assert(sizeof(struct header) == 32, "value file header");

static uint32_t sum_of(const struct header *header) {
    return tw_checksum(tw_span_of(header, offsetof(struct header, header_sum)));
}

static int write_at(int fd, const void *data, size_t size, uint32_t offset) {
    const ssize_t written = pwrite(fd, data, size, offset);
    if (written < 0)
        return -errno;
    return (size_t)written == size ? 0 : -ENOSPC;
}

int tw_value_save(struct tw_value_file *file, const struct tw_bytes *value) {
    if (value->failed || value->size > MAX_VALUE_BYTES)
        return -ENOMEM;
    struct header header = {.magic = MAGIC,
                            .version = VERSION,
                            .offset = sizeof header,
                            .size = (uint32_t)value->size,
                            .value_sum = tw_checksum(tw_bytes_span(value))};
    if (file->offset != 0 && header.offset + header.size > file->offset)
        header.offset = file->offset + file->size;
    header.header_sum = sum_of(&header);
    /* The first header is written twice, so that a file is never without one. */
    struct header blank = {.magic = MAGIC, .version = VERSION};
    blank.header_sum = sum_of(&blank);
    int rc = file->offset == 0 ? write_at(file->fd, &blank, sizeof blank, 0) : 0;
    if (rc < 0 || (rc = write_at(file->fd, value->data, value->size, header.offset)) < 0 ||
        (rc = write_at(file->fd, &header, sizeof header, 0)) < 0)
        return rc;
    file->offset = header.offset;
    file->size = header.size;
    return 0;
}

int tw_value_load(struct tw_value_file *file, struct tw_bytes *value) {
    struct header header;
    const ssize_t got = pread(file->fd, &header, sizeof header, 0);
    if (got <= 0)
        return got < 0 ? -errno : -ENODATA;
    if (got != sizeof header || header.magic != MAGIC || header.header_sum != sum_of(&header))
        return -EBADMSG;
    if (header.version != VERSION)
        return -EPROTONOSUPPORT;
    if (header.offset == 0)
        return -ENODATA;
    uint8_t *data = tw_bytes_reserve(value, header.size);
    if (!data)
        return -ENOMEM;
    const ssize_t size = pread(file->fd, data, header.size, header.offset);
    if (size < 0)
        return -errno;
    if (size != (ssize_t)header.size ||
        tw_checksum(tw_span_of(data, header.size)) != header.value_sum)
        return -EBADMSG;
    value->size += header.size;
    file->offset = header.offset;
    file->size = header.size;
    return 0;
}
