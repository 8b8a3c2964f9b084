/* tracewire fleet init: makes the streams, or changes their limits. */
#include <inttypes.h>

#include "common/text/units.h"
#include "consumer/cli/fleet/actions.h"
#include "consumer/cli/fleet/link.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/print/table.h"
#include "consumer/fleet/bus/jetstream/streams.h"

enum {
    FLAG_REPLICAS = TW_FLAG_AFTER_LINK,
    FLAG_MAX_BYTES,
    FLAG_MAX_AGE,
};

enum {
    MAX_REPLICAS = 5 /* JetStream's */
};

static const struct tw_usage usage = {
    .name = "fleet init",
    .synopsis = "--nats URL [FLAG...]",
    .about = "Makes the fleet's streams, or changes the limits that are given, and shows what the\n"
             "streams hold. Any other command also makes them, with the defaults, if it may.",
    .flags =
        (const struct tw_flag[]){
            {FLAG_REPLICAS, "replicas", "N", "Keep this many copies (3 in a cluster, else 1)"},
            {FLAG_MAX_BYTES, "max-bytes", "SIZE", "Hold this much of traces; further uploads wait"},
            {FLAG_MAX_AGE, "max-age", "DURATION", "Keep traces and reports this long (7d)"},
            TW_FLEET_LINK_FLAGS,
            {0},
        },
    .examples = "  tracewire fleet init --nats nats://bus:4222 --max-bytes 200gb --max-age 3d\n",
};

static uint64_t above_zero(uint64_t value, const char *flag) {
    if (value == 0)
        tw_usage_fail(&usage, "%s must be above 0", flag);
    return value;
}

static void apply(struct tw_bus_limits *limits, int key, const struct tw_arguments *arguments) {
    switch (key) {
    case FLAG_REPLICAS:
        if (tw_arguments_count(arguments, "--replicas") > MAX_REPLICAS)
            tw_usage_fail(&usage, "--replicas takes %d at most", MAX_REPLICAS);
        limits->n_replicas = (uint32_t)tw_arguments_count(arguments, "--replicas");
        break;
    case FLAG_MAX_BYTES:
        limits->max_trace_bytes =
            above_zero(tw_arguments_size(arguments, "--max-bytes"), "--max-bytes");
        break;
    case FLAG_MAX_AGE:
        limits->max_age_ms =
            above_zero(tw_arguments_duration_ms(arguments, "--max-age"), "--max-age");
        break;
    default:
        tw_usage_fail_operand(arguments);
    }
}

static int print_streams(struct tw_bus *bus) {
    static const struct tw_column columns[] = {
        {"STREAM", false}, {"REPLICAS", true}, {"RECORDS", true}, {"SIZE", true}, {"LEADER", false},
    };
    TW_AUTO_TABLE struct tw_table table = tw_table_of(columns, TW_COUNT(columns));
    for (enum tw_bus_stream stream = 0; stream < TW_N_STREAMS; stream++) {
        struct tw_bus_stream_state state;
        struct tw_error error;
        if (tw_bus_stream_state(bus, stream, &state, &error) < 0)
            return tw_fail("%s", error.text);
        tw_table_add(&table, "%s", tw_bus_stream_name(stream));
        tw_table_add(&table, "%" PRIu32, state.n_replicas);
        tw_table_add(&table, "%" PRIu64, state.n_records);
        tw_table_add(&table, "%s", tw_format_size(state.n_bytes).text);
        tw_table_add(&table, "%s", state.leader);
    }
    return tw_table_print(&table);
}

int tw_fleet_command_init(int argc, char **argv) {
    struct tw_bus_options link = {0};
    struct tw_bus_limits limits = {0};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;)
        if (!tw_fleet_link_apply(&link, key, &arguments))
            apply(&limits, key, &arguments);
    tw_fleet_link_check(&link, &usage);

    TW_AUTO_BUS struct tw_bus *bus = NULL;
    struct tw_error error;
    if (tw_bus_connect(&bus, &link, &error) < 0 || tw_bus_ensure_streams(bus, &limits, &error) < 0)
        return tw_fail("%s", error.text);
    return print_streams(bus);
}
