#include "consumer/merge/scratch.h"

#include <fcntl.h>
#include <stdio.h>

#include "common/base/path.h"
#include "common/base/text.h"

int tw_scratch_open(struct tw_error *error) {
    const char *chosen = getenv("TMPDIR");
    const char *folder = chosen && chosen[0] ? chosen : P_tmpdir;
    struct tw_path path = tw_path_of("%s/tracewire-XXXXXX", folder);
    const int fd = mkostemp(path.text, O_CLOEXEC);
    if (fd < 0)
        return tw_error_set(error, -errno, "cannot make a file in %s: %s; set TMPDIR to another",
                            tw_printable(tw_span_of_text(folder)).text, strerror(errno));
    unlink(path.text);
    return fd;
}
