/* tracewire profile: a recording of samples, on a private service, that ends with their report. */
#include <inttypes.h>
#include <sys/stat.h>

#include "common/sampling/fields.h"
#include "common/sampling/plan.h"
#include "common/wire/writer.h"
#include "consumer/cli/attach/choice.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/config/flags.h"
#include "consumer/cli/record/record.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/output.h"

enum {
    FLAG_FRAME_POINTERS = TW_FLAG_AFTER_CONFIG,
    FLAG_IN_PROCESS,
    FLAG_KERNEL_STACKS,
    FLAG_SWITCHES,
    FLAG_STACK_SIZE,
    FLAG_RING_SIZE,
    FLAG_DEBUG_FOLDER,
    FLAG_FETCH_DEBUG_FILES,
};

enum {
    DEFAULT_FREQUENCY_HZ = 1000,
    AGENT_FREQUENCY_HZ = 250, /* its timers fire on the kernel's tick, which is often this */
};

static const struct tw_foreign_flag perf_flags[] = {
    {"g", "stacks are always recorded, so leave it out"},
    {"call-graph", "stacks are unwound with DWARF unless you give --frame-pointers"},
    {"e", "use --sample counter:NAME:PERIOD, or --sample event:GROUP/EVENT"},
    {"a", "for every process, use 'tracewire record --sample timer:1000hz' with a daemon"},
    {0},
};

static const struct tw_usage usage = {
    .name = "profile",
    .synopsis = "[FLAG...] (-p PID | -- COMMAND...)",
    .about = "Samples the call stacks of a process, its threads and its descendants, and prints\n"
             "the hottest functions. It needs no instrumentation, no daemon and, where the kernel\n"
             "allows it, no root. With -p it ends at -t, on Ctrl-C, or with the process.\n"
             "\n"
             "A FORM is TRIGGER[=PART+PART...], or several joined by commas.\n"
             "  Triggers: timer:1000hz  counter:page-faults:100  event:GROUP/EVENT[:N]\n"
             "            wait:5ms  cpu:10ms  threads:100hz\n"
             "  Parts:    ustack  fpstack  kstack  state  count:NAME  pid:N  tid:N  cmd:GLOB",
    .flags =
        (const struct tw_flag[]){
            {'p', "pid", "PID", "Sample this running process"},
            {'o', "out", "FILE", "Write the trace here"},
            {'F', "frequency", "HZ", "Samples per CPU second; 1000, or 250 with the agent"},
            {'t', "time", "DURATION", "Stop after this long, such as 500ms, 10s or 5m"},
            {FLAG_IN_PROCESS, "in-process", NULL,
             "Sample with the agent, and not with perf events"},
            {FLAG_FRAME_POINTERS, "frame-pointers", NULL, "Walk frame pointers rather than DWARF"},
            {FLAG_KERNEL_STACKS, "kernel-stacks", NULL, "Add the kernel's frames"},
            {TW_FLAG_SAMPLE, "sample", "FORM", "Use these triggers in place of the timer"},
            {FLAG_SWITCHES, "switches", NULL, "Record when its threads get and leave a CPU"},
            {TW_FLAG_SYSTEM, "system", NULL, "Add scheduling, CPU frequency and memory"},
            {FLAG_STACK_SIZE, "stack-size", "SIZE", "Copy this much of each stack, below 64kb"},
            {FLAG_RING_SIZE, "ring-size", "SIZE", "The kernel's buffer for each CPU"},
            {FLAG_DEBUG_FOLDER, "debug-folder", "FOLDER", "Look for debug files here too"},
            {FLAG_FETCH_DEBUG_FILES, "fetch-debug-files", NULL,
             "Fetch them from the servers in DEBUGINFOD_URLS"},
            {0},
        },
    .foreign_flags = perf_flags,
    .examples = "  tracewire profile -- ./app --port 8080\n"
                "  tracewire profile -p 4242 -t 10s -o app.pftrace\n"
                "  sudo tracewire profile --sample timer:1000hz=ustack+kstack,wait:5ms -- ./app\n",
    .takes_command = true,
};

/* The trigger that there is without --sample. All zeros is the default. */
struct timer {
    uint64_t frequency_hz;
    bool walks_frame_pointers;
    bool has_kernel_stack;
};

static uint32_t parse_kib(const struct tw_arguments *arguments, const char *flag) {
    const uint64_t bytes = tw_arguments_size(arguments, flag);
    if (bytes < TW_KIB || bytes > UINT32_MAX)
        tw_usage_fail(&usage, "%s must be at least 1kb and less than 4gb", flag);
    return (uint32_t)(bytes / TW_KIB);
}

static struct tw_span parse_folder(const char *path) {
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        tw_usage_fail(&usage, "--debug-folder: '%s' is not a folder", tw_shown(path).text);
    return tw_span_of_text(path);
}

static void apply(struct tw_record_request *request, struct timer *timer, int key,
                  const struct tw_arguments *arguments) {
    struct tw_bytes *sampler = &request->config.sampler;
    switch (key) {
    case 'p':
        if (request->config.sampled_pid)
            tw_usage_fail(&usage,
                          "-p takes one process; for more, name them all in --sample too, as in "
                          "-p 7 --sample timer:1000hz=pid:7+pid:8");
        request->config.sampled_pid = tw_arguments_pid(arguments, "-p");
        break;
    case 'o':
        request->output_path = arguments->value;
        break;
    case 'F':
        timer->frequency_hz = tw_arguments_count(arguments, "-F");
        break;
    case FLAG_IN_PROCESS:
        request->config.samples_in_process = true;
        break;
    case FLAG_FRAME_POINTERS:
        timer->walks_frame_pointers = true;
        break;
    case FLAG_KERNEL_STACKS:
        timer->has_kernel_stack = true;
        break;
    case FLAG_SWITCHES:
        tw_wire_put_varint(sampler, TW_SAMPLER_RECORD_SWITCHES, true);
        break;
    case FLAG_STACK_SIZE:
        tw_wire_put_varint(sampler, TW_SAMPLER_STACK_KB, parse_kib(arguments, "--stack-size"));
        break;
    case FLAG_RING_SIZE:
        tw_wire_put_varint(sampler, TW_SAMPLER_RING_KB, parse_kib(arguments, "--ring-size"));
        break;
    case FLAG_DEBUG_FOLDER:
        tw_wire_put_bytes(sampler, TW_SAMPLER_DEBUG_FOLDER, parse_folder(arguments->value));
        break;
    case FLAG_FETCH_DEBUG_FILES:
        tw_wire_put_varint(sampler, TW_SAMPLER_FETCH_DEBUG_FILES, true);
        break;
    case TW_ARGUMENT_OPERAND:
        tw_usage_fail(&usage, "what is '%s'? Put a command after --, and a process id after -p",
                      tw_shown(arguments->value).text);
    default:
        tw_config_flags_apply(&request->config, key, arguments);
    }
}

static void add_timer(struct tw_config_request *config, struct timer timer) {
    if (tw_request_wants_samples(config)) {
        if (timer.frequency_hz || timer.walks_frame_pointers || timer.has_kernel_stack)
            tw_usage_fail(&usage, "--sample replaces -F, --frame-pointers and --kernel-stacks; say "
                                  "it all there, as in timer:500hz=fpstack+kstack");
        return;
    }
    char form[64];
    snprintf(form, sizeof form, "timer:%" PRIu64 "hz=%s%s",
             timer.frequency_hz ? timer.frequency_hz : DEFAULT_FREQUENCY_HZ,
             timer.walks_frame_pointers ? "fpstack" : "ustack",
             timer.has_kernel_stack ? "+kstack" : "");
    tw_config_flags_add_sample(config, &usage, "-F", form);
}

static bool may_sample_subject(const struct tw_sample_plan *plan, int32_t pid) {
    for (size_t i = 0; i < plan->n_triggers; i++) {
        const struct tw_task_filter *filter = &plan->triggers[i].action.filter;
        if (filter->pids.count + filter->cmdlines.count == 0 || tw_id_list_has(filter->pids, pid))
            return true;
    }
    return false;
}

/* What the sampler would refuse of our flags is bad usage. Returns whether the agent could do it.
 */
static bool check_settings(const struct tw_config_request *config) {
    TW_AUTO_BYTES struct tw_bytes block = {0};
    tw_bytes_append(&block, config->sampler.data, config->sampler.size);
    tw_wire_put_bytes(&block, TW_SAMPLER_SAMPLE, tw_bytes_span(&config->sample_form));
    struct tw_sample_plan *plan = NULL;
    struct tw_error error;
    if (!block.failed && tw_sample_plan_load(&plan, tw_bytes_span(&block), &error) < 0)
        tw_usage_fail(&usage, "%s", error.text);
    const char *lack = plan ? tw_agent_lacks(plan) : NULL;
    if (lack && config->samples_in_process)
        tw_usage_fail(&usage, "--in-process gives no %s; those take perf events", lack);
    if (plan && !may_sample_subject(plan, config->sampled_pid))
        tw_warn("Every trigger has a filter of its own, so %s is sampled only if it matches one.",
                config->sampled_pid ? "the process after -p" : "the command");
    tw_sample_plan_free(plan);
    return !lack;
}

/* Returns whether the frequency was left to us. */
static bool parse(struct tw_record_request *request, int argc, char **argv) {
    struct timer timer = {0};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;)
        apply(request, &timer, key, &arguments);
    const bool has_default_rate =
        !timer.frequency_hz && !tw_request_wants_samples(&request->config);
    add_timer(&request->config, timer);
    tw_record_request_take_command(request, &arguments);
    if (request->command && request->config.sampled_pid)
        tw_usage_fail(&usage, "-p and a command are two things to profile; drop one, and limit the "
                              "time of -p with -t");
    if (!request->command && !request->config.sampled_pid)
        tw_usage_fail(&usage, "name what to profile: -p PID, or -- COMMAND");
    if (!request->command)
        request->config.default_name = "profile";
    if (request->output_path && tw_output_is_stdout(request->output_path))
        tw_usage_fail(&usage, "standard output gets the hottest functions; give -o a file");
    if (request->output_path)
        tw_output_check_path(&usage, request->output_path);
    return has_default_rate;
}

/* Where the agent is no way out, the sampler is left to explain its refusal. */
static bool falls_back(const struct tw_record_request *request) {
    const char *refusal = tw_perf_refusal(request->config.sampled_pid);
    if (!refusal)
        return false;
    struct tw_error error;
    if (tw_agent_check_subject(request->command, request->config.sampled_pid, &error) < 0) {
        tw_warn("perf events are refused, and the agent cannot stand in: %s", error.text);
        return false;
    }
    tw_say(
        "Perf events are refused (perf_event_open: %s), so the in-process agent samples instead.",
        refusal);
    return true;
}

int tw_command_profile(int argc, char **argv) {
    TW_AUTO(tw_record_request_deinit) struct tw_record_request request = {.prints_profile = true};
    const bool has_default_rate = parse(&request, argc, argv);
    struct tw_config_request *config = &request.config;
    const bool suits_agent = check_settings(config);
    struct tw_error error;
    if (!config->samples_in_process)
        config->samples_in_process = suits_agent && falls_back(&request);
    else if (tw_agent_check_subject(request.command, config->sampled_pid, &error) < 0)
        return tw_fail("%s", error.text);
    if (config->samples_in_process && has_default_rate) {
        config->sample_form.size = 0;
        add_timer(config, (struct timer){.frequency_hz = AGENT_FREQUENCY_HZ});
    }
    return tw_record(&request);
}
