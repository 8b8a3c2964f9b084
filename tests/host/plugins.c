/* Hosts that load and unload code that traces. */
#include "tests/host/stage.h"

static size_t count_producers_named(const char *name) {
    json_t *status = json_loads(tw_run_ok("tracewire status --json"), 0, NULL);
    const json_t *producers = json_object_get(status, "producers");
    size_t n_found = 0;
    for (size_t i = 0; i < json_array_size(producers); i++) {
        const json_t *producer = json_array_get(producers, i);
        n_found += strcmp(json_string_value(json_object_get(producer, "name")), name) == 0;
    }
    json_decref(status);
    return n_found;
}

TW_TEST_ROWS(an_executable_and_three_plugins_share_one_connection, TW_N_SERVICE_MAKES) {
    const struct tw_stage stage = tw_stage_open(row);
    const struct tw_process host = tw_spawn("exec host-program share-with-plugins");
    TW_WAIT_UNTIL(tw_has_printed(host, "\n"));
    ck_assert_uint_eq(count_producers_named("host-program"), 1);
    tw_write_file("done", "");
    ck_assert_str_eq(TW_ASSERT_STATUS(tw_wait(host), 0).out, "0\n");
    ck_assert_uint_eq(tw_reported_pid(tw_stage_close(stage), host.pid).events, 8);
    tw_assert_rows("SELECT name, depth FROM slice ORDER BY ts", "host,0\nred,1\ngreen,1\nblue,1");
}

TW_TEST_ROWS(a_thousand_reloads_keep_the_right_names_and_grow_nothing, TW_N_SERVICE_MAKES) {
    const struct tw_stage stage = tw_stage_open(row);
    const char *growth_kib = tw_run_ok("host-program reload-plugins 1000");
    const struct tw_reported report = tw_stage_close(stage);
    ck_assert_uint_eq(report.events, 2000);
    ck_assert_uint_eq(tw_reported_count(report, "red"), 334);
    tw_assert_flat(tw_take_number(&growth_kib));
    tw_assert_rows("SELECT category, name, extract_arg(arg_set_id, 'debug.colour'), count(*)"
                   " FROM slice GROUP BY 1, 2, 3",
                   "plugin.blue,blue,blue,333\nplugin.green,green,green,333\n"
                   "plugin.red,red,red,334");
}

TW_TEST_ROWS(closing_the_sdk_itself_is_safe, TW_N_SERVICE_MAKES) {
    const struct tw_stage stage = tw_stage_open(row);
    const struct tw_process host = tw_spawn("exec host-loader");
    TW_WAIT_UNTIL(tw_has_printed(host, "\n"));
    tw_stop_recording(stage.recorder);
    tw_stop_service(stage.service);
    tw_write_file("done", "");
    TW_ASSERT_STATUS(tw_wait(host), 0);
    const struct tw_reported report = tw_assert_sound();
    ck_assert_uint_eq(tw_reported_count(report, "red"), 3);
    ck_assert_uint_eq(tw_reported_pid(report, host.pid).n_threads, 2);
}
