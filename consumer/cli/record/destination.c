#include "consumer/cli/record/destination.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/text/units.h"
#include "common/wire/reader.h"
#include "consumer/cli/support/message.h"

static int prepare_snapshots(struct tw_recording *recording, const char *stem, bool keeps_files) {
    if (recording->has_command)
        return tw_error_set(&recording->error, -EINVAL,
                            "snapshot triggers need a daemon; start tracewired and run the command "
                            "apart, or use STOP_TRACING");
    if (tw_output_is_stdout(stem))
        return tw_error_set(&recording->error, -EINVAL,
                            "each snapshot is a file of its own; give -o a name for them");
    snprintf(recording->output.name.text, sizeof recording->output.name.text, "%.200s.0, .1, ...",
             tw_shown(stem).text);
    return tw_snapshots_init(&recording->snapshots, stem, keeps_files, &recording->error);
}

int tw_destination_open(struct tw_recording *recording, const struct tw_record_request *request) {
    const struct tw_span own_path = recording->config.own_path;
    if (own_path.size > 0) {
        recording->output.name = tw_printable(own_path);
        recording->output.is_direct = true;
        if (request->output_path)
            return tw_error_set(&recording->error, -EINVAL,
                                "both -o and the config's output_path name a file; drop one");
        return 0;
    }
    char name[NAME_MAX];
    tw_output_choose_name(name, sizeof name,
                          request->config.default_name ? request->config.default_name : "trace");
    const char *path = request->output_path ? request->output_path : name;
    if (recording->config.triggers == TW_CONFIG_SNAPSHOT_TRIGGERS)
        return prepare_snapshots(recording, path, request->keeps_files);
    const int rc = (request->keeps_files ? tw_output_open_new : tw_output_open)(
        &recording->output, path, &recording->error);
    if (request->prints_profile && recording->output.is_direct) /* it cannot be read back */
        recording->copy_fd = memfd_create("trace", MFD_CLOEXEC);
    if (rc < 0 || !recording->config.service_writes || request->command ||
        tw_recording_has_agent(recording))
        return rc;
    return tw_output_make_reachable(&recording->output,
                                    &recording->error); /* for the next daemon */
}

uint64_t tw_destination_size(const struct tw_recording *recording) {
    const struct tw_output *output = &recording->output;
    struct stat status;
    if (output->fd >= 0 &&
        tw_recording_has_agent(recording)) /* we wrote it, whoever fed the resolver */
        return output->size;
    if (recording->config.service_writes && recording->summary.stats.summary.file_bytes > 0)
        return recording->summary.stats.summary.file_bytes;
    if (recording->config.service_writes &&
        (output->fd >= 0 ? fstat(output->fd, &status) : stat(output->name.text, &status)) == 0)
        return (uint64_t)status.st_size;
    return recording->output.size;
}

/* Cuts a torn last packet off, so that any reader takes the file. Returns the size that is left. */
static uint64_t keep_whole_packets(int fd, uint64_t size) {
    void *trace = mmap(NULL, (size_t)size, PROT_READ, MAP_SHARED, fd, 0);
    if (trace == MAP_FAILED)
        return size;
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(trace, (size_t)size));
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        continue;
    const off_t whole_size = reader.at - (const uint8_t *)trace;
    munmap(trace, (size_t)size);
    return ftruncate(fd, whole_size) == 0 ? (uint64_t)whole_size : size;
}

int tw_destination_salvage(struct tw_recording *recording) {
    struct tw_output *output = &recording->output;
    tw_fail("%s", recording->error.text);
    if (output->is_direct)
        return tw_fail("the trace in %s is incomplete", output->name.text);
    const uint64_t size = keep_whole_packets(output->fd, tw_destination_size(recording));
    if (size == 0)
        return tw_fail("no data had arrived, so %s was not written", output->name.text);
    char path[PATH_MAX];
    if (tw_output_set_aside(output, path, &recording->error) < 0)
        return tw_fail("%s", recording->error.text);
    return tw_fail("what had arrived (%s) is kept in %s", tw_format_size(size).text,
                   tw_shown(path).text);
}
