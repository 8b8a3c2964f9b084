/* What shares promise. Each process here writes numbered packets, one to a chunk. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "common/base/random.h"
#include "common/shm/layout.h"
#include "common/wire/reader.h"
#include "common/wire/trace_fields.h"
#include "common/wire/writer.h"
#include "service/buffers/buffer.h"
#include "tests/support/test.h"

enum {
    CAPACITY = 512 * 1024,
    PERCENT = 10,
    PADDING_BYTES = 940, /* which makes a record of about 1 KiB */
    LAP = 512,           /* in packets, like the next */
    SHARE = LAP * PERCENT / 100,
    TEST_FIELD = 900,
    N_PIDS = 128,
    QUIET = 1,
    FLOOD = 2,
};

struct process {
    uint32_t n_written, next_chunk_id;
    uint32_t generation; /* of its writer, and with it the connection */
    uint32_t n_read, first_read, last_read;
};

static struct tw_buffer_options options;
static struct tw_buffer *buffer;
static uint32_t next_sequence_id;
static struct process processes[N_PIDS];

static void open_buffer(enum tw_fill_policy policy, uint32_t percent) {
    options = (struct tw_buffer_options){.capacity = CAPACITY,
                                         .policy = policy,
                                         .next_sequence_id = &next_sequence_id,
                                         .fd = memfd_create("buffer", MFD_CLOEXEC),
                                         .share_percent = percent};
    ck_assert_int_eq(tw_buffer_new(&buffer, &options), 0);
}

static struct tw_identity identity_of(int32_t pid) {
    const uint64_t id = (uint64_t)processes[pid].generation * N_PIDS + (uint64_t)pid;
    return (struct tw_identity){
        .producer_id = id, .token = id << 32, .pid = pid, .has_ledger = true, .name = "name"};
}

static void put_packet(struct tw_bytes *payload, int32_t pid) {
    static const uint8_t padding[PADDING_BYTES];
    TW_AUTO_BYTES struct tw_bytes packet = {0};
    tw_wire_put_varint(&packet, TW_PACKET_TIMESTAMP, ++processes[pid].n_written);
    tw_wire_put_bytes(&packet, TEST_FIELD, tw_span_of(padding, sizeof padding));
    uint8_t length[TW_PADDED_BYTES];
    tw_varint_write_padded(length, (uint32_t)packet.size);
    tw_bytes_append(payload, length, sizeof length);
    tw_bytes_append(payload, packet.data, packet.size);
}

static void store(int32_t pid, const struct tw_bytes *payload, unsigned count, bool is_complete) {
    const struct tw_identity identity = identity_of(pid);
    tw_buffer_store(buffer, &identity,
                    &(struct tw_chunk){.writer_id = 1,
                                       .id = processes[pid].next_chunk_id,
                                       .packet_word = (uint16_t)(count + !is_complete),
                                       .is_complete = is_complete,
                                       .payload = tw_bytes_span(payload)});
    processes[pid].next_chunk_id += is_complete;
}

static void emit(int32_t pid, unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        TW_AUTO_BYTES struct tw_bytes payload = {0};
        put_packet(&payload, pid);
        store(pid, &payload, 1, true);
    }
}

static void reconnect(int32_t pid) {
    tw_buffer_close_producer(buffer, identity_of(pid).producer_id);
    processes[pid].generation++;
    processes[pid].next_chunk_id = 0;
}

static bool read_step(struct tw_buffer *from, size_t enough) {
    TW_AUTO_BYTES struct tw_bytes out = {0};
    const bool is_over = tw_buffer_read(from, &out, enough);
    struct tw_wire_reader reader = tw_wire_reader_of(tw_bytes_span(&out));
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);) {
        struct process *process =
            &processes[tw_wire_find(packet.bytes, TW_PACKET_TRUSTED_PID).value];
        const uint32_t number = (uint32_t)tw_wire_find(packet.bytes, TW_PACKET_TIMESTAMP).value;
        process->first_read = process->n_read++ ? TW_MIN(process->first_read, number) : number;
        process->last_read = TW_MAX(process->last_read, number);
    }
    return is_over;
}

static void read_all(struct tw_buffer *from) {
    tw_buffer_begin_pass(from);
    while (!read_step(from, TW_MIB))
        continue;
}

static void close_buffer(void) {
    tw_buffer_seal(buffer);
    read_all(buffer);
    tw_buffer_free(buffer);
}

static void crash(struct tw_span bookmarks) {
    tw_buffer_free(buffer);
    ck_assert_int_eq(tw_buffer_recover(&buffer, &options, bookmarks), 0);
    for (int32_t pid = QUIET; pid <= FLOOD; pid++) {
        const struct tw_identity identity = identity_of(pid);
        tw_buffer_reunite(buffer, &identity);
    }
}

static void assert_has_newest(int32_t pid, uint32_t at_least) {
    const struct process *process = &processes[pid];
    ck_assert_uint_ge(process->n_read, at_least);
    ck_assert_uint_eq(process->last_read, process->n_written);
    ck_assert_uint_eq(process->last_read - process->first_read + 1, process->n_read);
}

static void assert_is_whole(int32_t pid) {
    ck_assert_uint_eq(processes[pid].n_read, processes[pid].n_written);
    assert_has_newest(pid, 1);
}

TW_TEST(without_shares_a_flood_pushes_the_quiet_out) {
    open_buffer(TW_FILL_RING, 0);
    emit(QUIET, 10);
    emit(FLOOD, 2 * LAP);
    ck_assert_ptr_null(tw_buffer_share_loss(buffer, 0));
    close_buffer();
    ck_assert_uint_eq(processes[QUIET].n_read, 0);
}

TW_TEST_ROWS(the_quiet_keep_everything_and_the_flood_has_the_rest, 2) {
    open_buffer(TW_FILL_RING, PERCENT);
    for (int i = 0; i < SHARE - 1; i++) {
        emit(QUIET, 1);
        for (int j = 0; j < 10; j++) {
            emit(FLOOD, 11);
            if (row == 1) /* which does not get it more shares */
                reconnect(FLOOD);
        }
    }
    const struct tw_share_loss loss = *tw_buffer_share_loss(buffer, 0);
    ck_assert_ptr_null(tw_buffer_share_loss(buffer, 1));
    ck_assert_uint_eq(loss.bytes, tw_buffer_stats(buffer).bytes_overwritten);
    close_buffer();
    assert_is_whole(QUIET);
    assert_has_newest(FLOOD, LAP * 3 / 4);
    ck_assert_int_eq(loss.pid, FLOOD);
    ck_assert_uint_eq(loss.chunks + processes[FLOOD].n_read, processes[FLOOD].n_written);
}

static void await_next_ms(void) {
    const uint64_t now_ms = tw_clock_ns(CLOCK_BOOTTIME) / TW_NS_PER_MS;
    while (tw_clock_ns(CLOCK_BOOTTIME) / TW_NS_PER_MS == now_ms)
        continue;
}

/* Moving shuffles a process's records, so the one at the tail is seldom its oldest. */
TW_TEST_ROWS(one_that_outgrows_its_share_loses_its_oldest_whichever_writer_wrote_it, 2) {
    open_buffer(TW_FILL_RING, PERCENT);
    for (int i = 0; i < 2 * SHARE; i++) {
        await_next_ms();
        emit(QUIET, 1);
        reconnect(QUIET);
        emit(FLOOD, 67);
        if (row == 1 && i % 20 == 0)
            crash((struct tw_span){0});
    }
    if (row == 1)
        crash((struct tw_span){0});
    const struct tw_share_loss loss = *tw_buffer_share_loss(buffer, 1);
    close_buffer();
    assert_has_newest(QUIET, SHARE - 1);
    ck_assert_int_eq(loss.pid, QUIET);
    ck_assert_uint_eq(loss.chunks + processes[QUIET].n_read, processes[QUIET].n_written);
    ck_assert_uint_lt(processes[QUIET].n_read, SHARE + 10);
}

TW_TEST(more_shares_than_room_are_taken_from_those_that_hold_the_most) {
    open_buffer(TW_FILL_RING, PERCENT);
    emit(QUIET, 8);
    reconnect(QUIET);
    for (int round = 0; round < 100; round++)
        for (int32_t pid = FLOOD; pid < FLOOD + 30; pid++)
            emit(pid, 1);
    close_buffer();
    assert_is_whole(QUIET);
    for (int32_t pid = FLOOD; pid < FLOOD + 30; pid++)
        assert_has_newest(pid, 10);
}

TW_TEST(processes_that_have_gone_do_not_crowd_out_the_living) {
    open_buffer(TW_FILL_RING, PERCENT);
    emit(QUIET, SHARE - 1);
    for (int32_t pid = FLOOD + 1; pid < N_PIDS; pid++) {
        emit(pid, 10);
        reconnect(pid);
        emit(FLOOD, 20);
    }
    close_buffer();
    assert_is_whole(QUIET);
    assert_has_newest(FLOOD, SHARE);
}

TW_TEST(a_pass_that_the_ring_overtakes_still_reads_the_quiet) {
    open_buffer(TW_FILL_RING, PERCENT);
    emit(FLOOD, LAP / 2);
    emit(QUIET, 20);
    tw_buffer_begin_pass(buffer);
    while (!read_step(buffer, 2 * TW_KIB))
        emit(FLOOD, LAP / 3);
    assert_is_whole(QUIET);
    close_buffer();
    assert_is_whole(QUIET);
}

TW_TEST(a_clone_has_the_quiet_and_the_losses) {
    open_buffer(TW_FILL_RING, PERCENT);
    emit(QUIET, 20);
    emit(FLOOD, 3 * LAP);
    struct tw_buffer *clone = NULL;
    ck_assert_int_eq(tw_buffer_clone(&clone, buffer), 0);
    tw_buffer_free(buffer);
    read_all(clone);
    assert_is_whole(QUIET);
    ck_assert_uint_eq(tw_buffer_share_loss(clone, 0)->chunks, 3 * LAP - processes[FLOOD].n_read);
    tw_buffer_free(clone);
}

TW_TEST(a_chunk_whose_parts_were_moved_out_of_order_survives_a_crash) {
    open_buffer(TW_FILL_RING, PERCENT);
    TW_AUTO_BYTES struct tw_bytes payload = {0};
    for (unsigned count = 1; count <= 3; count++) {
        put_packet(&payload, QUIET);
        store(QUIET, &payload, count, false);
        emit(FLOOD, LAP / 4);
    }
    for (int i = 0; i < 16; i++) {
        emit(FLOOD, LAP / 7);
        crash((struct tw_span){0});
    }
    close_buffer();
    assert_is_whole(QUIET);
}

TW_TEST(a_death_at_any_instant_costs_a_share_nothing) {
    open_buffer(TW_FILL_RING, 25);
    emit(QUIET, LAP / 5);
    uint64_t random = tw_test_seed();
    for (unsigned i = 0; i < tw_test_repetitions(1000); i++) {
        const struct itimerval life = {.it_value.tv_usec =
                                           200 + (long)tw_random_below(&random, 2000)};
        reconnect(FLOOD);
        const pid_t child = fork();
        if (child == 0 && signal(SIGALRM, SIG_DFL) != SIG_ERR &&
            setitimer(ITIMER_REAL, &life, NULL) == 0)
            emit(FLOOD, UINT32_MAX);
        int status;
        ck_assert(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGALRM);
        crash((struct tw_span){0});
    }
    ck_assert_uint_gt(tw_buffer_stats(buffer).chunks_overwritten, LAP);
    close_buffer();
    assert_is_whole(QUIET);
}

TW_TEST(what_was_read_from_beyond_a_pass_is_not_read_again_after_a_crash) {
    open_buffer(TW_FILL_RING, PERCENT);
    emit(QUIET, 1);
    emit(FLOOD, LAP / 2);
    emit(QUIET, 1);
    reconnect(QUIET);
    tw_buffer_begin_pass(buffer);
    emit(FLOOD, LAP / 2);
    while (!read_step(buffer, TW_MIB))
        continue;
    TW_AUTO_BYTES struct tw_bytes bookmarks = {0};
    tw_buffer_write_bookmarks(buffer, &bookmarks);
    tw_buffer_confirm(buffer);
    crash(tw_bytes_span(&bookmarks));
    close_buffer();
    assert_is_whole(QUIET);
}

/* Moving has put the first packet last, so it outlasts the second, which was read and is then
 * overwritten. The third is written before the reader goes back, or after. */
TW_TEST_ROWS(a_reader_that_goes_back_does_not_wait_for_what_was_overwritten_meanwhile, 3) {
    open_buffer(TW_FILL_RING, PERCENT);
    TW_AUTO_BYTES struct tw_bytes payload = {0};
    put_packet(&payload, QUIET);
    tw_bytes_append(&payload, "\1\x40", row == 2 ? 2 : 0); /* begins one more */
    store(QUIET, &payload, row == 2 ? 2 | TW_CHUNK_TO_NEXT : 1, true);
    emit(FLOOD, LAP / 4);
    emit(QUIET, 1);
    emit(FLOOD, LAP * 3 / 4);
    read_all(buffer);
    emit(QUIET, row == 0);
    emit(FLOOD, LAP / 2);
    crash((struct tw_span){0});
    emit(QUIET, row != 0);
    processes[QUIET].n_read = 0;
    read_all(buffer);
    ck_assert_uint_eq(processes[QUIET].first_read, 1);
    ck_assert_uint_eq(processes[QUIET].n_read, 2);

    /* A chunk that is merely late is waited for again. */
    processes[QUIET].next_chunk_id++;
    emit(QUIET, 1);
    processes[QUIET].next_chunk_id++;
    emit(QUIET, 1);
    read_all(buffer);
    ck_assert_uint_lt(processes[QUIET].last_read, 5);
    close_buffer();
}

TW_TEST_ROWS(a_discarding_buffer_keeps_room_for_latecomers, 2) {
    open_buffer(TW_FILL_DISCARD, row == 1 ? PERCENT : 0);
    emit(FLOOD, 2 * LAP);
    emit(QUIET, SHARE);
    close_buffer();
    ck_assert_uint_eq(processes[QUIET].n_read, row == 1 ? SHARE : 0);
    ck_assert_uint_eq(processes[FLOOD].last_read, processes[FLOOD].n_read);
    ck_assert_uint_ge(processes[FLOOD].n_read, LAP / 2 - 5);
}

TW_TEST(a_chunk_that_cannot_be_read_does_not_block_a_discarding_buffer_that_is_being_read) {
    open_buffer(TW_FILL_DISCARD, PERCENT);
    processes[FLOOD].next_chunk_id = 1;
    emit(FLOOD, 1);
    for (int i = 0; i < 3 * LAP / 10; i++) {
        emit(QUIET, 10);
        read_all(buffer);
        tw_buffer_confirm(buffer);
    }
    close_buffer();
    assert_is_whole(QUIET);
    assert_is_whole(FLOOD);
}
