#include "service/remote/lobby.h"

#include <sys/resource.h>
#include <utlist.h>

#include "service/access/audit.h"

enum {
    MAX_HANDSHAKES = 512,
    DESCRIPTORS_PER_HANDSHAKE = 4, /* the other three are for those who have proved themselves */
};

static void drop_untrusted(struct tw_lobby *lobby) {
    struct tw_connection *each, *following;
    struct tw_error cause;
    DL_FOREACH_SAFE(lobby->consumers->list, each, following) {
        if (!each->tls || tw_tls_verify_again(each->tls, lobby->credentials, &cause) == 0)
            continue;
        tw_log(lobby->broker->loop, TW_LOG_WARNING, "dropped the remote consumer at %s: %s",
               each->principal.address, cause.text);
        tw_audit_refusal(lobby->broker, &each->principal, NULL, "revoke", cause.text);
        tw_connection_close(each);
    }
}

static void on_review(struct tw_timer *timer) {
    struct tw_lobby *lobby = TW_CONTAINER_OF(timer, struct tw_lobby, review);
    drop_untrusted(lobby);
    const struct tw_connection *remote = lobby->consumers->list;
    while (remote && !remote->tls)
        remote = remote->next;
    if (remote)
        tw_timer_start(timer, lobby->options.handshake_ms);
}

void tw_lobby_admit(struct tw_lobby *lobby, struct tw_peer *peer) {
    if (!tw_timer_is_started(&lobby->review))
        tw_timer_start(&lobby->review, lobby->options.handshake_ms);
    lobby->admit(lobby, peer);
}

static void read_credentials(struct tw_job *job) {
    struct tw_lobby *lobby = TW_CONTAINER_OF(job, struct tw_lobby, reading);
    lobby->fresh = NULL;
    tw_credentials_load(&lobby->fresh, lobby->options.folder, TW_TLS_DAEMON, &lobby->error);
}

static void on_read(struct tw_job *job) {
    struct tw_lobby *lobby = TW_CONTAINER_OF(job, struct tw_lobby, reading);
    lobby->is_reading = false;
    if (!lobby->credentials) {
        tw_credentials_free(lobby->fresh);
        return;
    }
    if (lobby->fresh) {
        tw_credentials_free(lobby->credentials);
        lobby->credentials = lobby->fresh;
        drop_untrusted(lobby);
        tw_log(lobby->broker->loop, TW_LOG_INFO, "reloaded the credentials in %s",
               lobby->options.folder);
    } else {
        tw_log(lobby->broker->loop, TW_LOG_ERROR, "keeping the old credentials: %s",
               lobby->error.text);
    }
    if (lobby->must_read_again)
        tw_lobby_reload(lobby);
}

void tw_lobby_reload(struct tw_lobby *lobby) {
    lobby->must_read_again = lobby->is_reading;
    if (!lobby->credentials || lobby->is_reading)
        return;
    struct tw_worker *worker;
    const int rc = tw_worker_new(&worker, lobby->broker->loop);
    if (rc < 0) {
        tw_log(lobby->broker->loop, TW_LOG_ERROR,
               "cannot reload the credentials: %s; send SIGHUP again", strerror(-rc));
        return;
    }
    lobby->is_reading = true;
    tw_worker_submit(worker, &lobby->reading);
    tw_worker_close(worker);
}

int tw_lobby_open(struct tw_lobby *lobby, struct tw_broker *broker, struct tw_lobby_options options,
                  struct tw_connections *consumers,
                  void (*admit)(struct tw_lobby *lobby, struct tw_peer *peer),
                  struct tw_error *error) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    *lobby = (struct tw_lobby){
        .broker = broker,
        .options = options,
        .consumers = consumers,
        .admit = admit,
        .max_handshakes = TW_MIN(files.rlim_cur / DESCRIPTORS_PER_HANDSHAKE, MAX_HANDSHAKES),
        .reading = {.run = read_credentials, .done = on_read}};
    tw_timer_init(&lobby->review, broker->loop, on_review);
    return tw_credentials_load(&lobby->credentials, options.folder, TW_TLS_DAEMON, error);
}

void tw_lobby_close(struct tw_lobby *lobby) {
    tw_handshake_end_all(lobby);
    tw_timer_stop(&lobby->review);
    tw_credentials_free(lobby->credentials);
    lobby->credentials = NULL;
}
