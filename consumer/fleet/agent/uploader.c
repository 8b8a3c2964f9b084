/* Uploads, one at a time so that the cap is the host's. The thread has a copy of its task, and
 * shares only the atomics until it is joined. */
#include "consumer/fleet/agent/model.h"
#include "consumer/fleet/transfer/upload.h"

enum {
    PROGRESS_MS = 1000
};

struct tw_uploader {
    const struct tw_agent *agent; /* for its options and its bus, which no longer change */
    struct tw_task *task;         /* the agent's thread's */
    tracewire_FleetTask saved;
    pthread_t thread;
    uint64_t reported_bytes;

    atomic_uint_least64_t uploaded_bytes;
    atomic_bool is_abandoned, is_done;

    int code;
    struct tw_error error;
    uint64_t trace_bytes;
};

static struct tw_path checkpoint_of(const struct tw_agent *agent,
                                    const tracewire_FleetTask *saved) {
    return tw_path_of("%s/%s.upload", agent->options.folder, saved->capture);
}

static struct tw_upload upload_of(const struct tw_agent *agent, const tracewire_FleetTask *saved,
                                  const struct tw_path *checkpoint) {
    return (struct tw_upload){.session_id = saved->session_id,
                              .trace_id = saved->trace_id,
                              .host = agent->options.bus.host,
                              .capture = saved->capture,
                              .checkpoint_path = checkpoint->text,
                              .max_bytes_per_s = agent->options.max_upload_bytes_per_s};
}

static bool on_progress(void *context, uint64_t uploaded_bytes) {
    struct tw_uploader *uploader = context;
    uploader->uploaded_bytes = uploaded_bytes;
    return !uploader->is_abandoned;
}

static tracewire_FleetClock clock_message(const tracewire_FleetTask_Clock *clock) {
    tracewire_FleetClock message = {.server = tw_span_of_text(clock->server)};
    TW_SET(message, boot_ns, clock->boot_ns);
    TW_SET(message, fleet_ns, clock->fleet_ns);
    TW_SET(message, error_ns, clock->error_ns);
    return message;
}

static void *run(void *context) {
    struct tw_uploader *uploader = context;
    const struct tw_agent *agent = uploader->agent;
    const tracewire_FleetTask *saved = &uploader->saved;
    tracewire_FleetClock clocks[TW_COUNT(saved->clocks)];
    for (size_t i = 0; i < saved->clocks_count; i++)
        clocks[i] = clock_message(&saved->clocks[i]);
    const struct tw_path checkpoint = checkpoint_of(agent, saved);
    struct tw_upload upload = upload_of(agent, saved, &checkpoint);
    upload.notes = (tracewire_FleetManifest){
        .job = tw_span_of_text(saved->job),
        .clocks = clocks,
        .clocks_count = saved->clocks_count,
        .labels = agent->options.labels,
        .labels_count = (pb_size_t)agent->options.n_labels,
        .detail = tw_span_of_text(saved->detail[0] ? saved->detail : NULL)};
    upload.on_progress = on_progress;
    upload.context = uploader;
    uploader->code = tw_upload_send(agent->bus, &upload, &uploader->trace_bytes, &uploader->error);
    uploader->is_done = true;
    tw_bus_wake(agent->bus);
    return NULL;
}

static int begin(struct tw_agent *agent, struct tw_task *task, struct tw_error *error) {
    const int rc =
        tw_ledger_save(&agent->ledger, error); /* or a restart might send another trace */
    if (rc < 0)
        return rc;
    struct tw_uploader *uploader = malloc(sizeof *uploader);
    if (!uploader)
        return tw_error_no_memory(error);
    *uploader = (struct tw_uploader){.agent = agent, .task = task, .saved = task->saved};
    const int code = pthread_create(&uploader->thread, NULL, run, uploader);
    if (code != 0) {
        free(uploader);
        return tw_error_set(error, -code, "cannot start a thread: %s", strerror(code));
    }
    agent->uploader = uploader;
    return 0;
}

/* The tasks that were queued behind it become due. */
static struct tw_uploader *join(struct tw_agent *agent) {
    struct tw_uploader *uploader = agent->uploader;
    pthread_join(uploader->thread, NULL);
    agent->uploader = NULL;
    for (struct tw_task *task = agent->ledger.tasks; task; task = task->next)
        if (task->saved.step == TW_STEP(SENDING) && task->due_ms == TW_NEVER)
            task->due_ms = 0;
    return uploader;
}

void tw_uploader_abandon(struct tw_agent *agent) {
    if (!agent->uploader)
        return;
    agent->uploader->is_abandoned = true;
    free(join(agent));
}

void tw_uploader_poll(struct tw_agent *agent) {
    if (!agent->uploader || !agent->uploader->is_done)
        return;
    TW_AUTO_FREE struct tw_uploader *uploader = join(agent);
    struct tw_task *task = uploader->task;
    if (uploader->code == 0) {
        task->saved.trace_bytes = uploader->trace_bytes;
        tw_task_end(agent, task, TW_PHASE(DELIVERED), NULL);
    } else if (uploader->code == -ENODATA) {
        tw_task_end(agent, task, TW_PHASE(FAILED), uploader->error.text);
    } else {
        tw_task_put_off(agent, task, &uploader->error);
    }
}

static void watch(struct tw_uploader *uploader) {
    struct tw_task *task = uploader->task;
    const uint64_t uploaded_bytes = uploader->uploaded_bytes;
    if (uploaded_bytes != uploader->reported_bytes) {
        uploader->reported_bytes = uploaded_bytes;
        task->obstacle[0] = '\0';
        task->is_reported = false;
    }
    task->due_ms = tw_monotonic_ms() + PROGRESS_MS;
}

static bool is_uploading(const struct tw_agent *agent, const struct tw_task *task) {
    return agent->uploader && agent->uploader->task == task;
}

void tw_uploader_advance(struct tw_agent *agent, struct tw_task *task) {
    struct tw_error error;
    tw_task_show(task, TW_PHASE(UPLOADING));
    if (task->saved.outcome != 0) {
        if (is_uploading(agent, task))
            tw_uploader_abandon(agent);
        tw_task_end(agent, task, task->saved.outcome, NULL);
        return;
    }
    if (is_uploading(agent, task)) {
        watch(agent->uploader);
        return;
    }
    if (task->saved.clocks_count == 0)
        tw_task_measure_clock(agent, task);
    if (!agent->is_online)
        tw_task_put_off(agent, task, &agent->outage);
    else if (agent->uploader)
        task->due_ms = TW_NEVER;
    else if (begin(agent, task, &error) < 0)
        tw_task_put_off(agent, task, &error);
    else
        task->due_ms = tw_monotonic_ms() + PROGRESS_MS;
}

uint64_t tw_uploader_progress(const struct tw_agent *agent, const struct tw_task *task) {
    return is_uploading(agent, task) ? agent->uploader->reported_bytes : 0;
}

int tw_uploader_release(const struct tw_agent *agent, const struct tw_task *task,
                        struct tw_error *error) {
    if (task->saved.kind == TW_KIND(STANDING) || task->saved.session_id == 0)
        return 0;
    const struct tw_path checkpoint = checkpoint_of(agent, &task->saved);
    const struct tw_upload upload = upload_of(agent, &task->saved, &checkpoint);
    return tw_upload_release(&upload, error);
}
