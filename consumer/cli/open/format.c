#include "consumer/cli/open/format.h"

#include <sys/stat.h>

#include "common/wire/reader.h"
#include "consumer/cli/support/message.h"
#include "consumer/trace/packets/records.h"

enum {
    ENOUGH_PACKETS = 2, /* other files can begin with what passes for one */
};

static int count_packet(void *context, struct tw_span packet) {
    unsigned *n_packets = context;
    struct tw_wire_reader reader = tw_wire_reader_of(packet);
    for (struct tw_wire_field field; tw_wire_next(&reader, &field);)
        continue;
    if (reader.is_malformed)
        return -EBADMSG;
    return ++*n_packets < ENOUGH_PACKETS ? 0 : -ECANCELED;
}

static bool looks_like_json(int fd) {
    char start[256] = "";
    if (pread(fd, start, sizeof start - 1, 0) < 0)
        return false;
    const char first = start[strspn(start, " \t\r\n")];
    return first == '{' || first == '[';
}

static bool looks_like_trace(int fd, const char *name) {
    unsigned n_packets = 0;
    struct tw_trace_flaws flaws = {0};
    return tw_records_read(fd, name, count_packet, &n_packets, &flaws, NULL) == 0 ||
           n_packets == ENOUGH_PACKETS;
}

int tw_format_check(int fd, const char *name, struct tw_error *error) {
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || lseek(fd, 0, SEEK_SET) < 0)
        return tw_error_set(error, -EINVAL, "%s is not a regular file; save the trace in one",
                            tw_shown(name).text);
    if (status.st_size == 0)
        return tw_error_set(error, -ENODATA, "%s is empty; record the trace again",
                            tw_shown(name).text);
    if (!looks_like_json(fd) && !looks_like_trace(fd, name))
        tw_warn("%s does not begin as a Perfetto trace does, so the UI may not know its format",
                tw_shown(name).text);
    return 0;
}
