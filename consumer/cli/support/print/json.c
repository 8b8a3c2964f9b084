#include "consumer/cli/support/print/json.h"

#include "consumer/cli/support/message.h"

void tw_json_append(json_t **array, json_t *item) {
    *array = tw_json_appended(*array, item);
}

int tw_json_print(json_t *value) {
    /* In ASCII, no control character of any range reaches a terminal. */
    TW_AUTO_FREE char *text = json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    json_decref(value);
    if (!text)
        return tw_fail("out of memory for the JSON");
    puts(text);
    return TW_EXIT_SUCCESS;
}
