#include "common/system/folders.h"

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
