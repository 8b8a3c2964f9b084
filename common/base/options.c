#include "common/base/options.h"

#include <errno.h>
#include <string.h>

#include "common/base/util.h"

int tw_options_import(void *ours, size_t our_size, const void *theirs) {
    memset(ours, 0, our_size);
    if (!theirs)
        return 0;
    const size_t their_size = *(const size_t *)theirs;
    if (their_size < sizeof their_size)
        return -EINVAL;
    for (size_t i = our_size; i < their_size; i++)
        if (((const unsigned char *)theirs)[i] != 0)
            return -ENOTSUP;
    memcpy(ours, theirs, TW_MIN(our_size, their_size));
    return 0;
}
