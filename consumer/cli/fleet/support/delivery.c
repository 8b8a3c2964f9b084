#include "consumer/cli/fleet/support/delivery.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/system/path.h"
#include "common/text/units.h"
#include "consumer/cli/support/message.h"
#include "consumer/fleet/operator/collect.h"
#include "consumer/trace/scratch/scratch.h"

struct tw_delivery tw_delivery_default(void) {
    return (struct tw_delivery){.max_host_bytes = UINT64_C(8) << 30,
                                .following.wait_ms = TW_DEFAULT_WAIT_MS,
                                .output.fd = -1,
                                .spool_fd = -1};
}

void tw_delivery_deinit(struct tw_delivery *delivery) {
    tw_output_deinit(&delivery->output);
    tw_close_slot(&delivery->spool_fd);
}

bool tw_delivery_apply(struct tw_delivery *delivery, int key,
                       const struct tw_arguments *arguments) {
    switch (key) {
    case 'o':
        delivery->path = arguments->value;
        return true;
    case TW_FLAG_PER_HOST:
        delivery->is_per_host = true;
        return true;
    case TW_FLAG_MAX_HOST_SIZE:
        delivery->max_host_bytes = tw_arguments_size(arguments, "--max-host-size");
        return true;
    default:
        return tw_following_apply(&delivery->following, key, arguments);
    }
}

void tw_delivery_check(const struct tw_delivery *delivery, const struct tw_usage *usage) {
    if (!delivery->path)
        return;
    if (tw_output_is_stdout(delivery->path) && delivery->is_per_host)
        tw_usage_fail(usage, "--per-host writes several files; give -o a folder");
    if (tw_output_is_stdout(delivery->path) && delivery->following.wants_json)
        tw_usage_fail(usage, "standard output gets the JSON; give -o a file");
    tw_output_check_path(usage, delivery->path);
}

static int open_folder(const char *path, struct tw_error *error) {
    int rc = tw_make_folder(path);
    if (rc == 0 && access(tw_path_of("%s/.", path).text, W_OK) < 0)
        rc = -errno;
    if (rc == 0)
        return 0;
    return tw_error_set(error, rc, "cannot write in the folder %s: %s; choose another with -o",
                        tw_shown(path).text, strerror(-rc));
}

int tw_delivery_open(struct tw_delivery *delivery, const char *capture, struct tw_error *error) {
    if (!delivery->path) {
        snprintf(delivery->chosen_path, sizeof delivery->chosen_path, "fleet-%s%s", capture,
                 delivery->is_per_host ? "" : ".pftrace");
        delivery->path = delivery->chosen_path;
    }
    if (delivery->is_per_host)
        return open_folder(delivery->path, error);
    if (tw_output_open(&delivery->output, delivery->path, error) < 0)
        return error->code;
    delivery->spool_fd = tw_scratch_open(error);
    return TW_MIN(delivery->spool_fd, 0);
}

static int fetch_to_folder(const struct tw_collector *collector, struct tw_part *part,
                           const char *folder, struct tw_error *error) {
    TW_AUTO(tw_output_deinit) struct tw_output output;
    if (tw_output_open(&output, tw_path_of("%s/%s.pftrace", folder, part->host.text).text, error) <
            0 ||
        tw_collect_to_file(collector, part, output.fd, error) < 0)
        return error->code;
    return part->phase == TW_PART_DELIVERED ? tw_output_commit(&output, error) : 0;
}

/* `merge` is NULL for a folder. A failure of ours or of the servers costs the hosts that remain,
 * and is returned only if it spoils the merge. */
static int fetch_all(const struct tw_delivery *delivery, struct tw_roll *roll, struct tw_bus *bus,
                     struct tw_merge *merge, struct tw_error *error) {
    const struct tw_collector collector = {bus, roll->capture.text, delivery->max_host_bytes};
    const size_t total = tw_roll_count_successes(roll);
    size_t n_begun = 0;
    int rc = 0;
    for (struct tw_part *part = roll->parts; part; part = part->hh.next) {
        if (part->phase != TW_PART_DELIVERED)
            continue;
        if (tw_can_show_progress())
            tw_progress("Fetching %zu of %zu: %s, %s", ++n_begun, total, part->host.text,
                        tw_format_size(part->trace_bytes).text);
        if (rc == 0)
            rc = merge ? tw_collect_to_merge(&collector, part, delivery->spool_fd, merge, error)
                       : fetch_to_folder(&collector, part, delivery->path, error);
        if (rc == -EPIPE)
            return rc;
        if (rc < 0)
            tw_part_set(part, TW_PART_FAILED, tw_span_of_text(error->text));
    }
    tw_progress_erase();
    return 0;
}

static int fetch_merged(struct tw_delivery *delivery, struct tw_roll *roll, struct tw_bus *bus,
                        struct tw_error *error) {
    FILE *out = fdopen(fcntl(delivery->output.fd, F_DUPFD_CLOEXEC, 0), "w");
    if (!out)
        return tw_output_explain(&delivery->output, -errno, error);
    struct tw_merge *merge = tw_merge_new(out);
    int rc = merge ? fetch_all(delivery, roll, bus, merge, error) : tw_error_no_memory(error);
    if (rc == 0 && tw_roll_count_successes(roll) > 0)
        rc = tw_merge_finish(merge, error);
    tw_merge_drop(&merge);
    if (fclose(out) != 0 && rc == 0)
        rc = tw_output_explain(&delivery->output, -errno, error);
    if (rc < 0 || tw_roll_count_successes(roll) == 0)
        return rc;
    return tw_output_commit(&delivery->output, error);
}

static void describe_result(const struct tw_delivery *delivery, const struct tw_roll *roll) {
    uint64_t worst_ns = 0;
    for (const struct tw_part *part = roll->parts; part; part = part->hh.next) {
        if (part->phase == TW_PART_DELIVERED && !part->has_error_bound && !delivery->is_per_host)
            tw_warn("%s: its clock was not measured, so its events may be out of place",
                    part->host.text);
        if (part->has_error_bound)
            worst_ns = TW_MAX(worst_ns, part->error_ns);
    }
    char bound[96] = "";
    if (worst_ns > 0)
        snprintf(bound, sizeof bound, ", each within %s of the fleet's clock",
                 tw_format_duration(worst_ns).text);
    tw_say("Wrote %s: %s%s.",
           delivery->is_per_host ? tw_shown(delivery->path).text : delivery->output.name.text,
           tw_roll_score(roll).text, bound);
}

static void advise_on_missing(const struct tw_roll *roll, bool is_our_recording) {
    bool is_any_missing = false, was_any_down = false;
    for (const struct tw_part *part = roll->parts; part; part = part->hh.next) {
        is_any_missing |= part->phase == TW_PART_MISSING;
        was_any_down |= part->phase == TW_PART_MISSING && part->absence;
    }
    if (is_any_missing)
        tw_say("'tracewire fleet pull %s' also fetches what arrives later.", roll->capture.text);
    if (was_any_down && is_our_recording)
        tw_say(
            "--skip-down leaves out hosts that are down; 'tracewire fleet forget HOST' drops one "
            "for good.");
}

int tw_delivery_run(struct tw_delivery *delivery, struct tw_roll *roll, struct tw_operator *self,
                    bool is_our_recording) {
    const char *id = roll->capture.text;
    if (!roll->parts)
        return tw_fail("no host took part in %s, or its reports have expired", id);
    struct tw_error error;
    if (tw_follow(roll, self, &delivery->following, is_our_recording, &error) < 0 ||
        (delivery->is_per_host ? fetch_all(delivery, roll, self->bus, NULL, &error)
                               : fetch_merged(delivery, roll, self->bus, &error)) < 0)
        return tw_fail("%s\nThe hosts go on; 'tracewire fleet pull %s' fetches their traces.",
                       error.text, id);
    const bool has_any = tw_roll_count_successes(roll) > 0;
    const int status =
        tw_follow_conclude(roll, &delivery->following, has_any ? delivery->path : NULL);
    if (has_any)
        describe_result(delivery, roll);
    else
        tw_fail("no host delivered a trace, so nothing was written");
    advise_on_missing(roll, is_our_recording);
    return status;
}
