/* `tracewire cert` in a build without OpenSSL. */
#include "consumer/cli/commands.h"
#include "consumer/cli/support/message.h"

int tw_command_cert(int argc, char **argv) {
    (void)argc;
    (void)argv;
    return tw_fail("this build lacks TLS; make credentials with one that has -DTRACEWIRE_TLS=ON");
}
