/* tracewire flush and tracewire stats: two things to ask of a session that another process holds.
 */
#include "consumer/cli/commands.h"
#include "consumer/cli/live/target.h"
#include "consumer/cli/summary/statistics.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/print/json.h"

enum {
    FLAG_JSON = TW_FLAG_LONG_ONLY
};

static const struct tw_usage flush_usage = {
    .name = "flush",
    .synopsis = "NAME",
    .about = "Makes a session's producers hand over the events that they hold.\n" TW_ABOUT_NAME,
    .examples = "  tracewire flush nightly\n",
};

static const struct tw_usage stats_usage = {
    .name = "stats",
    .synopsis = "NAME [--json]",
    .about = "Shows what a session has recorded and lost so far.\n" TW_ABOUT_NAME,
    .flags = (const struct tw_flag[]){{FLAG_JSON, "json", NULL, "Print JSON"}, {0}},
    .examples = "  tracewire stats nightly\n"
                "  tracewire stats 7 --json | jq .lost_events\n",
};

int tw_command_flush(int argc, char **argv) {
    const struct tw_lone_operand name =
        tw_usage_parse_lone(&flush_usage, TW_NAME_A_SESSION, argc, argv);
    TW_AUTO(tw_target_deinit) struct tw_target target = {0};
    if (tw_target_find(&target, name.text) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    if (tw_consumer_flush_session(target.consumer, &target.which, 0, NULL, NULL) < 0)
        return tw_service_fail(target.consumer);
    return TW_EXIT_SUCCESS;
}

int tw_command_stats(int argc, char **argv) {
    const struct tw_lone_operand name =
        tw_usage_parse_lone(&stats_usage, TW_NAME_A_SESSION, argc, argv);
    TW_AUTO(tw_target_deinit) struct tw_target target = {0};
    if (tw_target_find(&target, name.text) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    if (tw_consumer_get_session_stats(target.consumer, &target.which, NULL, NULL) < 0)
        return tw_service_fail(target.consumer);
    TW_AUTO(tw_summary_deinit) struct tw_summary summary = {0};
    tw_summary_update(&summary, tw_service_answer(target.consumer));
    if (!summary.is_known)
        return tw_fail("the daemon's statistics cannot be decoded; check that its version is ours");
    return name.has_flag ? tw_json_print(tw_statistics_json(&summary))
                         : tw_statistics_print(&summary);
}
