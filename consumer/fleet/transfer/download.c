/* A host sends chunks in order, so each one's first sound copy follows its predecessor's in the
 * stream, and nothing has to be kept for later. */
#include "consumer/fleet/transfer/download.h"

#include <inttypes.h>

#include "common/system/write.h"
#include "consumer/fleet/transfer/chunk.h"

struct download {
    const tracewire_FleetManifest *manifest;
    int fd;
    struct tw_chunk_codec codec;
    uint64_t written_bytes;
    uint32_t n_chunks, checksum;
    bool is_corrupt; /* a damaged copy of the next chunk has been seen */
};

static void download_deinit(struct download *download) {
    tw_chunk_codec_deinit(&download->codec);
}

static int write_out(int fd, struct tw_span data, struct tw_error *error) {
    const int rc = tw_write_all(fd, data.data, data.size);
    if (rc < 0)
        return tw_error_set(error, -EREMOTEIO,
                            "cannot write the trace: %s; make room, or choose another place",
                            strerror(-rc));
    return 0;
}

static int take_chunk(struct download *download, const struct tw_bus_record *record,
                      struct tw_error *error) {
    tracewire_FleetChunk chunk = {0};
    struct tw_error cause;
    int rc = tw_bus_decode(record, TW_MESSAGE(tracewire_FleetChunk, &chunk), &cause);
    if (rc == -EPROTONOSUPPORT)
        return tw_error_set(error, rc, "%s", cause.text);
    if (rc == 0 &&
        (chunk.upload != download->manifest->upload || chunk.offset != download->written_bytes))
        return 0;
    struct tw_span data = {0};
    if (rc == 0)
        rc = tw_chunk_unpack(&download->codec, &chunk, &data);
    if (rc == -ENOMEM)
        return tw_error_no_memory(error);
    download->is_corrupt = rc < 0;
    if (download->is_corrupt)
        return 0; /* a repeat may be sound */
    download->written_bytes += data.size;
    download->n_chunks++;
    download->checksum = tw_chunk_chain(download->checksum, chunk.checksum);
    return write_out(download->fd, data, error);
}

#define REMEDY "the host's catalog may still have the trace, so try tracewire sessions there"

int tw_download_trace(struct tw_bus *bus, const char *host, const char *capture,
                      const tracewire_FleetManifest *manifest, int fd, struct tw_error *error) {
    TW_AUTO(download_deinit) struct download download = {.manifest = manifest, .fd = fd};
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    const struct tw_bus_address address = tw_bus_address_of(TW_TOPIC_CHUNK, host, capture);
    uint64_t cursor = TW_MAX(manifest->first_sequence, 1) - 1;
    while (download.written_bytes < manifest->trace_bytes) {
        int rc = tw_bus_read_next(bus, address, &cursor, &record, error);
        if (rc == 0)
            return tw_error_set(error, -EBADMSG, "chunk %" PRIu32 " of %" PRIu32 " is %s; " REMEDY,
                                download.n_chunks + 1, manifest->n_chunks,
                                download.is_corrupt ? "corrupt" : "missing from the stream");
        if (rc > 0)
            rc = take_chunk(&download, &record, error);
        if (rc < 0)
            return rc;
    }
    if (download.written_bytes != manifest->trace_bytes || download.checksum != manifest->checksum)
        return tw_error_set(error, -EBADMSG,
                            "the trace is corrupt: its chunks do not match its manifest; " REMEDY);
    return 0;
}
