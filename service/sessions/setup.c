/* Making a session from a config, and freeing it. */
#include <errno.h>
#include <fcntl.h>
#include <utlist.h>

#include "common/base/random.h"
#include "common/text/text.h"
#include "common/wire/reader.h"
#include "service/access/policy.h"
#include "service/sessions/sessions.h"

static void choose_uuid(struct tw_session *session) {
    session->uuid_msb = session->plan.config.trace_uuid_msb;
    session->uuid_lsb = session->plan.config.trace_uuid_lsb;
    if (session->uuid_msb != 0 || session->uuid_lsb != 0)
        return;
    /* Version 4, variant 1. */
    session->uuid_msb = (int64_t)((tw_random_fresh() & ~UINT64_C(0xf000)) | 0x4000);
    session->uuid_lsb = (int64_t)(tw_random_fresh() >> 2 | UINT64_C(1) << 63);
}

int tw_session_new(struct tw_session **out, struct tw_broker *broker,
                   const struct tw_principal *owner, struct tw_span config,
                   struct tw_error *error) {
    struct tw_session *session = calloc(1, sizeof *session);
    if (!session)
        return tw_error_no_memory(error);
    session->broker = broker;
    session->key = tw_random_fresh() >> 1;
    session->store.label.session_key = session->key;
    session->saved = (struct tw_saved){
        .description = TW_NO_VALUE_FILE, .progress = TW_NO_VALUE_FILE, .boot_id = broker->boot_id};
    session->owner = *owner;
    session->created_ns = tw_clock_ns(CLOCK_REALTIME);
    int rc = tw_plan_load(&session->plan, config, error);
    const perfetto_TraceConfig *fields = &session->plan.config;
    if (rc == 0 &&
        !(session->targets = calloc(fields->buffers_count + 1U, sizeof(struct tw_target))))
        rc = tw_error_no_memory(error);
    if (rc < 0) {
        tw_session_free(session);
        return rc;
    }
    session->n_targets = fields->buffers_count;
    for (size_t i = 0; i < session->n_targets; i++)
        session->targets[i] = (struct tw_target){.session = session, .config = &fields->buffers[i]};
    session->journal.switches = fields->builtin_data_sources;
    choose_uuid(session);
    tw_session_init_timers(session);
    *out = session;
    return 0;
}

void tw_session_enlist(struct tw_session *session, struct tw_client *consumer) {
    struct tw_broker *broker = session->broker;
    if (session->id == 0) {
        session->id = ++broker->last_session_id;
        tw_broker_save_ids(broker);
    }
    DL_APPEND(broker->sessions, session);
    broker->n_sessions++;
    broker->n_sessions_seen += !session->is_clone;
    session->consumer = consumer;
    if (consumer)
        consumer->session = session;
}

void tw_session_free(struct tw_session *session) {
    struct tw_broker *broker = session->broker;
    while (session->clonings)
        tw_clone_cancel(session->clonings, "the session was destroyed while it was being cloned");
    tw_session_drop_consumer(session);
    tw_flush_cancel_all(session);
    tw_trigger_cancel_hits(session);
    tw_readback_cancel(session);
    tw_store_cancel(session);
    tw_session_stop_timers(session);
    while (session->members)
        tw_member_free(session->members);
    if (session->id != 0)
        tw_session_add_totals(session, &broker->of_freed_sessions);
    tw_session_close_files(session);
    tw_absence_deinit(session);
    tw_grace_deinit(&session->grace);
    for (size_t i = 0; i < session->n_targets; i++) {
        tw_broker_remove_target(broker, &session->targets[i]);
        tw_buffer_free(session->targets[i].buffer);
    }
    if (session->id != 0) {
        DL_DELETE(broker->sessions, session);
        broker->n_sessions--;
    }
    tw_journal_deinit(&session->journal);
    tw_tally_deinit(&session->tally);
    tw_plan_deinit(&session->plan);
    tw_bytes_deinit(&session->readback.progress);
    free(session->targets);
    free(session->detach_key);
    free(session);
}

static int create_output(const struct tw_session *session, struct tw_error *error) {
    const struct tw_span path = session->plan.config.output_path;
    TW_AUTO_FREE char *text = tw_span_to_text(path);
    const int fd = text ? open(text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644) : -1;
    if (fd >= 0)
        return fd;
    return tw_error_set(error, -errno,
                        "the service cannot create output_path '%s': %s; name a new file in a "
                        "folder that the service can write",
                        tw_printable(path).text, strerror(errno));
}

static int open_output(struct tw_session *session, int *passed_fd, struct tw_error *error) {
    if (!session->plan.config.write_into_file)
        return 0;
    if ((*passed_fd >= 0) == (session->plan.config.output_path.size > 0))
        return tw_error_set(error, -EINVAL,
                            "write_into_file needs either a file passed with the request or an "
                            "output_path; give exactly one");
    TW_AUTO_CLOSE int fd = *passed_fd >= 0 ? tw_take_fd(passed_fd) : create_output(session, error);
    if (fd < 0)
        return fd;
    return tw_readback_into_file(session, &fd) < 0 ? tw_error_no_memory(error) : 0;
}

/* The file of a refused config would be in the way of the corrected one. */
static void remove_created_output(const struct tw_session *session) {
    const struct tw_span path = session->plan.config.output_path;
    TW_AUTO_FREE char *text =
        session->readback.pump && path.size > 0 ? tw_span_to_text(path) : NULL;
    if (text)
        unlink(text);
}

static void note_odd_output_path(struct tw_session *session) {
    const struct tw_span path = session->plan.config.output_path;
    const char *text = NULL;
    if (path.size > 0 && !session->plan.config.write_into_file)
        text = "output_path was ignored; add write_into_file: true";
    else if (path.size > 0 && path.data[0] != '/')
        text = "output_path is relative, so the file is in the service's working folder; begin it "
               "with /";
    if (text)
        tw_tally_add_notice(&session->tally, NULL, tw_span_of_text(text));
}

static void note_ignored_fields(struct tw_session *session) {
    TW_AUTO_BYTES struct tw_bytes names = {0};
    tw_plan_list_ignored(&session->plan, &names);
    if (names.size > 0)
        tw_session_warn(session, "ignored, because only Android can honour it: %s", names.data);
}

/* As in Perfetto's service, this takes effect even if the config is then refused. */
static void apply_lockdown(struct tw_broker *broker, const struct tw_principal *caller,
                           struct tw_span config) {
    if (!tw_access_is_admin(caller))
        return;
    const uint64_t mode = tw_wire_find(config, perfetto_TraceConfig_lockdown_mode_tag).value;
    if (mode == perfetto_TraceConfig_LockdownModeOperation_LOCKDOWN_SET)
        broker->is_locked_down = true;
    else if (mode == perfetto_TraceConfig_LockdownModeOperation_LOCKDOWN_CLEAR)
        broker->is_locked_down = false;
}

/* Frees the session on failure. */
static int launch(struct tw_session *session, struct tw_client *consumer, int *file_fd,
                  struct tw_error *error) {
    struct tw_broker *broker = session->broker;
    tw_store_choose(session);
    const bool is_boosted = session->plan.config.has_priority_boost;
    int rc = tw_admit(session, error);
    if (rc == 0)
        rc = tw_session_make_buffers(session, error);
    if (rc == 0)
        rc = open_output(session, file_fd, error);
    if (rc == 0) {
        tw_session_enlist(session, consumer);
        rc = tw_admit_effects(session, error);
    }
    if (rc < 0) {
        remove_created_output(session);
        tw_session_free(session);
        if (is_boosted)
            tw_boost_update(broker, NULL);
        return rc;
    }
    note_ignored_fields(session);
    note_odd_output_path(session);
    tw_session_save_progress(session, 0);
    tw_session_advance(session, TW_INPUT_CONFIGURE);
    if (!session->plan.config.deferred_start && session->plan.trigger_mode != TW_TRIGGERS_START)
        tw_session_advance(session, TW_INPUT_START);
    return 0;
}

int tw_session_create(struct tw_client *consumer, struct tw_span config, int *file_fd,
                      struct tw_error *error) {
    apply_lockdown(consumer->broker, &consumer->principal, config);
    struct tw_session *session = NULL;
    const int rc = tw_session_new(&session, consumer->broker, &consumer->principal, config, error);
    return session ? launch(session, consumer, file_fd, error) : rc;
}

int tw_session_create_owned(struct tw_broker *broker, const struct tw_principal *owner,
                            struct tw_span config, bool is_drop_in, struct tw_session **out,
                            struct tw_error *error) {
    apply_lockdown(broker, owner, config);
    struct tw_session *session = NULL;
    int rc = tw_session_new(&session, broker, owner, config, error);
    if (!session)
        return rc;
    session->is_owned = true;
    session->is_drop_in = is_drop_in;
    if ((rc = launch(session, NULL, &(int){-1}, error)) == 0)
        *out = session;
    return rc;
}
