#include "producer/probes/kernel/tracefs.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>

#include "producer/probes/kernel/scan.h"

static int check_access(const char *mount_point) {
    char instances[PATH_MAX];
    snprintf(instances, sizeof instances, "%s/instances", mount_point);
    return faccessat(AT_FDCWD, instances, R_OK | W_OK | X_OK, AT_EACCESS) < 0 ? -errno : 0;
}

int tw_tracefs_find(struct tw_tracefs *tracefs, struct tw_error *error) {
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return tw_error_set(error, -errno, "cannot look for tracefs: %s; mount /proc",
                            strerror(errno));
    /* ENOENT is a mount that another one hides, or that shows a single instance. */
    int rc = -ENOENT;
    char line[2 * PATH_MAX];
    for (struct mntent entry; rc < 0 && getmntent_r(mounts, &entry, line, sizeof line);) {
        const int access =
            strcmp(entry.mnt_type, "tracefs") ? -ENOENT : check_access(entry.mnt_dir);
        if (access == -ENOENT)
            continue;
        rc = access;
        snprintf(tracefs->path, sizeof tracefs->path, "%s", entry.mnt_dir);
    }
    endmntent(mounts);

    if (rc == -ENOENT)
        return tw_error_set(error, rc,
                            "tracefs is not mounted; as root, run "
                            "'mount -t tracefs nodev /sys/kernel/tracing' and record again");
    if (rc == -EROFS)
        return tw_error_set(error, rc,
                            "tracefs is read-only; as root, run 'mount -o remount,rw %s'",
                            tracefs->path);
    if (rc < 0)
        return tw_error_set(error, rc,
                            "user %u may not use tracefs at %s: %s; run tracewire-probes as root",
                            geteuid(), tracefs->path, strerror(-rc));
    return 0;
}

int tw_tracefs_read(int folder_fd, const char *name, struct tw_bytes *text) {
    return tw_scan_read_at(folder_fd, name, SIZE_MAX, text);
}

int tw_tracefs_read_top(const struct tw_tracefs *tracefs, const char *name, struct tw_bytes *text) {
    TW_AUTO_CLOSE int fd = open(tracefs->path, O_PATH | O_CLOEXEC);
    return fd < 0 ? -errno : tw_tracefs_read(fd, name, text);
}

int tw_tracefs_write(int folder_fd, const char *name, const char *text) {
    TW_AUTO_CLOSE int fd = openat(folder_fd, name, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}
