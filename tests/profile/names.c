/* Functions have names wherever there is a way to know them. */
#include "tests/profile/rig.h"

TW_TEST(processes_that_live_20_ms_have_names_and_symbols) {
    tw_require_sampling();
    tw_run_ok("for i in 1 2 3 4 5; do cp \"$(command -v profile_work)\" brief$i; done");
    tw_run_ok("tracewire profile -o trace -- sh -c 'for i in 1 2 3 4 5; do ./brief$i 20; done'");
    const json_t *profile = tw_profile_of("trace");
    for (int i = 1; i <= 5; i++) {
        const char *module = tw_text("brief%d", i);
        uint64_t n_named = 0;
        const json_t *functions = json_object_get(profile, "functions");
        for (size_t k = 0; k < json_array_size(functions); k++) {
            const json_t *function = json_array_get(functions, k);
            if (strcmp(json_string_value(json_object_get(function, "module")), module) == 0 &&
                strcmp(json_string_value(json_object_get(function, "name")), "main") == 0)
                n_named = tw_json_number(function, "total_samples");
        }
        ck_assert_uint_ge(n_named, 12);
    }
    if (tw_has_reader())
        ck_assert_str_eq(tw_query_clean("trace",
                                        "select count(distinct upid) from perf_sample "
                                        "join thread using (utid) join process using (upid) "
                                        "where process.name like '%brief_' "
                                        "and thread.name like 'brief_'"),
                         "5");
}

/* Leaves ./stripped and its debug file, ./symbols. Returns the build id. */
static const char *strip_work(void) {
    tw_require_sampling();
    tw_run_ok("work=$(command -v profile_work) && objcopy --only-keep-debug \"$work\" symbols && "
              "strip -o stripped \"$work\"");
    return tw_run_ok("readelf -n stripped | awk '/Build ID/ { printf \"%%s\", $3 }'");
}

TW_TEST_ROWS(a_stripped_program_has_the_names_in_its_debug_file, 2) {
    const char *id = strip_work();
    if (row == 0)
        tw_run_ok("objcopy --add-gnu-debuglink=symbols stripped");
    else
        tw_run_ok("mkdir -p debug/.build-id/%.2s && mv symbols debug/.build-id/%.2s/%s.debug", id,
                  id, id + 2);
    tw_run_ok("tracewire profile -o trace %s -- ./stripped 80", row ? "--debug-folder debug" : "");
    const json_t *profile = tw_profile_of("trace");
    ck_assert_double_ge(tw_samples_under(profile, "three_parts"), 45);
    ck_assert_double_ge(tw_samples_under(profile, "main"), 60);
}

TW_TEST(without_one_its_build_id_is_reported) {
    const char *id = strip_work();
    TW_ASSERT_CONTAINS(tw_run_ok("tracewire profile -o trace -- ./stripped 80"), id);
    const json_t *profile = tw_profile_of("trace");
    const json_t *module = tw_profile_row(profile, "modules", "stripped");
    ck_assert_pstr_eq(json_string_value(json_object_get(module, "build_id")), id);
    ck_assert(json_is_false(json_object_get(module, "has_symbols")));
    ck_assert_ptr_null(tw_profile_row(profile, "functions", "three_parts"));
}
