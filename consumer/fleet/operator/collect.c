#include "consumer/fleet/operator/collect.h"

#include "common/system/write.h"
#include "common/text/units.h"
#include "consumer/fleet/transfer/download.h"

enum {
    MAX_MEASUREMENTS = 16
};

struct measurements {
    struct tw_clock_measurement list[MAX_MEASUREMENTS];
    char references[MAX_MEASUREMENTS][TW_REFERENCE_NAME_BYTES];
    size_t count;
};

static void copy_measurements(struct measurements *out, const tracewire_FleetManifest *manifest) {
    out->count = TW_MIN(manifest->clocks_count, (size_t)MAX_MEASUREMENTS);
    for (size_t i = 0; i < out->count; i++) {
        const tracewire_FleetClock *clock = &manifest->clocks[i];
        snprintf(out->references[i], sizeof out->references[i], "%.*s",
                 TW_SPAN_FORMAT(clock->server));
        /* A server that is in no cluster gives no name. */
        out->list[i] = (struct tw_clock_measurement){
            .offset_ns = (int64_t)(clock->fleet_ns - clock->boot_ns),
            .error_ns = clock->error_ns,
            .reference = out->references[i][0] ? out->references[i] : "the NATS server",
        };
    }
}

static int download(const struct tw_collector *collector, const struct tw_part *part, int fd,
                    struct measurements *measurements, struct tw_error *error) {
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    tracewire_FleetManifest manifest = {0};
    int rc = tw_bus_read_last(
        collector->bus, tw_bus_address_of(TW_TOPIC_MANIFEST, part->host.text, collector->capture),
        &record, error);
    if (rc == 0)
        return tw_error_set(error, -EBADMSG, "its manifest has expired or was overwritten");
    if (rc < 0 || tw_bus_decode(&record, TW_MESSAGE(tracewire_FleetManifest, &manifest), error) < 0)
        return error->code;
    copy_measurements(measurements, &manifest);
    if (manifest.trace_bytes > collector->max_host_bytes)
        rc = tw_error_set(error, -EFBIG, "its trace has %s; raise --max-host-size to fetch it",
                          tw_format_size(manifest.trace_bytes).text);
    else
        rc = tw_download_trace(collector->bus, part->host.text, collector->capture, &manifest, fd,
                               error);
    tw_message_release(TW_MESSAGE(tracewire_FleetManifest, &manifest));
    return rc;
}

/* A full disk counts as the host's own failure, since a smaller trace may still fit. */
static int blame(struct tw_part *part, const struct tw_error *error) {
    if (error->code != -EBADMSG && error->code != -EPROTONOSUPPORT && error->code != -EFBIG &&
        error->code != -EREMOTEIO)
        return error->code;
    tw_part_set(part, TW_PART_FAILED, tw_span_of_text(error->text));
    return 0;
}

int tw_collect_to_file(const struct tw_collector *collector, struct tw_part *part, int fd,
                       struct tw_error *error) {
    struct measurements measurements = {0};
    if (download(collector, part, fd, &measurements, error) < 0)
        return blame(part, error);
    TW_AUTO_BYTES struct tw_bytes record = {0};
    tw_alignment_put_record(&record, part->host.text, measurements.list, measurements.count);
    if (record.failed)
        return tw_error_no_memory(error);
    if (tw_write_all(fd, record.data, record.size) == 0)
        return 0;
    tw_error_set(error, -EREMOTEIO, "cannot write its trace: %s", strerror(errno));
    return blame(part, error);
}

int tw_collect_to_merge(const struct tw_collector *collector, struct tw_part *part, int spool_fd,
                        struct tw_merge *merge, struct tw_error *error) {
    if (ftruncate(spool_fd, 0) < 0 || lseek(spool_fd, 0, SEEK_SET) < 0)
        return tw_error_set(error, -EIO, "cannot empty a temporary file: %s", strerror(errno));
    struct measurements measurements = {0};
    if (download(collector, part, spool_fd, &measurements, error) < 0)
        return blame(part, error);
    lseek(spool_fd, 0, SEEK_SET);

    const struct tw_merge_input input = {.fd = spool_fd,
                                         .label = part->host.text,
                                         .machine_name = part->host.text,
                                         .measurements = measurements.list,
                                         .n_measurements = measurements.count};
    struct tw_trace_flaws flaws = {0};
    size_t n_before, n_after;
    tw_merge_borrow_machines(merge, &n_before);
    const int rc = tw_merge_add(merge, &input, &flaws, error);
    if (rc < 0)
        return rc == -EBADMSG ? blame(part, error) : (error->code = -EPIPE);
    const struct tw_merged_machine *machines = tw_merge_borrow_machines(merge, &n_after);
    if (n_after > n_before) {
        part->has_error_bound = machines[n_before].alignment.basis == TW_ALIGNED_MEASURED;
        part->error_ns = machines[n_before].alignment.error_ns;
    }
    if (flaws.is_truncated || flaws.is_garbled || flaws.n_damaged_packets > 0)
        tw_part_set(part, TW_PART_DELIVERED,
                    tw_span_of_text("its trace is damaged; what could be read of it was merged"));
    return 0;
}
