#include "consumer/cli/daemon/triggers.h"

#include <sys/time.h>

#include "common/ipc/frame.h"
#include "common/ipc/socket.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/support/fields.h"
#include "consumer/cli/support/message.h"
#include "proto/perfetto/producer_port.pb.h"

/* Perfetto's name, which a config's producer_name_regex may be written for. */
#define PRODUCER_NAME "perfetto_cmd_producer"

enum {
    TIMEOUT_S = 10,
    MAX_NAME_BYTES = 255,
    READ_BYTES = 4096,
    REQUEST_BIND = 1,
    REQUEST_INITIALIZE,
    REQUEST_SYNC,
};

struct link {
    int fd;
    struct tw_binding binding;
    struct tw_bytes out;
    struct tw_bytes in;
};

static void link_deinit(struct link *link) {
    tw_close_slot(&link->fd);
    tw_bytes_deinit(&link->out);
    tw_bytes_deinit(&link->in);
}

/* A blocking socket, on which each wait has a limit. */
static int link_open(struct link *link, const struct tw_address *address) {
    const struct timeval limit = {.tv_sec = TIMEOUT_S};
    link->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (link->fd < 0 || setsockopt(link->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) < 0 ||
        setsockopt(link->fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) < 0 ||
        connect(link->fd, (const struct sockaddr *)&address->un, address->size) < 0)
        return -errno;
    return 0;
}

static int send_queued(struct link *link) {
    if (link->out.failed)
        return -ENOMEM;
    while (link->out.size > 0) {
        const ssize_t sent = send(link->fd, link->out.data, link->out.size, MSG_NOSIGNAL);
        if (sent < 0)
            return -errno;
        tw_bytes_remove_front(&link->out, (size_t)sent);
    }
    return 0;
}

static int receive_frame(struct link *link, struct tw_span *body) {
    for (tw_bytes_clear(&link->in);;) {
        struct tw_span input = tw_bytes_span(&link->in);
        const enum tw_frame_status status = tw_frame_take(&input, body);
        if (status != TW_FRAME_PARTIAL)
            return status == TW_FRAME_WHOLE ? 0 : -EPROTO;
        uint8_t *room = tw_bytes_reserve(&link->in, READ_BYTES);
        if (!room)
            return -ENOMEM;
        const ssize_t got = read(link->fd, room, READ_BYTES);
        if (got <= 0)
            return got < 0 ? -errno : -ECONNRESET;
        link->in.size += (size_t)got;
    }
}

/* Sends what is queued, of which only the last request has a reply. */
static int exchange(struct link *link) {
    struct tw_span body = {0};
    int rc = send_queued(link);
    if (rc == 0)
        rc = receive_frame(link, &body);
    if (rc < 0)
        return rc;
    perfetto_Frame frame = {0};
    if (!tw_message_decode(TW_MESSAGE(perfetto_Frame, &frame), body))
        return -EPROTO;
    if (frame.bind_reply.success)
        tw_binding_learn(&link->binding, TW_PORT_PRODUCER, &frame.bind_reply);
    rc = frame.bind_reply.success || frame.invoke_reply.success ? 0 : -EPROTO;
    tw_message_release(TW_MESSAGE(perfetto_Frame, &frame));
    return rc;
}

static int introduce(struct link *link) {
    tw_frame_put_bind(&link->out, REQUEST_BIND, TW_PORT_PRODUCER);
    const int rc = exchange(link);
    if (rc < 0)
        return rc;
    const perfetto_InitializeConnectionRequest request = {.producer_name =
                                                              tw_span_of_text(PRODUCER_NAME)};
    tw_frame_put_call(&link->out, &link->binding, REQUEST_INITIALIZE, TW_RPC_INITIALIZE_CONNECTION,
                      TW_MESSAGE(perfetto_InitializeConnectionRequest, &request));
    return exchange(link);
}

static int activate(struct link *link, struct tw_span message, uint32_t number) {
    TW_FOR_EACH_FIELD(name, message, number) {
        TW_AUTO_FREE char *text = tw_span_to_text(name);
        if (!text)
            return -ENOMEM;
        const perfetto_ActivateTriggersRequest request = {.trigger_names = &text,
                                                          .trigger_names_count = 1};
        tw_frame_put_call(&link->out, &link->binding, TW_NO_REPLY, TW_RPC_ACTIVATE_TRIGGERS,
                          TW_MESSAGE(perfetto_ActivateTriggersRequest, &request));
    }
    tw_frame_put_call(&link->out, &link->binding, REQUEST_SYNC, TW_RPC_SYNC, TW_NO_MESSAGE);
    return exchange(link);
}

static const char *remedy_for(int code) {
    switch (-code) {
    case ENOENT:
    case ECONNREFUSED:
        return "start tracewired, or set " TW_PRODUCER_SOCKET_VARIABLE " to its producer socket";
    case EACCES:
        return "ask for access to that socket";
    default:
        return tw_remedy(code,
                         "check that it is a daemon's producer socket, and see the daemon's log");
    }
}

static int send_to_remote(struct tw_span message, uint32_t number, struct tw_error *error) {
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    if (tw_service_open(&consumer, (struct tw_consumer_options){0}, error) < 0)
        return error->code;
    TW_FOR_EACH_FIELD(name, message, number) {
        TW_AUTO_FREE char *text = tw_span_to_text(name);
        if (!text)
            return tw_error_no_memory(error);
        const int rc = tw_consumer_fire_triggers(consumer, &(const char *){text}, 1, NULL, NULL);
        if (rc < 0)
            return tw_error_set(error, rc, "%s", tw_consumer_last_result(consumer)->message);
    }
    return 0;
}

int tw_triggers_send(struct tw_span message, uint32_t number, struct tw_error *error) {
    TW_FOR_EACH_FIELD(name, message, number)
        if (name.size == 0 || name.size > MAX_NAME_BYTES)
            return tw_error_set(error, -EINVAL, "a trigger's name has %zu bytes; use 1 to %d",
                                name.size, MAX_NAME_BYTES);
    if (tw_service_is_remote())
        return send_to_remote(message, number, error);
    const char *socket_name = tw_producer_socket_name();
    const struct tw_printable shown = tw_shown(socket_name);
    struct tw_address address;
    int rc = tw_address_parse(&address, socket_name);
    if (rc < 0)
        return tw_error_set(error, rc, "cannot use the socket '%s': %s", shown.text,
                            tw_address_problem(rc));
    TW_AUTO(link_deinit) struct link link = {.fd = -1};
    if ((rc = link_open(&link, &address)) < 0 || (rc = introduce(&link)) < 0 ||
        (rc = activate(&link, message, number)) < 0)
        return tw_error_set(error, rc, "cannot send a trigger to %s: %s; %s", shown.text,
                            strerror(rc == -EAGAIN ? ETIMEDOUT : -rc), remedy_for(rc));
    return 0;
}
