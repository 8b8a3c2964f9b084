#include "consumer/cli/record/recording.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>

#include "common/base/random.h"
#include "common/sampling/fields.h"
#include "consumer/cli/attach/agent.h"
#include "consumer/cli/catalog/lookup.h"
#include "consumer/cli/process/background.h"
#include "consumer/cli/process/signals.h"
#include "consumer/cli/process/watched.h"
#include "consumer/cli/record/outage.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/service.h"
#include "proto/perfetto/data_source_descriptor.pb.h"
#include "proto/perfetto/service_state.pb.h"
#include "proto/tracewire/ports.pb.h"

enum {
    TICK_MS = 250,
    AGENT_START_MS = 3000,
    EXIT_TICKS = 4, /* how long a process that exits may outlive its agent */
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
};

/* The first failure is the cause, and the rest follow from it. */
static void fail(struct tw_recording *recording, enum tw_recording_outcome outcome,
                 const char *text) {
    if (recording->outcome != TW_RECORDING_WHOLE)
        return;
    recording->outcome = outcome;
    tw_error_set(&recording->error, -EIO, "%s", text);
}

static void give_up(struct tw_recording *recording) {
    fail(recording, TW_RECORDING_CUT_SHORT,
         "interrupted again, so stopped without waiting for the rest of the trace");
}

static void check_on_command(struct tw_recording *recording) {
    if (!recording->is_command_running || !tw_child_reap(false, &recording->command_end))
        return;
    recording->is_command_running = false;
    recording->has_outlasted_command = recording->is_live;
}

static bool is_watched_alive(const struct tw_recording *recording) {
    return poll(&(struct pollfd){.fd = recording->watched_fd, .events = POLLIN}, 1, 0) <= 0;
}

/* ---- Callbacks ---- */

static void on_done(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_pending--;
    if (result->code < 0)
        fail(recording, TW_RECORDING_CUT_SHORT, result->message);
}

/* For operations whose failure is harmless, or is also reported by another. */
static void on_done_either_way(void *user, const struct tw_consumer_result *result) {
    (void)result;
    struct tw_recording *recording = user;
    recording->n_pending--;
}

static void on_set_up(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_pending--;
    if (result->code == -ECONNREFUSED) {
        char text[sizeof recording->error.text];
        snprintf(text, sizeof text, "%s\nOr record with no daemon: tracewire record -- COMMAND",
                 result->message);
        fail(recording, TW_RECORDING_FAILED, text);
    } else if (result->code < 0) {
        fail(recording, TW_RECORDING_FAILED, result->message);
    }
}

static void ask_for_first_notices(struct tw_recording *recording);

/* Not before the session is kept, so that whoever waits for this can count on that. */
static void announce(struct tw_recording *recording) {
    if (!recording->has_started || !recording->is_keep_answered || recording->has_announced)
        return;
    recording->has_announced = true;
    if (tw_sources_need_probes(&recording->sources))
        ask_for_first_notices(recording);
    const bool has_file = !recording->config.is_rotated || recording->wants_parts;
    if (!tw_background_note_start() && !tw_recording_is_private(recording))
        tw_say("Recording to %s; press Ctrl-C to stop.",
               has_file ? recording->output.name.text : "the catalog");
}

static void on_start(void *user, const struct tw_consumer_result *result) {
    (void)result;
    struct tw_recording *recording = user;
    recording->has_started = true;
    announce(recording);
}

static void on_start_done(void *user, const struct tw_consumer_result *result) {
    on_done_either_way(user, result);
    if (result->code == 0)
        on_start(user, result);
}

static void on_kept(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_pending--;
    recording->is_keep_answered = true;
    recording->is_kept =
        result->code == 0 && (recording->reconnect_ms > 0 || !tw_service_is_remote());
    recording->key = tw_wire_find(tw_result_span(result), tracewire_ResumeResponse_key_tag).value;
    if (result->code == -ENOTSUP) /* traced, which ignores `rotation` too */
        recording->config.is_rotated = false;
    announce(recording);
}

static void on_parts_found(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    on_done(recording, result);
    struct tw_wire_reader reader = tw_wire_reader_of(tw_result_span(result));
    tracewire_CatalogSession entry;
    if (tw_lookup_next(&reader, &entry))
        recording->parts = (tracewire_CatalogSession){
            .id = entry.id, .trace_bytes = entry.trace_bytes, .removed_parts = entry.removed_parts};
    else
        fail(recording, TW_RECORDING_CUT_SHORT,
             "the catalog does not list the session's parts; see the service's log");
}

static void on_catalog_checked(void *user, const struct tw_consumer_result *result) {
    on_done_either_way(user, result);
    const char *effect = "this recording may be missing from 'tracewire sessions'";
    tw_progress_erase();
    if (result->code == -EIO)
        tw_warn("%s: %s", effect, result->message);
    else
        tw_lookup_warn_if_behind(tw_result_span(result), effect);
}

/* Comes before the failures that it causes. */
static void on_error(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    if (result->code == -ECONNRESET && recording->outcome == TW_RECORDING_WHOLE)
        recording->was_cut_off = !tw_recording_is_private(recording);
}

static void on_stop(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    if (result->code < 0)
        fail(recording, TW_RECORDING_CUT_SHORT, result->message);
    recording->is_live = false;
    recording->elapsed_ms = tw_monotonic_ms() - recording->began_ms;
}

static void on_events(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    tw_sources_note_events(&recording->sources, tw_result_span(result));
    tw_snapshots_note_events(&recording->snapshots, tw_result_span(result));
}

/* A live line would garble the output of a command that writes to the terminal too. */
static bool shows_progress(const struct tw_recording *recording) {
    return recording->is_live && tw_can_show_progress() &&
           !(recording->has_command && isatty(STDOUT_FILENO));
}

static void on_stats(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_queries--;
    if (result->code < 0) {
        tw_summary_deinit(&recording->summary);
        return;
    }
    tw_summary_update(&recording->summary, tw_result_span(result));
    tw_sources_note_summary(&recording->sources, &recording->summary.stats.summary);
    tw_categories_note_stats(&recording->categories, tw_result_span(result));
    if (shows_progress(recording))
        tw_summary_show_progress(&recording->summary, tw_monotonic_ms() - recording->began_ms);
}

static void on_first_stats(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    on_stats(recording, result);
    tw_summary_print_notices(&recording->summary);
}

static void on_state(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_queries--;
    tw_sources_note_state(&recording->sources, tw_result_span(result));
    tw_categories_note_state(&recording->categories, tw_result_span(result));
}

static bool lists_agent(struct tw_span state) {
    struct tw_wire_reader reader = tw_wire_reader_of(state);
    for (perfetto_DataSourceState entry; TW_NEXT_ENTRY(
             &reader, perfetto_ServiceState_data_sources_tag, perfetto_DataSourceState, &entry);)
        if (tw_span_is(
                tw_wire_find(entry.ds_descriptor, perfetto_DataSourceDescriptor_name_tag).bytes,
                TW_AGENT_SOURCE))
            return true;
    return false;
}

static void on_agent_state(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    recording->n_queries--;
    if (result->code < 0 || lists_agent(tw_result_span(result)) || !is_watched_alive(recording))
        return;
    if (++recording->n_agent_absences > EXIT_TICKS || !recording->is_live)
        recording->lost_agent = true;
}

/* Blocks, which is the back-pressure on the service. */
static int write_output(void *user, const void *data, size_t size) {
    struct tw_recording *recording = user;
    struct pollfd output = {.fd = recording->output.fd, .events = POLLOUT};
    for (const uint8_t *at = data, *end = at + size; at < end;) {
        if (tw_signals_want_to_give_up()) {
            give_up(recording);
            return -EINTR;
        }
        const ssize_t written = write(output.fd, at, (size_t)(end - at));
        if (written >= 0) {
            at += written;
            recording->output.size += (uint64_t)written;
        } else if (errno == EAGAIN) {
            poll(&output, 1, -1);
        } else if (errno != EINTR) {
            recording->outcome = TW_RECORDING_FAILED;
            return tw_output_explain(&recording->output, -errno, &recording->error);
        }
        if (at < end) /* a signal may have cut the write short */
            check_on_command(recording);
    }
    if (recording->copy_fd >= 0 && write(recording->copy_fd, data, size) != (ssize_t)size)
        tw_close_slot(&recording->copy_fd);
    return 0;
}

/* Takes the result of one of the resolver's functions. The output words its own failures. */
static int check_resolver(struct tw_recording *recording, int rc) {
    if (rc == -EINTR)
        give_up(recording);
    else if (rc < 0)
        fail(recording, TW_RECORDING_CUT_SHORT,
             "'tracewire-probes --resolve', which turns the agent's stacks into samples, failed; "
             "see its message above, or record again");
    return rc;
}

static int write_trace(void *user, const void *data, size_t size) {
    struct tw_recording *recording = user;
    if (!recording->resolver.pid)
        return write_output(recording, data, size);
    return check_resolver(recording,
                          tw_resolver_feed(&recording->resolver, tw_span_of(data, size)));
}

/* ---- The loop ---- */

/* Counts an operation that was begun with `rc` as the result. */
static void track(struct tw_recording *recording, unsigned *count, int rc) {
    if (rc == 0)
        ++*count;
    else
        fail(recording, TW_RECORDING_CUT_SHORT, strerror(-rc));
}

static void ask_for_stats(struct tw_recording *recording) {
    track(recording, &recording->n_queries,
          tw_consumer_get_stats(recording->consumer, on_stats, recording));
}

/* That the probes were refused is worth knowing before a long recording, and not only after. */
static void ask_for_first_notices(struct tw_recording *recording) {
    track(recording, &recording->n_queries,
          tw_consumer_get_stats(recording->consumer, on_first_stats, recording));
}

static void ask_about_absent_names(struct tw_recording *recording) {
    if (!tw_sources_have_all_run(&recording->sources) || recording->categories.n_unknown > 0)
        track(recording, &recording->n_queries,
              tw_consumer_get_state(recording->consumer, on_state, recording));
}

static void ask_about_agent(struct tw_recording *recording) {
    if (recording->needs_agent && !recording->has_command && !recording->lost_agent)
        track(recording, &recording->n_queries,
              tw_consumer_get_state(recording->consumer, on_agent_state, recording));
}

static void tick(struct tw_recording *recording) {
    const uint64_t now_ms = tw_monotonic_ms();
    if (now_ms < recording->tick_at_ms || recording->n_queries > 0)
        return;
    recording->tick_at_ms = now_ms + TICK_MS;
    if (shows_progress(recording))
        ask_for_stats(recording);
    ask_about_agent(recording);
    /* A command's producers, and the names that they had, are gone by the end. */
    if (recording->has_command)
        ask_about_absent_names(recording);
}

static void check_on_agent(struct tw_recording *recording) {
    if (recording->agent_due_ms && tw_sources_has_run(&recording->sources, TW_AGENT_SOURCE))
        recording->agent_due_ms = 0;
    if (recording->agent_due_ms && tw_monotonic_ms() >= recording->agent_due_ms)
        fail(recording, TW_RECORDING_FAILED,
             "the agent did not acknowledge the start within 3 s, so nothing was recorded; check "
             "that the process is not stopped, and that it is a dynamically linked glibc program");
}

/* Returns whether there is a point in going on. */
static bool turn(struct tw_recording *recording) {
    struct pollfd ready[] = {
        {.fd = recording->signal_fd, .events = POLLIN},
        {.fd = tw_consumer_fd(recording->consumer), .events = POLLIN},
        {.fd = tw_snapshots_fd(&recording->snapshots), .events = POLLIN},
        {.fd = recording->has_watched_ended ? -1 : recording->watched_fd, .events = POLLIN},
        {.fd = recording->resolver.pid ? recording->resolver.result_fd : -1, .events = POLLIN},
    };
    poll(ready, TW_COUNT(ready), TICK_MS);
    recording->has_watched_ended |= ready[3].revents != 0;
    if (ready[0].revents) {
        tw_signals_acknowledge();
        check_on_command(recording);
    }
    tw_consumer_dispatch(recording->consumer, 0);
    tw_snapshots_advance(&recording->snapshots);
    if (ready[4].revents)
        check_resolver(recording, tw_resolver_drain(&recording->resolver));
    check_on_agent(recording);
    if (tw_signals_want_to_give_up())
        give_up(recording);
    return !tw_signals_want_to_give_up() && recording->outcome != TW_RECORDING_FAILED;
}

static bool finish_operations(struct tw_recording *recording) {
    while (recording->n_pending + recording->n_queries > 0 ||
           tw_snapshots_fd(&recording->snapshots) >= 0)
        if (!turn(recording))
            return false;
    return recording->outcome != TW_RECORDING_FAILED;
}

/* ---- The stages ---- */

static struct tw_consumer_options callbacks_for(struct tw_recording *recording) {
    return (struct tw_consumer_options){
        .user = recording,
        .on_start = on_start,
        .on_stop = on_stop,
        .on_error = on_error,
        .on_events = on_events,
    };
}

/* Abstract, so that it is there for any user in any folder, and leaves nothing behind. */
static void name_private_socket(struct tw_recording *recording) {
    snprintf(recording->private_socket, sizeof recording->private_socket,
             "@tracewire-%016" PRIx64 "%016" PRIx64, tw_random_fresh(), tw_random_fresh());
}

/* The private service holds a socket for each of a command's processes, and the sampler a
 * descriptor for each thread on each CPU. */
static void allow_many_descriptors(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

int tw_recording_follow_command(struct tw_recording *recording, char *const *command) {
    name_private_socket(recording);
    recording->has_command = true;
    const int rc = tw_held_command_fork(&recording->held, command, recording->private_socket,
                                        recording->needs_agent, &recording->error);
    allow_many_descriptors(); /* only now, so that the command keeps the user's limit */
    return rc;
}

int tw_recording_follow_process(struct tw_recording *recording, pid_t pid) {
    name_private_socket(recording);
    allow_many_descriptors();
    recording->watched_pid = pid;
    recording->watched_fd = tw_process_watch(pid, &recording->error);
    return TW_MIN(recording->watched_fd, 0);
}

static bool connect_to_service(struct tw_recording *recording) {
    struct tw_consumer_options options = callbacks_for(recording);
    if (tw_recording_is_private(recording)) {
        options.backend = TW_CONSUMER_PRIVATE;
        options.flags = TW_CONSUMER_CATALOG;
        options.address = recording->private_socket;
    }
    struct tw_error *error = &recording->error;
    recording->signal_fd = tw_signals_catch(recording->has_command, error);
    const struct tw_span config = tw_bytes_span(&recording->config.encoded);
    if (tw_sources_init(&recording->sources, config) < 0 ||
        tw_categories_init(&recording->categories, config) < 0)
        tw_error_no_memory(error);
    tw_sources_mark_extras(&recording->sources, recording->config.extras);
    if (error->code < 0 || tw_service_open(&recording->consumer, options, error) < 0)
        recording->outcome = TW_RECORDING_FAILED;
    return recording->consumer != NULL;
}

static bool sit_out_start_delay(struct tw_recording *recording) {
    const uint64_t until_ms = tw_monotonic_ms() + recording->config.start_delay_ms;
    struct pollfd signals = {.fd = recording->signal_fd, .events = POLLIN};
    for (uint64_t now_ms; (now_ms = tw_monotonic_ms()) < until_ms;) {
        poll(&signals, 1, (int)TW_MIN(until_ms - now_ms, (uint64_t)TICK_MS));
        tw_signals_acknowledge();
        tw_consumer_dispatch(recording->consumer, 0);
        if (tw_signals_want_stop()) {
            fail(recording, TW_RECORDING_FAILED,
                 "stopped during the config's cmd_trace_start_delay, so nothing was recorded");
            return false;
        }
    }
    return true;
}

static void on_state_before_probes(void *user, const struct tw_consumer_result *result) {
    struct tw_recording *recording = user;
    on_state(recording, result);
    recording->has_service = result->code == 0;
}

/* Without them the recording goes on, and is judged by what did run. */
static bool provide_probes(struct tw_recording *recording) {
    if (!tw_sources_need_probes(&recording->sources) || tw_service_is_remote())
        return true;
    track(recording, &recording->n_queries,
          tw_consumer_get_state(recording->consumer, on_state_before_probes, recording));
    if (!finish_operations(recording))
        return false;
    struct tw_error error;
    if (recording->has_service && tw_sources_lack_probes(&recording->sources) &&
        tw_probes_start(&recording->probes,
                        tw_recording_is_private(recording) ? recording->private_socket : NULL,
                        !recording->is_in_background, &error) < 0)
        tw_warn("%s", error.text);
    return true;
}

static void dismiss_probes(struct tw_recording *recording) {
    struct tw_error error;
    recording->lost_probes = tw_probes_stop(&recording->probes, &error) < 0;
    if (recording->lost_probes)
        tw_warn("%s", error.text);
}

static bool provide_resolver(struct tw_recording *recording) {
    const struct tw_span agent = tw_config_find_source(tw_bytes_span(&recording->config.encoded),
                                                       tw_span_of_text(TW_AGENT_SOURCE));
    if (agent.size == 0)
        return true;
    const struct tw_span settings = tw_wire_find(agent, TW_SOURCE_SAMPLER_CONFIG).bytes;
    if (recording->output.fd < 0 || tw_service_is_remote())
        tw_warn("the agent's stacks stay raw in this kind of output; name them with "
                "'tracewire-probes --resolve < RAW > TRACE' while their binaries are in place");
    else if (tw_resolver_start(&recording->resolver, settings, write_output, recording,
                               &recording->error) < 0)
        recording->outcome = TW_RECORDING_FAILED;
    return recording->outcome != TW_RECORDING_FAILED;
}

static void dismiss_resolver(struct tw_recording *recording) {
    if (recording->resolver.pid && recording->outcome != TW_RECORDING_FAILED)
        check_resolver(recording, tw_resolver_finish(&recording->resolver));
    tw_resolver_deinit(&recording->resolver);
}

static void read_trace(struct tw_recording *recording, uint64_t flags) {
    track(recording, &recording->n_pending,
          tw_consumer_read(recording->consumer, flags, write_trace, on_done, recording));
}

static void start_session(struct tw_recording *recording) {
    if (recording->config.triggers != TW_CONFIG_START_TRIGGERS)
        track(recording, &recording->n_pending,
              tw_consumer_start(recording->consumer, on_start_done, recording));
}

static bool begin_session(struct tw_recording *recording) {
    const struct tw_session_config *config = &recording->config;
    const bool passes_output = config->service_writes && recording->output.fd >= 0;
    const int *output_fd =
        recording->resolver.pid ? &recording->resolver.feed_fd : &recording->output.fd;
    const struct tw_consumer_setup_options options = {
        .size = sizeof options,
        .config = config->encoded.data,
        .config_size = config->encoded.size,
        .output_fd = passes_output ? output_fd : NULL,
    };
    recording->is_live = true;
    recording->began_ms = tw_monotonic_ms();
    track(recording, &recording->n_pending,
          tw_consumer_setup(recording->consumer, &options, on_set_up, recording));
    /* What has gone through the resolver cannot be taken back to where a daemon had got. */
    if (recording->resolver.pid && !config->is_rotated)
        recording->is_keep_answered = true;
    else
        track(recording, &recording->n_pending,
              tw_consumer_hold_session(recording->consumer, tw_outage_grace_ms(recording->reconnect_ms), on_kept, recording));
    if (!finish_operations(recording) || recording->outcome != TW_RECORDING_WHOLE)
        return false;
    if (config->triggers == TW_CONFIG_START_TRIGGERS)
        tw_say("Waiting for the config's start trigger.");
    start_session(recording);
    /* A private service has only our probes to wait for. */
    return !tw_recording_is_private(recording) || finish_operations(recording);
}

/* The first statistics have come by now, and any reason for a refusal has been printed. */
static bool check_sampler(struct tw_recording *recording) {
    if (!recording->needs_sampler || recording->config.triggers == TW_CONFIG_START_TRIGGERS ||
        tw_sources_has_run(&recording->sources, TW_SAMPLER_SOURCE))
        return true;
    tw_sources_explain_absence(&recording->sources, TW_SAMPLER_SOURCE);
    fail(recording, TW_RECORDING_FAILED,
         recording->has_command ? "the sampler did not start, so the command was not run"
                                : "the sampler did not start, so nothing was recorded");
    return false;
}

static int bring_agent(struct tw_recording *recording, struct tw_error *error) {
    const pid_t pid = recording->watched_pid;
    TW_AUTO_CLOSE int service_fd = tw_agent_connect(recording->private_socket);
    if (service_fd < 0)
        return tw_error_set(error, service_fd, "cannot make a connection for the agent: %s",
                            strerror(-service_fd));
    int rc = tw_agent_hand_over(pid, service_fd, error);
    if (rc != -ECONNREFUSED)
        return rc;
    rc = tw_agent_load(pid, service_fd, error);
    recording->has_loaded_agent = rc == 0;
    return rc;
}

/* A command's agent comes with the command, and so is awaited while that is recorded. */
static bool provide_agent(struct tw_recording *recording) {
    if (!recording->needs_agent)
        return true;
    struct tw_error error;
    if (!recording->has_command && bring_agent(recording, &error) < 0) {
        fail(recording, TW_RECORDING_FAILED, error.text);
        return false;
    }
    recording->agent_due_ms = tw_monotonic_ms() + AGENT_START_MS;
    if (recording->has_command)
        return true;
    while (recording->agent_due_ms && recording->is_live && !recording->has_watched_ended)
        if (!turn(recording))
            return false;
    ask_for_first_notices(recording);
    if (finish_operations(recording) && !tw_sources_has_run(&recording->sources, TW_AGENT_SOURCE))
        fail(recording, TW_RECORDING_FAILED, "the agent did not start, so nothing was recorded");
    return recording->outcome != TW_RECORDING_FAILED;
}

static void dismiss_agent(struct tw_recording *recording) {
    if (!recording->has_loaded_agent)
        return;
    struct tw_error error;
    const int rc = tw_profiler_remove(recording->watched_pid, &error);
    if (rc < 0 && rc != -ENOENT && is_watched_alive(recording))
        tw_warn("the agent is still attached, until 'tracewire detach %d': %s",
                recording->watched_pid, error.text);
}

static bool start_subject(struct tw_recording *recording) {
    if (recording->watched_fd >= 0)
        tw_say("Sampling to %s; press Ctrl-C to stop.", recording->output.name.text);
    if (!recording->has_command)
        return true;
    const int rc = tw_child_start(&recording->held, &recording->error);
    recording->is_command_running = rc == 0;
    if (rc < 0) {
        recording->outcome = TW_RECORDING_FAILED;
        recording->command_end.status = rc == -ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
    }
    return rc == 0;
}

static int read_parts(struct tw_recording *recording) {
    const int64_t id = recording->parts.id;
    if (!tw_service_is_remote())
        return tw_consumer_read_stored_trace(recording->consumer, id, 0, write_trace, on_done,
                                             recording);
    if (!recording->download && tw_consumer_download_new(&recording->download, id, 0) < 0)
        return -ENOMEM;
    return tw_consumer_download(recording->consumer, recording->download, write_trace, on_done,
                                recording);
}

static bool collect_parts(struct tw_recording *recording) {
    const struct tw_consumer_list_options ours = {
        .size = sizeof ours, .limit = 1, .key = recording->key};
    track(recording, &recording->n_pending,
          tw_consumer_list_sessions(recording->consumer, &ours, on_parts_found, recording));
    if (!finish_operations(recording))
        return false;
    if (recording->outcome == TW_RECORDING_WHOLE && recording->wants_parts)
        track(recording, &recording->n_pending, read_parts(recording));
    return finish_operations(recording);
}

static bool is_wanted(const struct tw_recording *recording) {
    return recording->has_command ? recording->is_command_running
                                  : !recording->has_watched_ended && !tw_signals_want_stop();
}

static bool record_until_stopped(struct tw_recording *recording) {
    if (recording->config.is_streamed)
        read_trace(recording, TW_CONSUMER_FOLLOW);
    recording->tick_at_ms = tw_monotonic_ms() + TICK_MS;
    while (recording->is_live && recording->outcome == TW_RECORDING_WHOLE && is_wanted(recording)) {
        if (!turn(recording))
            return false;
        tick(recording);
    }
    if (recording->is_live)
        track(recording, &recording->n_pending,
              tw_consumer_stop(recording->consumer, on_done, recording));
    if (recording->config.is_rotated)
        return finish_operations(recording) && collect_parts(recording);
    if (!recording->config.is_streamed && !recording->config.service_writes &&
        recording->config.triggers != TW_CONFIG_SNAPSHOT_TRIGGERS)
        read_trace(recording, 0);
    return finish_operations(recording);
}

/* ---- Outliving the daemon, or the link to it ---- */

static void forget_failure(void *user) {
    struct tw_recording *recording = user;
    recording->outcome = TW_RECORDING_WHOLE;
    recording->was_cut_off = false;
    recording->is_live = true;
}

static bool reconnect(struct tw_recording *recording) {
    if (!recording->was_cut_off || !recording->is_kept || recording->reconnect_ms == 0 ||
        recording->resolver.pid)
        return false;
    const struct tw_outage outage = {
        .key = recording->key,
        .patience_ms = recording->reconnect_ms,
        .signal_fd = recording->signal_fd,
        .output = &recording->output,
        .reads_buffers = !recording->config.service_writes && !recording->config.is_rotated,
        .options = callbacks_for(recording),
        .before_attempt = forget_failure,
    };
    if (tw_outage_sit_out(&outage, &recording->consumer, &recording->error) < 0) {
        recording->outcome = TW_RECORDING_CUT_SHORT;
        recording->was_cut_off = true;
        return false;
    }
    return true;
}

/* Returns whether the recording was cut off, and can now go on. */
static bool resume(struct tw_recording *recording) {
    if (recording->outcome != TW_RECORDING_CUT_SHORT || !reconnect(recording))
        return false;
    start_session(recording);
    return true;
}

static bool record_across_restarts(struct tw_recording *recording) {
    while (record_until_stopped(recording)) {
        if (!resume(recording))
            return !recording->was_cut_off ||
                   (recording->outcome == TW_RECORDING_WHOLE && tw_service_is_remote());
    }
    return false;
}

/* The rows that a private service has not written end with it. A listing waits for the attempt. */
static void check_catalog(struct tw_recording *recording) {
    const struct tw_consumer_list_options newest = {.size = sizeof newest, .limit = 1};
    track(recording, &recording->n_pending,
          tw_consumer_list_sessions(recording->consumer, &newest, on_catalog_checked, recording));
}

static bool take_stock(struct tw_recording *recording) {
    ask_for_stats(recording);
    ask_about_absent_names(recording);
    ask_about_agent(recording);
    if (tw_recording_is_private(recording))
        check_catalog(recording);
    return finish_operations(recording);
}

/* A link that fails for good by now costs only the summary. The session would go on waiting for us
 * unless it were freed. */
static void take_stock_remotely(struct tw_recording *recording) {
    const enum tw_recording_outcome outcome = recording->outcome;
    const struct tw_error error = recording->error;
    while (take_stock(recording) && reconnect(recording))
        continue;
    if (recording->consumer) {
        track(recording, &recording->n_pending,
              tw_consumer_free_session(recording->consumer, on_done_either_way, recording));
        finish_operations(recording);
    }
    recording->outcome = outcome;
    recording->error = error;
    recording->was_cut_off = false;
}

void tw_recording_run(struct tw_recording *recording) {
    if (connect_to_service(recording) && sit_out_start_delay(recording) &&
        provide_probes(recording) && provide_resolver(recording) && begin_session(recording) &&
        check_sampler(recording) && provide_agent(recording) && start_subject(recording) &&
        record_across_restarts(recording)) {
        if (tw_service_is_remote())
            take_stock_remotely(recording);
        else
            take_stock(recording);
    }
    dismiss_resolver(recording);
    dismiss_agent(recording);
    tw_consumer_drop(&recording->consumer);
    dismiss_probes(recording);
    tw_progress_erase();
}

void tw_recording_deinit(struct tw_recording *recording) {
    tw_held_command_deinit(&recording->held);
    tw_close_slot(&recording->watched_fd);
    tw_close_slot(&recording->copy_fd);
    tw_consumer_download_free(recording->download);
    tw_summary_deinit(&recording->summary);
    tw_sources_deinit(&recording->sources);
    tw_categories_deinit(&recording->categories);
    tw_snapshots_deinit(&recording->snapshots);
    tw_output_deinit(&recording->output);
    tw_bytes_deinit(&recording->config.encoded);
}
