#include "consumer/trace/scratch/scratch.h"

#include <fcntl.h>
#include <stdio.h>

#include "common/system/folders.h"
#include "common/system/path.h"
#include "common/system/write.h"
#include "common/text/text.h"
#include "consumer/trace/packets/records.h"

enum {
    FIRST_CHECK_BYTES = 1 << 20,
    CHECK_GROWTH = 4, /* each check reads the copy from its start */
};

const char *tw_scratch_folder(void) {
    const char *chosen = tw_nonempty_variable("TMPDIR");
    return chosen ? chosen : P_tmpdir;
}

int tw_scratch_open(struct tw_error *error) {
    const char *folder = tw_scratch_folder();
    struct tw_path path = tw_path_of("%s/tracewire-XXXXXX", folder);
    const int fd = mkostemp(path.text, O_CLOEXEC);
    if (fd < 0)
        return tw_error_set(error, -errno, "cannot make a file in %s: %s; %s",
                            tw_printable(tw_span_of_text(folder)).text, strerror(errno),
                            tw_remedy(-errno, "set TMPDIR to another"));
    unlink(path.text);
    return fd;
}

static int skip_packet(void *context, struct tw_span packet) {
    (void)context, (void)packet;
    return 0;
}

/* Returns 1 if a reader gets to the end of the copy, 0 if it gives up, or a negative errno. */
static int is_read_to_end(int copy, off_t size) {
    if (lseek(copy, 0, SEEK_SET) < 0)
        return -errno;
    const int rc = tw_records_read(copy, "", skip_packet, NULL, &(struct tw_trace_flaws){0}, NULL);
    return rc < 0 && rc != -EBADMSG ? rc : lseek(copy, 0, SEEK_CUR) == size;
}

/* A pipe may never end, so the copy stops once it has stopped being a trace. */
static int spool(int from, int to) {
    char block[64 * 1024];
    off_t n_copied = 0, next_check = FIRST_CHECK_BYTES;
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(from, block, sizeof block))) != 0;) {
        if (size < 0 || tw_write_all(to, block, (size_t)size) < 0)
            return -errno;
        if ((n_copied += size) < next_check)
            continue;
        const int rc = is_read_to_end(to, n_copied);
        if (rc <= 0)
            return rc;
        next_check *= CHECK_GROWTH;
    }
    return 0;
}

int tw_scratch_copy(int fd, const char *name, struct tw_error *error) {
    TW_AUTO_CLOSE int copy = tw_scratch_open(error);
    if (copy < 0)
        return copy;
    int rc = spool(fd, copy);
    if (rc == 0 && lseek(copy, 0, SEEK_SET) < 0)
        rc = -errno;
    if (rc == 0)
        return tw_take_fd(&copy);
    return tw_error_set(error, rc, "cannot copy %s to a temporary file: %s; %s",
                        tw_printable(tw_span_of_text(name)).text, strerror(-rc),
                        tw_remedy(rc, "set TMPDIR to a folder with room"));
}
