/* tracewire trigger: tells the daemon's sessions that something has happened. */
#include "common/wire/writer.h"
#include "consumer/cli/commands.h"
#include "consumer/cli/daemon/triggers.h"
#include "consumer/cli/support/message.h"
#include "consumer/cli/support/usage.h"

enum {
    NAME_FIELD = 1
};

static const struct tw_usage usage = {
    .name = "trigger",
    .synopsis = "TRIGGER...",
    .about = "Starts, stops or takes a snapshot of each session whose trigger_config lists one of\n"
             "these names. Returns once the daemon has acted on them.",
    .examples = "  tracewire trigger slow-request\n",
};

int tw_command_trigger(int argc, char **argv) {
    TW_AUTO_BYTES struct tw_bytes names = {0};
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    while (tw_arguments_next(&arguments) != TW_ARGUMENT_END)
        tw_wire_put_bytes(&names, NAME_FIELD, tw_span_of_text(arguments.value));
    if (names.failed)
        return tw_fail("out of memory for the triggers");
    if (names.size == 0)
        tw_usage_fail(&usage, "name a trigger");
    struct tw_error error;
    if (tw_triggers_send(tw_bytes_span(&names), NAME_FIELD, &error) < 0)
        return tw_fail("%s", error.text);
    return TW_EXIT_SUCCESS;
}
