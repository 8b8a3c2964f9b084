#include "service/catalog/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/text/text.h"

const char *tw_trace_kind_name(enum tw_trace_kind kind) {
    static const char *const names[] = {[TW_TRACE_NONE] = "open",
                                        [TW_TRACE_FINAL] = "final",
                                        [TW_TRACE_INTERRUPTED] = "interrupted",
                                        [TW_TRACE_PART] = "part",
                                        [TW_TRACE_SNAPSHOT] = "snapshot"};
    return names[kind];
}

static struct tw_file_name name_of(const struct tw_trace_label *label, enum tw_trace_kind kind) {
    struct tw_file_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%06" PRIu64 "-%s.pftrace",
             label->session_key, label->number, tw_trace_kind_name(kind));
    return name;
}

bool tw_label_from_name(const char *name, struct tw_trace_label *label) {
    char *rest;
    *label = (struct tw_trace_label){.session_key = strtoull(name, &rest, 16)};
    label->number = strtoull(rest + (*rest == '-'), NULL, 10);
    for (; label->kind <= TW_TRACE_SNAPSHOT; label->kind++)
        if (strcmp(name, name_of(label, label->kind).text) == 0)
            return true;
    return false;
}

struct tw_path tw_unfinished_path(const char *folder, const struct tw_trace_label *label) {
    const bool is_snapshot = label->kind == TW_TRACE_SNAPSHOT;
    return tw_path_of("%s/" TW_UNFINISHED_FOLDER "/%s", folder,
                      name_of(label, is_snapshot ? TW_TRACE_SNAPSHOT : TW_TRACE_NONE).text);
}

struct tw_path tw_stored_path(const char *folder, const char *name) {
    return tw_path_of("%s/" TW_TRACES_FOLDER "/%s", folder, name);
}

static int cannot_store(const char *folder, int code, struct tw_error *error) {
    const bool is_full = code == -ENOSPC || code == -EDQUOT;
    return tw_error_set(
        error, code, "cannot store a trace in %s: %s; %s",
        tw_printable(tw_span_of_text(folder)).text, strerror(-code),
        is_full ? "free some space"
                : tw_remedy(code, "set " TW_STATE_VARIABLE " to a folder that you can write"));
}

static int make_subfolder(const char *folder, const char *name) {
    const int rc = tw_make_folder(folder);
    return rc < 0 ? rc : tw_make_folder(tw_path_of("%s/%s", folder, name).text);
}

int tw_file_open_unfinished(const char *folder, const struct tw_trace_label *label,
                            struct tw_error *error) {
    const int rc = make_subfolder(folder, TW_UNFINISHED_FOLDER);
    if (rc < 0)
        return cannot_store(folder, rc, error);
    const int fd = open(tw_unfinished_path(folder, label).text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return cannot_store(folder, -errno, error);
    flock(fd, LOCK_SH | LOCK_NB);
    return fd;
}

/* Finds the stored file that has this number in the label's series, whatever its kind. */
static bool find_stored(const char *folder, struct tw_trace_file *file) {
    const bool is_snapshot = file->label.kind == TW_TRACE_SNAPSHOT;
    for (enum tw_trace_kind kind = TW_TRACE_FINAL; kind <= TW_TRACE_SNAPSHOT; kind++) {
        file->name = name_of(&file->label, kind);
        if ((kind == TW_TRACE_SNAPSHOT) == is_snapshot &&
            access(tw_stored_path(folder, file->name.text).text, F_OK) == 0) {
            file->label.kind = kind;
            return true;
        }
    }
    return false;
}

static int sync_path(const char *path) {
    TW_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && fsync(fd) == 0 ? 0 : -errno;
}

bool tw_file_is_stored(const char *folder, const struct tw_trace_label *label) {
    return find_stored(folder, &(struct tw_trace_file){.label = *label});
}

int tw_file_finish(const char *folder, struct tw_trace_file *file, struct tw_error *error) {
    const struct tw_path unfinished = tw_unfinished_path(folder, &file->label);
    int rc = sync_path(unfinished.text);
    while (find_stored(folder, file)) {
        if (rc == -ENOENT || file->label.kind != TW_TRACE_SNAPSHOT) {
            unlink(unfinished.text); /* written again by a daemon that died before it knew */
            return 0;
        }
        file->label.number++; /* an earlier daemon took this one */
    }
    file->name = name_of(&file->label, file->label.kind);
    if (rc == 0)
        rc = make_subfolder(folder, TW_TRACES_FOLDER);
    if (rc == 0 && rename(unfinished.text, tw_stored_path(folder, file->name.text).text) < 0)
        rc = -errno;
    if (rc == 0)
        rc = sync_path(tw_stored_path(folder, "").text);
    return rc < 0 ? cannot_store(folder, rc, error) : 0;
}

uint64_t tw_modified_ns(const struct stat *status) {
    return (uint64_t)status->st_mtim.tv_sec * TW_NS_PER_S + (uint64_t)status->st_mtim.tv_nsec;
}

struct tw_checksum tw_checksum_of(struct sha256_ctx *hash) {
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct tw_checksum checksum = {0};
    sha256_digest(hash, sizeof digest, digest);
    base16_encode_update(checksum.text, sizeof digest, digest);
    return checksum;
}

int tw_file_measure(const char *folder, struct tw_trace_file *file, const atomic_bool *gives_up,
                    struct tw_error *error) {
    TW_AUTO_CLOSE int fd =
        open(tw_stored_path(folder, file->name.text).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return cannot_store(folder, -errno, error);
    struct sha256_ctx hash;
    sha256_init(&hash);
    uint8_t block[64 * TW_KIB];
    file->bytes = 0;
    for (ssize_t got; (got = read(fd, block, sizeof block)) != 0; file->bytes += (size_t)got) {
        if (got < 0 || (gives_up && *gives_up))
            return cannot_store(folder, got < 0 ? -errno : -ECANCELED, error);
        sha256_update(&hash, (size_t)got, block);
    }
    file->sha256 = tw_checksum_of(&hash);
    file->created_ns = tw_modified_ns(&status);
    return 0;
}
