#include "consumer/merge/scratch.h"

#include <fcntl.h>
#include <stdio.h>

#include "common/system/path.h"
#include "common/system/write.h"
#include "common/text/text.h"

const char *tw_scratch_folder(void) {
    const char *chosen = getenv("TMPDIR");
    return chosen && chosen[0] ? chosen : P_tmpdir;
}

int tw_scratch_open(struct tw_error *error) {
    const char *folder = tw_scratch_folder();
    struct tw_path path = tw_path_of("%s/tracewire-XXXXXX", folder);
    const int fd = mkostemp(path.text, O_CLOEXEC);
    if (fd < 0)
        return tw_error_set(error, -errno, "cannot make a file in %s: %s; set TMPDIR to another",
                            tw_printable(tw_span_of_text(folder)).text, strerror(errno));
    unlink(path.text);
    return fd;
}

static bool spool(int from, int to) {
    char block[64 * 1024];
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(from, block, sizeof block))) != 0;) {
        if (size < 0 || tw_write_all(to, block, (size_t)size) < 0)
            return false;
    }
    return lseek(to, 0, SEEK_SET) == 0;
}

int tw_scratch_copy(int fd, const char *name, struct tw_error *error) {
    TW_AUTO_CLOSE int copy = tw_scratch_open(error);
    if (copy < 0 || spool(fd, copy))
        return tw_take_fd(&copy);
    return tw_error_set(error, -errno,
                        "cannot copy %s to a temporary file: %s; set TMPDIR to a folder with room",
                        tw_printable(tw_span_of_text(name)).text, strerror(errno));
}
