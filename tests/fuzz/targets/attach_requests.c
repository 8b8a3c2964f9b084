/* One request to the attach server, over a socket pair. The first byte says how many descriptors
 * come with it, and what the handler does. The handler only checks what it is promised: nothing is
 * loaded. The request's own size is mended unless that byte says otherwise. */
#include <fcntl.h>

#include "common/attach/server.h"
#include "common/base/bytes.h"
#include "tests/fuzz/fuzz.h"

enum option {
    N_DESCRIPTORS_MASK = 3,
    HANDLER_FAILS = 4,
    HANDLER_TAKES_DESCRIPTOR = 8,
    KEEPS_SIZE = 16,
    IS_PADDED = 32, /* with about as much data as a request may have */
};

struct host {
    unsigned options;
    int n_calls, n_held;
};

static int on_detach(void *user, struct tw_error *error) {
    struct host *host = user;
    host->n_calls++;
    return host->options & HANDLER_FAILS ? tw_error_set(error, -ELIBACC, "it failed") : 0;
}

static int on_attach(void *user, struct tw_attach_request *request, struct tw_error *error) {
    const struct host *host = user;
    TW_FUZZ_CHECK(strlen(request->library) < TW_ATTACH_MAX_PATH_BYTES);
    TW_FUZZ_CHECK(request->library_fd >= 0 || request->library[0] == '/');
    TW_FUZZ_CHECK(request->data == strchr(request->library, '\0') + 1);
    TW_FUZZ_CHECK(request->data_bytes <= TW_ATTACH_MAX_DATA_BYTES);
    TW_FUZZ_CHECK(request->timeout_ms > 0 && request->timeout_ms <= TW_ATTACH_MAX_TIMEOUT_MS);
    TW_FUZZ_CHECK((request->library_fd >= 0) + (request->profiler_fd >= 0) ==
                  (int)(host->options & N_DESCRIPTORS_MASK));
    if (host->options & HANDLER_TAKES_DESCRIPTOR)
        tw_close_slot(&request->profiler_fd);
    return on_detach(user, error);
}

static void on_hold(void *user, int fd, bool is_held) {
    struct host *host = user;
    host->n_held += is_held ? 1 : -1;
    TW_FUZZ_CHECK(fd >= 0 && host->n_held >= 0 && host->n_held <= 3);
}

static void send_request(int fd, unsigned options, struct tw_span given, int passed) {
    static const uint8_t padding[TW_ATTACH_MAX_DATA_BYTES];
    TW_AUTO_BYTES struct tw_bytes request = {0};
    tw_bytes_append(&request, given.data, TW_MIN(given.size, 2 * sizeof padding));
    if (options & IS_PADDED)
        tw_bytes_append(&request, padding, sizeof padding);
    if (request.size >= sizeof(struct tw_attach_header) && !(options & KEEPS_SIZE))
        memcpy(request.data + offsetof(struct tw_attach_header, size_bytes),
               &(uint32_t){(uint32_t)request.size}, sizeof(uint32_t));

    const int fds[N_DESCRIPTORS_MASK] = {passed, passed, passed};
    const size_t fds_bytes = (options & N_DESCRIPTORS_MASK) * sizeof *fds;
    union {
        char bytes[CMSG_SPACE(sizeof fds)];
        struct cmsghdr header;
    } control = {{0}};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(fds_bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.bytes + CMSG_LEN(0), fds, fds_bytes);
    const struct msghdr message = {.msg_iov = &(struct iovec){request.data, request.size},
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = fds_bytes ? CMSG_SPACE(fds_bytes) : 0};
    TW_FUZZ_CHECK(sendmsg(fd, &message, 0) == (ssize_t)request.size);
}

/* Returns the code of the reply. */
static int ask(unsigned options, struct tw_span request) {
    int ends[2], witness[2];
    TW_FUZZ_CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    TW_FUZZ_CHECK(pipe2(witness, O_NONBLOCK) == 0);
    send_request(ends[0], options, request, witness[1]);
    close(witness[1]);

    struct host host = {.options = options};
    struct tw_attach_server server = {.handler = {on_attach, on_detach, on_hold, &host}};
    const int type = tw_attach_answer(&server, ends[1]);

    struct tw_attach_reply reply;
    const ssize_t n_bytes = recv(ends[0], &reply, sizeof reply, 0);
    TW_FUZZ_CHECK(n_bytes > 0 && reply.magic == TW_ATTACH_MAGIC);
    TW_FUZZ_CHECK((size_t)n_bytes ==
                  offsetof(struct tw_attach_reply, message) + strlen(reply.message) + 1);
    TW_FUZZ_CHECK((reply.code == 0) == (type > 0) && (reply.code == 0) == !*reply.message);
    TW_FUZZ_CHECK(host.n_calls == (type > TW_ATTACH_GET_VERSION || reply.code == -ELIBACC));

    /* The pipe ends only if the server has closed every descriptor that it was passed. */
    TW_FUZZ_CHECK(host.n_held == 0 && read(witness[0], &(char){0}, 1) == 0);
    close(witness[0]);
    close(ends[0]);
    return reply.code;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > 0)
        ask(*data, tw_span_of(data + 1, size - 1));
    return 0;
}

static void add_seed(uint8_t options, struct tw_attach_header header) {
    header.magic = TW_ATTACH_MAGIC;
    header.version = TW_ATTACH_VERSION;
    TW_AUTO_BYTES struct tw_bytes seed = {0};
    tw_bytes_append(&seed, &options, 1);
    tw_bytes_append(&seed, &header, sizeof header);
    tw_bytes_append(&seed, "/a.so\0data",
                    header.path_bytes + (options & IS_PADDED ? 0 : header.data_bytes));
    TW_FUZZ_CHECK(ask(options, tw_span_of(seed.data + 1, seed.size - 1)) == 0);
    tw_fuzz_add_seed(tw_bytes_span(&seed));
}

void tw_fuzz_seeds(void) {
    add_seed(0, (struct tw_attach_header){.type = TW_ATTACH_GET_VERSION});
    add_seed(0, (struct tw_attach_header){.type = TW_ATTACH_DETACH});
    struct tw_attach_header attach = {
        .type = TW_ATTACH_ATTACH, .timeout_ms = 1000, .path_bytes = 6, .data_bytes = 4};
    add_seed(0, attach);
    attach.flags = TW_ATTACH_HAS_LIBRARY_FD | TW_ATTACH_HAS_PROFILER_FD;
    add_seed(2 | HANDLER_TAKES_DESCRIPTOR, attach);
    attach.flags = TW_ATTACH_HAS_PROFILER_FD;
    attach.data_bytes = TW_ATTACH_MAX_DATA_BYTES;
    add_seed(1 | IS_PADDED, attach);
}
