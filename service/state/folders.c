#include "service/state/folders.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

struct tw_path tw_path_of(const char *format, ...) {
    struct tw_path path;
    va_list arguments;
    va_start(arguments, format);
    if ((size_t)vsnprintf(path.text, sizeof path.text, format, arguments) >= sizeof path.text)
        path.text[0] = '\0';
    va_end(arguments);
    return path;
}

const char *tw_nonempty_variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

struct tw_path tw_state_folder(void) {
    const char *chosen = tw_nonempty_variable(TW_STATE_VARIABLE);
    const char *state_home = tw_nonempty_variable("XDG_STATE_HOME"),
               *home = tw_nonempty_variable("HOME");
    if (chosen || geteuid() == 0)
        return tw_path_of("%s", chosen ? chosen : "/var/lib/tracewire");
    if (state_home)
        return tw_path_of("%s/tracewire", state_home);
    return home ? tw_path_of("%s/.local/state/tracewire", home) : (struct tw_path){0};
}

/* XDG_RUNTIME_DIR is no use: it goes when its user logs out, and is a tenth of memory at most. */
struct tw_path tw_runtime_folder(void) {
    const char *chosen = tw_nonempty_variable(TW_RUNTIME_VARIABLE);
    if (chosen || (chosen = tw_nonempty_variable(TW_STATE_VARIABLE)))
        return tw_path_of("%s", chosen);
    return geteuid() == 0 ? tw_path_of("/run/tracewire")
                          : tw_path_of("/dev/shm/tracewire-%u", geteuid());
}

int tw_make_folder(const char *path) {
    struct tw_path parent = tw_path_of("%s", path);
    for (char *slash = parent.text; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = '\0';
        mkdir(parent.text, 0755);
        *slash = '/';
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST ? 0 : -errno;
}
