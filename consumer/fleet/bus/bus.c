/* Requests wait on our own condition rather than in libnats, whose requests learn of neither a
 * refused permission nor an interruption. Its threads call the on_*() functions; `lock` guards all
 * that they share with callers, and is never held while calling into the connection. */
#include "consumer/fleet/bus/bus.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <utlist.h>

#include "common/base/random.h"
#include "consumer/fleet/bus/dial/dial.h"
#include "consumer/fleet/bus/request.h"

enum {
    DEFAULT_PATIENCE_MS = 20000,
    FIRST_ATTEMPT_MS = 1500,
    SLOW_LINK_BYTES_PER_MS = 256,
    PAUSE_MS = 50,
    CONNECT_TIMEOUT_MS = 5000,
    PING_INTERVAL_MS = 10000,
    WRITE_TIMEOUT_MS = 30000,
    RECONNECT_WAIT_MS = 250,
    MAX_SUBSCRIPTIONS = 16,
};

struct waiter {
    uint64_t number;
    const char *subject;
    natsMsg *reply;
    bool is_denied;
    bool is_stale; /* the connection changed since the sending */
    struct waiter *prev, *next;
};

struct tw_bus {
    natsConnection *connection;
    const char *host;
    struct tw_shown_urls urls;
    char inbox[160];

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct waiter *waiters;
    uint64_t n_requests;
    natsSubscription *subscriptions[MAX_SUBSCRIPTIONS];
    size_t n_subscriptions, n_ended_subscriptions;
    uint32_t patience_ms;
    bool is_interrupted, is_woken, is_closed;
};

static void unlock_and_tell(struct tw_bus *bus) {
    pthread_cond_broadcast(&bus->changed);
    pthread_mutex_unlock(&bus->lock);
}

static void set_flag(struct tw_bus *bus, bool *flag, bool value) {
    pthread_mutex_lock(&bus->lock);
    *flag = value;
    unlock_and_tell(bus);
}

/* With the lock held. False once the time has come. */
static bool await_change(struct tw_bus *bus, uint64_t until_ms) {
    const struct timespec until = {(time_t)(until_ms / 1000),
                                   (long)(until_ms % 1000 * TW_NS_PER_MS)};
    return pthread_cond_timedwait(&bus->changed, &bus->lock, &until) == 0;
}

static void on_reply(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                     void *context) {
    (void)connection, (void)subscription;
    struct tw_bus *bus = context;
    const uint64_t number = strtoull(strrchr(natsMsg_GetSubject(message), '.') + 1, NULL, 10);
    pthread_mutex_lock(&bus->lock);
    struct waiter *waiter;
    DL_SEARCH_SCALAR(bus->waiters, waiter, number, number);
    if (waiter && !waiter->reply) {
        waiter->reply = message;
        message = NULL;
    }
    unlock_and_tell(bus);
    natsMsg_Destroy(message);
}

static void on_watched(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                       void *context) {
    (void)connection, (void)subscription;
    natsMsg_Destroy(message);
    tw_bus_wake(context);
}

static void on_subscription_end(void *context) {
    struct tw_bus *bus = context;
    pthread_mutex_lock(&bus->lock);
    bus->n_ended_subscriptions++;
    unlock_and_tell(bus);
}

/* The server names the subject, in quotes, only in the text of its last complaint. */
static bool is_about(const char *complaint, const char *subject) {
    const char *found = strcasestr(complaint, subject);
    return found && found > complaint && found[-1] == '"' && found[strlen(subject)] == '"';
}

static void on_error(natsConnection *connection, natsSubscription *subscription, natsStatus status,
                     void *context) {
    (void)subscription;
    struct tw_bus *bus = context;
    const char *complaint = "";
    if (status != NATS_NOT_PERMITTED)
        return;
    natsConnection_GetLastError(connection, &complaint);
    pthread_mutex_lock(&bus->lock);
    for (struct waiter *waiter = bus->waiters; waiter; waiter = waiter->next)
        waiter->is_denied |= is_about(complaint, waiter->subject);
    unlock_and_tell(bus);
}

static void on_reconnected(natsConnection *connection, void *context) {
    (void)connection;
    struct tw_bus *bus = context;
    pthread_mutex_lock(&bus->lock);
    for (struct waiter *waiter = bus->waiters; waiter; waiter = waiter->next)
        waiter->is_stale = true;
    bus->is_woken = true;
    unlock_and_tell(bus);
}

static void on_closed(natsConnection *connection, void *context) {
    (void)connection;
    struct tw_bus *bus = context;
    set_flag(bus, &bus->is_closed, true);
}

static int denied(const struct tw_bus *bus, const char *action, const char *subject,
                  struct tw_error *error) {
    return tw_error_set(error, -EPERM,
                        "permission denied: the NATS server does not let these credentials %s %s; "
                        "use those of %s%s",
                        action, subject, bus->host ? "the host " : "an operator",
                        bus->host ? bus->host : "");
}

static int subscribe(struct tw_bus *bus, const char *subject, natsMsgHandler handler,
                     struct tw_error *error) {
    natsSubscription *subscription = NULL;
    if (natsConnection_Subscribe(&subscription, bus->connection, subject, handler, bus) != NATS_OK)
        return tw_error_set(error, -EHOSTUNREACH, "lost the NATS server at %s; try again",
                            bus->urls.text);
    const bool will_end =
        natsSubscription_SetOnCompleteCB(subscription, on_subscription_end, bus) == NATS_OK;
    pthread_mutex_lock(&bus->lock);
    bus->subscriptions[bus->n_subscriptions++] = subscription;
    bus->n_ended_subscriptions += !will_end;
    pthread_mutex_unlock(&bus->lock);

    const char *complaint = "";
    natsConnection_FlushTimeout(bus->connection, CONNECT_TIMEOUT_MS);
    if (natsConnection_GetLastError(bus->connection, &complaint) == NATS_NOT_PERMITTED &&
        is_about(complaint, subject))
        return denied(bus, "subscribe to", subject, error);
    return 0;
}

static int dial(struct tw_bus *bus, const struct tw_bus_options *options, struct tw_error *error) {
    natsOptions *settings = NULL;
    if (natsOptions_Create(&settings) != NATS_OK)
        return tw_error_no_memory(error);
    natsOptions_SetName(settings, bus->host ? bus->host : "tracewire operator");
    natsOptions_SetTimeout(settings, CONNECT_TIMEOUT_MS);
    natsOptions_SetPingInterval(settings, PING_INTERVAL_MS);
    natsOptions_SetWriteDeadline(settings, WRITE_TIMEOUT_MS);
    natsOptions_SetMaxReconnect(settings, -1);
    natsOptions_SetReconnectWait(settings, RECONNECT_WAIT_MS);
    natsOptions_SetReconnectJitter(settings, RECONNECT_WAIT_MS, 8 * (int64_t)RECONNECT_WAIT_MS);
    natsOptions_SetSendAsap(settings, true);
    natsOptions_SetErrorHandler(settings, on_error, bus);
    natsOptions_SetReconnectedCB(settings, on_reconnected, bus);
    natsOptions_SetClosedCB(settings, on_closed, bus);
    const int rc = tw_dial(&bus->connection, settings, options, error);
    natsOptions_Destroy(settings);
    return rc;
}

int tw_bus_connect(struct tw_bus **out, const struct tw_bus_options *options,
                   struct tw_error *error) {
    int rc = options->host ? tw_bus_check_name(options->host, "host name", error) : 0;
    if (rc < 0)
        return rc;
    TW_AUTO_BUS struct tw_bus *bus = calloc(1, sizeof *bus);
    if (!bus)
        return tw_error_no_memory(error);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&bus->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&bus->lock, NULL);
    bus->host = options->host;
    bus->urls = tw_show_urls(options->urls ? options->urls : "");
    tw_bus_set_patience(bus, options->patience_ms);
    /* The random part keeps a host from having the server answer into another's inbox. */
    snprintf(bus->inbox, sizeof bus->inbox, "tracewire.inbox.%s%s.%016" PRIx64,
             bus->host ? "host." : "operator", bus->host ? tw_bus_token_of(bus->host).text : "",
             tw_random_fresh());

    struct tw_bus_subject replies;
    snprintf(replies.text, sizeof replies.text, "%s.*", bus->inbox);
    if ((rc = dial(bus, options, error)) < 0 ||
        (rc = subscribe(bus, replies.text, on_reply, error)) < 0)
        return rc;
    *out = bus;
    bus = NULL;
    return 0;
}

void tw_bus_free(struct tw_bus *bus) {
    if (!bus)
        return;
    if (bus->connection) {
        natsConnection_Close(bus->connection);
        pthread_mutex_lock(&bus->lock);
        while (!bus->is_closed || bus->n_ended_subscriptions < bus->n_subscriptions)
            pthread_cond_wait(&bus->changed, &bus->lock);
        pthread_mutex_unlock(&bus->lock);
        for (size_t i = 0; i < bus->n_subscriptions; i++)
            natsSubscription_Destroy(bus->subscriptions[i]);
        natsConnection_Destroy(bus->connection);
    }
    pthread_cond_destroy(&bus->changed);
    pthread_mutex_destroy(&bus->lock);
    free(bus);
}

const char *tw_bus_host(const struct tw_bus *bus) {
    return bus->host;
}

void tw_bus_interrupt(struct tw_bus *bus) {
    set_flag(bus, &bus->is_interrupted, true);
}

void tw_bus_resume(struct tw_bus *bus) {
    set_flag(bus, &bus->is_interrupted, false);
}

void tw_bus_wake(struct tw_bus *bus) {
    set_flag(bus, &bus->is_woken, true);
}

void tw_bus_set_patience(struct tw_bus *bus, uint32_t patience_ms) {
    pthread_mutex_lock(&bus->lock);
    bus->patience_ms = patience_ms ? patience_ms : DEFAULT_PATIENCE_MS;
    pthread_mutex_unlock(&bus->lock);
}

int tw_bus_watch(struct tw_bus *bus, struct tw_bus_address filter, struct tw_error *error) {
    if (bus->n_subscriptions == MAX_SUBSCRIPTIONS)
        return tw_error_set(error, -EINVAL, "too many watches on one connection");
    return subscribe(bus, tw_bus_subject_of(&filter).text, on_watched, error);
}

bool tw_bus_wait(struct tw_bus *bus, uint32_t timeout_ms) {
    const uint64_t until_ms = tw_monotonic_ms() + timeout_ms;
    pthread_mutex_lock(&bus->lock);
    while (!bus->is_woken && !bus->is_interrupted && await_change(bus, until_ms)) {
    }
    const bool is_woken = bus->is_woken;
    bus->is_woken = false;
    pthread_mutex_unlock(&bus->lock);
    return is_woken;
}

/* 0 if the request may be sent, or sent again. */
static int check_hope(struct tw_bus *bus, const struct tw_bus_request *request,
                      struct tw_error *error) {
    pthread_mutex_lock(&bus->lock);
    const bool is_interrupted = bus->is_interrupted, is_closed = bus->is_closed;
    pthread_mutex_unlock(&bus->lock);
    if (is_interrupted)
        return tw_error_set(error, -ECANCELED, "interrupted");
    if (is_closed) /* libnats gives up only on a server that turns it away */
        return tw_error_set(error, -EACCES,
                            "the NATS server at %s has refused the credentials or closed the "
                            "connection for good; see its log, and start again",
                            bus->urls.text);
    if (tw_monotonic_ms() < request->deadline_ms)
        return 0;
    if (natsConnection_Status(bus->connection) != NATS_CONN_STATUS_CONNECTED)
        return tw_error_set(error, -EHOSTUNREACH,
                            "cannot reach a NATS server at %s any more; check the network, and "
                            "that the server is running",
                            bus->urls.text);
    return tw_error_set(error, -ETIMEDOUT,
                        "JetStream at %s does not answer for the stream %s; check that most of the "
                        "cluster's servers are running",
                        bus->urls.text, tw_bus_stream_name(request->stream));
}

int tw_bus_pause(struct tw_bus *bus, const struct tw_bus_request *request, struct tw_error *error) {
    const uint64_t until_ms = tw_monotonic_ms() + PAUSE_MS + tw_random_fresh() % PAUSE_MS;
    pthread_mutex_lock(&bus->lock);
    while (!bus->is_interrupted && await_change(bus, until_ms)) {
    }
    pthread_mutex_unlock(&bus->lock);
    return check_hope(bus, request, error);
}

/* Other failures look like silence, and are retried. */
static int send_once(struct tw_bus *bus, const struct tw_bus_request *request, uint64_t number,
                     struct tw_error *error) {
    /* Else libnats would queue it, to arrive long after its caller gave up. */
    if (natsConnection_Status(bus->connection) != NATS_CONN_STATUS_CONNECTED)
        return 0;
    struct tw_bus_subject inbox;
    snprintf(inbox.text, sizeof inbox.text, "%s.%" PRIu64, bus->inbox, number);
    TW_AUTO_REPLY natsMsg *message = NULL;
    if (natsMsg_Create(&message, request->subject, inbox.text, (const char *)request->payload.data,
                       (int)request->payload.size) != NATS_OK ||
        (request->message_id &&
         natsMsgHeader_Set(message, "Nats-Msg-Id", request->message_id) != NATS_OK))
        return tw_error_no_memory(error);
    if (natsConnection_PublishMsg(bus->connection, message) == NATS_MAX_PAYLOAD)
        return tw_error_set(error, -EMSGSIZE,
                            "the NATS server takes no message of %zu bytes; set its max_payload to "
                            "1MB or more",
                            request->payload.size);
    return 0;
}

/* 1 with a reply, 0 to send again. */
static int await_reply(struct tw_bus *bus, struct waiter *waiter, uint64_t until_ms,
                       struct tw_error *error) {
    pthread_mutex_lock(&bus->lock);
    while (!waiter->reply && !waiter->is_denied && !waiter->is_stale && !bus->is_interrupted &&
           !bus->is_closed && await_change(bus, until_ms)) {
    }
    waiter->is_stale = false;
    const bool has_reply = waiter->reply, is_denied = waiter->is_denied;
    pthread_mutex_unlock(&bus->lock);
    return is_denied ? denied(bus, "publish to", waiter->subject, error) : has_reply;
}

int tw_bus_exchange(struct tw_bus *bus, struct tw_bus_request *request, natsMsg **reply,
                    struct tw_error *error) {
    struct waiter waiter = {.subject = request->subject};
    pthread_mutex_lock(&bus->lock);
    waiter.number = ++bus->n_requests;
    DL_APPEND(bus->waiters, &waiter);
    if (!request->deadline_ms)
        request->deadline_ms = tw_monotonic_ms() + bus->patience_ms;
    pthread_mutex_unlock(&bus->lock);

    /* All attempts share one reply subject, so that a late answer still counts. */
    uint64_t attempt_ms = FIRST_ATTEMPT_MS + request->payload.size / SLOW_LINK_BYTES_PER_MS;
    int rc = 0;
    while (rc == 0 && (rc = check_hope(bus, request, error)) == 0 &&
           (rc = send_once(bus, request, waiter.number, error)) == 0) {
        const uint64_t until_ms = tw_monotonic_ms() + attempt_ms;
        rc = await_reply(bus, &waiter, TW_MIN(until_ms, request->deadline_ms), error);
        attempt_ms += attempt_ms / 4;
    }

    pthread_mutex_lock(&bus->lock);
    DL_DELETE(bus->waiters, &waiter);
    pthread_mutex_unlock(&bus->lock);
    if (rc < 0) {
        natsMsg_Destroy(waiter.reply);
        return rc;
    }
    *reply = waiter.reply;
    return 0;
}
