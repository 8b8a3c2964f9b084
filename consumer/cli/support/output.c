#include "consumer/cli/support/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "common/base/random.h"
#include "common/system/write.h"
#include "consumer/cli/support/message.h"

enum {
    MAX_SYMLINKS = 40,
    NEW_FILE_MODE = 0600, /* a trace shows what every process did */
};

#define OWN_DESCRIPTORS "/proc/self/fd"

static const char *remedy_for(int code) {
    switch (-code) {
    case ENOSPC:
    case EDQUOT:
        return "free some space, or choose another disk with -o";
    case EFBIG:
        return "raise the limit on file size (ulimit -f), or record less";
    case ENOENT:
        return "create its folder, or choose another path with -o";
    case EACCES:
    case EPERM:
    case EROFS:
        return "the file and its folder must be writable, so change that or choose another path "
               "with -o";
    case EEXIST:
        return "--no-clobber keeps it, so remove it or choose another path with -o";
    case EPIPE:
        return "the program that was reading it has ended";
    default:
        return tw_remedy(code, "choose another path with -o");
    }
}

int tw_output_explain(const struct tw_output *output, int code, struct tw_error *error) {
    return tw_error_set(error, code, "cannot write %s: %s; %s", output->name.text, strerror(-code),
                        remedy_for(code));
}

/* `name` in the folder of `path`. */
static int beside(char out[PATH_MAX], const char *path, const char *name) {
    const char *slash = name[0] == '/' ? NULL : strrchr(path, '/');
    const int folder_length = slash ? (int)(slash - path + 1) : 0;
    return snprintf(out, PATH_MAX, "%.*s%s", folder_length, path, name) < PATH_MAX ? 0
                                                                                   : -ENAMETOOLONG;
}

/* Unlike realpath(), this also follows a link to a file that is still to be made. */
static int follow_links(char target[PATH_MAX], const char *path) {
    int rc = beside(target, "", path);
    for (int n_links = 0; rc == 0 && n_links < MAX_SYMLINKS; n_links++) {
        char content[PATH_MAX] = "", link_path[PATH_MAX];
        if (readlink(target, content, sizeof content - 1) < 0)
            return 0;
        memcpy(link_path, target, PATH_MAX);
        rc = beside(target, link_path, content);
    }
    return rc < 0 ? rc : -ELOOP;
}

/* Gives the file a hidden name, making the file first if there is none. */
static int name_temporary(struct tw_output *output) {
    char name[64], path[PATH_MAX], descriptor[64];
    snprintf(name, sizeof name, ".tracewire-%016" PRIx64, tw_random_fresh());
    snprintf(descriptor, sizeof descriptor, OWN_DESCRIPTORS "/%d", output->fd);
    int rc = beside(path, output->target, name);
    if (rc < 0)
        return rc;
    if (output->fd < 0)
        rc = output->fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, NEW_FILE_MODE);
    else
        rc = linkat(AT_FDCWD, descriptor, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
    if (rc < 0)
        return -errno;
    memcpy(output->temporary, path, sizeof path);
    return 0;
}

/* A file with no name leaves nothing behind even after SIGKILL, but not every file system has
 * them, and naming one later takes /proc. */
static int create_temporary(struct tw_output *output) {
    char folder[PATH_MAX];
    if (beside(folder, output->target, ".") == 0 && access(OWN_DESCRIPTORS, X_OK) == 0)
        output->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, NEW_FILE_MODE);
    return output->fd >= 0 ? 0 : name_temporary(output);
}

static int inherit_access(const struct tw_output *output, const struct stat *old) {
    /* Rights that were given to one group must not pass to another. */
    const bool keeps_group = fchown(output->fd, old->st_uid, old->st_gid) == 0 ||
                             fchown(output->fd, (uid_t)-1, old->st_gid) == 0;
    const mode_t mode = old->st_mode & (keeps_group ? 0777 : 0707);
    return fchmod(output->fd, mode) < 0 && errno != EPERM && errno != ENOTSUP ? -errno : 0;
}

bool tw_output_is_stdout(const char *path) {
    struct stat named, ours;
    return strcmp(path, "-") == 0 || (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &ours) == 0 &&
                                      named.st_dev == ours.st_dev && named.st_ino == ours.st_ino &&
                                      (!S_ISCHR(ours.st_mode) || isatty(STDOUT_FILENO)));
}

void tw_output_check_path(const struct tw_usage *usage, const char *path) {
    if (!path[0])
        tw_usage_fail(usage, "the path after -o is empty");
    if (tw_output_is_stdout(path) && isatty(STDOUT_FILENO))
        tw_usage_fail(usage, "a trace is binary and standard output is a terminal; redirect it");
}

void tw_output_choose_name(char *name, size_t size, const char *stem) {
    const time_t now = time(NULL);
    struct tm local;
    char moment[32];
    strftime(moment, sizeof moment, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    snprintf(name, size, "%.100s-%s.pftrace", stem, moment);
    for (unsigned attempt = 2; access(name, F_OK) == 0; attempt++)
        snprintf(name, size, "%.100s-%s-%u.pftrace", stem, moment, attempt);
}

static int open_output(struct tw_output *output, const char *path) {
    const bool is_stdout = tw_output_is_stdout(path);
    struct stat old;
    const bool exists = !is_stdout && stat(path, &old) == 0;
    if (!is_stdout && !exists && errno != ENOENT)
        return -errno;
    output->is_direct = is_stdout || (exists && !S_ISREG(old.st_mode));
    if (output->is_direct) {
        output->fd = is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                               : open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        return output->fd < 0 ? -errno : 0;
    }
    if (exists && access(path, W_OK) < 0)
        return -errno;
    output->replaces_data = exists && old.st_size > 0;
    int rc = follow_links(output->target, path);
    if (rc == 0)
        rc = create_temporary(output);
    return rc == 0 && exists ? inherit_access(output, &old) : rc;
}

int tw_output_open(struct tw_output *output, const char *path, struct tw_error *error) {
    const char *name = strcmp(path, "-") == 0 ? "standard output" : path;
    *output = (struct tw_output){.fd = -1, .name = tw_shown(name)};
    const int rc = open_output(output, path);
    return rc < 0 ? tw_output_explain(output, rc, error) : 0;
}

int tw_output_open_new(struct tw_output *output, const char *path, struct tw_error *error) {
    struct stat old;
    if (!tw_output_is_stdout(path) && lstat(path, &old) == 0) {
        *output = (struct tw_output){.fd = -1, .name = tw_shown(path)};
        return tw_output_explain(output, -EEXIST, error);
    }
    const int rc = tw_output_open(output, path, error);
    output->must_be_new = true;
    return rc;
}

int tw_output_make_reachable(struct tw_output *output, struct tw_error *error) {
    if (output->is_direct || output->temporary[0])
        return 0;
    const int rc = name_temporary(output);
    /* The old descriptor would go on telling of a deleted file. */
    const int fd = rc < 0 ? -1 : open(output->temporary, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return tw_output_explain(output, rc < 0 ? rc : -errno, error);
    close(output->fd);
    output->fd = fd;
    return 0;
}

void tw_output_deinit(struct tw_output *output) {
    tw_close_slot(&output->fd);
    if (output->temporary[0])
        unlink(output->temporary);
    output->temporary[0] = '\0';
}

int tw_output_sink(void *user, const void *data, size_t size) {
    struct tw_output *output = user;
    const int rc = tw_write_all(output->fd, data, size);
    if (rc < 0)
        return output->write_code = rc;
    output->size += size;
    return 0;
}

static ssize_t write_stream(void *output, const char *data, size_t size) {
    return tw_output_sink(output, data, size) == 0 ? (ssize_t)size : 0;
}

FILE *tw_output_open_stream(struct tw_output *output) {
    return fopencookie(output, "w", (cookie_io_functions_t){.write = write_stream});
}

bool tw_output_is_file(const struct tw_output *output, int fd) {
    struct stat in, out;
    const int rc = output->is_direct ? fstat(output->fd, &out) : stat(output->target, &out);
    return rc == 0 && fstat(fd, &in) == 0 && S_ISREG(in.st_mode) && in.st_dev == out.st_dev &&
           in.st_ino == out.st_ino;
}

/* Counts back from the position, as standard output may have held something before us. */
bool tw_output_rewind(struct tw_output *output, uint64_t size) {
    if (size >= output->size)
        return size == output->size;
    const off_t excess = (off_t)(output->size - size);
    const off_t end = lseek(output->fd, -excess, SEEK_CUR);
    if (end < 0 || ftruncate(output->fd, end) < 0)
        return false;
    output->size = size;
    return true;
}

static int rename_to(struct tw_output *output, const char *path) {
    int rc = output->temporary[0] ? 0 : name_temporary(output);
    /* A network file system reports a full disk only when a descriptor is closed. */
    if (rc == 0 && (close(dup(output->fd)) < 0 || rename(output->temporary, path) < 0))
        rc = -errno;
    if (rc == 0)
        output->temporary[0] = '\0';
    return rc;
}

/* Claims the name with an empty file, which every file system can do atomically. */
static int rename_to_new(struct tw_output *output, const char *path) {
    TW_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, NEW_FILE_MODE);
    if (fd < 0)
        return -errno;
    const int rc = rename_to(output, path);
    if (rc < 0)
        unlink(path);
    return rc;
}

int tw_output_commit(struct tw_output *output, struct tw_error *error) {
    if (output->is_direct)
        return 0;
    /* A power cut must leave the old data or the new. */
    if (output->replaces_data && fdatasync(output->fd) < 0)
        return tw_output_explain(output, -errno, error);
    const int rc = (output->must_be_new ? rename_to_new : rename_to)(output, output->target);
    return rc < 0 ? tw_output_explain(output, rc, error) : 0;
}

int tw_output_set_aside(struct tw_output *output, char path[PATH_MAX], struct tw_error *error) {
    int rc = -EEXIST;
    for (unsigned attempt = 1; rc == -EEXIST; attempt++) {
        char number[16] = "";
        if (attempt > 1)
            snprintf(number, sizeof number, "-%u", attempt);
        const bool fits =
            snprintf(path, PATH_MAX, "%s.partial%s", output->target, number) < PATH_MAX;
        rc = fits ? rename_to_new(output, path) : -ENAMETOOLONG;
    }
    return rc < 0 ? tw_output_explain(output, rc, error) : 0;
}
