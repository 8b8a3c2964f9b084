#include "consumer/cli/record/session/parts.h"

#include "consumer/cli/daemon/lookup.h"
#include "consumer/cli/record/session/loop.h"

static void on_parts_found(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    tw_recording_on_done(recording, result);
    struct tw_wire_reader reader = tw_wire_reader_of(tw_result_span(result));
    tracewire_CatalogSession entry;
    if (tw_lookup_next(&reader, &entry))
        recording->parts = (tracewire_CatalogSession){
            .id = entry.id, .trace_bytes = entry.trace_bytes, .removed_parts = entry.removed_parts};
    else
        tw_recording_fail(recording, TW_RECORDING_CUT_SHORT,
                          "the catalog does not list the session's parts; see the service's log");
}

static int read_parts(struct tw_recording *recording) {
    const int64_t id = recording->parts.id;
    if (!tw_service_is_remote())
        return tw_consumer_read_stored_trace(recording->consumer, id, 0, tw_recording_write_trace,
                                             tw_recording_on_done, recording);
    if (!recording->download && tw_consumer_download_new(&recording->download, id, 0) < 0)
        return -ENOMEM;
    return tw_consumer_continue_download(recording->consumer, recording->download,
                                         tw_recording_write_trace, tw_recording_on_done, recording);
}

bool tw_recording_collect_parts(struct tw_recording *recording) {
    const struct tw_consumer_list_options ours = {
        .size = sizeof ours, .limit = 1, .key = recording->key};
    tw_recording_track(
        recording, &recording->n_pending,
        tw_consumer_list_sessions(recording->consumer, &ours, on_parts_found, recording));
    if (!tw_recording_finish_operations(recording))
        return false;
    if (recording->outcome == TW_RECORDING_WHOLE && recording->wants_parts)
        tw_recording_track(recording, &recording->n_pending, read_parts(recording));
    return tw_recording_finish_operations(recording);
}
