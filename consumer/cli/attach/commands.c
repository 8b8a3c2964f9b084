/* tracewire attach and detach. */
#include "consumer/cli/commands.h"

#include "common/ipc/socket.h"
#include "consumer/cli/attach/agent.h"
#include "consumer/cli/config/file.h"
#include "consumer/cli/daemon/lookup.h"
#include "consumer/cli/support/message.h"
#include "consumer/inject/inject.h"

enum {
    FLAG_LIBRARY = TW_FLAG_LONG_ONLY,
    FLAG_DATA,
};

static const struct tw_usage attach_usage = {
    .name = "attach",
    .synopsis = "[FLAG...] PID",
    .about =
        "Loads the agent into a running process, so that it can be sampled where perf events\n"
        "are forbidden. A program that links the SDK may let it in through its attach server.\n"
        "Any other is briefly stopped with ptrace and made to load it, which has a small risk\n"
        "of hanging or crashing it.",
    .flags =
        (const struct tw_flag[]){
            {FLAG_LIBRARY, "library", "PATH", "Have the attach server load this profiler instead"},
            {FLAG_DATA, "data", "TEXT", "Pass this to that profiler"},
            {0},
        },
    .examples = "  tracewire attach 4242 && tracewire profile --in-process -p 4242 -t 10s\n"
                "  tracewire attach --library /opt/lib/libmine.so --data rate=99 4242\n",
};

static const struct tw_usage detach_usage = {
    .name = "detach",
    .synopsis = "PID",
    .about =
        "Stops the agent or other profiler that is attached to a process. The agent puts back\n"
        "the signal disposition that it changed. The library stays mapped.",
    .examples = "  tracewire detach 4242\n",
};

struct request {
    pid_t pid;
    const char *library; /* NULL for the agent */
    const char *data;
};

static struct request parse(const struct tw_usage *usage, int argc, char **argv) {
    struct request request = {0};
    struct tw_arguments arguments = tw_arguments_of(usage, argc, argv);
    for (int key; (key = tw_arguments_next(&arguments)) != TW_ARGUMENT_END;) {
        if (key == FLAG_LIBRARY)
            request.library = arguments.value;
        else if (key == FLAG_DATA)
            request.data = arguments.value;
        else if (request.pid)
            tw_usage_fail_operand(&arguments);
        else
            request.pid = tw_arguments_pid(&arguments, "PID");
    }
    if (!request.pid)
        tw_usage_fail(usage, "name a process by its id; 'pgrep NAME' finds it");
    if (request.library && request.library[0] != '/')
        tw_usage_fail(usage, "--library takes an absolute path, as the process sees it");
    if (request.data && !request.library)
        tw_usage_fail(usage, "--data is for a --library; the agent takes none");
    if (request.data && strlen(request.data) > TW_ATTACH_MAX_DATA_BYTES)
        tw_usage_fail(usage, "--data takes at most %d bytes; pass the name of a file instead",
                      TW_ATTACH_MAX_DATA_BYTES);
    return request;
}

/* An attach server reports its own outcomes. */
static void note_injection(pid_t pid, int code, const char *message) {
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    if (tw_lookup_connect(&consumer, &error) < 0) {
        tw_warn("this attach is missing from the catalog: %s", error.text);
        return;
    }
    /* The rows that a private service has not written end with it. A listing waits for them. */
    const struct tw_consumer_list_options newest = {.size = sizeof newest, .limit = 1};
    if (tw_consumer_report_attach(consumer, pid, TW_AGENT_LIBRARY, code, message, NULL, NULL) < 0 ||
        tw_consumer_list_sessions(consumer, &newest, NULL, NULL) < 0)
        tw_warn("this attach may be missing from the catalog: %s",
                tw_consumer_last_result(consumer)->message);
}

static int inject(pid_t pid, int daemon_fd, struct tw_error *error) {
    TW_AUTO_CLOSE int library_fd = tw_agent_copy(error);
    if (library_fd < 0)
        return library_fd;
    int rc = tw_inject(pid, library_fd, "tw_agent_open", TW_ATTACH_PATIENCE_MS, error);
    if (rc == 0 && daemon_fd >= 0)
        rc = tw_agent_hand_over(pid, daemon_fd, error);
    note_injection(pid, rc, rc < 0 ? error->text : "");
    return rc;
}

static int attach_agent(pid_t pid) {
    struct tw_error error;
    int rc = tw_agent_look_for(pid, &error);
    if (rc == 0)
        return tw_fail("the agent is already attached to process %d; sample it with 'tracewire "
                       "profile --in-process -p %d', or end it with 'tracewire detach %d'",
                       pid, pid, pid);
    if (rc == -ECONNREFUSED)
        rc = tw_attach_server_reach(pid, &error);
    const bool needs_injection = rc == -ECONNREFUSED;
    if (rc < 0 && !needs_injection)
        return tw_fail("%s", error.text);

    const int connection = tw_agent_connect(tw_producer_socket_name());
    TW_AUTO_CLOSE int daemon_fd = TW_MAX(connection, -1);
    if ((needs_injection ? inject : tw_agent_load)(pid, daemon_fd, &error) < 0)
        return tw_fail("%s", error.text);
    tw_say("Attached the agent to process %d %s.", pid,
           needs_injection ? "by injection" : "through its attach server");
    if (daemon_fd >= 0)
        tw_say("The daemon's sessions can now ask for the data source " TW_AGENT_SOURCE ".");
    tw_say("Sample it with: tracewire profile --in-process -p %d", pid);
    tw_say("End it with:    tracewire detach %d", pid);
    return TW_EXIT_SUCCESS;
}

static int attach_library(const struct request *request) {
    struct tw_error error;
    const int rc = tw_attach_server_reach(request->pid, &error);
    if (rc == -ECONNREFUSED)
        return tw_fail("process %d has no attach server that listens or that the daemon can open, "
                       "and --library is never injected; run a program that links the SDK with "
                       "TRACEWIRE_ATTACH=always",
                       request->pid);
    const struct tw_attach_args args = {
        .library = request->library,
        .library_fd = -1,
        .profiler_fd = -1,
        .data = request->data,
        .data_bytes = request->data ? strlen(request->data) : 0,
        .timeout_ms = TW_ATTACH_PATIENCE_MS,
    };
    if (rc < 0 || tw_attach_attach(request->pid, TW_ATTACH_DOOR_SDK, &args, &error) < 0)
        return tw_fail("%s", error.text);
    tw_say("Attached %s to process %d.", tw_shown(request->library).text, request->pid);
    tw_say("End it with: tracewire detach %d", request->pid);
    return TW_EXIT_SUCCESS;
}

int tw_command_attach(int argc, char **argv) {
    const struct request request = parse(&attach_usage, argc, argv);
    return request.library ? attach_library(&request) : attach_agent(request.pid);
}

int tw_command_detach(int argc, char **argv) {
    const pid_t pid = parse(&detach_usage, argc, argv).pid;
    struct tw_error error;
    if (tw_profiler_remove(pid, &error) < 0)
        return tw_fail("%s", error.text);
    tw_say("Detached from process %d.", pid);
    return TW_EXIT_SUCCESS;
}
