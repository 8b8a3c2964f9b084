/* `tracewire open` in a build without libmicrohttpd. */
#include "consumer/cli/commands.h"
#include "consumer/cli/support/message.h"

int tw_command_open(int argc, char **argv) {
    (void)argc;
    (void)argv;
    return tw_fail("this build lacks HTTP; drag the trace onto https://ui.perfetto.dev, or build "
                   "with -DTRACEWIRE_HTTP=ON");
}
