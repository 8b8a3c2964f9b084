#include "consumer/client/consumer.h"

#include <errno.h>

#include "common/base/options.h"
#include "common/ipc/route.h"
#include "common/ipc/socket.h"
#include "consumer/client/in_process.h"
#include "consumer/client/operation.h"
#include "service/include/tracewire-embed.h"

enum {
    DEFAULT_CONNECT_TIMEOUT_MS = 10000,
    SSH_CONNECT_TIMEOUT_MS = 120000, /* it may ask for a password */
    DEFAULT_SILENCE_MS = 15000,
    KNOWN_FLAGS = TW_CONSUMER_AWAIT_DAEMON | TW_CONSUMER_CATALOG | TW_CONSUMER_IN_PROCESS,
};

static void connect_private(struct tw_consumer *consumer, const char *producer_socket) {
    const struct tw_embed_options options = {
        .size = sizeof options,
        .producer_socket = producer_socket,
        .flags = consumer->options.flags & TW_CONSUMER_CATALOG ? TW_EMBED_CATALOG : 0,
    };
    struct tw_error error;
    int rc = tw_embed_start(&consumer->private_service, &options, error.text, sizeof error.text);
    if (rc == 0 && consumer->options.flags & TW_CONSUMER_IN_PROCESS)
        rc = tw_in_process_join(consumer, &error);
    if (rc < 0) {
        tw_link_fail(&consumer->link, rc, "%s", error.text);
        return;
    }
    const int fd = tw_embed_connect_consumer(consumer->private_service);
    if (fd < 0)
        tw_link_fail(&consumer->link, fd, "cannot reach the private service: %s; %s", strerror(-fd),
                     tw_remedy(fd, "try again"));
    else
        tw_link_adopt(&consumer->link, fd);
}

static uint64_t connect_timeout_ms(const struct tw_consumer_options *options) {
    if (options->connect_timeout_ms)
        return options->connect_timeout_ms;
    struct tw_route route;
    struct tw_error ignored;
    const bool is_ssh = options->remote && tw_route_parse(&route, options->remote, &ignored) == 0 &&
                        route.kind == TW_ROUTE_SSH;
    return is_ssh ? SSH_CONNECT_TIMEOUT_MS : DEFAULT_CONNECT_TIMEOUT_MS;
}

int tw_consumer_new(struct tw_consumer **out, const struct tw_consumer_options *options) {
    struct tw_consumer_options ours;
    int rc = tw_options_import(&ours, sizeof ours, options);
    if (rc < 0)
        return rc;
    if (ours.backend > TW_CONSUMER_PRIVATE || (ours.flags & ~(uint64_t)KNOWN_FLAGS))
        return -ENOTSUP;
    if (ours.remote ? ours.backend != TW_CONSUMER_SYSTEM || ours.address : ours.credentials != NULL)
        return -EINVAL;
    const bool is_in_process = ours.flags & TW_CONSUMER_IN_PROCESS;
    if (is_in_process && ours.backend != TW_CONSUMER_PRIVATE)
        return -EINVAL;
    if (is_in_process && !tw_in_process_has_streams())
        return -EBADF;
    struct tw_consumer *consumer = calloc(1, sizeof *consumer);
    if (!consumer)
        return -ENOMEM;
    consumer->producer_fd = -1;
    rc = tw_link_init(&consumer->link, connect_timeout_ms(&ours));
    if (rc < 0) {
        tw_consumer_free(consumer);
        return rc;
    }
    consumer->options = ours;
    consumer->options.address = consumer->options.remote = consumer->options.credentials = NULL;
    consumer->last_result.message = "";
    if (ours.backend == TW_CONSUMER_PRIVATE)
        connect_private(consumer, ours.address);
    else if (ours.remote)
        tw_link_dial_remote(&consumer->link, ours.remote, ours.credentials,
                            ours.link_timeout_ms ? ours.link_timeout_ms : DEFAULT_SILENCE_MS,
                            ours.flags & TW_CONSUMER_AWAIT_DAEMON);
    else
        tw_link_dial(&consumer->link, ours.address ? ours.address : tw_consumer_socket_name(),
                     ours.flags & TW_CONSUMER_AWAIT_DAEMON);
    *out = consumer;
    return 0;
}

/* Closing is not enough: while a forked child had copies of these sockets, the private service
 * would wait for us, and the SDK keep a place for it. */
static void hang_up(struct tw_consumer *consumer) {
    if (consumer->link.socket_fd >= 0)
        shutdown(consumer->link.socket_fd, SHUT_RDWR);
    if (consumer->producer_fd >= 0)
        shutdown(consumer->producer_fd, SHUT_RDWR);
    tw_close_slot(&consumer->producer_fd);
}

void tw_consumer_free(struct tw_consumer *consumer) {
    if (!consumer)
        return;
    consumer->is_dispatching = true;
    if (consumer->private_service)
        hang_up(consumer);
    tw_link_fail(&consumer->link, -ECANCELED, "the consumer was freed");
    while (consumer->active || consumer->queued)
        tw_operations_fail_all(consumer, &consumer->link.error);
    tw_link_deinit(&consumer->link);
    tw_embed_stop(consumer->private_service);
    tw_bytes_deinit(&consumer->session.events.fields);
    tw_bytes_deinit(&consumer->last_data);
    free(consumer);
}

int tw_consumer_fd(const struct tw_consumer *consumer) {
    return consumer->link.poll_fd;
}

const struct tw_consumer_result *tw_consumer_last_result(const struct tw_consumer *consumer) {
    return &consumer->last_result;
}

void tw_consumer_notify(const struct tw_consumer *consumer, tw_consumer_callback *callback,
                        const struct tw_error *error, struct tw_span data) {
    const struct tw_consumer_result result = tw_result_of(error, data);
    if (callback)
        callback(consumer->options.user, &result);
}

void tw_consumer_reset_session(struct tw_consumer *consumer, enum tw_session_phase phase) {
    tw_link_forget(&consumer->link, consumer->session.end_request_id);
    tw_bytes_deinit(&consumer->session.events.fields);
    consumer->session = (struct tw_client_session){.phase = phase};
}

void tw_consumer_end_session(struct tw_consumer *consumer, const struct tw_error *error) {
    consumer->session.phase = TW_PHASE_ENDED;
    if (error)
        consumer->session.ending = *error;
    tw_consumer_notify(consumer, consumer->options.on_stop, error, (struct tw_span){0});
}

static void report_failure(struct tw_consumer *consumer) {
    const struct tw_error *error = &consumer->link.error;
    if (!consumer->has_reported_failure)
        tw_consumer_notify(consumer, consumer->options.on_error, error, (struct tw_span){0});
    consumer->has_reported_failure = true;
    if (consumer->session.phase == TW_PHASE_LIVE)
        tw_consumer_end_session(consumer, error);
    tw_operations_fail_all(consumer, error);
}

int tw_consumer_dispatch(struct tw_consumer *consumer, int timeout_ms) {
    struct tw_link *link = &consumer->link;
    if (consumer->is_dispatching)
        return -EDEADLK;
    consumer->is_dispatching = true;
    if (timeout_ms != 0 && link->state != TW_LINK_FAILED)
        tw_link_wait(link, timeout_ms);
    tw_link_step(link);
    tw_operations_advance(consumer);
    tw_link_send(link);
    if (link->state == TW_LINK_FAILED)
        report_failure(consumer);
    consumer->is_dispatching = false;
    return link->error.code;
}
