/* Data sources of your own, which write any TracePacket. Include <tracewire.h> rather than this.
 *
 * A source has one instance for each session that asks for it, at most 16 at once:
 *
 *     for (uint64_t instance = 0; (instance = tw_data_source_next(source, instance));) {
 *         struct tw_packet *packet = tw_packet_begin(source, instance);
 *         if (!packet)
 *             continue;
 *         tw_packet_varint(packet, 8, timestamp_ns);
 *         tw_packet_end(packet);
 *     }
 *
 * Everything here was added in version 0.1. */
#ifndef TRACEWIRE_DATA_SOURCE_H
#define TRACEWIRE_DATA_SOURCE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct tw_data_source;
struct tw_packet;

/* What a callback is told, lent until it returns. Later versions may append fields. */
struct tw_instance_info {
    void *user;
    void *state;                   /* what on_setup returned */
    struct tw_data_source *source; /* NULL for an interceptor */
    uint64_t instance;             /* never 0, and never used again */
    const void *config;            /* the encoded DataSourceConfig */
    size_t config_size;
};

enum tw_stop_result {
    TW_STOP_DONE = 0,
    TW_STOP_LATER = 1 /* tw_data_source_stopped() will follow */
};

/* Zero in any field but `size` and `name` chooses the default. Everything is copied. */
struct tw_data_source_options {
    size_t size;            /* sizeof this struct, as you compiled it */
    const char *name;       /* 1 to 255 bytes */
    const void *descriptor; /* further encoded fields of its DataSourceDescriptor; 64 KiB at most */
    size_t descriptor_size;

    /* When shared memory is full, how long a writer waits for each chunk before it drops the
     * packet. After a wait that ran out it drops at once, until there is room again. Default: never
     * wait. */
    uint64_t stall_ms;
    size_t thread_state_bytes; /* see tw_packet_thread_state() */

    /* These run one at a time on the library's thread, which commits nothing for other threads
     * meanwhile. They may call anything in the library. The instance can be written from on_start
     * until it has stopped. on_destroy comes last, once no packet of the instance is open. */
    void *user;
    void *(*on_setup)(const struct tw_instance_info *info);
    void (*on_start)(const struct tw_instance_info *info);
    void (*on_flush)(const struct tw_instance_info *info);
    void (*on_clear_state)(const struct tw_instance_info *info);
    enum tw_stop_result (*on_stop)(const struct tw_instance_info *info);
    void (*on_destroy)(const struct tw_instance_info *info);
};

/* Before or after tw_init(); after it, waits as that does for the sessions that are running. `*out`
 * is set before any callback. Returns 0, -EINVAL or -ENOTSUP for the options, -EEXIST for a name in
 * use, -ENOSPC with 64 sources, or -ENOMEM. */
int tw_data_source_register(struct tw_data_source **out,
                            const struct tw_data_source_options *options);

/* Replaces the descriptor's further fields. Returns 0, -EINVAL or -ENOMEM. */
int tw_data_source_update(struct tw_data_source *source, const void *descriptor, size_t size);

/* Stops its instances, and returns when no callback will run any more; from inside a callback it
 * returns at once. A thread that still uses the source finds no instance. Accepts NULL. */
void tw_data_source_unregister(struct tw_data_source *source);

/* From any thread, after TW_STOP_LATER. Without it the instance stops at the session's time-out. */
void tw_data_source_stopped(struct tw_data_source *source, uint64_t instance);

#define TW_NOTICE_MAX_BYTES 440

enum tw_notice_flag {
    TW_NOTICE_REFUSAL = 1 /* from on_setup or on_start: the instance will record nothing */
};

/* Tells the person recording something, best as one sentence with cause and remedy. Longer text is
 * cut. From any thread, but no signal handler. Returns 0, -ENOENT if the instance has ended or its
 * service is away, -ENOTSUP for Perfetto's service or an unknown flag, or -EINVAL. */
int tw_data_source_notice(struct tw_data_source *source, uint64_t instance, const char *text,
                          uint64_t flags);

/* The running instance after `previous`, or the first after 0. Returns 0 after the last. */
uint64_t tw_data_source_next(struct tw_data_source *source, uint64_t previous);

/* Full chunks are committed in batches, and the rest is collected at a flush or stop. This hands
 * the calling thread's packets to the service now. */
void tw_data_source_commit(struct tw_data_source *source);

/* ---- Packets ----
 *
 * A packet is written straight into shared memory, and belongs to the thread that began it. It may
 * hold 64 MiB, however small that memory, and nest 32 deep. Writing cannot fail: a packet that must
 * be dropped takes the rest of its fields in silence, and is counted as one lost event. */

/* NULL if the instance is not running, or if the packet is already known to be lost. */
struct tw_packet *tw_packet_begin(struct tw_data_source *source, uint64_t instance);

/* Closes any open messages. Returns 0 once the packet is safe; if it was dropped, -ENOBUFS for want
 * of memory, -EMSGSIZE past a limit, or -ETIMEDOUT if its instance ended without waiting for it. */
int tw_packet_end(struct tw_packet *packet);

/* For any integer, bool or enum field. Cast a negative number through int64_t. */
void tw_packet_varint(struct tw_packet *packet, uint32_t field, uint64_t value);
void tw_packet_fixed32(struct tw_packet *packet, uint32_t field, uint32_t value);
void tw_packet_fixed64(struct tw_packet *packet, uint32_t field, uint64_t value);
void tw_packet_double(struct tw_packet *packet, uint32_t field, double value);
void tw_packet_bytes(struct tw_packet *packet, uint32_t field, const void *data, size_t size);
void tw_packet_string(struct tw_packet *packet, uint32_t field, const char *text);

/* Opens a nested message, or any field whose length is not yet known; and closes the innermost. */
void tw_packet_open(struct tw_packet *packet, uint32_t field);
void tw_packet_close(struct tw_packet *packet);

/* Appends bytes that are already encoded. */
void tw_packet_append(struct tw_packet *packet, const void *data, size_t size);

/* The same without a copy: gives `*size` bytes of room, at least one, of which the next call on the
 * packet, tw_packet_advance(), keeps the first `size`. */
void *tw_packet_room(struct tw_packet *packet, size_t *size);
void tw_packet_advance(struct tw_packet *packet, size_t size);

/* What on_setup returned. It stays valid while the packet is open; threads share it. */
void *tw_packet_instance_state(const struct tw_packet *packet);

/* `thread_state_bytes` of memory for this thread and instance, zeroed at first. */
void *tw_packet_thread_state(const struct tw_packet *packet);

/* True if a reader may not have this thread's earlier packets: for its first, and after a clear or
 * a loss. Such a packet should set sequence_flags to 1 and repeat any interned data. */
int tw_packet_restarts(const struct tw_packet *packet);

#ifdef __cplusplus
}
#endif

#endif
