#include "consumer/cli/record/session/companions.h"

#include <errno.h>

#include "common/base/clock.h"
#include "common/sampling/fields.h"
#include "consumer/cli/attach/agent.h"
#include "consumer/cli/record/session/loop.h"
#include "consumer/cli/support/message.h"

enum {
    AGENT_START_MS = 3000
};

static void on_state_before_probes(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    tw_recording_on_state(recording, result);
    recording->has_service = result->code == 0;
}

bool tw_recording_provide_probes(struct tw_recording *recording) {
    if (!tw_sources_need_probes(&recording->sources) || tw_service_is_remote())
        return true;
    tw_recording_track(
        recording, &recording->n_queries,
        tw_consumer_get_state(recording->consumer, on_state_before_probes, recording));
    if (!tw_recording_finish_operations(recording))
        return false;
    struct tw_error error;
    if (recording->has_service && tw_sources_lack_probes(&recording->sources) &&
        tw_probes_start(&recording->probes,
                        tw_recording_is_private(recording) ? recording->private_socket : NULL,
                        !recording->is_in_background, &error) < 0)
        tw_warn("%s", error.text);
    return true;
}

void tw_recording_dismiss_probes(struct tw_recording *recording) {
    struct tw_error error;
    recording->lost_probes = tw_probes_stop(&recording->probes, &error) < 0;
    if (recording->lost_probes)
        tw_warn("%s", error.text);
}

bool tw_recording_provide_resolver(struct tw_recording *recording) {
    const struct tw_span agent = tw_config_find_source(tw_bytes_span(&recording->config.encoded),
                                                       tw_span_of_text(TW_AGENT_SOURCE));
    if (agent.size == 0)
        return true;
    const struct tw_span settings = tw_wire_find(agent, TW_SOURCE_SAMPLER_CONFIG).bytes;
    if (recording->output.fd < 0 || tw_service_is_remote())
        tw_warn("the agent's stacks stay raw in this kind of output; name them with "
                "'tracewire-probes --resolve < RAW > TRACE' while their binaries are in place");
    else if (tw_resolver_start(&recording->resolver, settings, !recording->is_in_background,
                               tw_recording_write_output, recording, &recording->error) < 0)
        recording->outcome = TW_RECORDING_FAILED;
    return recording->outcome != TW_RECORDING_FAILED;
}

void tw_recording_dismiss_resolver(struct tw_recording *recording) {
    if (recording->resolver.pid && recording->outcome != TW_RECORDING_FAILED)
        tw_recording_check_resolver(recording, tw_resolver_finish(&recording->resolver));
    tw_resolver_deinit(&recording->resolver);
}

bool tw_recording_check_sampler(struct tw_recording *recording) {
    if (!recording->needs_sampler || recording->config.triggers == TW_CONFIG_START_TRIGGERS ||
        tw_sources_has_run(&recording->sources, TW_SAMPLER_SOURCE))
        return true;
    tw_sources_explain_absence(&recording->sources, TW_SAMPLER_SOURCE);
    tw_recording_fail(recording, TW_RECORDING_FAILED,
                      recording->has_command
                          ? "the sampler did not start, so the command was not run"
                          : "the sampler did not start, so nothing was recorded");
    return false;
}

static int bring_agent(struct tw_recording *recording, struct tw_error *error) {
    const pid_t pid = recording->watched_pid;
    TW_AUTO_CLOSE int service_fd = tw_agent_connect(recording->private_socket);
    if (service_fd < 0)
        return tw_error_set(error, service_fd, "cannot make a connection for the agent: %s; %s",
                            strerror(-service_fd), tw_remedy(service_fd, "try again"));
    int rc = tw_agent_hand_over(pid, service_fd, error);
    if (rc != -ECONNREFUSED)
        return rc;
    rc = tw_agent_load(pid, service_fd, error);
    recording->has_loaded_agent = rc == 0;
    return rc;
}

bool tw_recording_provide_agent(struct tw_recording *recording) {
    if (!recording->needs_agent)
        return true;
    struct tw_error error;
    if (!recording->has_command && bring_agent(recording, &error) < 0) {
        tw_recording_fail(recording, TW_RECORDING_FAILED, error.text);
        return false;
    }
    recording->agent_due_ms = tw_monotonic_ms() + AGENT_START_MS;
    if (recording->has_command)
        return true;
    while (recording->agent_due_ms && recording->is_live && !recording->has_watched_ended)
        if (!tw_recording_turn(recording))
            return false;
    tw_recording_ask_for_first_notices(recording);
    if (tw_recording_finish_operations(recording) &&
        !tw_sources_has_run(&recording->sources, TW_AGENT_SOURCE))
        tw_recording_fail(recording, TW_RECORDING_FAILED,
                          "the agent did not start, so nothing was recorded");
    return recording->outcome != TW_RECORDING_FAILED;
}

void tw_recording_dismiss_agent(struct tw_recording *recording) {
    if (!recording->has_loaded_agent)
        return;
    struct tw_error error;
    const int rc = tw_profiler_remove(recording->watched_pid, &error);
    if (rc < 0 && rc != -ENOENT && tw_recording_is_watched_alive(recording))
        tw_warn("the agent is still attached, until 'tracewire detach %d': %s",
                recording->watched_pid, error.text);
}
