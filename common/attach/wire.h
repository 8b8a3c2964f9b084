/* What an attach client and an attach server say to each other, and where they meet.
 *
 * The socket is an abstract SOCK_SEQPACKET one. A connection carries one request and one reply,
 * each a single message in the machine's byte order:
 *
 *     request: struct tw_attach_header, the library's path with its NUL, the client's data
 *     reply:   struct tw_attach_reply, cut after the NUL of its message
 *
 * The magic number and the version open both, in every version. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

enum {
    TW_ATTACH_MAGIC = 0x54415754, /* "TWAT" */
    TW_ATTACH_VERSION = 1,
    TW_ATTACH_MAX_PATH_BYTES = 4096,
    TW_ATTACH_MAX_DATA_BYTES = 32 * 1024,
    TW_ATTACH_MAX_TIMEOUT_MS = 600 * 1000,
};

/* A process may listen under both names. */
enum tw_attach_door {
    TW_ATTACH_DOOR_SDK,
    TW_ATTACH_DOOR_AGENT,
};

enum tw_attach_type {
    TW_ATTACH_GET_VERSION = 1, /* answered whatever the client's version */
    TW_ATTACH_ATTACH = 2,
    TW_ATTACH_DETACH = 3,
};

/* Which descriptors come with an ATTACH, in this order. */
enum tw_attach_flag {
    TW_ATTACH_HAS_LIBRARY_FD = 1,
    TW_ATTACH_HAS_PROFILER_FD = 2,
};

/* The best that any ATTACH has come to. It only moves forward, so a detach leaves it alone. */
enum tw_attach_status {
    TW_ATTACH_NONE_REQUESTED,
    TW_ATTACH_FAILED,
    TW_ATTACH_SUCCEEDED,
};

struct tw_attach_header {
    uint32_t magic;
    uint32_t version;
    uint32_t size_bytes; /* of the whole message */
    uint32_t type;       /* an enum tw_attach_type; the rest is zero unless it is ATTACH */
    uint32_t flags;
    uint32_t timeout_ms;
    uint32_t path_bytes;
    uint32_t data_bytes;
};
_Static_assert(sizeof(struct tw_attach_header) == 32, "the header is part of the protocol");

struct tw_attach_reply {
    uint32_t magic;
    uint32_t version;
    int32_t code;    /* 0, or a negative errno */
    uint32_t status; /* an enum tw_attach_status, after the request */
    char message[1024];
};
_Static_assert(sizeof(struct tw_attach_reply) == 1040, "the reply is part of the protocol");

/* `pid_namespace` is the inode of /proc/PID/ns/pid, or 0 for a process that has no /proc, and `pid`
 * is the process's in that namespace. Returns the length of the address. */
socklen_t tw_attach_address(struct sockaddr_un *address, enum tw_attach_door door,
                            uint64_t pid_namespace, pid_t pid);
