/* One connection to a service: its socket, its shared memory and the frames on their way.
 *
 * The SDK's thread drives it, and only functions marked "any thread" may be called from elsewhere.
 * Each writer holds a reference, so the memory stays mapped after the socket has closed, until the
 * last writer has left. It is not on the heap, so the last may leave from a signal handler.
 *
 * If the service's sessions outlive it, so does the connection. It is then *carried*: it loses only
 * its socket, its writers notice nothing, and its memory is offered to the next service. */
#pragma once

#include "common/ipc/frame.h"
#include "common/ipc/socket.h"
#include "producer/sdk/guest/doorbell.h"
#include "producer/sdk/link/arbiter.h"

enum {
    TW_MAX_SOURCES = 1 + 64,
    TW_SOURCE_NAME_BYTES = 256
};

/* A data source as the service last heard of it. */
struct tw_announced {
    uint64_t id; /* 0 for none */
    uint32_t revision;
    char name[TW_SOURCE_NAME_BYTES];
};

enum tw_connection_phase {
    TW_CONNECTION_UNPLUGGED, /* it has no socket, but may have memory */
    TW_CONNECTION_BINDING,
    TW_CONNECTION_OFFERING,     /* carried: it has asked whether the ids in its memory still hold */
    TW_CONNECTION_HANDING_OVER, /* carried: they do */
    TW_CONNECTION_INTRODUCED,
    TW_CONNECTION_SETTLED, /* the sessions that were already running have started here */
};

/* Which service the ids in the memory came from. Only one whose sessions outlive it says. */
struct tw_origin {
    bool is_known;
    uint64_t lineage, run;
};

struct tw_connection {
    _Atomic uint32_t n_references;
    enum tw_connection_phase phase;
    bool is_broken;
    bool is_lost;    /* it broke because the service hung up */
    bool is_spurned; /* the very service that it was written for would not take the memory back */
    struct tw_descriptor socket;
    struct tw_binding binding;
    struct tw_doorbell *doorbell; /* wakes the thread that drives this connection */
    struct tw_latch side_door;    /* open while other threads may send frames of their own */

    uint32_t backend_kind;                         /* an enum tw_backend_kind */
    _Atomic bool has_ledger;                       /* any thread; false until it is introduced */
    struct tw_descriptor memory_file, ledger_file; /* while they may have to be passed */
    struct tw_origin origin;
    _Atomic bool is_carried; /* any thread; from the loss until it has settled again */
    bool parks_early_chunks;
    uint32_t asked_version, synced_version; /* of the registry */

    struct tw_bytes *outbox;
    size_t n_owed_bytes; /* of a frame at the front of the outbox that has partly gone */
    size_t n_inbox_bytes;

    struct tw_arbiter arbiter;
    struct tw_announced announced[TW_MAX_SOURCES];
    uint8_t inbox[TW_FRAME_MAX_BYTES];
};

/* An unplugged connection, or NULL. Safe in a signal handler. It borrows `outbox` until it is
 * closed: a leak checker in the host would not find a heap pointer that was kept in here. */
struct tw_connection *tw_connection_new(struct tw_doorbell *doorbell, struct tw_bytes *outbox,
                                        uint32_t backend_kind);

/* Unless it has memory already. Safe in a signal handler. */
int tw_connection_make_memory(struct tw_connection *connection, size_t bytes);

/* Whether both are open, and still ours. */
bool tw_connection_has_files(const struct tw_connection *connection);

void tw_connection_close_files(struct tw_connection *connection);

/* Any thread. */
struct tw_connection *tw_connection_ref(struct tw_connection *connection);
void tw_connection_unref(struct tw_connection *connection);

/* Breaks it because a read or write gave this result. */
void tw_connection_fail(struct tw_connection *connection, ssize_t result);

/* Leaves it sound, unplugged and carried. */
void tw_connection_carry(struct tw_connection *connection);

/* Any thread: tells the service that the end of the connection, when it comes, is not a death. */
void tw_connection_say_goodbye(struct tw_connection *connection);

/* Says goodbye, closes the socket and drops the reference that tw_connection_new() gave. */
void tw_connection_close(struct tw_connection *connection);

/* In a forked child: lets go of the parent's socket and memory, and leaves it broken. */
void tw_connection_disown(struct tw_connection *connection);

/* Queues a call that has no reply, unless the service lacks the method or has gone. */
void tw_connection_post(struct tw_connection *connection, enum tw_method method,
                        struct tw_message arguments);

/* Queues a commit of every finished chunk, and acknowledges the flush unless its id is 0. */
void tw_connection_commit(struct tw_connection *connection, uint64_t flush_id);

/* Queues a commit of every chunk that the last service did not free, in their order. */
void tw_connection_commit_again(struct tw_connection *connection);

/* Lets the chunks written before any session go: to this buffer, or to none if that is 0. */
void tw_connection_release_early(struct tw_connection *connection, uint32_t buffer_id,
                                 uint64_t session_id);

/* Sends as much of the outbox as the socket takes. */
void tw_connection_transmit(struct tw_connection *connection);

/* Any thread, or a signal handler: sends a short call at once, so that it survives the caller's
 * death. Returns -EAGAIN if the socket is full, -ENOTSUP if the service lacks the method, or
 * -ENOTCONN. */
int tw_connection_send_now(struct tw_connection *connection, enum tw_method method,
                           struct tw_message arguments);
