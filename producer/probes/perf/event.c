#include "producer/probes/perf/event.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "common/text/text.h"
#include "producer/probes/perf/refusal.h"

enum {
    MAX_ATTEMPTS = 5,
};

const struct tw_counter tw_dummy_counter = {.name = "dummy",
                                            .type = PERF_TYPE_SOFTWARE,
                                            .config = PERF_COUNT_SW_DUMMY,
                                            .excludes_kernel = true};

static struct perf_event_attr leader_of(const struct tw_event_form *form,
                                        const struct tw_event_target *target) {
    struct perf_event_attr attr = form->attr;
    attr.sample_type |= TW_RECORD_LABEL_FIELDS;
    attr.sample_id_all = attr.disabled = true;
    attr.enable_on_exec = target->starts_at_exec;
    if (form->n_followers > 0)
        attr.read_format = PERF_FORMAT_GROUP;
    else if (!form->cannot_count_losses)
        attr.read_format = PERF_FORMAT_LOST;
    return attr;
}

static int open_member(struct tw_event *event, struct perf_event_attr attr,
                       const struct tw_counter *counter, bool is_user_only,
                       const struct tw_event_target *target) {
    attr.size = sizeof attr;
    attr.type = counter->type;
    attr.config = counter->config;
    attr.config1 = counter->config1;
    attr.config2 = counter->config2;
    attr.exclude_user = counter->excludes_user;
    attr.exclude_kernel = attr.exclude_hv = counter->excludes_kernel || is_user_only;
    attr.exclude_callchain_kernel |= attr.exclude_kernel; /* or that is refused by itself */
    attr.inherit = target->is_inherited;
    /* A ring has one clock, and tracepoints refuse CLOCK_BOOTTIME. */
    attr.use_clockid = true;
    attr.clockid = CLOCK_MONOTONIC;
    const int fd = (int)syscall(SYS_perf_event_open, &attr, target->tid, target->cpu,
                                event->n_fds > 0 ? event->fds[0] : -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return -errno;
    event->fds[event->n_fds++] = fd;
    return 0;
}

static const struct tw_counter *member_of(const struct tw_event_form *form, size_t index) {
    return index == 0 ? &form->counter : &form->followers[index - 1];
}

/* After a failure, `n_fds` is the index of the member that was refused. */
static int open_members(struct tw_event *event, const struct tw_event_form *form,
                        const struct tw_event_target *target) {
    int rc =
        open_member(event, leader_of(form, target), &form->counter, form->is_user_only, target);
    for (size_t i = 0; rc == 0 && i < form->n_followers; i++)
        rc = open_member(event, (struct perf_event_attr){0}, &form->followers[i],
                         form->is_user_only, target);
    return rc;
}

/* Whether another attempt may fare better. */
static bool concede(struct tw_event_form *form, int code, size_t member) {
    if (code == -EACCES && !form->needs_kernel && !form->is_user_only)
        return form->is_user_only = true;
    if (code == -EINVAL && !form->cannot_count_losses) /* before Linux 6.0 */
        return form->cannot_count_losses = true;
    /* A thread that starts another may trade events with it, and a group cannot span the two. */
    return code == -EINVAL && member > 0;
}

static int explain(int code, const struct tw_event_form *form, size_t member,
                   const struct tw_event_target *target, struct tw_error *error) {
    struct tw_refusal refusal = {.code = code,
                                 .counter = member_of(form, member),
                                 .tid = target->tid,
                                 .frequency_hz = form->attr.freq ? form->attr.sample_freq : 0,
                                 .needs_kernel = form->needs_kernel,
                                 .needs_raw_tracepoint = form->attr.sample_type & PERF_SAMPLE_RAW,
                                 .needs_inherited_counters =
                                     member == 0 && target->is_inherited && form->n_followers > 0};
    tw_refusal_investigate(&refusal);
    return tw_refusal_explain(&refusal, error);
}

static int connect_event(struct tw_event *event, const struct tw_event_form *form,
                         const struct tw_event_target *target, struct tw_error *error) {
    for (size_t i = 0; i < event->n_fds; i++) {
        const char *const filter = member_of(form, i)->tracepoint_filter;
        if (filter && ioctl(event->fds[i], PERF_EVENT_IOC_SET_FILTER, filter) < 0)
            return tw_error_set(error, -EINVAL,
                                "the kernel refuses the filter '%s'; use the fields in the "
                                "tracepoint's format file",
                                tw_printable(tw_span_of_text(filter)).text);
    }
    const int fd = event->fds[0];
    if (target->ring_fd < 0 ||
        (ioctl(fd, PERF_EVENT_IOC_ID, &event->id) == 0 &&
         ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, target->ring_fd) == 0 &&
         (target->starts_at_exec || ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0)))
        return 0;
    return explain(errno == ENODEV ? -ESRCH : -errno, form, 0, target, error);
}

int tw_event_open(struct tw_event *event, struct tw_event_form *form,
                  const struct tw_event_target *target, struct tw_error *error) {
    *event = (struct tw_event){0};
    struct tw_event_form tried = *form;
    for (int attempt = 1, rc; (rc = open_members(event, &tried, target)) < 0; attempt++) {
        const size_t member = event->n_fds;
        tw_event_close(event);
        if (attempt == MAX_ATTEMPTS || !concede(&tried, rc, member))
            return explain(rc, &tried, member, target, error);
    }
    *form = tried;
    const int rc = connect_event(event, form, target, error);
    if (rc < 0)
        tw_event_close(event);
    return rc;
}

void tw_event_close(struct tw_event *event) {
    while (event->n_fds > 0)
        close(event->fds[--event->n_fds]);
}

uint64_t tw_event_count_losses(const struct tw_event *event) {
    struct {
        uint64_t count, n_lost;
    } totals;
    return event->n_fds == 1 && read(event->fds[0], &totals, sizeof totals) == sizeof totals
               ? totals.n_lost
               : 0;
}
