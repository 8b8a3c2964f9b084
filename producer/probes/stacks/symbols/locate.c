#include "producer/probes/stacks/symbols/locate.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <link.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

enum {
    MAX_DESCRIPTORS_SEARCHED = 1024,
    MAX_VDSO_BYTES = 1 << 20,
};

static int or_errno(long fd) {
    return fd < 0 ? -errno : (int)fd;
}

static int open_in_proc(int32_t pid, const char *name, int flags) {
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return or_errno(open(path, flags | O_CLOEXEC));
}

/* The mount is compared too: another mount namespace may differ only below its root. */
int tw_locate_root(int32_t pid) {
    TW_AUTO_CLOSE int root = open_in_proc(pid, "root", O_PATH | O_DIRECTORY);
    struct statx theirs, ours;
    const unsigned wanted = STATX_INO | STATX_MNT_ID;
    if (root < 0 || statx(root, "", AT_EMPTY_PATH, wanted, &theirs) < 0 ||
        statx(AT_FDCWD, "/", 0, wanted, &ours) < 0)
        return TW_OUR_ROOT;
    const bool is_ours = (ours.stx_mask & STATX_MNT_ID) && theirs.stx_mnt_id == ours.stx_mnt_id &&
                         theirs.stx_ino == ours.stx_ino;
    return is_ours ? TW_OUR_ROOT : tw_take_fd(&root);
}

int tw_locate_in(int root, const char *path) {
    if (root == TW_OUR_ROOT)
        return or_errno(open(path, O_PATH | O_CLOEXEC));
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    const int fd = or_errno(syscall(SYS_openat2, root, path, &how, sizeof how));
    if (fd != -ENOSYS)
        return fd;
    return or_errno(openat(root, path + strspn(path, "/"), O_PATH | O_CLOEXEC));
}

/* The kernel's own files look regular, but reading one may wait or act. */
static bool is_stored_file(int fd) {
    struct stat status;
    struct statfs system;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && fstatfs(fd, &system) == 0 &&
           system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC &&
           system.f_type != TRACEFS_MAGIC && system.f_type != DEBUGFS_MAGIC;
}

int tw_locate_open(int located) {
    if (located < 0)
        return located;
    char path[48];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", located);
    /* O_NONBLOCK keeps a lease on the file from holding us up. */
    const int fd = is_stored_file(located) ? or_errno(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC))
                                           : -ENOEXEC;
    close(located);
    return fd;
}

/* On overlayfs and btrfs, stat() gives the device of a layer or subvolume, and overlayfs may put
 * the layer's number in the high bits of the inode. */
static bool is_mapped_file(int fd, const struct tw_raw_mapping *mapping) {
    struct stat status;
    struct statfs system;
    if (mapping->inode == 0)
        return true;
    if (fstat(fd, &status) < 0)
        return false;
    if (status.st_ino == mapping->inode && (!mapping->device || status.st_dev == mapping->device))
        return true;
    return (uint32_t)status.st_ino == (uint32_t)mapping->inode && fstatfs(fd, &system) == 0 &&
           (system.f_type == OVERLAYFS_SUPER_MAGIC || (uint32_t)system.f_type == BTRFS_SUPER_MAGIC);
}

static int open_if_mapped(int located, const struct tw_raw_mapping *mapping) {
    if (located < 0 || is_mapped_file(located, mapping))
        return tw_locate_open(located);
    close(located);
    return -ESTALE;
}

/* Without privilege, a file that has no path is within reach only while the process has it open. */
static int open_among_descriptors(int32_t pid, const struct tw_raw_mapping *mapping) {
    int fd = open_if_mapped(open_in_proc(pid, "exe", O_PATH), mapping);
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = fd < 0 ? opendir(path) : NULL;
    if (!folder)
        return fd;
    const struct dirent *entry;
    for (int i = 0; fd < 0 && i < MAX_DESCRIPTORS_SEARCHED && (entry = readdir(folder)); i++)
        fd = open_if_mapped(openat(dirfd(folder), entry->d_name, O_PATH | O_CLOEXEC), mapping);
    closedir(folder);
    return fd;
}

int tw_locate_mapped(int32_t pid, const struct tw_raw_mapping *mapping) {
    char name[64];
    snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    int fd = open_if_mapped(open_in_proc(pid, name, O_PATH), mapping);
    if (fd >= 0)
        return fd;

    TW_AUTO_CLOSE int root = tw_locate_root(pid);
    fd = open_if_mapped(tw_locate_in(root, mapping->path), mapping);
    if (fd >= 0)
        return fd;
    const int cause = fd;
    if (root != TW_OUR_ROOT)
        fd = open_if_mapped(tw_locate_in(TW_OUR_ROOT, mapping->path), mapping);
    if (fd < 0 && mapping->inode != 0)
        fd = open_among_descriptors(pid, mapping);
    return fd < 0 ? cause : fd;
}

bool tw_vdso_is_foreign(const struct tw_raw_mapping *mapping) {
    return sizeof(void *) == 8 && mapping->end <= UINT32_MAX;
}

static int file_with(const void *data, size_t size) {
    TW_AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
    return fd >= 0 && write(fd, data, size) == (ssize_t)size ? tw_take_fd(&fd) : -ENOMEM;
}

static int copy_foreign_vdso(int32_t pid, const struct tw_raw_mapping *mapping) {
    TW_AUTO_CLOSE int memory = open_in_proc(pid, "mem", O_RDONLY);
    if (memory < 0)
        return memory;
    const size_t size = TW_MIN(mapping->end - mapping->start, MAX_VDSO_BYTES);
    TW_AUTO_FREE void *image = malloc(size);
    if (!image || pread(memory, image, size, (off_t)mapping->start) != (ssize_t)size)
        return -EIO;
    return file_with(image, size);
}

/* Ours is the same as theirs, and is there after they have gone. */
int tw_locate_vdso(int32_t pid, const struct tw_raw_mapping *mapping) {
    if (tw_vdso_is_foreign(mapping))
        return copy_foreign_vdso(pid, mapping);
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return -ENOENT;
    return file_with(header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
}
