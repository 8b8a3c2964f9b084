#include "common/attach/wire.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

socklen_t tw_attach_address(struct sockaddr_un *address, enum tw_attach_door door,
                            uint64_t pid_namespace, pid_t pid) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    const int length =
        snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "tracewire-%s-%" PRIu64 "-%d",
                 door == TW_ATTACH_DOOR_AGENT ? "agent" : "attach", pid_namespace, (int)pid);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}
