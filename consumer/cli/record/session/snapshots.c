#include "consumer/cli/record/session/snapshots.h"

#include <stdio.h>

#include "common/text/units.h"
#include "common/wire/writer.h"
#include "consumer/cli/support/message.h"
#include "proto/perfetto/consumer_port.pb.h"
#include "proto/tracewire/ports.pb.h"

static int open_file(struct tw_snapshots *snapshots, unsigned index, struct tw_error *error) {
    char path[sizeof snapshots->stem + 16];
    snprintf(path, sizeof path, "%s.%u", snapshots->stem, index);
    return (snapshots->keeps_files ? tw_output_open_new : tw_output_open)(&snapshots->output, path,
                                                                          error);
}

int tw_snapshots_init(struct tw_snapshots *snapshots, const char *stem, bool keeps_files,
                      struct tw_error *error) {
    snprintf(snapshots->stem, sizeof snapshots->stem, "%s", stem);
    snapshots->keeps_files = keeps_files;
    const int rc = open_file(snapshots, 0, error);
    tw_output_deinit(&snapshots->output);
    return rc;
}

void tw_snapshots_deinit(struct tw_snapshots *snapshots) {
    tw_consumer_drop(&snapshots->consumer);
    if (snapshots->stem[0])
        tw_output_deinit(&snapshots->output);
    tw_bytes_deinit(&snapshots->waiting);
}

void tw_snapshots_note_events(struct tw_snapshots *snapshots, struct tw_span events) {
    const struct tw_wire_field hit =
        tw_wire_find(events, perfetto_ObservableEvents_clone_trigger_hit_tag);
    if (!hit.number || !snapshots->stem[0])
        return;
    tw_wire_put_bytes(&snapshots->waiting, hit.number, hit.bytes);
    if (snapshots->waiting.failed) {
        tw_fail("out of memory for the snapshots that were waiting");
        snapshots->n_failed++;
        tw_bytes_clear(&snapshots->waiting);
    }
}

static int write_piece(void *user, const void *data, size_t size) {
    struct tw_snapshots *snapshots = user;
    const int rc = tw_output_sink(&snapshots->output, data, size);
    return rc < 0 ? tw_output_explain(&snapshots->output, rc, &snapshots->error) : 0;
}

/* The first failure is the cause. */
static void on_step(void *user, const struct tw_consumer_result *result) {
    struct tw_snapshots *snapshots = user;
    if (result->code < 0 && snapshots->error.code == 0)
        tw_error_set(&snapshots->error, result->code, "%s", result->message);
}

static void on_freed(void *user, const struct tw_consumer_result *result) {
    (void)result;
    struct tw_snapshots *snapshots = user;
    snapshots->is_over = true;
}

static void on_read(void *user, const struct tw_consumer_result *result) {
    struct tw_snapshots *snapshots = user;
    on_step(snapshots, result);
    snapshots->is_over = result->code < 0 || !snapshots->key ||
                         tw_consumer_free_session(snapshots->consumer, on_freed, snapshots) < 0;
}

static void check_begun(struct tw_snapshots *snapshots, int rc) {
    snapshots->is_over = rc < 0;
    if (rc < 0)
        tw_error_no_memory(&snapshots->error);
}

static void read_clone(struct tw_snapshots *snapshots) {
    check_begun(snapshots,
                tw_consumer_read(snapshots->consumer, 0, write_piece, on_read, snapshots));
}

static void on_held(void *user, const struct tw_consumer_result *result) {
    struct tw_snapshots *snapshots = user;
    snapshots->key = tw_wire_find(tw_result_span(result), tracewire_ResumeResponse_key_tag).value;
    read_clone(snapshots);
}

static void on_cloned(void *user, const struct tw_consumer_result *result) {
    struct tw_snapshots *snapshots = user;
    const uint32_t grace_ms = tw_outage_grace_ms(snapshots->patience_ms);
    if (result->code < 0)
        on_read(snapshots, result);
    else if (grace_ms > 0)
        check_begun(snapshots,
                    tw_consumer_hold_session(snapshots->consumer, grace_ms, on_held, snapshots));
    else
        read_clone(snapshots);
}

static int begin(struct tw_snapshots *snapshots, struct tw_span events) {
    struct tw_error *error = &snapshots->error;
    error->code = 0;
    snapshots->key = 0;
    snapshots->is_over = false;
    if (open_file(snapshots, snapshots->n_begun++, error) < 0 ||
        tw_service_open(&snapshots->consumer, (struct tw_consumer_options){0}, error) < 0)
        return error->code;
    const struct tw_consumer_clone_options options = {
        .size = sizeof options, .events = events.data, .events_size = events.size};
    if (tw_consumer_clone(snapshots->consumer, &options, on_cloned, snapshots) < 0)
        return tw_error_no_memory(error);
    return 0;
}

static void finish(struct tw_snapshots *snapshots) {
    tw_consumer_drop(&snapshots->consumer);
    if (snapshots->key && snapshots->output.write_code != 0)
        tw_outage_abandon(snapshots->key);
    if (snapshots->error.code == 0 &&
        tw_output_commit(&snapshots->output, &snapshots->error) == 0) {
        tw_say("Wrote %s: %s, on the trigger '%s'.", snapshots->output.name.text,
               tw_format_size(snapshots->output.size).text, snapshots->trigger.text);
    } else {
        snapshots->n_failed++;
        tw_fail("the snapshot for the trigger '%s' is lost: %s", snapshots->trigger.text,
                snapshots->error.text);
    }
    tw_output_deinit(&snapshots->output);
}

static void begin_next(struct tw_snapshots *snapshots) {
    struct tw_wire_reader reader = tw_wire_reader_of(tw_bytes_span(&snapshots->waiting));
    struct tw_wire_field hit = {0};
    tw_wire_next(&reader, &hit);
    const size_t size = (size_t)(reader.at - snapshots->waiting.data);
    snapshots->trigger =
        tw_printable(tw_wire_find(hit.bytes, perfetto_CloneTriggerHit_trigger_name_tag).bytes);
    if (begin(snapshots, tw_span_of(snapshots->waiting.data, size)) < 0)
        finish(snapshots);
    tw_bytes_remove_front(&snapshots->waiting, size);
}

/* The recording's own link is probably down too, so it can wait. */
static void resume(struct tw_snapshots *snapshots) {
    const struct tw_outage outage = {.key = snapshots->key,
                                     .patience_ms = snapshots->patience_ms,
                                     .history = &snapshots->outages,
                                     .signal_fd = -1,
                                     .output = &snapshots->output,
                                     .reads_buffers = true};
    if (tw_outage_sit_out(&outage, &snapshots->consumer, &snapshots->error) < 0)
        return;
    snapshots->error.code = 0;
    read_clone(snapshots);
}

void tw_snapshots_advance(struct tw_snapshots *snapshots) {
    if (snapshots->consumer) {
        tw_consumer_dispatch(snapshots->consumer, 0);
        if (snapshots->is_over && snapshots->key &&
            tw_outage_may_pass(snapshots->error.code, snapshots->patience_ms))
            resume(snapshots);
        if (snapshots->is_over)
            finish(snapshots);
    }
    while (!snapshots->consumer && snapshots->waiting.size > 0)
        begin_next(snapshots);
}

int tw_snapshots_fd(const struct tw_snapshots *snapshots) {
    return snapshots->consumer ? tw_consumer_fd(snapshots->consumer) : -1;
}
