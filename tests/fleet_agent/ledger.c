/* The file by which an agent remembers its jobs. */
#include "consumer/fleet/agent/ledger.h"

#include <errno.h>

#include "tests/support/process.h"

static struct tw_error error;

static void save_ledger(uint32_t format_version) {
    struct tw_ledger ledger;
    ck_assert_int_eq(tw_ledger_init(&ledger, "agent", &error), 0);
    ck_assert_ptr_nonnull(tw_ledger_add(&ledger, &(tracewire_FleetTask){.capture = "job"}));
    ledger.saved.format_version = format_version;
    ledger.saved.cursor = 7;
    ck_assert_int_eq(tw_ledger_save(&ledger, &error), 0);
    tw_ledger_deinit(&ledger);
}

TW_TEST(a_later_versions_ledger_is_refused_and_left_as_it_is) {
    save_ledger(2);
    tw_run_ok("cp agent/ledger before");
    TW_AUTO(tw_ledger_deinit) struct tw_ledger ledger;
    ck_assert_int_eq(tw_ledger_init(&ledger, "agent", &error), -EPROTONOSUPPORT);
    TW_ASSERT_CONTAINS(error.text, "later version");
    tw_run_ok("cmp before agent/ledger");
}

TW_TEST(a_ledger_that_is_cut_within_a_task_is_given_up_whole) {
    save_ledger(1);
    tw_run_ok("truncate -s -1 agent/ledger");
    TW_AUTO(tw_ledger_deinit) struct tw_ledger ledger;
    ck_assert_int_eq(tw_ledger_init(&ledger, "agent", &error), 0);
    ck_assert(ledger.was_damaged);
    ck_assert_uint_eq(ledger.saved.cursor, 0); /* or the task's order would never be read again */
}

TW_TEST(a_save_that_fails_spares_the_last_one_and_can_be_repeated) {
    save_ledger(1);
    TW_AUTO(tw_ledger_deinit) struct tw_ledger ledger;
    ck_assert_int_eq(tw_ledger_init(&ledger, "agent", &error), 0);
    ck_assert_ptr_nonnull(tw_ledger_find(&ledger, "job"));
    tw_run_ok("cp agent/ledger before && mkdir agent/ledger.new");
    ck_assert_ptr_nonnull(tw_ledger_add(&ledger, &(tracewire_FleetTask){.capture = "next"}));
    ck_assert_int_eq(tw_ledger_save(&ledger, &error), -EISDIR);
    tw_run_ok("cmp before agent/ledger && rmdir agent/ledger.new");

    ck_assert_int_eq(tw_ledger_save(&ledger, &error), 0);
    tw_ledger_deinit(&ledger);
    ck_assert_int_eq(tw_ledger_init(&ledger, "agent", &error), 0);
    ck_assert_ptr_nonnull(tw_ledger_find(&ledger, "next"));
}
