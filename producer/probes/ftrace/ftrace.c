#include "producer/probes/ftrace/ftrace.h"

#include "producer/probes/ftrace/recorder.h"
#include "producer/probes/ftrace/statistics.h"

enum {
    FTRACE_CONFIG = 100
};

static void prepare(void) {
    struct tw_tracefs tracefs;
    if (tw_tracefs_find(&tracefs, NULL) == 0)
        tw_tracefs_sweep(&tracefs);
}

static void session_free(struct tw_ftrace_session *session) {
    tw_ftrace_recorder_leave(session);
    tw_ftrace_request_deinit(&session->request);
    tw_bytes_deinit(&session->failed_events);
    free(session->at_start);
    free(session);
}

/* A task may be gone before /proc is read, and then only these say what it was. */
static void observe_tasks(struct tw_event_selection *selection) {
    tw_event_selection_add(selection, tw_span_of_text("task/task_newtask"), TW_EVENT_OBSERVED);
    tw_event_selection_add(selection, tw_span_of_text("task/task_rename"), TW_EVENT_OBSERVED);
}

static void name_marker_file(const struct tw_ftrace_session *session,
                             const struct tw_tracefs *tracefs) {
    const char *instance = session->recorder->instance.path;
    if (session->recorder->copies_markers)
        tw_probe_warn(session->probe, "write markers to %s/trace_marker or to %s/trace_marker",
                      instance, tracefs->path);
    else
        tw_probe_warn(
            session->probe,
            "write markers to %s/trace_marker; this kernel does not pass on those written "
            "to %s/trace_marker",
            instance, tracefs->path);
}

/* Tracefs is looked for each time, so mounting it needs no restart. */
static int begin(struct tw_ftrace_session *session, struct tw_error *error) {
    struct tw_tracefs tracefs;
    int rc = tw_tracefs_find(&tracefs, error);
    if (rc == 0)
        rc = tw_ftrace_request_init(&session->request, session->probe, &tracefs, error);
    if (rc < 0)
        return rc;
    observe_tasks(&session->request.selection);
    if ((rc = tw_ftrace_recorder_join(session, &tracefs, error)) < 0)
        return rc;
    if (tw_event_selection_has(&session->request.selection, TW_MARKER_EVENT))
        name_marker_file(session, &tracefs);
    return tw_ftrace_statistics_begin(session, error);
}

static int start(struct tw_probe *probe, struct tw_error *error) {
    struct tw_ftrace_session *session = calloc(1, sizeof *session);
    if (!session)
        return tw_error_no_memory(error);
    session->probe = probe;
    struct tw_error cause;
    if (begin(session, &cause) == 0) {
        probe->state = session;
        return 0;
    }
    tw_error_set(error, cause.code, "no kernel events are recorded: %s", cause.text);
    tw_ftrace_statistics_refuse(session, error->text);
    session_free(session);
    return cause.code;
}

static void flush(struct tw_probe *probe) {
    struct tw_ftrace_session *session = probe->state;
    tw_ftrace_drain_flush(session->recorder->drain);
    tw_ftrace_statistics_update(session);
}

static void clear_state(struct tw_probe *probe) {
    const struct tw_ftrace_session *session = probe->state;
    tw_ftrace_decoder_forget_tasks(session->decoder);
}

static void stop(struct tw_probe *probe) {
    tw_ftrace_statistics_end(probe->state);
    session_free(probe->state);
}

const struct tw_probe_type tw_ftrace_probe = {
    .name = "linux.ftrace",
    .config_field = FTRACE_CONFIG,
    .prepare = prepare,
    .start = start,
    .flush = flush,
    .clear_state = clear_state,
    .stop = stop,
};
