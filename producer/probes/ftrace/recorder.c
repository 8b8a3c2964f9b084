#include "producer/probes/ftrace/recorder.h"

#include <stdio.h>
#include <utlist.h>

#include "common/base/clock.h"

enum {
    FTRACE_CLOCK_MONOTONIC_RAW = 4,
    MAX_FAILURES_TOLD = 4,
};

static struct tw_ftrace_recorder *shared;

static int set(const struct tw_ftrace_recorder *recorder, const char *file, const char *text) {
    return tw_tracefs_write(recorder->instance.fd, file, text);
}

static int set_number(const struct tw_ftrace_recorder *recorder, const char *file,
                      uint32_t number) {
    char text[16];
    snprintf(text, sizeof text, "%u", number);
    return set(recorder, file, text);
}

static clockid_t clock_of(const struct tw_ftrace_request *request) {
    return request->uses_raw_clock ? CLOCK_MONOTONIC_RAW : CLOCK_BOOTTIME;
}

/* ---- The instance ---- */

static void recorder_free(struct tw_ftrace_recorder *recorder) {
    if (recorder == shared)
        shared = NULL;
    tw_ftrace_drain_free(recorder->drain);
    tw_ftrace_formats_free(recorder->formats);
    tw_tracefs_instance_deinit(&recorder->instance);
    free(recorder);
}

static int filter_threads(const struct tw_ftrace_recorder *recorder, const struct tw_bytes *tids) {
    TW_AUTO_BYTES struct tw_bytes text = {0};
    for (size_t i = 0; i < tids->size / sizeof(int32_t); i++)
        tw_bytes_printf(&text, "%d ", ((const int32_t *)(const void *)tids->data)[i]);
    return text.failed ? -ENOMEM : set(recorder, "set_event_pid", (const char *)text.data);
}

/* Choosing a clock also discards whatever a reused instance holds. */
static int configure(const struct tw_ftrace_recorder *recorder,
                     const struct tw_ftrace_request *request, struct tw_error *error) {
    const char *clock = request->uses_raw_clock ? "mono_raw" : "boot";
    int rc = set(recorder, "trace_clock", clock);
    if (rc < 0)
        return tw_error_set(error, rc,
                            "cannot use the trace clock '%s': %s; use Linux 4.10 or later", clock,
                            strerror(-rc));
    if (request->tids.size && (rc = filter_threads(recorder, &request->tids)) < 0)
        return tw_error_set(error, rc, "the kernel refuses tids_to_trace: %s; give ids of threads",
                            strerror(-rc));
    if (request->cpu_mask.size &&
        (rc = set(recorder, "tracing_cpumask", (char *)request->cpu_mask.data)) < 0)
        return tw_error_set(error, rc,
                            "the kernel refuses tracing_cpumask '%s'; give a hexadecimal mask of "
                            "this machine's CPUs, such as '3' for the first two",
                            tw_printable(tw_bytes_span(&request->cpu_mask)).text);
    return 0;
}

static int fail_to_open(const struct tw_ftrace_recorder *recorder, int rc, struct tw_error *error) {
    return tw_error_set(
        error, rc,
        "cannot open the buffers of %s: %s; run tracewire-probes as root, and let it "
        "open a file for each CPU",
        recorder->instance.path, strerror(-rc));
}

static int open_buffers(struct tw_ftrace_recorder *recorder, const struct tw_ftrace_session *first,
                        struct tw_error *error) {
    const int fd = recorder->instance.fd, n_cpus = tw_cpu_count(fd);
    TW_AUTO_BYTES struct tw_bytes header = {0};
    int rc = n_cpus < 0 ? n_cpus : tw_tracefs_read(fd, "events/header_page", &header);
    if (rc < 0)
        return fail_to_open(recorder, rc, error);
    rc = tw_ftrace_formats_new(&recorder->formats, (const char *)header.data, error);
    if (rc < 0)
        return rc;
    recorder->n_cpus = (uint32_t)n_cpus;
    const struct tw_ftrace_drain_options options = {
        .loop = first->probe->loop,
        .instance_fd = fd,
        .n_cpus = recorder->n_cpus,
        .page_bytes = tw_ftrace_formats_page_bytes(recorder->formats),
        .clock = clock_of(&first->request),
        .sessions = &recorder->sessions};
    rc = tw_ftrace_drain_new(&recorder->drain, &options);
    return rc < 0 ? fail_to_open(recorder, rc, error) : 0;
}

static int find_recorder(struct tw_ftrace_session *session, const struct tw_tracefs *tracefs,
                         struct tw_error *error) {
    const bool can_share = tw_ftrace_request_can_share(&session->request);
    if (can_share && shared) {
        session->recorder = shared;
        return 0;
    }
    struct tw_ftrace_recorder *recorder = session->recorder = calloc(1, sizeof *recorder);
    if (!recorder)
        return tw_error_no_memory(error);
    if (can_share)
        shared = recorder;
    int rc = tw_tracefs_instance_init(&recorder->instance, tracefs, !can_share, error);
    if (rc == 0)
        rc = configure(recorder, &session->request, error);
    return rc < 0 ? rc : open_buffers(recorder, session, error);
}

static int grow_buffers(struct tw_ftrace_recorder *recorder, uint32_t kib, struct tw_error *error) {
    if (kib <= recorder->buffer_kib)
        return 0;
    const int rc = set_number(recorder, "buffer_size_kb", kib);
    if (rc < 0)
        return tw_error_set(error, rc,
                            "the kernel cannot give each CPU a buffer of %u KiB: %s; lower "
                            "buffer_size_kb in ftrace_config",
                            kib, strerror(-rc));
    recorder->buffer_kib = kib;
    return 0;
}

/* ---- What the sessions have in common ---- */

/* Spares the buffers the calls that no session wants. Each decoder filters too, so a filter that is
 * too long for the kernel can be left out. */
static void filter_syscalls(const struct tw_ftrace_recorder *recorder) {
    TW_AUTO_BYTES struct tw_bytes filter = {0};
    bool wants_all = false;
    for (const struct tw_ftrace_session *each = recorder->sessions; each; each = each->next) {
        const struct tw_bytes *syscalls = &each->request.syscalls;
        wants_all |=
            !syscalls->size && tw_event_selection_has(&each->request.selection, "raw_syscalls/*");
        for (size_t i = 0; i < syscalls->size / sizeof(uint32_t); i++)
            tw_bytes_printf(&filter, "%sid==%u", filter.size ? "||" : "",
                            ((const uint32_t *)(const void *)syscalls->data)[i]);
    }
    static const char file[] = "events/raw_syscalls/filter";
    if (wants_all || !filter.size || filter.failed || set(recorder, file, (char *)filter.data) < 0)
        set(recorder, file, "0");
}

static void reconcile(struct tw_ftrace_recorder *recorder) {
    uint32_t period_ms = UINT32_MAX, percent = UINT32_MAX;
    bool wants_markers = false;
    for (const struct tw_ftrace_session *each = recorder->sessions; each; each = each->next) {
        period_ms = TW_MIN(period_ms, each->request.drain_period_ms);
        percent = TW_MIN(percent, each->request.drain_percent);
        wants_markers |= tw_event_selection_has(&each->request.selection, TW_MARKER_EVENT);
    }
    filter_syscalls(recorder);
    tw_ftrace_drain_set_period(recorder->drain, period_ms);
    /* Older kernels lack these two. */
    set_number(recorder, "buffer_percent", percent);
    recorder->copies_markers =
        set_number(recorder, "options/copy_trace_marker", wants_markers) == 0 && wants_markers;
}

/* ---- Events ---- */

static int switch_event(const struct tw_ftrace_recorder *recorder,
                        const struct tw_kernel_event *event, bool is_on) {
    if (strcmp(event->path, TW_MARKER_EVENT) == 0)
        return 0;
    char file[PATH_MAX];
    snprintf(file, sizeof file, "events/%s/enable", event->path);
    return set_number(recorder, file, is_on);
}

/* Returns the event's id. */
static int load_format(const struct tw_ftrace_recorder *recorder,
                       const struct tw_kernel_event *event, struct tw_error *error) {
    char file[PATH_MAX], group[NAME_MAX + 1];
    snprintf(file, sizeof file, "events/%s/format", event->path);
    snprintf(group, sizeof group, "%.*s", (int)strcspn(event->path, "/"), event->path);
    TW_AUTO_BYTES struct tw_bytes format = {0};
    const int rc = tw_tracefs_read(recorder->instance.fd, file, &format);
    if (rc < 0)
        return tw_error_set(error, rc, "its format cannot be read: %s", strerror(-rc));
    return tw_ftrace_formats_add(recorder->formats, group, (const char *)format.data, error);
}

static int acquire_event(struct tw_ftrace_session *session, struct tw_kernel_event *event,
                         struct tw_error *error) {
    struct tw_ftrace_recorder *recorder = session->recorder;
    const int id = load_format(recorder, event, error);
    if (id < 0)
        return id;
    int rc = event->use == TW_EVENT_OBSERVED ? 0 : tw_ftrace_decoder_select(session->decoder, id);
    if (rc < 0)
        return tw_error_set(error, rc, "it is a generic event; unset disable_generic_events");
    if (recorder->n_users[(uint16_t)id] == 0 && (rc = switch_event(recorder, event, true)) < 0)
        return tw_error_set(error, rc, "the kernel will not enable it: %s; leave it out",
                            strerror(-rc));
    recorder->n_users[(uint16_t)id]++;
    event->id = id;
    return 0;
}

static int acquire_events(struct tw_ftrace_session *session, struct tw_error *error) {
    struct tw_event_selection *selection = &session->request.selection;
    size_t n_recorded = 0, n_failed = 0;
    for (size_t i = 0; i < selection->n_events; i++) {
        struct tw_kernel_event *event = &selection->events[i];
        if (event->use == TW_EVENT_UNUSED)
            continue;
        const int rc = acquire_event(session, event, error);
        n_recorded += rc == 0 && event->use != TW_EVENT_OBSERVED;
        const bool is_unwanted =
            event->use == TW_EVENT_OBSERVED || (event->use == TW_EVENT_IMPLIED && rc == -ENOTSUP);
        if (rc == 0 || is_unwanted)
            continue;
        tw_bytes_printf(&session->failed_events, "%s\n", event->path);
        if (++n_failed <= MAX_FAILURES_TOLD)
            tw_probe_warn(session->probe, "'%s' is not recorded: %s", event->path, error->text);
    }
    if (n_failed > MAX_FAILURES_TOLD)
        tw_probe_warn(session->probe, "%zu more events are not recorded; the trace lists them",
                      n_failed - MAX_FAILURES_TOLD);
    if (n_recorded == 0)
        return tw_error_set(
            error, -ENOENT, "none of the events can be recorded; choose others%s",
            session->request.disable_generic_events ? ", or unset disable_generic_events" : "");
    return 0;
}

static void release_events(const struct tw_ftrace_session *session) {
    const struct tw_event_selection *selection = &session->request.selection;
    for (size_t i = 0; i < selection->n_events; i++) {
        const struct tw_kernel_event *event = &selection->events[i];
        if (event->id && --session->recorder->n_users[(uint16_t)event->id] == 0)
            switch_event(session->recorder, event, false);
    }
}

/* ---- Sessions ---- */

static int make_decoder(struct tw_ftrace_session *session, struct tw_error *error) {
    const struct tw_ftrace_request *request = &session->request;
    struct tw_ftrace_decoder_options options = {
        .source = session->probe->source,
        .instance = session->probe->instance,
        .start_ns = tw_clock_ns(clock_of(request)),
        .print_filter = tw_bytes_span(&request->print_filter),
        .tids = (const void *)request->tids.data,
        .n_tids = request->tids.size / sizeof(int32_t),
        .syscalls = (const void *)request->syscalls.data,
        .n_syscalls = request->syscalls.size / sizeof(uint32_t),
        .compact_sched = request->compact_sched,
        .disable_generic_events = request->disable_generic_events,
        .symbolize_ksyms = request->symbolize_ksyms};
    if (request->uses_raw_clock) {
        options.clock.id = FTRACE_CLOCK_MONOTONIC_RAW;
        options.clock.ftrace_ns = options.start_ns;
        options.clock.boot_ns = tw_clock_ns(CLOCK_BOOTTIME);
    }
    return tw_ftrace_decoder_new(&session->decoder, session->recorder->formats, &options, error);
}

/* Without them events are still recorded, lacking the strings that they only point to. */
static void load_strings(const struct tw_ftrace_recorder *recorder,
                         const struct tw_tracefs *tracefs) {
    TW_AUTO_BYTES struct tw_bytes text = {0};
    if (tw_tracefs_read_top(tracefs, "printk_formats", &text) == 0)
        tw_ftrace_formats_set_strings(recorder->formats, (const char *)text.data);
}

int tw_ftrace_recorder_join(struct tw_ftrace_session *session, const struct tw_tracefs *tracefs,
                            struct tw_error *error) {
    int rc = find_recorder(session, tracefs, error);
    if (rc == 0)
        rc = grow_buffers(session->recorder, session->request.buffer_kib, error);
    if (rc < 0)
        return rc;
    struct tw_ftrace_recorder *recorder = session->recorder;
    load_strings(recorder, tracefs);
    /* So that the newcomer sees no mark of a loss that came before it. */
    tw_ftrace_drain_flush(recorder->drain);
    if ((rc = make_decoder(session, error)) < 0)
        return rc;
    DL_APPEND(recorder->sessions, session);
    reconcile(recorder);
    if ((rc = acquire_events(session, error)) < 0)
        return rc;
    if (session->request.symbolize_ksyms &&
        tw_ftrace_decoder_load_symbols(session->decoder, error) < 0)
        tw_probe_warn(session->probe, "%s", error->text);
    rc = set(recorder, "tracing_on", "1");
    return rc < 0 ? fail_to_open(recorder, rc, error) : 0;
}

void tw_ftrace_recorder_leave(struct tw_ftrace_session *session) {
    struct tw_ftrace_recorder *recorder = session->recorder;
    if (!recorder)
        return;
    if (session->decoder)
        DL_DELETE(recorder->sessions, session);
    tw_ftrace_decoder_free(session->decoder);
    if (!recorder->sessions) {
        recorder_free(recorder);
        return;
    }
    release_events(session);
    reconcile(recorder);
}
