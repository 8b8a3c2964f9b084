#include "service/catalog/download.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/text/text.h"
#include "common/wire/writer.h"
#include "proto/tracewire/catalog.pb.h"

enum {
    BLOCK_BYTES = 120 * 1024,
    BLOCKS_AT_ONCE = 8
};

void tw_download_deinit(struct tw_download *download) {
    tw_bytes_deinit(&download->files);
    tw_close_slot(&download->fd);
}

bool tw_download_is_done(const struct tw_download *download) {
    return download->n_done == download->files.size / sizeof(struct tw_trace_file);
}

int tw_download_resume(struct tw_download *download, struct tw_span sha256, uint64_t offset,
                       struct tw_error *error) {
    const struct tw_trace_file *files = (const void *)download->files.data;
    if (sha256.size == 0)
        return 0;
    download->skipped_bytes = offset;
    for (; !tw_download_is_done(download); download->n_done++)
        if (tw_span_is(sha256, files[download->n_done].sha256.text) &&
            offset <= files[download->n_done].bytes)
            return 0;
    return tw_error_set(error, -ESTALE,
                        "the trace was removed, or a newer one took its place, while the link was "
                        "down; get it again, by its number if it is a snapshot");
}

static int cannot_read(const struct tw_path *path, struct tw_error *error) {
    const int code = -errno;
    return tw_error_set(error, code, "cannot read the stored trace %s: %s; %s",
                        tw_printable(tw_span_of_text(path->text)).text, strerror(-code),
                        code == -ENOENT
                            ? "it has been removed, by hand or to make room"
                            : tw_remedy(code, "check the file's permissions and its disk"));
}

static int has_changed(const struct tw_path *path, struct tw_error *error) {
    return tw_error_set(error, -EBADMSG,
                        "the stored trace %s no longer matches its checksum; it was changed or "
                        "damaged, so restore it, or copy the file to see what is left",
                        tw_printable(tw_span_of_text(path->text)).text);
}

int tw_download_next(struct tw_download *download, const char *folder, struct tw_bytes *out,
                     struct tw_error *error) {
    const struct tw_trace_file *files = (const void *)download->files.data;
    const struct tw_trace_file *file = &files[download->n_done];
    const struct tw_path path = tw_stored_path(folder, file->name.text);
    if (download->fd < 0) {
        struct stat status;
        download->fd = open(path.text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (download->fd < 0 || fstat(download->fd, &status) < 0 ||
            lseek(download->fd, (off_t)download->skipped_bytes, SEEK_SET) < 0)
            return cannot_read(&path, error);
        if ((uint64_t)status.st_size != file->bytes)
            return has_changed(&path, error);
        sha256_init(&download->hash);
        tw_wire_put_bytes(out, tracewire_ReadStoredTraceResponse_sha256_tag,
                          tw_span_of_text(file->sha256.text));
    }
    const bool checks = !download->caller_checks && download->skipped_bytes == 0;
    uint8_t block[BLOCK_BYTES];
    ssize_t got = sizeof block;
    for (int i = 0; i < BLOCKS_AT_ONCE && got == sizeof block; i++) {
        if ((got = read(download->fd, block, sizeof block)) < 0)
            return cannot_read(&path, error);
        if (checks)
            sha256_update(&download->hash, (size_t)got, block);
        if (got > 0)
            tw_wire_put_bytes(out, tracewire_ReadStoredTraceResponse_data_tag,
                              tw_span_of(block, (size_t)got));
    }
    if (out->failed)
        return tw_error_no_memory(error);
    if (got > 0)
        return 0;
    tw_close_slot(&download->fd);
    download->n_done++;
    const bool is_intact =
        !checks || strcmp(tw_checksum_of(&download->hash).text, file->sha256.text) == 0;
    download->skipped_bytes = 0;
    return is_intact ? 0 : has_changed(&path, error);
}
