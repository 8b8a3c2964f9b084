/* What the SDK says to a service that comes back, call by call, and what it leaves in its ledger.
 */
#include <errno.h>
#include <sys/syscall.h>

#include "tests/rejoin/stand_in.h"
#include "tests/sources/rig.h"

#define OFFER "InitializeConnection AttachLedger "
#define REGISTRATION "GetAsyncCommand RegisterDataSource RegisterDataSource "

enum {
    STEPS_OF_A_HAND_OVER = 9 /* with its two binds */
};

static _Atomic time_t skipped_s;
static atomic_int n_asked, n_started, n_stopped;
static struct tw_data_source *source;

/* In place of libc's. Time jumps for the library's thread alone. */
int clock_gettime(clockid_t clock, struct timespec *now) { /* NOLINT(readability-inconsistent-*) */
    const int rc = (int)syscall(SYS_clock_gettime, clock, now);
    now->tv_sec += gettid() == getpid() ? 0 : skipped_s;
    return rc;
}

static int allow(const struct tw_session_request *request) {
    (void)request;
    return ++n_asked;
}

static void on_start(const struct tw_instance_info *info) {
    (void)info;
    n_started++;
}

static enum tw_stop_result on_stop(const struct tw_instance_info *info) {
    (void)info;
    n_stopped++;
    return TW_STOP_DONE;
}

static struct stand_in *begin_recording(void) {
    struct stand_in *service = stand_in_open();
    source =
        host_register((struct tw_data_source_options){.on_start = on_start, .on_stop = on_stop});
    const struct tw_options options = {
        .size = sizeof options, .wait_ms = -1, .allow_session = allow};
    ck_assert_int_eq(tw_init(&options), 0);
    stand_in_serve(service);
    TW_WAIT_UNTIL(n_started == 1);
    return service;
}

static void write_chunks(int count) {
    for (int i = 0; i < count; i++) {
        write_to_all(source, "packet");
        tw_data_source_commit(source);
    }
}

static void set_state(const struct stand_in *service, uint32_t page, enum tw_chunk_state state) {
    stand_in_page(service, page)->header.word =
        state == TW_CHUNK_FREE ? 0 : TW_PAGE_ONE_CHUNK | state;
}

/* The service dies while it reads page 1 and frees page 3, with 63 to go. Once the first batch of
 * 64 is full, the search for a page starts again from 0, so the pages are then out of their order.
 */
TW_TEST_ROWS(what_was_not_freed_is_committed_again_in_order_wherever_a_hand_over_was_cut,
             STEPS_OF_A_HAND_OVER) {
    struct stand_in *service = begin_recording();
    const uint64_t token = stand_in_ledger(service)->token;
    write_chunks(64);
    stand_in_await(service, "#63 ");
    for (uint32_t page = 0; page < 63; page++)
        set_state(service, page, page == 1 || page == 3 ? TW_CHUNK_READING : TW_CHUNK_FREE);
    stand_in_page(service, 3)->chunk.packet_word = 0;
    stand_in_hang_up(service);
    write_chunks(2);
    write_to_all(source, "in a chunk that stays open");

    stand_in_accept(service);
    for (int step = 0; step < row; step++)
        stand_in_step(service);
    stand_in_hang_up(service);

    ck_assert_str_eq(stand_in_serve(service), OFFER REGISTRATION "#1 #3 #63 #0 #2 Sync ");
    ck_assert_uint_eq(number_in(service->offer, 1), STAND_IN_LINEAGE);
    ck_assert_uint_eq(stand_in_ledger(service)->token, token);
    for (uint32_t page = 0; page < 4; page++)
        ck_assert_uint_eq(stand_in_page(service, page)->header.word,
                          TW_PAGE_ONE_CHUNK | TW_CHUNK_COMPLETE);
    stand_in_await(service, "NotifyDataSourceStarted");
    ck_assert(n_asked == 1 && n_started == 1 && n_stopped == 0);
    ck_assert(!stand_in_ledger(service)->has_said_goodbye);
}

/* It still bears the mark of its last commit. */
TW_TEST(a_page_that_was_freed_and_taken_again_is_committed_only_by_its_new_writer) {
    struct stand_in *service = begin_recording();
    write_chunks(64);
    stand_in_await(service, "#63 ");
    for (uint32_t page = 0; page < 64; page++)
        set_state(service, page, TW_CHUNK_FREE);
    write_to_all(source, "open");
    stand_in_hang_up(service);
    ck_assert_str_eq(stand_in_serve(service), OFFER REGISTRATION "Sync ");
    tw_data_source_commit(source);
    stand_in_await(service, "#0 ");
}

TW_TEST(a_service_that_declines_the_memory_gets_no_commit_and_then_new_memory) {
    struct stand_in *service = begin_recording();
    const struct tw_ledger *old = stand_in_ledger(service);
    write_chunks(3);
    stand_in_hang_up(service);
    service->rejoins = false;
    ck_assert_str_eq(stand_in_serve(service), OFFER);
    ck_assert_uint_eq(number_in(service->offer, 2), 1);
    ck_assert(old->has_said_goodbye);

    ck_assert_str_eq(stand_in_serve(service), OFFER REGISTRATION "Sync ");
    ck_assert_uint_eq(service->offer.size, 0);
    ck_assert_uint_ne(stand_in_ledger(service)->token, old->token);
    TW_WAIT_UNTIL(n_started == 2);
    ck_assert_int_eq(n_stopped, 1);
}

TW_TEST(an_outage_is_borne_for_an_hour_and_no_longer) {
    struct stand_in *service = begin_recording();
    stand_in_hang_up(service);
    stand_in_accept(service);
    skipped_s = 3300;
    stand_in_hang_up(service);
    stand_in_accept(service);
    ck_assert_int_eq(n_stopped, 0);
    ck_assert_int_eq(tw_trigger("too early"), -ENOTCONN);

    skipped_s = 3600;
    TW_WAIT_UNTIL(n_stopped == 1);
    ck_assert_str_eq(stand_in_serve(service), OFFER REGISTRATION "Sync ");
    ck_assert_uint_eq(service->offer.size, 0);
}

TW_TEST_ROWS(a_program_says_goodbye_when_it_returns_and_not_when_it_crashes, 4) {
    static const char *const endings[] = {"return", "kill", "segv", "abort"};
    struct stand_in *service = stand_in_open();
    const struct tw_process program = tw_spawn("exec sdk-workload slices 1 %s", endings[row]);
    stand_in_serve(service);
    while (stand_in_step(service))
        continue;
    tw_wait(program);
    ck_assert_uint_eq(stand_in_ledger(service)->has_said_goodbye, row == 0);
}

TW_TEST(shutting_down_says_goodbye) {
    const struct stand_in *service = begin_recording();
    ck_assert(!stand_in_ledger(service)->has_said_goodbye);
    ck_assert_int_eq(tw_shutdown(), 0);
    ck_assert(stand_in_ledger(service)->has_said_goodbye);
}
