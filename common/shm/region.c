#include "common/shm/region.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/base/util.h"

enum {
    SIZE_SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL
};

static int map(struct tw_region *region, int fd, size_t size) {
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return -errno;
    *region = (struct tw_region){base, size};
    return 0;
}

int tw_region_create(struct tw_region *region, const char *name, size_t size) {
    TW_AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 || fcntl(fd, F_ADD_SEALS, SIZE_SEALS) < 0)
        return -errno;
    const int rc = map(region, fd, size);
    return rc < 0 ? rc : tw_take_fd(&fd);
}

int tw_region_adopt(struct tw_region *region, int fd, size_t max_size) {
    const int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & SIZE_SEALS) != SIZE_SEALS)
        return -EPERM;
    struct stat file;
    struct statfs file_system;
    if (fstat(fd, &file) < 0 || fstatfs(fd, &file_system) < 0)
        return -errno;
    /* A hole punched in a huge-page file may fail to fault back in, whatever the seals. */
    if (file_system.f_type != TMPFS_MAGIC)
        return -EPERM;
    if (file.st_size <= 0 || (uint64_t)file.st_size > max_size)
        return -EFBIG;
    return map(region, fd, (size_t)file.st_size);
}

void tw_region_deinit(struct tw_region *region) {
    if (region->base)
        munmap(region->base, region->size);
    *region = (struct tw_region){0};
}
