/* tracewire record: what becomes of the file and the exit status. */
#include "consumer/cli/record/record.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/text/units.h"
#include "common/wire/reader.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/daemon/lookup.h"
#include "consumer/cli/daemon/triggers.h"
#include "consumer/cli/process/signals.h"
#include "consumer/cli/record/session/recording.h"
#include "consumer/cli/support/message.h"
#include "consumer/report/report.h"

enum {
    N_HOTTEST_FUNCTIONS = 15,
    MIN_JUDGED_CPU_MS = 200,
};

/* ---- The file ---- */

static bool has_agent(const struct tw_recording *recording) {
    return tw_config_has_source(tw_bytes_span(&recording->config.encoded),
                                tw_span_of_text(TW_AGENT_SOURCE));
}

static int prepare_snapshots(struct tw_recording *recording, const char *stem, bool keeps_files) {
    if (recording->has_command)
        return tw_error_set(&recording->error, -EINVAL,
                            "snapshot triggers need a daemon; start tracewired and run the command "
                            "apart, or use STOP_TRACING");
    if (tw_output_is_stdout(stem))
        return tw_error_set(&recording->error, -EINVAL,
                            "each snapshot is a file of its own; give -o a name for them");
    snprintf(recording->output.name.text, sizeof recording->output.name.text, "%.200s.0, .1, ...",
             tw_printable(tw_span_of_text(stem)).text);
    return tw_snapshots_init(&recording->snapshots, stem, keeps_files, &recording->error);
}

static int open_output(struct tw_recording *recording, const struct tw_record_request *request) {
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
    if (rc < 0 || !recording->config.service_writes || request->command || has_agent(recording))
        return rc;
    return tw_output_make_reachable(&recording->output,
                                    &recording->error); /* for the next daemon */
}

static uint64_t output_size(const struct tw_recording *recording) {
    const struct tw_output *output = &recording->output;
    struct stat status;
    if (output->fd >= 0 && has_agent(recording)) /* we wrote it, whoever fed the resolver */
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

static int salvage(struct tw_recording *recording) {
    struct tw_output *output = &recording->output;
    tw_fail("%s", recording->error.text);
    if (output->is_direct)
        return tw_fail("the trace in %s is incomplete", output->name.text);
    const uint64_t size = keep_whole_packets(output->fd, output_size(recording));
    if (size == 0)
        return tw_fail("no data had arrived, so %s was not written", output->name.text);
    char path[PATH_MAX];
    if (tw_output_set_aside(output, path, &recording->error) < 0)
        return tw_fail("%s", recording->error.text);
    return tw_fail("what had arrived (%s) is kept in %s", tw_format_size(size).text,
                   tw_printable(tw_span_of_text(path)).text);
}

/* ---- The catalog ---- */

/* If the daemon died before it had listed the session, the next one lists it under its key. */
static void point_to_catalog(const struct tw_recording *recording) {
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    tracewire_CatalogSession session;
    char id[32];
    const bool is_remote = tw_service_is_remote(); /* and so out of reach */
    if (!is_remote && tw_lookup_connect(&consumer, &error) == 0 &&
        tw_lookup_key(consumer, recording->key, &session) == 0)
        snprintf(id, sizeof id, "%" PRId64, session.id);
    else
        snprintf(id, sizeof id, TW_KEY_PREFIX "%" PRIu64, recording->key);
    if (is_remote && recording->is_kept)
        tw_fail("the daemon stores the rest once it has waited for us; get it with '%s sessions "
                "get %s'",
                tw_service_command(), id);
    else if (is_remote && !recording->config.is_rotated)
        tw_fail("session %s ended with its link; without --reconnect 0 it would have waited", id);
    else if (recording->is_kept || recording->config.is_rotated)
        tw_fail("what the daemon saved is in session %s; once a daemon has run again, get it with "
                "'%s sessions get %s'",
                id, tw_service_command(), id);
    else
        tw_fail("session %s had its buffers in memory, so they are lost with the daemon", id);
}

static int conclude_parts(const struct tw_recording *recording) {
    char place[64];
    snprintf(place, sizeof place, "session %" PRId64, recording->parts.id);
    if (tw_sources_count_run(&recording->sources) == 0)
        return tw_fail("no requested data source ever ran, so %s holds no events", place);
    tw_summary_print_totals(&recording->summary, "Stored", place, recording->parts.trace_bytes,
                            recording->elapsed_ms);
    tw_say("Get it with: %s sessions get %" PRId64, tw_service_command(), recording->parts.id);
    return TW_EXIT_SUCCESS;
}

/* ---- The verdict ---- */

static void explain_unused_categories(struct tw_recording *recording) {
    const struct tw_output *output = &recording->output;
    TW_AUTO_FREE char *own_path = tw_span_to_text(recording->config.own_path);
    TW_AUTO_CLOSE int fd = -1;
    if (!output->is_direct)
        fd = dup(output->fd);
    else if (own_path && own_path[0])
        fd = open(own_path, O_RDONLY | O_CLOEXEC);
    const bool was_read = fd >= 0 && tw_categories_note_trace(&recording->categories, fd);
    /* Perfetto's service forgets what a producer declared when it leaves. */
    if (was_read || recording->summary.stats.has_summary)
        tw_categories_explain(&recording->categories);
}

/* Whether the whole trace could be read back. */
static bool read_back(const struct tw_recording *recording, struct tw_report *report) {
    const int fd = recording->output.is_direct ? recording->copy_fd : recording->output.fd;
    struct tw_error error;
    return fd >= 0 && lseek(fd, 0, SEEK_SET) == 0 &&
           tw_report_read(report, fd, recording->output.name.text, &error) == 0;
}

/* Only the trace counts these. Our probes tell of lost kernel events too, so without a notice there
 * are none. */
static bool may_have_probe_losses(const struct tw_recording *recording) {
    const struct tw_sources *sources = &recording->sources;
    const perfetto_TraceStats *stats = &recording->summary.stats;
    return tw_sources_has_run(sources, TW_SAMPLER_SOURCE) ||
           tw_sources_has_run(sources, TW_AGENT_SOURCE) ||
           tw_sources_has_run(sources, "linux.perf") ||
           (tw_sources_has_run(sources, "linux.ftrace") &&
            (!stats->has_summary || stats->summary.notices_count > 0));
}

static bool is_probe_loss(enum tw_loss_cause cause) {
    return cause == TW_LOSS_KERNEL_OVERRUN || cause == TW_LOSS_KERNEL_GAPS ||
           cause == TW_LOSS_SAMPLE_RING_FULL || cause == TW_LOSS_SAMPLE_QUEUE_FULL ||
           cause == TW_LOSS_SAMPLES_SKIPPED || cause == TW_LOSS_AGENT_FULL;
}

static void note_probe_losses(struct tw_summary *summary, const struct tw_report *report) {
    for (size_t i = 0; i < report->losses.count; i++) {
        const struct tw_loss loss = report->losses.items[i];
        if (is_probe_loss(loss.cause) && tw_losses_add(&summary->losses, loss) < 0)
            tw_summary_deinit(summary);
    }
}

/* Returns whether it warned. The agent has only a timer, so its weights are CPU time. */
static bool warn_of_unsampled_time(const struct tw_recording *recording,
                                   const struct tw_report *report) {
    const uint64_t used_ms = recording->command_end.cpu_ns / TW_NS_PER_MS;
    uint64_t sampled_ns = 0;
    TW_REPORT_FOREACH_PROFILE(profile, report)
    sampled_ns += profile->root.total.value;
    const uint64_t sampled_ms = sampled_ns / TW_NS_PER_MS;
    if (!recording->has_outlasted_command || used_ms < MIN_JUDGED_CPU_MS ||
        2 * sampled_ms >= used_ms)
        return false;
    tw_warn("only %" PRIu64 " ms of the command's %" PRIu64
            " ms of CPU time were sampled: the agent misses brief processes and threads, and "
            "programs that it is not preloaded into; profile a long-lived one by itself, or use "
            "perf events, without --in-process, where they are allowed",
            sampled_ms, used_ms);
    return true;
}

static void explain_agent_samples(const struct tw_recording *recording,
                                  const struct tw_report *report) {
    if (warn_of_unsampled_time(recording, report) || recording->command_end.signal ||
        recording->lost_agent)
        return;
    if (report->n_samples == 0)
        tw_warn("the agent took no sample: it samples only threads that use CPU time, at most once "
                "a kernel tick; give the program more work, or record for longer");
}

static void warn_of_kill(const struct tw_recording *recording) {
    const int number = recording->command_end.signal;
    if (recording->needs_agent && number)
        tw_warn("the command was killed by signal %d (%s); if it runs well alone, the manual's "
                "page on the agent (sources/agent.md) lists what it can upset",
                number, strsignal(number));
}

static void print_profile(const struct tw_recording *recording, const struct tw_report *report) {
    tw_report_print_hottest(report, N_HOTTEST_FUNCTIONS, stdout);
    fflush(stdout);
    if (recording->needs_agent)
        explain_agent_samples(recording, report);
    else if (report->n_samples == 0)
        tw_warn("no trigger fired, and a timer samples only threads that run; "
                "for a brief program raise -F, and for one that waits use --sample threads:100hz "
                "as root");
}

static int judge_strictly(const struct tw_recording *recording) {
    if (!tw_sources_have_all_run(&recording->sources))
        return tw_fail("--strict: a requested data source never ran");
    if (!recording->summary.is_known)
        return tw_fail("--strict: the service gave no statistics, so data may have been lost");
    if (recording->summary.losses.count > 0 || recording->lost_probes ||
        recording->summary.stats.summary.is_file_cut)
        return tw_fail("--strict: data was lost");
    return TW_EXIT_SUCCESS;
}

/* The file stays as it was, but track events that came unasked are not thrown away. */
static int spare_file(struct tw_recording *recording) {
    tw_fail("no requested data source ever ran, so %s is left as it was",
            recording->output.name.text);
    char path[PATH_MAX];
    if (tw_sources_has_run(&recording->sources, "track_event") &&
        tw_output_set_aside(&recording->output, path, &recording->error) == 0)
        tw_say("The track events are in %s.", tw_printable(tw_span_of_text(path)).text);
    return TW_EXIT_FAILURE;
}

static const char *name_what_was_asked(const struct tw_recording *recording) {
    const struct tw_session_config *config = &recording->config;
    if (has_agent(recording) ||
        tw_config_has_source(tw_bytes_span(&config->encoded), tw_span_of_text(TW_SAMPLER_SOURCE)))
        return "samples";
    return config->extras[0] ? "kernel events" : "events";
}

static int keep_trace(struct tw_recording *recording) {
    struct tw_output *output = &recording->output;
    const bool is_empty = tw_sources_count_run(&recording->sources) == 0;
    if (is_empty && output->replaces_data)
        return spare_file(recording);
    if (tw_output_commit(output, &recording->error) < 0)
        return salvage(recording);
    if (is_empty)
        return tw_fail("no requested data source ever ran, so %s holds no %s", output->name.text,
                       name_what_was_asked(recording));
    explain_unused_categories(recording);
    TW_AUTO_REPORT struct tw_report report = {0};
    const bool was_read = (recording->prints_profile || may_have_probe_losses(recording)) &&
                          read_back(recording, &report);
    if (was_read)
        note_probe_losses(&recording->summary, &report);
    if (was_read && recording->prints_profile)
        print_profile(recording, &report);
    tw_summary_print_totals(&recording->summary, "Wrote", output->name.text, output_size(recording),
                            recording->elapsed_ms);
    if (recording->prints_profile && !was_read)
        return tw_fail("cannot read the trace back; 'tracewire report' on it says why");
    return TW_EXIT_SUCCESS;
}

#define NO_TRIGGER                                                                                 \
    "none of the config's triggers came, so nothing was kept; send one with 'tracewire trigger'"

static int conclude_snapshots(struct tw_recording *recording) {
    if (recording->outcome == TW_RECORDING_CUT_SHORT)
        return tw_fail("%s", recording->error.text);
    if (recording->snapshots.n_begun == 0)
        tw_warn("no snapshot was taken: none of the config's triggers came in time; send one with "
                "'tracewire trigger'");
    tw_sources_explain(&recording->sources, false);
    if (tw_sources_count_run(&recording->sources) == 0)
        return tw_fail("no requested data source ever ran");
    explain_unused_categories(recording);
    if (recording->snapshots.n_failed > 0)
        return tw_fail("not every snapshot was saved");
    return TW_EXIT_SUCCESS;
}

static int conclude(struct tw_recording *recording) {
    warn_of_kill(recording);
    if (recording->outcome == TW_RECORDING_FAILED)
        return tw_fail("%s", recording->error.text);
    tw_summary_note_removed(&recording->summary, recording->parts.removed_parts);
    tw_summary_print_problems(&recording->summary);
    recording->summary.lacks_end = recording->lost_agent;
    if (recording->lost_agent)
        tw_warn("the agent was detached, or process %d called exec, so the samples end there; run "
                "'tracewire attach %d' and profile again for more",
                recording->watched_pid, recording->watched_pid);
    const enum tw_config_triggers triggers = recording->config.triggers;
    if (triggers == TW_CONFIG_SNAPSHOT_TRIGGERS)
        return conclude_snapshots(recording);
    if (recording->outcome == TW_RECORDING_CUT_SHORT)
        return salvage(recording);
    if (triggers != TW_CONFIG_NO_TRIGGERS && !recording->config.service_writes &&
        !recording->config.is_rotated && recording->output.size == 0) {
        tw_warn(NO_TRIGGER);
        if (recording->output.replaces_data)
            return tw_fail("the trace is empty, so %s is left as it was",
                           recording->output.name.text);
    }
    tw_sources_explain(&recording->sources, tw_recording_is_private(recording));
    return recording->config.is_rotated && !recording->wants_parts ? conclude_parts(recording)
                                                                   : keep_trace(recording);
}

/* ---- The command ---- */

static int activate_triggers(const struct tw_recording *recording) {
    if (recording->has_command)
        return tw_fail("a config with activate_triggers records nothing; remove that field, or "
                       "the command");
    struct tw_error error;
    if (tw_triggers_send(tw_bytes_span(&recording->config.encoded),
                         perfetto_TraceConfig_activate_triggers_tag, &error) < 0)
        return tw_fail("%s", error.text);
    return TW_EXIT_SUCCESS;
}

/* First of all, since the config needs a command's pid. */
static int choose_subject(struct tw_recording *recording, struct tw_record_request *request) {
    struct tw_config_request *config = &request->config;
    if (!request->command)
        return config->sampled_pid ? tw_recording_follow_process(recording, config->sampled_pid)
                                   : 0;
    const int rc = tw_recording_follow_command(recording, request->command);
    config->sampled_pid = recording->held.pid;
    config->samples_from_exec = true;
    return rc;
}

int tw_record(struct tw_record_request *request) {
    TW_AUTO(tw_recording_deinit) struct tw_recording recording = TW_RECORDING_INIT;
    recording.reconnect_ms = request->reconnect_ms;
    recording.snapshots.patience_ms = request->reconnect_ms;
    recording.prints_profile = request->prints_profile;
    recording.needs_agent = request->config.samples_in_process;
    recording.wants_parts = request->output_path != NULL;
    recording.is_in_background = request->placement != TW_FOREGROUND;
    if (choose_subject(&recording, request) < 0 ||
        tw_session_config_build(&recording.config, &request->config, &recording.error) < 0)
        return tw_fail("%s", recording.error.text);
    if (recording.config.only_activates)
        return activate_triggers(&recording);
    if (open_output(&recording, request) < 0 ||
        tw_background_enter(request->placement, &recording.error) < 0)
        return tw_fail("%s", recording.error.text);
    recording.needs_sampler = tw_recording_is_private(&recording) && !recording.needs_agent &&
                              tw_request_wants_samples(&request->config);
    tw_recording_run(&recording);
    int status = conclude(&recording);
    if (recording.outcome == TW_RECORDING_CUT_SHORT && recording.key &&
        (recording.was_cut_off || tw_recording_is_held(&recording)))
        point_to_catalog(&recording);
    if (status == TW_EXIT_SUCCESS && request->is_strict)
        status = judge_strictly(&recording);
    tw_output_deinit(&recording.output);
    if (recording.is_command_running) {
        tw_say("The recording is over; waiting for the command to end.");
        tw_child_reap(true, &recording.command_end);
        warn_of_kill(&recording);
    }
    return recording.command_end.status != 0 ? recording.command_end.status : status;
}

int tw_command_record(int argc, char **argv) {
    TW_AUTO(tw_record_request_deinit) struct tw_record_request request = {0};
    tw_record_request_parse(&request, argc, argv);
    return tw_record(&request);
}
