/* A packet's beginning and end, and its way across chunks. fields.c writes its content. */
#include "producer/sdk/custom/packet.h"

#include <errno.h>

#include "common/base/clock.h"
#include "common/wire/trace_fields.h"
#include "common/wire/varint.h"
#include "producer/sdk/custom/data_source.h"
#include "producer/sdk/guest/lock.h"
#include "producer/sdk/guest/pages.h"
#include "producer/sdk/runtime.h"
#include "producer/sdk/source/thread.h"
#include "proto/tracewire/summary.pb.h"

enum {
    MIN_ROOM_BYTES = 32,
    /* Leaves room for the fields that the SDK adds, and for what a packet overshoots by. */
    PRIVATE_BYTES = TW_MAX_PACKET_BYTES + TW_PAGE_BYTES,
};

static void close_slot(struct tw_packet *packet) {
    tw_writer_close(&packet->writer);
    if (packet->thread_state)
        tw_pages_free(packet->thread_state, packet->thread_state_bytes);
    packet->thread_state = NULL;
    packet->serial = 0;
}

void tw_packets_deinit(void *packets) {
    for (size_t slot = 0; slot < TW_MAX_INSTANCES; slot++) {
        struct tw_packet *packet = &((struct tw_packets *)packets)->slots[slot];
        if (packet->serial == 0)
            continue;
        if (atomic_load(&packet->is_open)) { /* its thread is exiting from the middle of it */
            tw_packet_drop(packet, TW_DROP_NO_WRITER);
            tw_packet_end(packet);
        }
        close_slot(packet);
    }
}

static bool has_instance_ended(const struct tw_packet *packet) {
    return atomic_load(&packet->instance->serial) != packet->serial;
}

void tw_packets_sweep(void *packets) {
    for (size_t slot = 0; slot < TW_MAX_INSTANCES; slot++) {
        struct tw_packet *packet = &((struct tw_packets *)packets)->slots[slot];
        if (packet->serial != 0 && !atomic_load(&packet->is_open) && has_instance_ended(packet))
            close_slot(packet);
    }
}

/* ---- Getting chunks ---- */

/* In a callback this is the thread that commits, so nobody else would. */
static void hurry_commits(struct tw_connection *connection) {
    if (!tw_self.is_sdk_thread) {
        tw_doorbell_ring(connection->doorbell);
        return;
    }
    tw_lock();
    tw_connection_commit(connection, 0);
    tw_connection_transmit(connection);
    tw_unlock();
}

static struct tw_page *acquire(struct tw_packet *packet) {
    uint64_t now_ns = tw_clock_ns(CLOCK_BOOTTIME);
    const uint64_t deadline_ns =
        now_ns + (packet->has_waited_in_vain ? 0 : packet->stall_ms * TW_NS_PER_MS);
    struct tw_page *page;
    while (!(page = tw_writer_acquire(&packet->writer, now_ns, &packet->cause)) &&
           packet->cause == TW_DROP_MEMORY_FULL && now_ns < deadline_ns &&
           atomic_load(&packet->instance->epoch) != 0) {
        if (tw_self.is_sdk_thread)
            hurry_commits(packet->writer.connection);
        tw_pause_briefly();
        now_ns = tw_clock_ns(CLOCK_BOOTTIME);
    }
    packet->has_waited_in_vain = !page;
    return page;
}

static void begin_fragment(struct tw_packet *packet) {
    packet->at = packet->fragment = packet->writer.at + TW_PADDED_BYTES;
    packet->end = packet->writer.end;
}

static void end_fragment(struct tw_packet *packet, uint32_t length) {
    tw_varint_write_padded(packet->fragment - TW_PADDED_BYTES, length);
}

static bool has_open_length_in(const struct tw_packet *packet, const struct tw_page *page) {
    return packet->depth > 0 && packet->open[packet->depth - 1].page == page;
}

static void use_scratch(struct tw_packet *packet) {
    packet->at = packet->fragment = packet->scratch;
    packet->end = packet->scratch + sizeof packet->scratch;
}

void tw_packet_drop(struct tw_packet *packet, enum tw_drop_cause cause) {
    struct tw_writer *writer = &packet->writer;
    if (packet->is_dropped)
        return;
    packet->is_dropped = true;
    packet->cause = cause;
    while (packet->depth > 0) {
        struct tw_page *page = packet->open[--packet->depth].page;
        if (page != writer->page && !has_open_length_in(packet, page))
            tw_writer_hand_in(writer, page);
    }
    /* A packet that is all in this chunk was never counted, and is simply written over. */
    if (packet->earlier_size > 0) {
        end_fragment(packet, TW_FRAGMENT_ABANDONED);
        tw_writer_hand_in(writer, tw_writer_leave_chunk(writer));
    }
    use_scratch(packet);
}

void tw_packet_extend(struct tw_packet *packet, size_t size) {
    struct tw_writer *writer = &packet->writer;
    if (size <= (size_t)(packet->end - packet->at))
        return;
    if (tw_packet_size(packet) > TW_MAX_PACKET_BYTES)
        tw_packet_drop(packet, TW_DROP_TOO_LARGE);
    struct tw_page *next = packet->is_dropped ? NULL : acquire(packet);
    if (!next) {
        tw_packet_drop(packet, packet->cause);
        use_scratch(packet);
        return;
    }
    end_fragment(packet, (uint32_t)(packet->at - packet->fragment));
    packet->earlier_size = tw_packet_size(packet);
    struct tw_page *full = tw_writer_continue_in(writer, next);
    if (!has_open_length_in(packet, full))
        tw_writer_hand_in(writer, full);
    begin_fragment(packet);
}

void tw_packet_close(struct tw_packet *packet) {
    if (packet->depth == 0)
        return;
    const struct tw_open_message message = packet->open[--packet->depth];
    tw_varint_write_padded(message.length, (uint32_t)(tw_packet_size(packet) - message.start));
    if (message.page != packet->writer.page && !has_open_length_in(packet, message.page))
        tw_writer_hand_in(&packet->writer, message.page);
}

/* Perfetto's service takes a writer's first chunk to be the first that it sees, so that one must
 * never be kept back. */
static bool find_room(struct tw_packet *packet) {
    struct tw_writer *writer = &packet->writer;
    while (tw_writer_room(writer) < MIN_ROOM_BYTES || tw_writer_is_count_full(writer) ||
           (writer->label.chunk_id == 1 && !atomic_load(&writer->connection->has_ledger))) {
        tw_writer_finish_chunk(writer);
        struct tw_page *page = acquire(packet);
        if (!page)
            return false;
        tw_writer_begin_chunk(writer, page);
    }
    return true;
}

/* ---- Beginning and ending ---- */

static bool open_slot(struct tw_packet *packet, const struct tw_data_source *source,
                      struct tw_instance *instance) {
    close_slot(packet);
    packet->thread_state_bytes = source->options.thread_state_bytes;
    if (packet->thread_state_bytes > 0 &&
        !(packet->thread_state = tw_pages_new(packet->thread_state_bytes)))
        return false;
    tw_instance_open_writer(instance, &packet->writer, PRIVATE_BYTES);
    packet->instance = instance;
    packet->serial = atomic_load(&instance->serial);
    packet->instance_state = instance->state;
    packet->stall_ms = TW_MIN(source->options.stall_ms, UINT32_MAX);
    packet->epoch = packet->n_unreported = 0;
    packet->has_waited_in_vain = false;
    return true;
}

/* This thread's packet for the instance's slot, now marked as open; or NULL and why. */
static struct tw_packet *claim_slot(struct tw_data_source *source,
                                    const struct tw_instance *instance, enum tw_drop_cause *cause) {
    *cause = TW_DROP_REENTERED;
    if (!tw_thread_enter())
        return NULL;
    struct tw_packets *packets = tw_thread_make_local(&source->source);
    struct tw_packet *packet = packets ? &packets->slots[tw_instance_slot(instance)] : NULL;
    if (!packets)
        *cause = TW_DROP_NO_WRITER;
    else if (atomic_load_explicit(&packet->is_open, memory_order_relaxed))
        packet = NULL;
    else
        atomic_store_explicit(&packet->is_open, true, memory_order_relaxed);
    tw_thread_leave();
    return packet;
}

static void release_slot(struct tw_packet *packet) {
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(&packet->is_open, false, memory_order_relaxed);
}

/* The mark makes readers distrust what the lost packets may have interned. The count is for traces
 * from a service that reads no ledger. */
static void report_losses(struct tw_packet *packet) {
    if (packet->n_unreported == 0)
        return;
    tw_packet_varint(packet, TW_PACKET_PREVIOUS_DROPPED, TW_GAP_ANY | TW_GAP_MEMORY_FULL);
    tw_packet_open(packet, TW_PACKET_WRITER_LOSS);
    tw_packet_varint(packet, tracewire_WriterLoss_dropped_events_tag, packet->n_unreported);
    tw_packet_close(packet);
}

/* From inside the instance's latch. */
static struct tw_packet *begin(struct tw_data_source *source, struct tw_instance *instance) {
    enum tw_drop_cause cause;
    struct tw_packet *packet = claim_slot(source, instance, &cause);
    if (packet && packet->serial != atomic_load(&instance->serial) &&
        !open_slot(packet, source, instance)) {
        cause = TW_DROP_NO_WRITER;
        release_slot(packet);
        packet = NULL;
    }
    if (packet && !find_room(packet)) {
        cause = packet->cause;
        packet->n_unreported++;
        release_slot(packet);
        packet = NULL;
    }
    if (!packet) {
        tw_tally_add(instance->tally, cause, 1);
        return NULL;
    }
    const uint64_t epoch = atomic_load(&instance->epoch);
    packet->restarts = epoch != packet->epoch || packet->n_unreported > 0;
    packet->epoch = epoch;
    packet->earlier_size = 0;
    packet->is_dropped = false;
    tw_self.n_open_packets++;
    begin_fragment(packet);
    report_losses(packet);
    return packet;
}

struct tw_packet *tw_packet_begin(struct tw_data_source *source, uint64_t instance) {
    if (!source)
        return NULL;
    const int host_errno = errno;
    tw_runtime_resume();
    tw_thread_sweep();
    struct tw_instance *slot = tw_data_source_slot(source, instance);
    struct tw_packet *packet = NULL;
    atomic_fetch_add(&slot->n_beginning, 1);
    if (tw_latch_enter(&slot->latch)) {
        if (tw_instance_handle(slot) == instance)
            packet = begin(source, slot);
        if (!packet)
            tw_latch_leave(&slot->latch);
    }
    atomic_fetch_sub(&slot->n_beginning, 1);
    errno = host_errno;
    return packet;
}

static void publish(struct tw_packet *packet) {
    while (packet->depth > 0)
        tw_packet_close(packet);
    end_fragment(packet, (uint32_t)(packet->at - packet->fragment));
    tw_writer_publish(&packet->writer, packet->at);
    packet->n_unreported = 0;
    if (tw_writer_is_private(&packet->writer)) {
        tw_instance_intercept(packet->instance, &packet->writer);
        tw_writer_finish_chunk(&packet->writer); /* so that the next packet has all the room */
    }
}

int tw_packet_end(struct tw_packet *packet) {
    const int host_errno = errno;
    if (tw_packet_size(packet) > TW_MAX_PACKET_BYTES)
        tw_packet_drop(packet, TW_DROP_TOO_LARGE);
    const bool is_late = has_instance_ended(packet);
    if (is_late)
        tw_packet_drop(packet, TW_DROP_NO_WRITER);
    int rc = 0;
    if (packet->is_dropped) {
        tw_tally_add(packet->writer.tally, packet->cause, 1);
        packet->n_unreported++;
        rc = is_late ? -ETIMEDOUT : packet->cause == TW_DROP_TOO_LARGE ? -EMSGSIZE : -ENOBUFS;
    } else {
        publish(packet);
    }
    tw_self.n_open_packets--;
    tw_latch_leave(&packet->instance->latch);
    release_slot(packet);
    errno = host_errno;
    return rc;
}

void tw_data_source_commit(struct tw_data_source *source) {
    if (!source || !tw_thread_enter())
        return;
    struct tw_packets *packets = tw_thread_find_local(&source->source);
    for (size_t slot = 0; packets && slot < TW_MAX_INSTANCES; slot++) {
        struct tw_packet *packet = &packets->slots[slot];
        if (packet->writer.page && !atomic_load_explicit(&packet->is_open, memory_order_relaxed)) {
            tw_writer_finish_chunk(&packet->writer);
            hurry_commits(packet->writer.connection);
        }
    }
    tw_thread_leave();
}

void *tw_packet_instance_state(const struct tw_packet *packet) {
    return packet->instance_state;
}

void *tw_packet_thread_state(const struct tw_packet *packet) {
    return packet->thread_state;
}

int tw_packet_restarts(const struct tw_packet *packet) {
    return packet->restarts;
}
