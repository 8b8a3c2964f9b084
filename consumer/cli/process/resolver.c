#include "consumer/cli/process/resolver.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/wire/raw_sample_fields.h"
#include "common/wire/reader.h"
#include "consumer/cli/process/probes.h"
#include "consumer/cli/process/signals.h"
#include "consumer/cli/support/message.h"

enum {
    READ_BYTES = 64 * 1024,
    WAIT_MS = 250,
};

/* Sockets, because ours can be used without waiting while the program's ends block, and because
 * shutdown() ends the input even if a service has been given a copy of it. */
int tw_resolver_start(struct tw_resolver *resolver, struct tw_span settings, bool may_speak,
                      tw_consumer_sink *sink, void *user, struct tw_error *error) {
    int in[2] = {-1, -1}, out[2] = {-1, -1};
    const pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, in) < 0 ||
                              socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, out) < 0
                          ? tw_error_set(error, -errno,
                                         "cannot make a socket: %s; check the limit "
                                         "on open files",
                                         strerror(errno))
                          : tw_probes_spawn_resolver(in[1], out[1], settings, may_speak, error);
    tw_close_slot(&in[1]);
    tw_close_slot(&out[1]);
    if (pid < 0) {
        tw_close_slot(&in[0]);
        tw_close_slot(&out[0]);
        return pid;
    }
    *resolver = (struct tw_resolver){pid, in[0], out[0], sink, user};
    return 0;
}

int tw_resolver_drain(struct tw_resolver *resolver) {
    while (resolver->result_fd >= 0) {
        uint8_t piece[READ_BYTES];
        const ssize_t size = recv(resolver->result_fd, piece, sizeof piece, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN)
            return 0;
        const int rc = size > 0 ? resolver->sink(resolver->user, piece, (size_t)size) : -EPIPE;
        if (rc < 0) {
            tw_close_slot(&resolver->result_fd);
            return rc;
        }
    }
    return -EPIPE;
}

static int wait_and_drain(struct tw_resolver *resolver, bool wants_room) {
    struct pollfd ready[] = {{.fd = resolver->result_fd, .events = POLLIN},
                             {.fd = wants_room ? resolver->feed_fd : -1, .events = POLLOUT}};
    poll(ready, TW_COUNT(ready), WAIT_MS);
    return tw_signals_want_to_give_up() ? -EINTR : tw_resolver_drain(resolver);
}

int tw_resolver_feed(struct tw_resolver *resolver, struct tw_span data) {
    int rc = 0;
    for (size_t at = 0; rc == 0 && at < data.size;) {
        const ssize_t sent =
            send(resolver->feed_fd, data.data + at, data.size - at, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0)
            at += (size_t)sent;
        else
            rc = errno == EAGAIN ? wait_and_drain(resolver, true) : -EPIPE;
    }
    return rc;
}

int tw_resolver_finish(struct tw_resolver *resolver) {
    shutdown(resolver->feed_fd, SHUT_WR);
    int rc = 0;
    while (rc == 0 && resolver->result_fd >= 0)
        rc = wait_and_drain(resolver, false);
    if (rc != -EPIPE)
        return rc;
    int status;
    const bool has_succeeded =
        TEMP_FAILURE_RETRY(waitpid(resolver->pid, &status, 0)) > 0 && !status;
    tw_close_slot(&resolver->feed_fd);
    resolver->pid = 0;
    return has_succeeded ? 0 : -EPIPE;
}

void tw_resolver_deinit(struct tw_resolver *resolver) {
    if (resolver->pid == 0)
        return;
    kill(resolver->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(resolver->pid, NULL, 0));
    tw_close_slot(&resolver->feed_fd);
    tw_close_slot(&resolver->result_fd);
    resolver->pid = 0;
}

static bool has_raw_samples(struct tw_span trace) {
    struct tw_wire_reader reader = tw_wire_reader_of(trace);
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        if (tw_wire_find(packet.bytes, TW_PACKET_RAW_SAMPLES).number)
            return true;
    return false;
}

static int replace_with_resolved(struct tw_output *output, struct tw_span trace,
                                 struct tw_error *error) {
    TW_AUTO(tw_output_deinit) struct tw_output resolved;
    TW_AUTO(tw_resolver_deinit) struct tw_resolver resolver = {0};
    if (tw_output_open(&resolved, output->target, error) < 0 ||
        tw_resolver_start(&resolver, (struct tw_span){0}, true, tw_output_sink, &resolved, error) <
            0)
        return error->code;
    if (tw_resolver_feed(&resolver, trace) < 0 || tw_resolver_finish(&resolver) < 0)
        return resolved.write_code ? tw_output_explain(output, resolved.write_code, error)
                                   : tw_error_set(error, -EPIPE, "the resolver failed");
    const struct tw_output raw = *output;
    *output = resolved;
    output->name = raw.name;
    output->must_be_new = raw.must_be_new;
    resolved = raw;
    return 0;
}

void tw_resolver_rewrite(struct tw_output *output) {
    struct stat status;
    if (output->is_direct || fstat(output->fd, &status) < 0)
        return;
    const size_t size = (size_t)status.st_size;
    void *content = mmap(NULL, size, PROT_READ, MAP_SHARED, output->fd, 0);
    if (content == MAP_FAILED)
        return;
    const struct tw_span trace = tw_span_of(content, size);
    struct tw_error error;
    if (has_raw_samples(trace) && replace_with_resolved(output, trace, &error) < 0)
        tw_warn("the agent's stacks stay raw until 'tracewire-probes --resolve' is run on %s: %s",
                output->name.text, error.text);
    munmap(content, size);
}
