/* Splits the input into records, and holds at most one. */
#include "producer/probes/resolve/filter.h"

#include "common/wire/trace_fields.h"
#include "common/wire/varint.h"
#include "producer/probes/resolve/notices.h"
#include "producer/probes/resolve/resolver.h"

enum {
    STEP_BYTES = 256 * TW_KIB,
    MAX_HELD_BYTES = 8 * TW_MIB, /* a larger packet is not the agent's, and goes by unread */
};

struct filter {
    struct tw_resolver *resolver;
    struct tw_bytes pending, output;
    uint64_t n_to_copy; /* before the next record */
};

static void filter_deinit(struct filter *filter) {
    tw_resolver_free(filter->resolver);
    tw_bytes_deinit(&filter->pending);
    tw_bytes_deinit(&filter->output);
}

/* Returns how much of the input it has used, which is 0 if it needs more. */
static size_t take_next(struct filter *filter, const uint8_t *at, const uint8_t *end) {
    if (filter->n_to_copy == 0) {
        uint64_t size = 0;
        const uint8_t *packet = tw_varint_read(at + 1, end, &size);
        if (*at != TW_TAG(TW_TRACE_PACKET, TW_WIRE_BYTES) || size > TW_PADDED_MAX ||
            (!packet && end - at > TW_VARINT_MAX_BYTES)) {
            tw_resolve_warn("the input is damaged, compressed or not a trace, so the rest of it is "
                            "copied unresolved; if it is compressed, pipe it through gunzip first");
            filter->n_to_copy = UINT64_MAX;
        } else if (!packet || (size <= MAX_HELD_BYTES && size > (uint64_t)(end - packet))) {
            return 0;
        } else {
            const size_t record_bytes = (size_t)(packet - at) + size;
            if (size <= MAX_HELD_BYTES &&
                tw_resolver_take(filter->resolver, tw_span_of(packet, size)))
                return record_bytes;
            filter->n_to_copy = record_bytes;
        }
    }
    const size_t n_copied = TW_MIN(filter->n_to_copy, (uint64_t)(end - at));
    tw_bytes_append(&filter->output, at, n_copied);
    filter->n_to_copy -= n_copied;
    return n_copied;
}

static int drain(struct tw_bytes *bytes, FILE *output, struct tw_error *error) {
    if (bytes->failed)
        return tw_error_no_memory(error);
    if (fwrite(tw_bytes_span(bytes).data, 1, bytes->size, output) < bytes->size ||
        fflush(output) != 0)
        return tw_error_set(error, -errno, "cannot write the trace: %s", strerror(errno));
    tw_bytes_clear(bytes);
    return 0;
}

static int take_pending(struct filter *filter, FILE *output, struct tw_error *error) {
    const uint8_t *at = filter->pending.data, *const end = at + filter->pending.size;
    int rc = 0;
    for (size_t n_used; rc == 0 && at < end && (n_used = take_next(filter, at, end)) > 0;
         at += n_used)
        if (filter->output.size > STEP_BYTES)
            rc = drain(&filter->output, output, error);
    if (at > filter->pending.data)
        tw_bytes_remove_front(&filter->pending, (size_t)(at - filter->pending.data));
    return rc < 0 ? rc : drain(&filter->output, output, error);
}

int tw_resolve_stream(int input, FILE *output, struct tw_text_list debug_folders,
                      struct tw_error *error) {
    TW_AUTO(filter_deinit) struct filter filter = {0};
    filter.resolver = tw_resolver_new(debug_folders, &filter.output);
    for (;;) {
        uint8_t *room = tw_bytes_reserve(&filter.pending, STEP_BYTES);
        if (!room || !filter.resolver)
            return tw_error_no_memory(error);
        const ssize_t n_read = TEMP_FAILURE_RETRY(read(input, room, STEP_BYTES));
        if (n_read < 0)
            return tw_error_set(error, -errno, "cannot read the trace: %s", strerror(errno));
        if (n_read == 0)
            break;
        filter.pending.size += (size_t)n_read;
        const int rc = take_pending(&filter, output, error);
        if (rc < 0)
            return rc;
    }
    tw_resolver_print_notices(filter.resolver);
    return drain(&filter.pending, output, error);
}
