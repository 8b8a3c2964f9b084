/* tracewire record: its command line, and what becomes of the file and the exit status. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#include "common/base/units.h"
#include "common/wire/reader.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/record/recording.h"
#include "consumer/cli/record/signals.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/usage.h"

static const struct tw_usage usage = {
    .name = "record",
    .synopsis = "[FLAG...] [GROUP/EVENT...] [-- COMMAND...]",
    .about = "Records from the daemon until the time is up, or until SIGINT or SIGTERM. With a\n"
             "COMMAND, records it and its descendants on a private service: no daemon, no root.\n"
             "Without -c or -b it streams every track event to the file, so none is overwritten.\n"
             "Each GROUP/EVENT adds an ftrace event.",
    .flags =
        (const struct tw_flag[]){
            {'o', "out", "FILE", "Write here, or to standard output for '-'"},
            {'c', "config", "FILE", "Use this Perfetto config, text or binary"},
            {'t', "time", "DURATION", "Stop after this long, such as 500ms, 10s or 5m"},
            {'b', "buffer", "SIZE", "Keep only the latest SIZE, such as 64mb"},
            {0},
        },
    .examples = "  tracewire record -o app.pftrace -- ./app --port 8080\n"
                "  tracewire record -t 10s\n"
                "  tracewire record -b 64mb sched/sched_switch\n"
                "  tracewire record -c system.txtpb -o system.pftrace\n",
    .takes_command = true,
};

struct request {
    struct tw_config_request config;
    const char *output_path;
    char **command;
};

/* ---- The command line ---- */

static uint32_t parse_duration_ms(const char *text) {
    struct tw_error error;
    uint64_t ms;
    if (tw_parse_duration(text, &ms, &error) < 0)
        tw_usage_fail(&usage, "-t: %s", error.text);
    if (ms == 0 || ms > UINT32_MAX)
        tw_usage_fail(&usage, "-t is out of range; leave it out to record until stopped");
    return (uint32_t)ms;
}

static uint32_t parse_buffer_kib(const char *text) {
    struct tw_error error;
    uint64_t bytes;
    if (tw_parse_size(text, &bytes, &error) < 0)
        tw_usage_fail(&usage, "-b: %s", error.text);
    if (bytes < 16 * TW_KIB || bytes > UINT32_MAX)
        tw_usage_fail(&usage, "-b must be at least 16kb and less than 4gb");
    return (uint32_t)(bytes / TW_KIB);
}

static const char *parse_ftrace_event(const char *text) {
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-*";
    const char *slash = text + strspn(text, letters);
    const bool has_form =
        slash > text && *slash == '/' && slash[1] && !slash[1 + strspn(slash + 1, letters)];
    if (!has_form || access(text, X_OK) == 0)
        tw_usage_fail(&usage,
                      "'%s' is not an ftrace event such as sched/sched_switch; put a command "
                      "after --, and the output file after -o",
                      tw_printable(tw_span_of_text(text)).text);
    return text;
}

/* `events` has room for every argument. */
static struct request parse(int argc, char **argv, const char **events) {
    struct request request = {.config.ftrace_events = events};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == 'o')
            request.output_path = arguments.value;
        else if (key == 'c')
            request.config.path = arguments.value;
        else if (key == 't')
            request.config.duration_ms = parse_duration_ms(arguments.value);
        else if (key == 'b')
            request.config.buffer_kib = parse_buffer_kib(arguments.value);
        else
            events[request.config.n_ftrace_events++] = parse_ftrace_event(arguments.value);
    }
    if (arguments.has_separator) {
        request.command = argv + arguments.index;
        if (!request.command[0])
            tw_usage_fail(&usage, "there is no command after --");
        request.config.default_name = basename(request.command[0]);
    }
    return request;
}

static void check_output_path(const struct request *request) {
    if (!request->output_path[0])
        tw_usage_fail(&usage, "the path after -o is empty");
    if (!tw_output_is_stdout(request->output_path))
        return;
    if (request->command)
        tw_usage_fail(&usage, "standard output is the command's; give -o a file");
    if (isatty(STDOUT_FILENO))
        tw_usage_fail(&usage, "a trace is binary and standard output is a terminal; redirect it");
}

/* ---- The file ---- */

/* Such as app-20240229-153000.pftrace. */
static void choose_name(char *name, size_t size, const char *stem) {
    const time_t now = time(NULL);
    struct tm local;
    char moment[32];
    strftime(moment, sizeof moment, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    snprintf(name, size, "%.100s-%s.pftrace", stem, moment);
    for (unsigned attempt = 2; access(name, F_OK) == 0; attempt++)
        snprintf(name, size, "%.100s-%s-%u.pftrace", stem, moment, attempt);
}

static int open_output(struct tw_recording *recording, const struct request *request) {
    const struct tw_span own_path = recording->config.own_path;
    if (own_path.size > 0) {
        recording->output.name = tw_printable(own_path);
        recording->output.is_direct = true;
        if (request->output_path)
            return tw_error_set(&recording->error, -EINVAL,
                                "both -o and the config's output_path name a file; drop one");
        return 0;
    }
    if (request->output_path)
        return tw_output_open(&recording->output, request->output_path, &recording->error);
    char name[NAME_MAX];
    choose_name(name, sizeof name, request->command ? request->config.default_name : "trace");
    return tw_output_open(&recording->output, name, &recording->error);
}

static uint64_t output_size(const struct tw_recording *recording) {
    const struct tw_output *output = &recording->output;
    struct stat status;
    if (recording->config.service_writes &&
        (output->fd >= 0 ? fstat(output->fd, &status) : stat(output->name.text, &status)) == 0)
        return (uint64_t)status.st_size;
    return recording->received_bytes;
}

/* Cuts a torn last packet off, so that any reader takes the file. Returns the size that is left. */
static uint64_t keep_whole_packets(int fd, uint64_t size) {
    void *trace = mmap(NULL, (size_t)size, PROT_READ, MAP_SHARED, fd, 0);
    if (trace == MAP_FAILED)
        return size;
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(trace, (size_t)size));
    for (struct tw_wire_field packet; tw_wire_next(&reader, &packet);)
        continue;
    const off_t whole_size = reader.at - (const uint8_t *)trace;
    munmap(trace, (size_t)size);
    return ftruncate(fd, whole_size) == 0 ? (uint64_t)whole_size : size;
}

static int salvage(struct tw_recording *recording) {
    struct tw_output *output = &recording->output;
    tw_fail("%s", recording->error.text);
    if (output->is_direct)
        return tw_fail("the trace in %s is incomplete", output->name.text);
    const uint64_t size = keep_whole_packets(output->fd, output_size(recording));
    if (size == 0)
        return tw_fail("no data had arrived, so %s was not written", output->name.text);
    char path[PATH_MAX];
    if (tw_output_set_aside(output, path, &recording->error) < 0)
        return tw_fail("%s", recording->error.text);
    return tw_fail("what had arrived (%s) is kept in %s", tw_format_size(size).text,
                   tw_printable(tw_span_of_text(path)).text);
}

static int conclude(struct tw_recording *recording) {
    struct tw_output *output = &recording->output;
    if (recording->outcome == TW_RECORDING_FAILED)
        return tw_fail("%s", recording->error.text);
    tw_summary_print_problems(&recording->summary);
    if (recording->outcome == TW_RECORDING_CUT_SHORT)
        return salvage(recording);
    tw_sources_explain(&recording->sources, recording->command != NULL);
    const bool is_empty = tw_sources_count_run(&recording->sources) == 0;
    if (is_empty && output->replaces_data)
        return tw_fail("no requested data source ever ran, so %s is left as it was",
                       output->name.text);
    if (tw_output_commit(output, &recording->error) < 0)
        return salvage(recording);
    if (is_empty)
        return tw_fail("no requested data source ever ran, so %s holds no events",
                       output->name.text);
    tw_summary_print_totals(&recording->summary, output->name.text, output_size(recording),
                            recording->elapsed_ms);
    return TW_EXIT_SUCCESS;
}

int tw_command_record(int argc, char **argv) {
    const char *events[argc];
    const struct request request = parse(argc, argv, events);
    if (request.output_path)
        check_output_path(&request);

    TW_AUTO(tw_recording_deinit)
    struct tw_recording recording = {.command = request.command, .output.fd = -1};
    if (tw_session_config_build(&recording.config, &request.config, &recording.error) < 0 ||
        open_output(&recording, &request) < 0)
        return tw_fail("%s", recording.error.text);
    tw_recording_run(&recording);
    const int status = conclude(&recording);
    tw_output_deinit(&recording.output);
    if (recording.is_command_running) {
        tw_say("The recording is over; waiting for the command to end.");
        tw_child_reap(true, &recording.command_status);
    }
    return recording.command_status != 0 ? recording.command_status : status;
}
