#include "service/state/vault.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/base/clock.h"
#include "common/text/text.h"

enum {
    /* A daemon that was just killed holds its locks until its memory has been torn down. */
    LOCK_PATIENCE_MS = 500,
    LOCK_RETRY_MS = 5,
    KEY_DIGITS = 16
};

static int open_folder(const char *path) {
    const int rc = tw_make_folder(path);
    const int fd = rc < 0 ? rc : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return rc < 0 || fd >= 0 ? fd : -errno;
}

static int lock_folder(int fd, const char *path, struct tw_error *error) {
    const uint64_t deadline_ms = tw_monotonic_ms() + LOCK_PATIENCE_MS;
    while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        if (tw_monotonic_ms() >= deadline_ms)
            return tw_error_set(error, -EBUSY,
                                "another tracing service is running on the state folder %s; stop "
                                "it, or give this one its own " TW_STATE_VARIABLE " and sockets",
                                tw_printable(tw_span_of_text(path)).text);
        poll(NULL, 0, LOCK_RETRY_MS);
    }
    return 0;
}

/* Anybody can make a folder in /dev/shm, and what is found there is believed. */
static bool is_ours(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_uid == geteuid() && !(status.st_mode & S_IWOTH);
}

static void open_shelf(struct tw_shelf *shelf, const char *parent, const char *name) {
    shelf->path = tw_path_of("%s/%s", parent, name);
    shelf->fd = tw_make_folder(parent);
    if (shelf->fd == 0)
        shelf->fd = open_folder(shelf->path.text);
    if (shelf->fd >= 0 && !is_ours(shelf->fd)) {
        close(shelf->fd);
        shelf->fd = -EPERM;
    }
}

/* A daemon can do without a folder that it may not use. But if it went on after a shortage it would
 * run unlocked, and leave the saved sessions behind. */
static int check_for_shortage(int fd, const char *path, struct tw_error *error) {
    const char *remedy = tw_remedy(fd, NULL);
    if (!remedy)
        return 0;
    return tw_error_set(error, fd, "cannot open %s: %s; %s",
                        tw_printable(tw_span_of_text(path)).text, strerror(-fd), remedy);
}

int tw_vault_open(struct tw_vault *vault, struct tw_error *error) {
    const struct tw_path state = tw_state_folder();
    struct tw_shelf *runtime = &vault->shelves[TW_SHELF_RUNTIME];
    vault->state_fd = open_folder(state.text);
    open_shelf(runtime, tw_runtime_folder().text, "buffers");
    open_shelf(&vault->shelves[TW_SHELF_DISK], state.text, "disk-buffers");
    int rc = check_for_shortage(vault->state_fd, state.text, error);
    for (size_t i = 0; i < TW_N_SHELVES && rc == 0; i++)
        rc = check_for_shortage(vault->shelves[i].fd, vault->shelves[i].path.text, error);
    if (rc == 0)
        rc = lock_folder(vault->state_fd, state.text, error);
    return rc < 0 ? rc : lock_folder(runtime->fd, runtime->path.text, error);
}

void tw_vault_close(struct tw_vault *vault) {
    tw_close_slot(&vault->state_fd);
    for (size_t i = 0; i < TW_N_SHELVES; i++)
        tw_close_slot(&vault->shelves[i].fd);
}

static struct tw_shelf_name name_of(uint64_t key, const char *suffix) {
    struct tw_shelf_name name;
    snprintf(name.text, sizeof name.text, "%0*" PRIx64 ".%s", KEY_DIGITS, key, suffix);
    return name;
}

struct tw_shelf_name tw_session_file(uint64_t key) {
    return name_of(key, "session");
}

struct tw_shelf_name tw_draft_file(uint64_t key) {
    return name_of(key, "draft");
}

struct tw_shelf_name tw_progress_file(uint64_t key) {
    return name_of(key, "progress");
}

struct tw_shelf_name tw_buffer_file(uint64_t key, size_t index) {
    char suffix[28];
    snprintf(suffix, sizeof suffix, "%zu.buffer", index);
    return name_of(key, suffix);
}

bool tw_key_of_file(const char *name, uint64_t *key) {
    char *end;
    *key = strtoull(name, &end, 16);
    return end == name + KEY_DIGITS && *end == '.';
}

int tw_shelf_open(const struct tw_shelf *shelf, const char *name, int flags) {
    if (shelf->fd < 0)
        return shelf->fd;
    const int fd = openat(shelf->fd, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600);
    return fd < 0 ? -errno : fd;
}

uint64_t tw_shelf_free_bytes(const struct tw_shelf *shelf) {
    struct statvfs space;
    return fstatvfs(shelf->fd, &space) == 0 ? (uint64_t)space.f_bavail * space.f_frsize : 0;
}

void tw_shelf_remove_draft(const struct tw_shelf *shelf, uint64_t key, size_t n_buffers) {
    for (size_t i = 0; i < n_buffers; i++)
        unlinkat(shelf->fd, tw_buffer_file(key, i).text, 0);
    unlinkat(shelf->fd, tw_progress_file(key).text, 0);
    unlinkat(shelf->fd, tw_draft_file(key).text, 0);
}

struct tw_path tw_shelf_set_aside(const struct tw_shelf *shelf, const char *name) {
    const struct tw_path aside =
        tw_path_of("damaged/%" PRIu64 "-%s", tw_clock_ns(CLOCK_REALTIME), name);
    mkdirat(shelf->fd, "damaged", 0700);
    const bool was_moved = renameat(shelf->fd, name, shelf->fd, aside.text) == 0;
    return tw_path_of("%s/%s", shelf->path.text, was_moved ? aside.text : name);
}
