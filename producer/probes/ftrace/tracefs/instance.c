#include "producer/probes/ftrace/tracefs/instance.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define NAME "tracewire"

/* The names in the order in which they are tried. Pids repeat across pid namespaces. */
enum {
    PLAIN_NAME,          /* tracewire */
    NAME_WITH_PID,       /* tracewire-PID */
    FIRST_NUMBERED_NAME, /* tracewire-PID-N, which is never reused */
    N_NAMES = 256,
};

static bool is_ours(const char *name) {
    if (strncmp(name, NAME, strlen(NAME)) != 0)
        return false;
    const char *rest = name + strlen(NAME);
    return !*rest || (rest[0] == '-' && rest[1] && !rest[strspn(rest, "-0123456789")]);
}

/* Returns the locked folder, or -EBUSY if it is another's or has just been swept. */
static int lock(const char *path) {
    TW_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ||
        faccessat(fd, "tracing_on", F_OK, AT_EACCESS) < 0)
        return errno == ENOENT || errno == EWOULDBLOCK ? -EBUSY : -errno;
    return tw_take_fd(&fd);
}

static void disable(int fd) {
    tw_tracefs_write(fd, "tracing_on", "0");
    tw_tracefs_write(fd, "events/enable", "0");
    tw_tracefs_write(fd, "options/copy_trace_marker", "0");
}

static void sweep(const char *path) {
    TW_AUTO_CLOSE int fd = lock(path);
    if (fd >= 0 && rmdir(path) < 0)
        disable(fd);
}

void tw_tracefs_sweep(const struct tw_tracefs *tracefs) {
    TW_AUTO_BYTES struct tw_bytes path = {0};
    tw_bytes_printf(&path, "%s/instances/", tracefs->path);
    DIR *instances = path.failed ? NULL : opendir((const char *)path.data);
    if (!instances)
        return;
    const size_t folder_size = path.size;
    for (const struct dirent *entry; (entry = readdir(instances));) {
        path.size = folder_size;
        tw_bytes_printf(&path, "%s", entry->d_name);
        if (is_ours(entry->d_name) && !path.failed)
            sweep((const char *)path.data);
    }
    closedir(instances);
}

static char *path_of(const struct tw_tracefs *tracefs, int nth_name) {
    char suffix[32] = "", *path;
    if (nth_name == NAME_WITH_PID)
        snprintf(suffix, sizeof suffix, "-%d", getpid());
    else if (nth_name >= FIRST_NUMBERED_NAME)
        snprintf(suffix, sizeof suffix, "-%d-%d", getpid(), nth_name);
    return asprintf(&path, "%s/instances/" NAME "%s", tracefs->path, suffix) < 0 ? NULL : path;
}

static int claim(struct tw_tracefs_instance *instance, const struct tw_tracefs *tracefs,
                 int nth_name) {
    TW_AUTO_FREE char *path = path_of(tracefs, nth_name);
    if (!path)
        return -ENOMEM;
    sweep(path);
    if (mkdir(path, 0750) < 0 && (errno != EEXIST || nth_name >= FIRST_NUMBERED_NAME))
        return errno == EEXIST ? -EBUSY : -errno;
    const int fd = lock(path);
    if (fd < 0)
        return fd;
    *instance = (struct tw_tracefs_instance){.path = path, .fd = fd, .guard_fd = -1};
    path = NULL;
    return 0;
}

static int arm_guard(struct tw_tracefs_instance *instance) {
    instance->guard_fd = openat(instance->fd, "free_buffer", O_WRONLY | O_CLOEXEC);
    if (instance->guard_fd < 0)
        return -errno;
    return tw_tracefs_write(instance->fd, "options/disable_on_free", "1");
}

int tw_tracefs_instance_init(struct tw_tracefs_instance *instance, const struct tw_tracefs *tracefs,
                             bool must_be_new, struct tw_error *error) {
    int rc = -EBUSY;
    for (int i = must_be_new ? FIRST_NUMBERED_NAME : PLAIN_NAME; i < N_NAMES && rc == -EBUSY; i++)
        rc = claim(instance, tracefs, i);
    if (rc == 0) {
        disable(instance->fd);
        rc = arm_guard(instance);
    }
    if (rc == 0)
        return 0;
    tw_tracefs_instance_deinit(instance);
    return tw_error_set(error, rc, "cannot set up an instance in %s/instances: %s; %s",
                        tracefs->path, strerror(-rc),
                        rc == -EACCES || rc == -EPERM
                            ? "run tracewire-probes as root, on a kernel that is not locked down"
                            : "remove unused instances, or free some memory");
}

void tw_tracefs_instance_deinit(struct tw_tracefs_instance *instance) {
    if (!instance->path)
        return;
    disable(instance->fd);
    tw_close_slot(&instance->guard_fd);
    rmdir(instance->path);
    close(instance->fd);
    free(instance->path);
    *instance = (struct tw_tracefs_instance){0};
}
