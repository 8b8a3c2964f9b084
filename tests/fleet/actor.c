/* A traced program. It waits for a session, and then does as its arguments say, in order:
 *
 *   ticks COUNT    that many instants           trigger NAME   that trigger
 *   send FIFO      a request, in a flow         receive FIFO   its arrival, which ends the flow
 */
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tracewire.h>

enum {
    REQUEST_ID = 77
};

static bool act(const char *verb, const char *object) {
    char byte = 0;
    if (strcmp(verb, "trigger") == 0)
        return tw_trigger(object) == 0;
    if (strcmp(verb, "send") == 0) {
        const int fd = open(object, O_WRONLY | O_CLOEXEC);
        TW_INSTANT("fleet", "send", TW_FLOW(REQUEST_ID));
        usleep(
            100000); /* the journey, so that the order does not rest on a loaded machine's bound */
        return fd >= 0 && write(fd, &byte, 1) == 1;
    }
    if (strcmp(verb, "receive") == 0) {
        const int fd = open(object, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || read(fd, &byte, 1) != 1)
            return false;
        TW_INSTANT("fleet", "receive", TW_FLOW_END(REQUEST_ID));
        return true;
    }
    for (long left = strtol(object, NULL, 10); left > 0; left--)
        TW_INSTANT("fleet", "tick");
    return true;
}

int main(int argc, char **argv) {
    if (tw_init(NULL) < 0)
        return 1;
    while (!TW_ENABLED("fleet"))
        usleep(1000);
    for (int i = 1; i + 1 < argc; i += 2)
        if (!act(argv[i], argv[i + 1]))
            return 1;
    return tw_shutdown() < 0;
}
