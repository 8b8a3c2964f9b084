#include "producer/probes/perf/counter.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>

#include "common/text/suggest.h"
#include "common/text/text.h"
#include "producer/probes/kernel/scan.h"
#include "producer/probes/kernel/tracefs.h"

#define PMU_FOLDER "/sys/bus/event_source/devices"

static int refuse_tracepoint(const struct tw_tracefs *tracefs, const char *name,
                             struct tw_error *error) {
    TW_AUTO_BYTES struct tw_bytes list = {0};
    tw_tracefs_read_top(tracefs, "available_events", &list);
    for (size_t i = 0; i < list.size; i++)
        if (list.data[i] == ':')
            list.data[i] = '/';
    struct tw_suggestion suggestion = tw_suggestion_for(tw_span_of_text(name));
    for (struct tw_span rest = tw_bytes_span(&list); rest.size > 0;)
        tw_suggestion_offer(&suggestion, tw_scan_line(&rest));
    const struct tw_printable typed = tw_printable(suggestion.typed);
    if (tw_suggestion_is_close(&suggestion))
        return tw_error_set(error, -ENOENT,
                            "this kernel has no tracepoint '%s'; did you mean '%.*s'?", typed.text,
                            TW_SPAN_FORMAT(suggestion.best));
    return tw_error_set(error, -ENOENT,
                        "this kernel has no tracepoint '%s'; see %s/available_events", typed.text,
                        tracefs->path);
}

static int resolve_tracepoint(struct tw_counter *counter, struct tw_error *error) {
    /* One that we may not write will do, if we may read it. */
    struct tw_tracefs tracefs = {0};
    const int found = tw_tracefs_find(&tracefs, error);
    if (!tracefs.path[0])
        return found;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "events/%s/id", counter->tracepoint);
    TW_AUTO_BYTES struct tw_bytes id = {0};
    const int rc = tw_tracefs_read_top(&tracefs, path, &id);
    if (rc == -ENOENT || rc == -ENOTDIR || rc == -ENAMETOOLONG)
        return refuse_tracepoint(&tracefs, counter->tracepoint, error);
    if (rc < 0)
        return tw_error_set(
            error, rc,
            "user %u cannot look up tracepoints in %s: %s; make it readable, or run "
            "tracewire-probes as root",
            geteuid(), tracefs.path, strerror(-rc));
    counter->type = PERF_TYPE_TRACEPOINT;
    counter->config = tw_scan_number_in(tw_bytes_span(&id));
    return 0;
}

static int resolve_pmu(struct tw_counter *counter, struct tw_error *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, PMU_FOLDER "/%s/type", counter->pmu);
    TW_AUTO_BYTES struct tw_bytes type = {0};
    if (strchr(counter->pmu, '/') || tw_scan_read_at(AT_FDCWD, path, TW_KIB, &type) < 0)
        return tw_error_set(error, -ENOENT, "this machine has no PMU '%s'; see " PMU_FOLDER,
                            tw_printable(tw_span_of_text(counter->pmu)).text);
    counter->type = (uint32_t)tw_scan_number_in(tw_bytes_span(&type));
    return 0;
}

int tw_counter_resolve(struct tw_counter *counter, struct tw_error *error) {
    if (counter->tracepoint)
        return resolve_tracepoint(counter, error);
    return counter->pmu ? resolve_pmu(counter, error) : 0;
}

bool tw_counter_needs_kernel(const struct tw_counter *counter) {
    if (counter->excludes_kernel)
        return false;
    /* The tracepoints of system calls carry the user's registers. */
    struct tw_span tracepoint = tw_span_of_text(counter->tracepoint);
    if (counter->tracepoint)
        return !tw_scan_prefix(&tracepoint, "syscalls/");
    return counter->excludes_user || (counter->type == PERF_TYPE_SOFTWARE &&
                                      (counter->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                       counter->config == PERF_COUNT_SW_CPU_MIGRATIONS));
}
