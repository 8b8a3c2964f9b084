#include "consumer/cli/process/preload.h"

#include <fcntl.h>
#include <link.h>
#include <paths.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/system/folders.h"
#include "consumer/cli/support/installed.h"
#include "consumer/cli/support/message.h"

extern const ElfW(Ehdr) __ehdr_start; /* NOLINT: the linker's name for our own header */

static bool find_command(const char *command, char path[static PATH_MAX]) {
    if (strchr(command, '/'))
        return snprintf(path, PATH_MAX, "%s", command) < PATH_MAX;
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : _PATH_DEFPATH;; at++) {
        const int length = (int)strcspn(at, ":");
        if (snprintf(path, PATH_MAX, "%.*s%s%s", length, at, length ? "/" : "", command) <
                PATH_MAX &&
            access(path, X_OK) == 0)
            return true;
        at += length;
        if (!*at)
            return false;
    }
}

static bool gains_privilege(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 &&
           (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
            ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
            (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0));
}

/* NULL if there is none to be seen, as for a script. */
static const char *find_obstacle(const char *path) {
    if (gains_privilege(path))
        return "is set-uid, set-gid or has file capabilities, so its loader ignores LD_PRELOAD";
    TW_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ElfW(Ehdr) header;
    if (fd < 0 || pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
        header.e_machine != __ehdr_start.e_machine)
        return "is built for another architecture than the agent";
    for (size_t i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        const off_t at = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(fd, &segment, sizeof segment, at) != sizeof segment ||
            segment.p_type == PT_INTERP)
            return NULL;
    }
    return "is statically linked, so nothing can be preloaded into it";
}

int tw_preload_check(const char *command, struct tw_error *error) {
    char path[PATH_MAX];
    if (tw_agent_find(path, error) < 0)
        return error->code;
    if (strpbrk(path, " :"))
        return tw_error_set(error, -EINVAL,
                            "LD_PRELOAD cannot name %s; install tracewire in a folder with no "
                            "space or colon in its path",
                            tw_shown(path).text);
    const char *obstacle = find_command(command, path) ? find_obstacle(path) : NULL;
    if (obstacle)
        return tw_error_set(error, -ENOEXEC, "'%s' %s; only perf events can sample it",
                            tw_shown(command).text, obstacle);
    return 0;
}

/* The user's libraries stay first, as a sanitizer's runtime must. */
int tw_preload_set_environment(void) {
    char path[PATH_MAX];
    struct tw_error error;
    if (tw_agent_find(path, &error) < 0)
        return error.code;
    const char *others = tw_nonempty_variable("LD_PRELOAD");
    TW_AUTO_FREE char *all = NULL;
    if (asprintf(&all, "%s%s%s", others ? others : "", others ? ":" : "", path) < 0 ||
        setenv("LD_PRELOAD", all, true) < 0 || setenv("TRACEWIRE_AGENT", "1", true) < 0)
        return -ENOMEM;
    return 0;
}
