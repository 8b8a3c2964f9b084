#include "consumer/cli/record/session/subject.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

#include "common/base/random.h"
#include "consumer/cli/process/watched.h"
#include "consumer/cli/support/message.h"

enum {
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
};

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

bool tw_recording_start_subject(struct tw_recording *recording) {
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
