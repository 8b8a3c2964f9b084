/* A file that holds one small value, which a process that dies while saving leaves old or new.
 *
 * Its header says where the value is. A save writes beside that, and then the header. It goes no
 * further than the page cache, so it is quick enough for the loop. */
#pragma once

#include "common/base/bytes.h"

struct tw_value_file {
    int fd; /* or -1 */
    uint32_t offset, size;
};

#define TW_NO_VALUE_FILE ((struct tw_value_file){.fd = -1})

/* Returns 0 or a negative errno. */
int tw_value_save(struct tw_value_file *file, const struct tw_bytes *value);

/* Appends the value. -ENODATA if none was ever saved, -EBADMSG if the file is damaged, and
 * -EPROTONOSUPPORT if a newer version wrote it. */
int tw_value_load(struct tw_value_file *file, struct tw_bytes *value);
