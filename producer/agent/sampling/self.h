/* What /proc says about this process. Reading it takes none of the loader's locks. */
#pragma once

#include "common/base/bytes.h"
#include "producer/sdk/guest/descriptor.h"

/* The number of a file that is kept open, and opened again if the host has closed it; or -1. */
int tw_self_keep_open(struct tw_descriptor *file, const char *path);

/* Replaces `text` with the whole file and a terminator. False if it is empty or cannot be read. */
bool tw_self_read(int fd, struct tw_bytes *text);

bool tw_self_read_path(struct tw_bytes *text, const char *format, ...) TW_PRINTF(2, 3);

/* What follows `key`, such as "\nSigBlk:", in the text of a status file; "" if it is missing. */
const char *tw_self_status_field(const struct tw_bytes *status, const char *key);
