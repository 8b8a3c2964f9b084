#include "tests/hostile/vandal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "common/base/random.h"
#include "common/ipc/socket.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"

enum {
    N_WRITERS = 8,
    N_FORGERIES = 24,
    PAYLOAD_BYTES = VANDAL_PAGE_BYTES - 16,
};

static uint32_t below(struct vandal *vandal, uint32_t bound) {
    return (uint32_t)tw_random_below(&vandal->random, bound);
}

/* Mostly a value that the service may accept, and otherwise any. */
static uint32_t mostly(struct vandal *vandal, uint32_t plausible) {
    return below(vandal, 8) ? plausible : (uint32_t)tw_random_next(&vandal->random);
}

static struct tw_page_header *page_of(const struct vandal *vandal, uint32_t page) {
    return (void *)(vandal->producer->memory.base + (size_t)page * VANDAL_PAGE_BYTES);
}

static struct tw_chunk_header *chunk_of(const struct vandal *vandal, uint32_t page) {
    return (void *)(page_of(vandal, page) + 1);
}

/* ---- Calls, none of whose replies is ever read ---- */

static void put_call(struct tw_bytes *out, const struct vandal *vandal, enum tw_method method,
                     struct tw_span arguments, bool wants_reply) {
    const struct tw_binding *binding = &vandal->producer->link->binding;
    perfetto_Frame frame = {.has_invoke = true, .invoke.args_proto = arguments};
    TW_SET(frame, request_id, 1000);
    TW_SET(frame.invoke, service_id, binding->port_ids[tw_method_port(method)]);
    TW_SET(frame.invoke, method_id, binding->method_ids[method]);
    TW_SET(frame.invoke, drop_reply, !wants_reply);
    tw_frame_put(out, &frame);
}

/* Gives up, for good, once the service has hung up. */
static void transmit(const struct vandal *vandal, struct tw_span rest) {
    const int fd = vandal->producer->link->fd;
    while (rest.size > 0) {
        const ssize_t sent = tw_socket_send(fd, rest, -1);
        if (sent == -EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (sent < 0)
            _exit(EXIT_FAILURE);
        else
            rest = tw_span_of(rest.data + sent, rest.size - (size_t)sent);
    }
}

static void put_move(struct tw_bytes *out, uint32_t page, uint32_t index, uint32_t buffer_id) {
    const size_t begun = tw_wire_begin(out, 1);
    tw_wire_put_varint(out, 1, page);
    tw_wire_put_varint(out, 2, index);
    tw_wire_put_varint(out, 3, buffer_id);
    tw_wire_end(out, begun);
}

static void commit(const struct vandal *vandal, const struct tw_bytes *request, unsigned n_times) {
    TW_AUTO_BYTES struct tw_bytes frames = {0};
    for (unsigned i = 0; i < n_times; i++)
        put_call(&frames, vandal, TW_RPC_COMMIT_DATA, tw_bytes_span(request), false);
    transmit(vandal, tw_bytes_span(&frames));
}

static bool is_free(const struct vandal *vandal, uint32_t page) {
    return page_of(vandal, page)->word == 0;
}

/* ---- Scribbling ---- */

/* A counter value, which half the time claims the victim's pid or some sequence's id. */
static void put_forgery(struct vandal *vandal, struct tw_bytes *out) {
    const size_t length_at = out->size;
    tw_bytes_append(out, "", 1);
    tw_wire_put_varint(out, TW_PACKET_TIMESTAMP, tw_clock_ns(CLOCK_BOOTTIME));
    const size_t event = tw_wire_begin(out, TW_PACKET_TRACK_EVENT);
    tw_wire_put_varint(out, 9, 4);
    tw_wire_put_varint(out, 30, 1 + below(vandal, 100));
    tw_wire_end(out, event);
    if (below(vandal, 3) == 0)
        tw_wire_put_varint(out, TW_PACKET_TRUSTED_PID, (uint64_t)vandal->victim);
    if (below(vandal, 3) == 0)
        tw_wire_put_varint(out, TW_PACKET_SEQUENCE_ID, below(vandal, 16));
    out->data[length_at] = (uint8_t)(out->size - length_at - 1);
}

static void forge_chunk(struct vandal *vandal, uint32_t page, uint32_t id) {
    struct tw_chunk_header *chunk = chunk_of(vandal, page);
    struct tw_bytes payload = tw_bytes_fixed(chunk + 1, PAYLOAD_BYTES);
    for (int i = 0; i < N_FORGERIES; i++)
        put_forgery(vandal, &payload);
    chunk->chunk_id = mostly(vandal, id);
    chunk->writer_id = (uint16_t)mostly(vandal, 1 + page % N_WRITERS);
    chunk->packet_word = (uint16_t)mostly(vandal, N_FORGERIES | mostly(vandal, 0) << 10);
    if (vandal->ledger) {
        vandal->ledger->pages[page].buffer_id = mostly(vandal, vandal->buffer_id);
        vandal->ledger->pages[page].generation = mostly(vandal, 0);
    }
    page_of(vandal, page)->word = mostly(vandal, TW_PAGE_ONE_CHUNK | TW_CHUNK_COMPLETE);
}

static void put_patch(struct vandal *vandal, struct tw_bytes *out, uint32_t id) {
    const size_t request = tw_wire_begin(out, 2);
    tw_wire_put_varint(out, 1, vandal->buffer_id);
    tw_wire_put_varint(out, 2, 1 + below(vandal, N_WRITERS));
    tw_wire_put_varint(out, 3, id - below(vandal, 4));
    const size_t patch = tw_wire_begin(out, 4);
    tw_wire_put_varint(out, 1, mostly(vandal, below(vandal, 1000)));
    tw_wire_put_bytes(out, 2, tw_span_of(&vandal->random, TW_PATCH_BYTES));
    tw_wire_end(out, patch);
    tw_wire_end(out, request);
}

/* Aims at the bytes that the service looks at. */
static void scribble_once(struct vandal *vandal) {
    volatile uint8_t *at = (uint8_t *)page_of(vandal, below(vandal, VANDAL_PAGES));
    size_t size = below(vandal, 16) ? 1000 : 16;
    if (vandal->ledger && below(vandal, 8) == 0) {
        void *const parts[] = {vandal->ledger, &vandal->ledger->tallies[vandal->buffer_id],
                               &vandal->ledger->pages[below(vandal, VANDAL_PAGES)]};
        at = parts[below(vandal, TW_COUNT(parts))];
        size = sizeof(struct tw_ledger_tally);
    }
    at[below(vandal, (uint32_t)size)] = (uint8_t)tw_random_next(&vandal->random);
}

/* The damage begins once the commit is on its way, and lasts until the service has been through
 * it or the round's ration is spent. One more page is left alone, as the sign of the former. */
static void scribble(struct vandal *vandal, uint32_t round) {
    TW_AUTO_BYTES struct tw_bytes request = {0};
    for (uint32_t page = 0; page < VANDAL_PAGES; page++) {
        const uint32_t id = (round * VANDAL_PAGES + page) / N_WRITERS;
        forge_chunk(vandal, page, id);
        put_move(&request, mostly(vandal, page), mostly(vandal, 0) % 16,
                 mostly(vandal, vandal->buffer_id));
        put_patch(vandal, &request, id);
    }
    if (vandal->ledger)
        vandal->ledger->tallies[vandal->buffer_id].session_id = vandal->session_id;
    page_of(vandal, VANDAL_PAGES)->word = TW_PAGE_ONE_CHUNK | TW_CHUNK_COMPLETE;
    put_move(&request, VANDAL_PAGES, 0, vandal->buffer_id);
    commit(vandal, &request, 1);
    for (unsigned i = 0; !is_free(vandal, VANDAL_PAGES); i++) {
        if (i < 4U << round % 13)
            scribble_once(vandal);
        else
            usleep(100);
    }
}

/* ---- Flooding ---- */

/* Each chunk begins a sequence where a ledger allows that, and most commits are of nothing. */
static void flood(struct vandal *vandal, uint32_t round) {
    TW_AUTO_BYTES struct tw_bytes request = {0};
    for (uint32_t page = 0; page < VANDAL_PAGES; page++) {
        static const uint8_t padding[PAYLOAD_BYTES - 16];
        struct tw_chunk_header *chunk = chunk_of(vandal, page);
        struct tw_bytes payload = tw_bytes_fixed(chunk + 1, PAYLOAD_BYTES);
        tw_bytes_append(&payload, padding, TW_PADDED_BYTES);
        tw_wire_put_bytes(&payload, 900, tw_span_of(padding, sizeof padding));
        tw_varint_write_padded(payload.data, (uint32_t)payload.size - TW_PADDED_BYTES);
        chunk->chunk_id = vandal->ledger ? 0 : round;
        chunk->writer_id = (uint16_t)(vandal->ledger ? 1 : 1 + page);
        chunk->packet_word = 1;
        if (vandal->ledger)
            vandal->ledger->pages[page].generation = round * VANDAL_PAGES + page;
        page_of(vandal, page)->word = TW_PAGE_ONE_CHUNK | TW_CHUNK_COMPLETE;
        put_move(&request, page, 0, vandal->buffer_id);
    }
    commit(vandal, &request, 1);
    tw_bytes_clear(&request);
    put_move(&request, VANDAL_PAGES, 0, vandal->buffer_id);
    commit(vandal, &request, 200);
    while (!is_free(vandal, VANDAL_PAGES - 1))
        usleep(100);
}

/* ---- Not listening ---- */

/* A round ends when the socket takes no more, which is for good once the service is congested. */
static void pester(struct vandal *vandal, uint32_t round) {
    (void)round;
    TW_AUTO_BYTES struct tw_bytes frames = {0};
    for (int i = 0; i < 100; i++)
        tw_frame_put(&frames,
                     &(perfetto_Frame){.has_bind = true,
                                       .bind.service_name = tw_span_of_text("ProducerPort")});
    put_call(&frames, vandal, TW_RPC_SYNC, NOTHING, true);
    struct pollfd socket = {.fd = vandal->producer->link->fd, .events = POLLOUT};
    while (poll(&socket, 1, 10) == 1)
        transmit(vandal, tw_bytes_span(&frames));
}

/* ---- Its life ---- */

static struct tw_ledger *attach_ledger(struct producer *producer) {
    struct tw_region region;
    TW_AUTO_CLOSE int fd = tw_region_create(&region, "ledger", sizeof(struct tw_ledger));
    struct tw_ledger *ledger = (void *)region.base;
    ledger->magic = TW_LEDGER_MAGIC;
    ledger->version = TW_LEDGER_VERSION;
    ledger->pages_used = VANDAL_PAGES;
    link_collect(producer->link, link_send(producer->link, TW_RPC_ATTACH_LEDGER, NOTHING, fd));
    return ledger;
}

struct vandal vandal_start(enum mischief mischief, bool has_ledger, pid_t victim) {
    static void (*const rounds[])(struct vandal *, uint32_t) = {
        [SCRIBBLES] = scribble, [FLOODS] = flood, [NEVER_LISTENS] = pester};
    struct vandal vandal = {.victim = victim, .random = tw_test_seed()};
    struct tw_region memory;
    TW_AUTO_CLOSE int fd =
        tw_region_create(&memory, "memory", (size_t)2 * VANDAL_PAGES * VANDAL_PAGE_BYTES);
    vandal.producer =
        producer_open("vandal", JOIN(SCRAPING, number_field(1, VANDAL_PAGE_BYTES)), fd);
    vandal.ledger = has_ledger ? attach_ledger(vandal.producer) : NULL;
    producer_register(vandal.producer, "track_event",
                      mischief == NEVER_LISTENS ? ACKS_STOP : NO_FLUSH);
    const struct tw_span config = bytes_in(producer_next(vandal.producer, START), 2);
    vandal.buffer_id = (uint32_t)number_in(config, 2);
    vandal.session_id = number_in(config, 4);
    for (int i = 0; i < N_WRITERS; i++)
        producer_writer(vandal.producer, vandal.buffer_id);

    vandal.n_rounds = mmap(NULL, sizeof *vandal.n_rounds, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(vandal.n_rounds != MAP_FAILED);
    vandal.pid = fork();
    while (vandal.pid == 0) {
        rounds[mischief](&vandal, *vandal.n_rounds);
        ++*vandal.n_rounds;
    }
    ck_assert_int_gt(vandal.pid, 0);
    return vandal;
}

void vandal_await(const struct vandal *vandal, unsigned n_rounds) {
    const unsigned goal = *vandal->n_rounds + n_rounds;
    TW_WAIT_UNTIL(*vandal->n_rounds >= goal);
}

void vandal_end(struct vandal *vandal) {
    int status;
    ck_assert(kill(vandal->pid, SIGKILL) == 0 && waitpid(vandal->pid, &status, 0) == vandal->pid);
    ck_assert_msg(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "it gave up before its time");
    link_close(vandal->producer->link);
}
