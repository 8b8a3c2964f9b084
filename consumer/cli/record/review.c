#include "consumer/cli/record/review.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "consumer/cli/support/message.h"
#include "consumer/report/report.h"

enum {
    N_HOTTEST_FUNCTIONS = 15,
    MIN_JUDGED_CPU_MS = 200,
};

void tw_review_categories(struct tw_recording *recording) {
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

bool tw_review_trace(struct tw_recording *recording) {
    TW_AUTO_REPORT struct tw_report report = {0};
    if (!(recording->prints_profile || may_have_probe_losses(recording)) ||
        !read_back(recording, &report))
        return false;
    note_probe_losses(&recording->summary, &report);
    if (recording->prints_profile)
        print_profile(recording, &report);
    return true;
}
