#include "service/output/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>

#include "common/base/checksum.h"
#include "common/wire/reader.h"

enum {
    PATIENCE_CHECK_MS = 100,
    TAIL_BYTES = 1024
};

bool tw_file_has_tail(int fd, uint64_t end, struct tw_file_tail tail) {
    uint8_t bytes[TAIL_BYTES];
    if (tail.size == 0)
        return lseek(fd, 0, SEEK_END) == (off_t)end;
    return tail.size <= sizeof bytes &&
           pread(fd, bytes, tail.size, (off_t)(end - tail.size)) == (ssize_t)tail.size &&
           tw_checksum(tw_span_of(bytes, tail.size)) == tail.sum;
}

bool tw_file_cut_back(int fd, uint64_t start, uint64_t bytes) {
    const off_t end = (off_t)(start + bytes), size = lseek(fd, 0, SEEK_END);
    return size == end ||
           (size > end && ftruncate(fd, end) == 0 && lseek(fd, end, SEEK_SET) == end);
}

void tw_file_init(struct tw_file *file, int fd, uint64_t bytes, uint64_t max_bytes,
                  bool syncs_each_pass) {
    struct stat status;
    *file = (struct tw_file){.fd = fd,
                             .max_bytes = max_bytes,
                             .syncs_each_pass = syncs_each_pass,
                             .is_regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode),
                             .start = -1,
                             .bytes = bytes,
                             .patience_ms = UINT32_MAX};
    if (file->is_regular)
        file->start = (fcntl(fd, F_GETFL) & O_APPEND ? status.st_size : lseek(fd, 0, SEEK_CUR)) -
                      (off_t)bytes;
}

static int explain(int code, struct tw_error *error) {
    const bool is_space = code == ENOSPC || code == EDQUOT || code == EFBIG;
    return tw_error_set(
        error, -code, "the service cannot write the trace file: %s; %s", strerror(code),
        is_space ? "free some space, or record less"
                 : "give it a file that is open for writing, or a pipe that is read");
}

/* The descriptor's mode is shared with the consumer, so it cannot be made non-blocking. A pipe
 * that polls as writable takes PIPE_BUF bytes without waiting. */
static ssize_t write_some(struct tw_file *file, struct tw_span data) {
    if (file->is_regular)
        return write(file->fd, data.data, data.size);
    struct pollfd pipe = {.fd = file->fd, .events = POLLOUT};
    for (uint64_t waited_ms = 0; poll(&pipe, 1, PATIENCE_CHECK_MS) == 0;
         waited_ms += PATIENCE_CHECK_MS) {
        if (waited_ms >= atomic_load(&file->patience_ms)) {
            errno = ETIMEDOUT;
            return -1;
        }
    }
    return write(file->fd, data.data, TW_MIN(data.size, (size_t)PIPE_BUF));
}

/* Returns 0 or an errno, with the bytes that did get out in `*written`. */
static int write_all(struct tw_file *file, struct tw_span data, size_t *written) {
    for (*written = 0; *written < data.size;) {
        const ssize_t more =
            write_some(file, tw_span_of(data.data + *written, data.size - *written));
        if (more < 0 && errno != EINTR && errno != EAGAIN)
            return errno;
        *written += more > 0 ? (size_t)more : 0;
    }
    return 0;
}

int tw_file_append(struct tw_file *file, struct tw_span records, struct tw_error *error) {
    if (file->max_bytes > 0) {
        const uint64_t room = file->max_bytes > file->bytes ? file->max_bytes - file->bytes - 1 : 0;
        file->is_full |= records.size > room;
        records.size = tw_wire_whole_fields(records, room);
    }
    size_t written;
    const int code = write_all(file, records, &written);
    file->bytes += tw_wire_whole_fields(records, written);
    if (code == 0 && written > 0) {
        const size_t size = TW_MIN(written, (size_t)TAIL_BYTES);
        file->tail = (struct tw_file_tail){
            (uint32_t)size, tw_checksum(tw_span_of(records.data + written - size, size))};
    }
    if (code == 0)
        return 0;
    if (written > 0 && file->start >= 0 &&
        ftruncate(file->fd, file->start + (off_t)file->bytes) < 0)
        return explain(errno, error);
    return explain(code, error);
}

int tw_file_copy(struct tw_file *file, int source_fd, off_t offset, uint64_t size,
                 struct tw_error *error) {
    uint8_t block[64 * TW_KIB];
    for (uint64_t copied = 0; copied < size;) {
        const ssize_t got = pread(source_fd, block, (size_t)TW_MIN(size - copied, sizeof block),
                                  offset + (off_t)copied);
        if (got <= 0)
            return tw_error_set(error, -EIO,
                                "the session's file cannot be read back for the clone: %s; record "
                                "into a regular file that is open for reading too",
                                got < 0 ? strerror(errno) : "it was truncated");
        size_t written;
        const int code = write_all(file, tw_span_of(block, (size_t)got), &written);
        if (code != 0)
            return explain(code, error);
        copied += written;
        file->bytes += written;
    }
    return 0;
}

int tw_file_sync(struct tw_file *file, struct tw_error *error) {
    return file->is_regular && fdatasync(file->fd) < 0 ? explain(errno, error) : 0;
}
