/* tracewire record: from the request to a recording, and from its verdict to the exit status. */
#include "consumer/cli/record/record.h"

#include "consumer/cli/commands.h"
#include "consumer/cli/daemon/triggers.h"
#include "consumer/cli/record/destination.h"
#include "consumer/cli/record/session/subject.h"
#include "consumer/cli/record/verdict.h"
#include "consumer/cli/support/message.h"

static int activate_triggers(const struct tw_recording *recording) {
    if (recording->has_command)
        return tw_fail("a config with activate_triggers records nothing; remove that field, or "
                       "the command");
    struct tw_error error;
    if (tw_triggers_send(tw_bytes_span(&recording->config.encoded),
                         perfetto_TraceConfig_activate_triggers_tag, &error) < 0)
        return tw_fail("%s", error.text);
    return TW_EXIT_SUCCESS;
}

/* First of all, since the config needs a command's pid. */
static int choose_subject(struct tw_recording *recording, struct tw_record_request *request) {
    struct tw_config_request *config = &request->config;
    if (!request->command)
        return config->sampled_pid ? tw_recording_follow_process(recording, config->sampled_pid)
                                   : 0;
    const int rc = tw_recording_follow_command(recording, request->command);
    config->sampled_pid = recording->held.pid;
    config->samples_from_exec = true;
    return rc;
}

int tw_record(struct tw_record_request *request) {
    TW_AUTO(tw_recording_deinit) struct tw_recording recording = TW_RECORDING_INIT;
    recording.reconnect_ms = request->reconnect_ms;
    recording.snapshots.patience_ms = request->reconnect_ms;
    recording.prints_profile = request->prints_profile;
    recording.needs_agent = request->config.samples_in_process;
    recording.wants_parts = request->output_path != NULL;
    recording.is_in_background = request->placement != TW_FOREGROUND;
    if (choose_subject(&recording, request) < 0 ||
        tw_session_config_build(&recording.config, &request->config, &recording.error) < 0)
        return tw_fail("%s", recording.error.text);
    if (recording.config.only_activates)
        return activate_triggers(&recording);
    if (tw_destination_open(&recording, request) < 0 ||
        tw_background_enter(request->placement, &recording.error) < 0)
        return tw_fail("%s", recording.error.text);
    recording.needs_sampler = tw_recording_is_private(&recording) && !recording.needs_agent &&
                              tw_request_wants_samples(&request->config);
    tw_recording_run(&recording);
    int status = tw_verdict_conclude(&recording);
    if (recording.outcome == TW_RECORDING_CUT_SHORT && recording.key &&
        (recording.was_cut_off || tw_recording_is_held(&recording)))
        tw_verdict_point_to_catalog(&recording);
    if (status == TW_EXIT_SUCCESS && request->is_strict)
        status = tw_verdict_judge_strictly(&recording);
    tw_output_deinit(&recording.output);
    if (recording.is_command_running) {
        tw_say("The recording is over; waiting for the command to end.");
        tw_child_reap(true, &recording.command_end);
        tw_verdict_warn_of_kill(&recording);
    }
    return recording.command_end.status != 0 ? recording.command_end.status : status;
}

int tw_command_record(int argc, char **argv) {
    TW_AUTO(tw_record_request_deinit) struct tw_record_request request = {0};
    tw_record_request_parse(&request, argc, argv);
    return tw_record(&request);
}
