/* tracewire fleet agent: its flags and signals. */
#include "consumer/fleet/agent/agent.h"

#include <pthread.h>
#include <signal.h>

#include "common/system/folders.h"
#include "common/system/log.h"
#include "common/system/process.h"
#include "common/text/text.h"
#include "consumer/cli/fleet/actions.h"
#include "consumer/cli/fleet/link.h"
#include "consumer/cli/support/message.h"
#include "consumer/fleet/selector.h"

enum {
    FLAG_NAME = TW_FLAG_AFTER_LINK,
    FLAG_LABEL,
    FLAG_ALLOW_SOURCE,
    FLAG_MAX_BUFFER,
    FLAG_MAX_DURATION,
    FLAG_NO_STANDING,
    FLAG_MAX_UPLOAD_RATE,
    FLAG_ANNOUNCE_EVERY,
    FLAG_STATE_DIR,
};

enum {
    MAX_REPEATS = 64, /* of one flag */
    DEFAULT_ANNOUNCE_MS = 10000,
    DEFAULT_MAX_BUFFER_KIB = 1024 * 1024,
    DEFAULT_MAX_DURATION_MS = 3600 * 1000,
};

static const struct tw_usage usage = {
    .name = "fleet agent",
    .synopsis = "--nats URL [--name NAME] [--label KEY=VALUE]... [FLAG...]",
    .about = "Joins this host's daemon to a fleet: announces the host, runs the jobs that select\n"
             "it, and uploads their traces. It only dials out. Its limits override any job.",
    .flags =
        (const struct tw_flag[]){
            TW_FLEET_LINK_FLAGS,
            {FLAG_NAME, "name", "NAME", "The host's name in the fleet (its host name)"},
            {FLAG_LABEL, "label", "KEY=VALUE", "Something that jobs can select it by"},
            {FLAG_ALLOW_SOURCE, "allow-source", "GLOB", "Allow only these data sources (all)"},
            {FLAG_MAX_BUFFER, "max-buffer", "SIZE", "Of one job (1gb), or 'unlimited'"},
            {FLAG_MAX_DURATION, "max-duration", "DURATION", "Of a recording (1h), or 'unlimited'"},
            {FLAG_NO_STANDING, "no-standing", NULL, "Refuse standing recorders"},
            {FLAG_MAX_UPLOAD_RATE, "max-upload-rate", "SIZE", "Per second (unlimited)"},
            {FLAG_ANNOUNCE_EVERY, "announce-every", "DURATION", "How often to report health (10s)"},
            {FLAG_STATE_DIR, "state-dir", "DIR", "For its ledger (fleet/NAME in the state folder)"},
            {0},
        },
    .examples = "  tracewire fleet agent --nats nats://n1,nats://n2 --label role=web\n"
                "  tracewire fleet agent --allow-source track_event --max-buffer 64mb\n",
};

struct request {
    struct tw_agent_options options;
    tracewire_FleetLabel labels[MAX_REPEATS];
    const char *sources[MAX_REPEATS];
    char host_name[HOST_NAME_MAX + 1];
    struct tw_path folder;
};

static bool is_unlimited(const struct tw_arguments *arguments) {
    return strcmp(arguments->value, "unlimited") == 0;
}

static uint64_t parse_size_limit(const struct tw_arguments *arguments, const char *flag) {
    if (is_unlimited(arguments))
        return 0;
    const uint64_t bytes = tw_arguments_size(arguments, flag);
    if (bytes < 4 * TW_KIB)
        tw_usage_fail(&usage, "%s must be at least 4kb, or 'unlimited'", flag);
    return bytes;
}

static uint32_t parse_period(const struct tw_arguments *arguments, const char *flag) {
    const uint32_t ms = tw_arguments_duration_ms(arguments, flag);
    if (ms == 0)
        tw_usage_fail(&usage, "%s must be at least 1ms", flag);
    return ms;
}

static size_t next_slot(size_t *count, const char *flag) {
    if (*count == MAX_REPEATS)
        tw_usage_fail(&usage, "give %s at most %d times", flag, MAX_REPEATS);
    return (*count)++;
}

static void apply(struct request *request, int key, const struct tw_arguments *arguments) {
    struct tw_agent_options *options = &request->options;
    struct tw_policy *policy = &options->policy;
    struct tw_error error;
    switch (key) {
    case FLAG_NAME:
        options->bus.host = arguments->value;
        break;
    case FLAG_LABEL:
        if (tw_label_parse(arguments->value,
                           &request->labels[next_slot(&options->n_labels, "--label")], &error) < 0)
            tw_usage_fail(&usage, "%s", error.text);
        break;
    case FLAG_ALLOW_SOURCE:
        if (strpbrk(arguments->value, ", "))
            tw_usage_fail(&usage, "give each data source an --allow-source of its own");
        request->sources[next_slot(&policy->n_sources, "--allow-source")] = arguments->value;
        break;
    case FLAG_MAX_BUFFER:
        policy->max_buffer_kib = parse_size_limit(arguments, "--max-buffer") / TW_KIB;
        break;
    case FLAG_MAX_DURATION:
        policy->max_duration_ms =
            is_unlimited(arguments) ? 0 : parse_period(arguments, "--max-duration");
        break;
    case FLAG_NO_STANDING:
        policy->refuses_standing = true;
        break;
    case FLAG_MAX_UPLOAD_RATE:
        options->max_upload_bytes_per_s = parse_size_limit(arguments, "--max-upload-rate");
        break;
    case FLAG_ANNOUNCE_EVERY:
        options->announce_every_ms = parse_period(arguments, "--announce-every");
        break;
    case FLAG_STATE_DIR:
        options->folder = arguments->value;
        break;
    default:
        if (!tw_fleet_link_apply(&options->bus, key, arguments))
            tw_usage_fail_operand(arguments);
    }
}

static void fill_in(struct request *request) {
    struct tw_agent_options *options = &request->options;
    if (!options->bus.host) {
        gethostname(request->host_name, sizeof request->host_name - 1);
        options->bus.host = request->host_name;
    }
    struct tw_error error;
    if (tw_bus_check_name(options->bus.host, "host name", &error) < 0)
        tw_usage_fail(&usage, "%s", error.text);
    tw_fleet_link_check(&options->bus, &usage);
    if (options->folder)
        return;
    const struct tw_path state = tw_state_folder();
    if (!state.text[0])
        tw_usage_fail(&usage, "there is no state folder; set HOME, or give --state-dir");
    request->folder = tw_path_of("%s/fleet/%s", state.text, options->bus.host);
    options->folder = request->folder.text;
}

static sigset_t stop_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

static void *await_signal(void *agent) {
    const sigset_t signals = stop_signals();
    int number;
    sigwait(&signals, &number);
    tw_agent_stop(agent);
    return NULL;
}

static int run(struct tw_agent *agent, struct tw_error *error) {
    pthread_t waiter;
    const int code = pthread_create(&waiter, NULL, await_signal, agent);
    if (code != 0)
        return tw_error_set(error, -code, "cannot start a thread: %s", strerror(code));
    /* Not on joining: the agent has work to do while the fleet is out of reach. */
    tw_process_notify_manager("READY=1");
    const int rc = tw_agent_run(agent, error);
    kill(getpid(), SIGTERM); /* ends the waiter if it has not ended, and otherwise stays blocked */
    pthread_join(waiter, NULL);
    return rc;
}

int tw_fleet_command_agent(int argc, char **argv) {
    struct request request = {.options = {.labels = request.labels,
                                          .policy = {.sources = request.sources,
                                                     .max_buffer_kib = DEFAULT_MAX_BUFFER_KIB,
                                                     .max_duration_ms = DEFAULT_MAX_DURATION_MS},
                                          .announce_every_ms = DEFAULT_ANNOUNCE_MS}};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;)
        apply(&request, key, &arguments);
    fill_in(&request);

    tw_process_prepare();
    const sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    struct tw_agent *agent = NULL;
    struct tw_error error;
    int rc = tw_agent_new(&agent, &request.options, &error);
    if (rc == 0)
        rc = run(agent, &error);
    tw_agent_free(agent);
    if (rc < 0)
        tw_log_line(TW_LOG_ERROR, "%s", error.text);
    return rc < 0 ? TW_EXIT_FAILURE : TW_EXIT_SUCCESS;
}
