/* recorder_actor STEP...: waits until it is being recorded, then takes these steps.
 *
 *   early=N, late=N   writes N instants of that name
 *   trigger=NAME
 *   await=FILE        says "awaits FILE", and waits until that exists
 *   kill, abort       dies of that signal
 *   exec              becomes a shell that says "replaced" and stays
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <tracewire.h>
#include <unistd.h>

static void await(const char *file) {
    printf("awaits %s\n", file);
    fflush(stdout);
    while (access(file, F_OK) != 0)
        usleep(1000);
}

static void take_step(const char *verb, const char *value) {
    if (strcmp(verb, "early") == 0) {
        for (long n = strtol(value, NULL, 10); n > 0; n--)
            TW_INSTANT("test", "early");
    } else if (strcmp(verb, "late") == 0) {
        for (long n = strtol(value, NULL, 10); n > 0; n--)
            TW_INSTANT("test", "late");
    } else if (strcmp(verb, "trigger") == 0) {
        while (tw_trigger(value) != 0)
            usleep(1000);
    } else if (strcmp(verb, "await") == 0) {
        await(value);
    } else if (strcmp(verb, "exec") == 0) {
        execlp("sh", "sh", "-c", "echo replaced; exec sleep 600", (char *)NULL);
    } else {
        prctl(PR_SET_DUMPABLE, 0);
        raise(strcmp(verb, "abort") == 0 ? SIGABRT : SIGKILL);
    }
}

int main(int argc, char **argv) {
    if (tw_init(NULL) < 0)
        return EXIT_FAILURE;
    while (!TW_ENABLED("test"))
        usleep(1000);
    for (int i = 1; i < argc; i++) {
        char *value = argv[i];
        const char *verb = strsep(&value, "=");
        take_step(verb, value ? value : "");
    }
    return EXIT_SUCCESS;
}
