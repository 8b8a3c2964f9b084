#include "consumer/cli/open/browser.h"

#include <spawn.h>
#include <sys/wait.h>

#include "common/system/folders.h"

pid_t tw_browser_start(const char *address) {
    if (!tw_nonempty_variable("BROWSER") && !tw_nonempty_variable("DISPLAY") &&
        !tw_nonempty_variable("WAYLAND_DISPLAY"))
        return 0;
    /* The shell splits $BROWSER into words. Holding our streams would keep a pipeline waiting. */
    static const char script[] = "exec ${BROWSER:-xdg-open} \"$1\" </dev/null >/dev/null 2>&1";
    char *const words[] = {"sh", "-c", (char *)script, "sh", (char *)address, NULL};
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    pid_t browser;
    const int rc = posix_spawnp(&browser, "sh", NULL, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    return rc == 0 ? browser : 0;
}

bool tw_browser_has_failed(pid_t *browser) {
    int status;
    if (*browser == 0 || waitpid(*browser, &status, WNOHANG) != *browser)
        return false;
    *browser = 0;
    return status != 0;
}
