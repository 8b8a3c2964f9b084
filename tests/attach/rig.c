#include "tests/attach/rig.h"

#include <string.h>
#include <sys/mman.h>

struct tw_error last_error;

struct tw_process start_target(const char *environment, enum tw_attach_mode mode,
                               const char *arguments) {
    struct tw_process target = tw_spawn("exec env -u TRACEWIRE_ATTACH %s attach-target %d %s",
                                        environment, mode, arguments);
    TW_WAIT_UNTIL(tw_has_printed(target, "ready"));
    target.pid = (pid_t)strtol(tw_read_file(target.out_path, NULL), NULL, 10);
    return target;
}

struct tw_process start_listening_target(void) {
    const struct tw_process target = start_target("", TW_ATTACH_ALWAYS, "0");
    TW_WAIT_UNTIL(is_listening(target.pid));
    return target;
}

bool is_listening(pid_t pid) {
    return tw_attach_get_version(pid, TW_ATTACH_DOOR_SDK, TW_TEST_PATIENCE_MS, NULL, &last_error) ==
           0;
}

enum tw_attach_status status_of(pid_t pid) {
    struct tw_attach_info info;
    ck_assert_int_eq(
        tw_attach_get_version(pid, TW_ATTACH_DOOR_SDK, TW_TEST_PATIENCE_MS, &info, NULL), 0);
    ck_assert_uint_eq(info.version, TW_ATTACH_VERSION);
    return info.status;
}

int attach_path(pid_t pid, const char *library, const char *data) {
    const struct tw_attach_args args = {library, -1, -1, data, strlen(data), TW_TEST_PATIENCE_MS};
    return tw_attach_attach(pid, TW_ATTACH_DOOR_SDK, &args, &last_error);
}

int attach_copy(pid_t pid, const char *library, int profiler_fd) {
    size_t size;
    const char *bytes = tw_read_file(library, &size);
    TW_AUTO_CLOSE int copy = memfd_create("profiler.so", MFD_CLOEXEC);
    ck_assert_int_eq(write(copy, bytes, size), (ssize_t)size);
    const struct tw_attach_args args = {"profiler.so",      copy, profiler_fd, "", 0,
                                        TW_TEST_PATIENCE_MS};
    return tw_attach_attach(pid, TW_ATTACH_DOOR_SDK, &args, &last_error);
}

int detach(pid_t pid) {
    return tw_attach_detach(pid, TW_ATTACH_DOOR_SDK, TW_TEST_PATIENCE_MS, &last_error);
}

int knock(pid_t pid) {
    const int fd = tw_attach_connect(pid, TW_ATTACH_DOOR_SDK, TW_TEST_PATIENCE_MS, NULL);
    ck_assert_int_ge(fd, 0);
    return fd;
}
