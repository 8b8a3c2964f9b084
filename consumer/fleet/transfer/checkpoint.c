#include "consumer/fleet/transfer/checkpoint.h"

#include "common/base/checksum.h"
#include "consumer/fleet/transfer/chunk.h"

struct file {
    char magic[4]; /* the last byte is the version */
    uint32_t checksum;
    struct tw_checkpoint checkpoint;
};

_Static_assert(sizeof(struct file) == 72, "the stored layout, which has no padding");

static struct file file_of(const struct tw_checkpoint *checkpoint) {
    return (struct file){
        {'T', 'W', 'U', 1}, tw_checksum(tw_span_of(checkpoint, sizeof *checkpoint)), *checkpoint};
}

bool tw_checkpoint_load(int fd, struct tw_checkpoint *checkpoint) {
    struct file found;
    if (pread(fd, &found, sizeof found, 0) != sizeof found)
        return false;
    *checkpoint = found.checkpoint;
    const struct file expected = file_of(checkpoint);
    return memcmp(&found, &expected, sizeof found) == 0 && checkpoint->chunk_bytes > 0 &&
           checkpoint->chunk_bytes <= TW_CHUNK_MAX_BYTES;
}

void tw_checkpoint_save(int fd, const struct tw_checkpoint *checkpoint) {
    const struct file file = file_of(checkpoint);
    (void)!pwrite(fd, &file, sizeof file, 0);
}
