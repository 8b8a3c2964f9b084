#include "consumer/trace/packets/records.h"

#include <errno.h>
#include <fcntl.h>
#include <zstd.h>
#include <zstd_errors.h>
#define ZLIB_CONST
#include <zlib.h>

#include "common/base/bytes.h"
#include "common/text/text.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"

enum {
    STEP_BYTES = 256 * 1024,
    /* A container with less in it, as every usual one has, is checked whole before it is read. */
    HELD_BYTES = 4 << 20,
    ZLIB_OR_GZIP_WINDOW = MAX_WBITS + 32,
};

struct splitter {
    tw_packet_handler *handle;
    void *context;
    struct tw_trace_flaws *flaws;
    uint64_t n_good_packets, good_bytes;
    bool is_garbled;
    bool is_oversized; /* which is one way to be garbled */
};

/* Hands over the whole records at the front of `*input`, and leaves the rest in it. */
static int split(struct splitter *splitter, struct tw_span *input) {
    const uint8_t *at = input->data;
    const uint8_t *const end = at + input->size;
    while (at < end) {
        uint64_t size = 0;
        const uint8_t *packet = tw_varint_read(at + 1, end, &size);
        const bool has_tag = *at == TW_TAG(TW_TRACE_PACKET, TW_WIRE_BYTES);
        if (TW_UNLIKELY(!has_tag || !packet ||
                        size > TW_MIN((uint64_t)(end - packet), TW_PADDED_MAX))) {
            splitter->is_oversized = has_tag && size > TW_PADDED_MAX;
            splitter->is_garbled =
                !has_tag || splitter->is_oversized || (!packet && end - at > TW_VARINT_MAX_BYTES);
            break;
        }
        const int rc = splitter->handle(splitter->context, tw_span_of(packet, (size_t)size));
        if (TW_LIKELY(rc == 0))
            splitter->n_good_packets++;
        else if (rc == -EBADMSG)
            splitter->flaws->n_damaged_packets++;
        else
            return rc;
        at = packet + size;
    }
    *input = tw_span_of(at, (size_t)(end - at));
    return 0;
}

static int split_pending(struct splitter *splitter, struct tw_bytes *pending) {
    struct tw_span rest = tw_bytes_span(pending);
    const int rc = split(splitter, &rest);
    const size_t n_used = pending->size - rest.size;
    splitter->good_bytes += n_used;
    if (n_used > 0)
        tw_bytes_remove_front(pending, n_used);
    return rc;
}

/* ---- Containers ---- */

/* A few bytes can unpack to gigabytes, so a large container is read as it is unpacked. */
static int split_if_large(struct splitter *splitter, struct tw_bytes *pending) {
    const int rc = pending->size > HELD_BYTES ? split_pending(splitter, pending) : 0;
    return rc == 0 && splitter->is_garbled ? -EBADMSG : rc;
}

static void end_inflating(z_stream *stream) {
    inflateEnd(stream);
}

static int unpack_deflated(struct tw_span compressed, struct splitter *splitter,
                           struct tw_bytes *pending) {
    TW_AUTO(end_inflating)
    z_stream stream = {.next_in = compressed.data, .avail_in = (uInt)compressed.size};
    int status = inflateInit2(&stream, ZLIB_OR_GZIP_WINDOW);
    while (status == Z_OK) {
        const int rc = split_if_large(splitter, pending);
        if (rc < 0)
            return rc;
        stream.next_out = tw_bytes_reserve(pending, STEP_BYTES);
        stream.avail_out = STEP_BYTES;
        status = stream.next_out ? inflate(&stream, Z_NO_FLUSH) : Z_MEM_ERROR;
        pending->size += STEP_BYTES - stream.avail_out;
    }
    return status == Z_STREAM_END ? 0 : status == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
}

static void free_zstd(ZSTD_DCtx **decoder) {
    ZSTD_freeDCtx(*decoder);
}

enum unzstd_state {
    UNZSTD_HAS_MORE,  /* from the input that it has */
    UNZSTD_WHOLE,     /* that input ended with a frame */
    UNZSTD_MID_FRAME, /* or within one */
};

/* Appends a step. Returns an unzstd_state, -EBADMSG or -ENOMEM. */
static int unzstd_step(ZSTD_DCtx *decoder, ZSTD_inBuffer *input, struct tw_bytes *out) {
    ZSTD_outBuffer output = {tw_bytes_reserve(out, STEP_BYTES), STEP_BYTES, 0};
    if (!decoder || !output.dst)
        return -ENOMEM;
    const size_t wanted = ZSTD_decompressStream(decoder, &output, input);
    out->size += output.pos;
    if (ZSTD_isError(wanted))
        return ZSTD_getErrorCode(wanted) == ZSTD_error_memory_allocation ? -ENOMEM : -EBADMSG;
    if (input->pos < input->size || (wanted > 0 && output.pos == output.size))
        return UNZSTD_HAS_MORE;
    return wanted == 0 ? UNZSTD_WHOLE : UNZSTD_MID_FRAME;
}

static int unpack_zstd(struct tw_span compressed, struct splitter *splitter,
                       struct tw_bytes *pending) {
    TW_AUTO(free_zstd) ZSTD_DCtx *decoder = ZSTD_createDCtx();
    ZSTD_inBuffer input = {compressed.data, compressed.size, 0};
    int state;
    while ((state = unzstd_step(decoder, &input, pending)) == UNZSTD_HAS_MORE) {
        const int rc = split_if_large(splitter, pending);
        if (rc < 0)
            return rc;
    }
    return state == UNZSTD_MID_FRAME ? -EBADMSG : TW_MIN(state, 0);
}

int tw_records_unpack(uint32_t field, struct tw_span compressed, tw_packet_handler *handle,
                      void *context, struct tw_trace_flaws *flaws) {
    TW_AUTO_BYTES struct tw_bytes pending = {0};
    struct splitter splitter = {.handle = handle, .context = context, .flaws = flaws};
    int rc = field == TW_PACKET_ZSTD_PACKETS ? unpack_zstd(compressed, &splitter, &pending)
                                             : unpack_deflated(compressed, &splitter, &pending);
    if (rc == 0)
        rc = split_pending(&splitter, &pending);
    return rc == 0 && pending.size > 0 ? -EBADMSG : rc;
}

/* ---- Files ---- */

static void close_file(gzFile *file) {
    if (*file)
        gzclose(*file);
}

/* zlib passes a file that is not gzip straight through. */
static int open_file(int fd, gzFile *file) {
    TW_AUTO_CLOSE int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return -errno;
    *file = gzdopen(copy, "rb");
    if (!*file)
        return -ENOMEM;
    tw_take_fd(&copy);
    return 0;
}

/* Appends a step of the file. Returns its size, 0 at the end or after an error, or -ENOMEM. */
static int read_step(gzFile file, struct tw_bytes *out) {
    uint8_t *room = tw_bytes_reserve(out, STEP_BYTES);
    if (!room)
        return -ENOMEM;
    const int n_read = gzread(file, room, STEP_BYTES);
    out->size += (size_t)TW_MAX(n_read, 0);
    return TW_MAX(n_read, 0);
}

/* `pending` comes with the file's first step. */
static int split_plain(gzFile file, struct splitter *splitter, struct tw_bytes *pending) {
    int rc = split_pending(splitter, pending);
    while (rc == 0 && !splitter->is_garbled && (rc = read_step(file, pending)) > 0)
        rc = split_pending(splitter, pending);
    return rc;
}

/* Likewise. */
static int split_zstd(gzFile file, struct splitter *splitter, struct tw_bytes *pending) {
    TW_AUTO(free_zstd) ZSTD_DCtx *decoder = ZSTD_createDCtx();
    TW_AUTO_BYTES struct tw_bytes compressed = *pending;
    *pending = (struct tw_bytes){0};
    ZSTD_inBuffer input = {compressed.data, compressed.size, 0};
    while (!splitter->is_garbled) {
        const int state = unzstd_step(decoder, &input, pending);
        int rc = state == -ENOMEM ? state : split_pending(splitter, pending);
        if (rc < 0)
            return rc;
        splitter->is_garbled |= state == -EBADMSG;
        if (splitter->is_garbled || state == UNZSTD_HAS_MORE)
            continue;
        tw_bytes_clear(&compressed);
        if ((rc = read_step(file, &compressed)) <= 0) {
            splitter->flaws->is_truncated = state == UNZSTD_MID_FRAME;
            return rc;
        }
        input = (ZSTD_inBuffer){compressed.data, compressed.size, 0};
    }
    return 0;
}

/* Leaves in `pending` whatever follows the last whole record. */
static int split_file(gzFile file, struct splitter *splitter, struct tw_bytes *pending) {
    static const uint8_t zstd_magic[] = {0x28, 0xb5, 0x2f, 0xfd};
    int rc = read_step(file, pending);
    if (rc >= (int)sizeof zstd_magic && memcmp(pending->data, zstd_magic, sizeof zstd_magic) == 0)
        rc = split_zstd(file, splitter, pending);
    else if (rc > 0)
        rc = split_plain(file, splitter, pending);
    if (rc < 0)
        return rc;
    int status;
    gzerror(file, &status);
    struct tw_trace_flaws *flaws = splitter->flaws;
    const bool ends_early = flaws->is_truncated || pending->size > 0 || status == Z_BUF_ERROR;
    flaws->good_bytes = splitter->good_bytes;
    flaws->is_oversized = splitter->is_oversized;
    flaws->is_garbled = splitter->is_garbled || status == Z_DATA_ERROR;
    flaws->is_truncated = !flaws->is_garbled && ends_early;
    return status == Z_ERRNO ? -errno : status == Z_MEM_ERROR ? -ENOMEM : 0;
}

static const char *why_no_trace(const struct tw_trace_flaws *flaws, struct tw_span unread) {
    const uint8_t first = flaws->good_bytes == 0 && unread.size > 0 ? unread.data[0] : 0;
    if (first == '{' || first == '[')
        return "looks like JSON, not a Perfetto trace; open it at ui.perfetto.dev instead";
    if (flaws->good_bytes == 0 && flaws->is_truncated)
        return "is not a Perfetto trace, or is cut short inside its first packet; record it again";
    if (flaws->good_bytes == 0 && !flaws->is_garbled)
        return "is empty; record a trace with `tracewire record -o FILE`";
    return "is not a Perfetto trace; give a file that `tracewire record` or Perfetto wrote";
}

int tw_records_read(int fd, const char *name, tw_packet_handler *handle, void *context,
                    struct tw_trace_flaws *flaws, struct tw_error *error) {
    TW_AUTO(close_file) gzFile file = NULL;
    TW_AUTO_BYTES struct tw_bytes pending = {0};
    struct splitter splitter = {.handle = handle, .context = context, .flaws = flaws};
    const struct tw_printable shown = tw_printable(tw_span_of_text(name));
    int rc = open_file(fd, &file);
    if (rc == 0)
        rc = split_file(file, &splitter, &pending);
    if (rc < 0)
        return tw_error_set(error, rc, "cannot read %s: %s; %s", shown.text, strerror(-rc),
                            tw_remedy(rc, "check that it is a readable file"));
    /* Other files, a binary config for one, can begin with what passes for a packet. */
    if (splitter.n_good_packets <= (flaws->is_garbled ? 1 : 0))
        return tw_error_set(error, -EBADMSG, "%s %s", shown.text,
                            why_no_trace(flaws, tw_bytes_span(&pending)));
    return 0;
}

struct unpacker {
    tw_packet_handler *handle;
    void *context;
    struct tw_trace_flaws *flaws;
    bool is_in_container;
};

static int unpack(void *context, struct tw_span packet) {
    struct unpacker *unpacker = context;
    struct tw_wire_reader fields = tw_wire_reader_of(packet);
    for (struct tw_wire_field field; tw_wire_next(&fields, &field);) {
        if (field.number != TW_PACKET_DEFLATED_PACKETS && field.number != TW_PACKET_ZSTD_PACKETS)
            continue;
        if (unpacker->is_in_container)
            return -EBADMSG;
        unpacker->is_in_container = true;
        const int rc =
            tw_records_unpack(field.number, field.bytes, unpack, unpacker, unpacker->flaws);
        unpacker->is_in_container = false;
        return rc;
    }
    return unpacker->handle(unpacker->context, packet);
}

int tw_records_read_unpacked(int fd, const char *name, tw_packet_handler *handle, void *context,
                             struct tw_trace_flaws *flaws, struct tw_error *error) {
    struct unpacker unpacker = {.handle = handle, .context = context, .flaws = flaws};
    return tw_records_read(fd, name, unpack, &unpacker, flaws, error);
}
