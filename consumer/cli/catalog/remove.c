/* tracewire sessions rm: deletes sessions from the catalog. */
#include "consumer/cli/catalog/actions.h"
#include "consumer/cli/daemon/lookup.h"
#include "consumer/cli/support/message.h"

static const struct tw_usage usage = {
    .name = "sessions rm",
    .synopsis = "ID...",
    .about = "Deletes sessions that have ended, and their stored traces.\n" TW_ABOUT_ID,
    .examples = "  tracewire sessions rm 12 13\n",
};

int tw_sessions_remove(int argc, char **argv) {
    size_t count = 0;
    struct tw_arguments arguments = tw_arguments_of(&usage, argc, argv);
    while (tw_arguments_next(&arguments) != TW_ARGUMENT_END)
        count++;
    if (count == 0)
        tw_usage_fail(&usage, TW_NAME_A_PAST_SESSION);
    TW_AUTO_CONSUMER struct tw_consumer *consumer = NULL;
    struct tw_error error;
    if (tw_lookup_connect(&consumer, &error) < 0)
        return tw_fail("%s", error.text);

    /* All are looked up first, or a name given twice would take an older session too. */
    TW_AUTO_FREE int64_t *ids = calloc(count, sizeof *ids);
    if (!ids)
        return tw_fail("out of memory for the ids");
    arguments = tw_arguments_of(&usage, argc, argv);
    for (size_t i = 0; i < count && tw_arguments_next(&arguments) != TW_ARGUMENT_END; i++)
        ids[i] = tw_lookup_id(consumer, arguments.value);
    int status = TW_EXIT_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        if (ids[i] == 0)
            status = TW_EXIT_FAILURE;
        else if (tw_consumer_remove_session(consumer, ids[i], NULL, NULL) < 0)
            status = tw_service_fail(consumer);
    }
    return status;
}
