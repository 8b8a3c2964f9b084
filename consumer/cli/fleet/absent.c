/* `tracewire fleet` in a build without libnats. */
#include "consumer/cli/commands.h"
#include "consumer/cli/support/message.h"

int tw_command_fleet(int argc, char **argv) {
    (void)argc;
    (void)argv;
    return tw_fail("this build lacks the fleet; use one that has -DTRACEWIRE_FLEET=ON");
}
