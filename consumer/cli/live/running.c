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

struct request {
    const char *name;
    bool wants_json;
};

static struct request parse(const struct tw_usage *usage, int argc, char **argv) {
    struct request request = {0};
    struct tw_arguments arguments = tw_arguments_of(usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == FLAG_JSON)
            request.wants_json = true;
        else if (request.name)
            tw_usage_fail_operand(&arguments);
        else
            request.name = arguments.value;
    }
    if (!request.name || !request.name[0])
        tw_usage_fail(usage, "name a session; 'tracewire status' lists them");
    return request;
}

int tw_command_flush(int argc, char **argv) {
    const struct request request = parse(&flush_usage, argc, argv);
    TW_AUTO(tw_target_deinit) struct tw_target target = {0};
    if (tw_target_find(&target, request.name) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    if (tw_consumer_flush_session(target.consumer, &target.which, 0, NULL, NULL) < 0)
        return tw_service_fail(target.consumer);
    return TW_EXIT_SUCCESS;
}

int tw_command_stats(int argc, char **argv) {
    const struct request request = parse(&stats_usage, argc, argv);
    TW_AUTO(tw_target_deinit) struct tw_target target = {0};
    if (tw_target_find(&target, request.name) != TW_EXIT_SUCCESS)
        return TW_EXIT_FAILURE;
    if (tw_consumer_get_session_stats(target.consumer, &target.which, NULL, NULL) < 0)
        return tw_service_fail(target.consumer);
    TW_AUTO(tw_summary_deinit) struct tw_summary summary = {0};
    tw_summary_update(&summary, tw_result_span(tw_consumer_last_result(target.consumer)));
    if (!summary.is_known)
        return tw_fail("the daemon's statistics cannot be decoded; check that its version is ours");
    return request.wants_json ? tw_json_print(tw_statistics_json(&summary))
                              : tw_statistics_print(&summary);
}
