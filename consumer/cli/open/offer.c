#include "consumer/cli/open/offer.h"

#include <ctype.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "consumer/cli/support/message.h"

enum {
    MAX_CONNECTIONS = 32,
    IDLE_TIMEOUT_S = 30,
};

/* A browser asks before it lets a public page reach loopback; the second header is the answer. */
static void admit_ui(struct MHD_Response *response) {
    MHD_add_response_header(response, MHD_HTTP_HEADER_ACCESS_CONTROL_ALLOW_ORIGIN, TW_UI_ORIGIN);
    MHD_add_response_header(response, "Access-Control-Allow-Private-Network", "true");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
}

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status) {
    struct MHD_Response *response =
        MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    if (status != MHD_HTTP_FORBIDDEN)
        admit_ui(response);
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* `*request` marks the one that is sending the file. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **request) {
    (void)version;
    (void)upload;
    (void)upload_size;
    struct tw_offer *offer = context;
    const char *origin =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ORIGIN);
    if (!origin || strcmp(origin, TW_UI_ORIGIN) != 0)
        return reply(connection, MHD_HTTP_FORBIDDEN);
    /* The UI also looks on this port for a trace processor. */
    if (strcmp(path, offer->path) != 0)
        return reply(connection, MHD_HTTP_NOT_FOUND);
    if (strcmp(method, MHD_HTTP_METHOD_OPTIONS) == 0)
        return reply(connection, MHD_HTTP_NO_CONTENT);
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0)
        return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED);
    if (offer->state != TW_OFFER_WAITING)
        return reply(connection, MHD_HTTP_CONFLICT);
    offer->state = TW_OFFER_SENDING;
    *request = offer;
    return MHD_queue_response(connection, MHD_HTTP_OK, offer->file);
}

static void on_request_end(void *context, struct MHD_Connection *connection, void **request,
                           enum MHD_RequestTerminationCode how) {
    (void)connection;
    struct tw_offer *offer = context;
    if (*request)
        offer->state =
            how == MHD_REQUEST_TERMINATED_COMPLETED_OK ? TW_OFFER_TAKEN : TW_OFFER_WAITING;
}

static int take_file(struct tw_offer *offer, int given_fd, const char *name,
                     struct tw_error *error) {
    TW_AUTO_CLOSE int fd = given_fd;
    struct stat status;
    if (fstat(fd, &status) < 0)
        return tw_error_set(error, -errno, "cannot read %s: %s", tw_shown(name).text,
                            strerror(errno));
    offer->file = MHD_create_response_from_fd64((uint64_t)status.st_size, fd);
    if (!offer->file)
        return tw_error_no_memory(error);
    tw_take_fd(&fd);
    admit_ui(offer->file);
    MHD_add_response_header(offer->file, MHD_HTTP_HEADER_CONTENT_TYPE, "application/octet-stream");
    return 0;
}

/* The UI shows the last part as the trace's name, without decoding it. */
static int choose_path(struct tw_offer *offer, const char *name, struct tw_error *error) {
    uint64_t secret[2];
    if (getrandom(secret, sizeof secret, 0) != sizeof secret)
        return tw_error_set(error, -errno, "cannot draw a secret address: %s", strerror(errno));
    snprintf(offer->path, sizeof offer->path, "/%016" PRIx64 "%016" PRIx64 "/%s", secret[0],
             secret[1], basename(name));
    for (char *at = strrchr(offer->path, '/') + 1; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '.' && *at != '-')
            *at = '_';
    return 0;
}

/* Returns the socket. */
static int listen_on_loopback(struct tw_offer *offer, uint16_t port, struct tw_error *error) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    TW_AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, MAX_CONNECTIONS) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return tw_error_set(
            error, -errno, "cannot listen on 127.0.0.1:%u: %s; %s", port, strerror(errno),
            errno == EADDRINUSE
                ? "end the other `tracewire open` or trace processor, or choose a --port"
                : "choose another --port");
    offer->port = ntohs(address.sin_port);
    return tw_take_fd(&fd);
}

int tw_offer_init(struct tw_offer *offer, int fd, const char *name, uint16_t port,
                  struct tw_error *error) {
    int rc = take_file(offer, fd, name, error);
    if (rc == 0)
        rc = choose_path(offer, name, error);
    const int listener = rc < 0 ? rc : listen_on_loopback(offer, port, error);
    if (listener < 0)
        return listener;
    offer->server =
        MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, offer, MHD_OPTION_LISTEN_SOCKET,
                         listener, MHD_OPTION_NOTIFY_COMPLETED, on_request_end, offer,
                         MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_TIMEOUT_S, MHD_OPTION_END);
    return offer->server ? 0 : tw_error_no_memory(error);
}

void tw_offer_serve(struct tw_offer *offer, int timeout_ms) {
    MHD_run_wait(offer->server, timeout_ms);
}

void tw_offer_deinit(struct tw_offer *offer) {
    if (offer->server)
        MHD_stop_daemon(offer->server);
    if (offer->file)
        MHD_destroy_response(offer->file);
}
