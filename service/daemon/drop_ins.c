#include "service/daemon/drop_ins.h"

#include <signal.h>
#include <utlist.h>

#include "common/text/text.h"
#include "service/sessions/sessions.h"

enum {
    RETRY_MS = 10
};

static struct tw_span file_of(const struct tw_session *session) {
    return session->plan.config.tracewire.drop_in_file;
}

static bool runs(const struct tw_session *session, const struct tw_drop_in *drop_in) {
    return tw_span_equal(tw_bytes_span(&session->plan.bytes), tw_bytes_span(&drop_in->config));
}

/* A file that is broken is taken to want what it last started. */
static bool is_wanted(const struct tw_drop_ins *drop_ins, const struct tw_session *session) {
    for (const struct tw_drop_in *each = drop_ins->wanted; each; each = each->next)
        if (tw_span_is(file_of(session), each->file))
            return each->error.code != 0 || runs(session, each);
    return false;
}

/* A session that was told to stop is still live while it flushes. */
static bool is_stopping(const struct tw_drop_ins *drop_ins, const struct tw_session *session) {
    const uint64_t *ids = (const void *)drop_ins->stopped_ids.data;
    for (size_t i = 0; i < drop_ins->stopped_ids.size / sizeof *ids; i++)
        if (ids[i] == session->id)
            return true;
    return !tw_session_is_live(session);
}

static void stop_unwanted(struct tw_drop_ins *drop_ins) {
    struct tw_bytes stopped_ids = {0};
    struct tw_session *session, *following;
    DL_FOREACH_SAFE(drop_ins->broker->sessions, session, following) {
        const bool was_stopped = is_stopping(drop_ins, session);
        if (!session->is_drop_in || (!was_stopped && is_wanted(drop_ins, session)))
            continue;
        tw_bytes_append(&stopped_ids, &session->id, sizeof session->id);
        if (was_stopped)
            continue;
        tw_log(drop_ins->broker->loop, TW_LOG_INFO,
               "stopping session '%s', as %s has changed or gone",
               tw_printable(tw_session_name(session)).text, tw_printable(file_of(session)).text);
        tw_session_wind_down(session);
    }
    tw_bytes_deinit(&drop_ins->stopped_ids);
    drop_ins->stopped_ids = stopped_ids;
}

/* False if it has to wait until a namesake has been stored. */
static bool try_to_start(struct tw_drop_ins *drop_ins, const struct tw_drop_in *drop_in) {
    struct tw_broker *broker = drop_ins->broker;
    const struct tw_client self = {.broker = broker, .principal = tw_principal_of_uid(geteuid())};
    const struct tw_session *namesake =
        tw_client_find_session(&self, TW_RPC_STOP_SESSION, drop_in->name, 0, NULL);
    if (namesake && namesake->is_drop_in && namesake->state != TW_SESSION_ENDED) {
        if (is_stopping(drop_ins, namesake))
            return false;
        if (runs(namesake, drop_in))
            return true;
    }
    struct tw_session *session;
    struct tw_error error;
    const struct tw_printable file = tw_printable(tw_span_of_text(drop_in->file));
    if (tw_session_create_owned(broker, &self.principal, tw_bytes_span(&drop_in->config), true,
                                &session, &error) < 0)
        tw_log(broker->loop, TW_LOG_ERROR, "cannot start %s: %s; then send SIGHUP", file.text,
               error.text);
    else
        tw_log(broker->loop, TW_LOG_INFO, "started session '%s' from %s",
               tw_printable(drop_in->name).text, file.text);
    return true;
}

static void start_wanted(struct tw_timer *retry) {
    struct tw_drop_ins *drop_ins = TW_CONTAINER_OF(retry, struct tw_drop_ins, retry);
    for (struct tw_drop_in *each = drop_ins->wanted; each; each = each->next) {
        each->is_settled =
            each->is_settled || each->error.code != 0 || try_to_start(drop_ins, each);
        if (!each->is_settled)
            tw_timer_start(retry, RETRY_MS);
    }
}

/* A finding's position and words, without the indented excerpt that may follow them. */
static void log_each_finding(struct tw_loop *loop, enum tw_log_level level, const char *text) {
    while (*text) {
        const size_t length = strcspn(text, "\n");
        if (*text != ' ')
            tw_log(loop, level, "%.*s", (int)length, text);
        text += length + (text[length] == '\n');
    }
}

/* Errors go first, since the log's rate is bounded. */
static void log_findings(const struct tw_drop_ins *drop_ins) {
    struct tw_loop *loop = drop_ins->broker->loop;
    for (const struct tw_drop_in *each = drop_ins->wanted; each; each = each->next)
        if (each->error.code != 0)
            log_each_finding(loop, TW_LOG_ERROR, each->error.text);
    for (const struct tw_drop_in *each = drop_ins->wanted; each; each = each->next)
        if (each->warnings.size > 0)
            log_each_finding(loop, TW_LOG_WARNING, (const char *)each->warnings.data);
}

static void apply_findings(struct tw_drop_ins *drop_ins) {
    if (drop_ins->error.code != 0) {
        tw_log(drop_ins->broker->loop, TW_LOG_ERROR, "%s", drop_ins->error.text);
        return;
    }
    tw_drop_in_free_all(&drop_ins->wanted);
    drop_ins->wanted = drop_ins->found;
    drop_ins->found = NULL;
    log_findings(drop_ins);
    stop_unwanted(drop_ins);
    start_wanted(&drop_ins->retry);
}

static void read_folder(struct tw_job *job) {
    struct tw_drop_ins *drop_ins = TW_CONTAINER_OF(job, struct tw_drop_ins, reading);
    drop_ins->error.code = 0;
    if (tw_config_folder_read(drop_ins->folder.text, &drop_ins->found, &drop_ins->error) == 0 &&
        drop_ins->sample)
        tw_drop_in_add_sampler(&drop_ins->found, drop_ins->sample, &drop_ins->error);
}

void tw_drop_ins_reload(struct tw_drop_ins *drop_ins) {
    drop_ins->must_read_again = drop_ins->is_reading;
    if (drop_ins->is_reading)
        return;
    struct tw_worker *worker;
    const int rc = tw_worker_new(&worker, drop_ins->broker->loop);
    if (rc < 0) {
        tw_log(drop_ins->broker->loop, TW_LOG_ERROR,
               "cannot reload the configs: %s; send SIGHUP again", strerror(-rc));
        return;
    }
    drop_ins->is_reading = true;
    tw_worker_submit(worker, &drop_ins->reading);
    tw_worker_close(worker);
}

static void on_read(struct tw_job *job) {
    struct tw_drop_ins *drop_ins = TW_CONTAINER_OF(job, struct tw_drop_ins, reading);
    drop_ins->is_reading = false;
    if (drop_ins->is_closed) {
        tw_drop_in_free_all(&drop_ins->found);
        return;
    }
    const bool was_read = drop_ins->error.code == 0;
    apply_findings(drop_ins);
    if (was_read)
        tw_log(drop_ins->broker->loop, TW_LOG_INFO, "reloaded the configs in %s",
               drop_ins->folder.text);
    if (drop_ins->must_read_again)
        tw_drop_ins_reload(drop_ins);
}

void tw_drop_ins_init(struct tw_drop_ins *drop_ins, struct tw_broker *broker,
                      const char *chosen_folder, const char *sample) {
    *drop_ins = (struct tw_drop_ins){.broker = broker,
                                     .folder = tw_config_folder(chosen_folder),
                                     .sample = sample,
                                     .reading = {.run = read_folder, .done = on_read}};
    tw_timer_init(&drop_ins->retry, broker->loop, start_wanted);
    if (chosen_folder && access(chosen_folder, F_OK) < 0)
        tw_log(broker->loop, TW_LOG_WARNING,
               "there is no config folder %s; make it and send SIGHUP", chosen_folder);
}

void tw_drop_ins_start(struct tw_drop_ins *drop_ins) {
    read_folder(&drop_ins->reading);
    apply_findings(drop_ins);
}

void tw_drop_ins_close(struct tw_drop_ins *drop_ins) {
    drop_ins->is_closed = true;
    tw_timer_stop(&drop_ins->retry);
    tw_bytes_deinit(&drop_ins->stopped_ids);
    tw_drop_in_free_all(&drop_ins->wanted);
}
