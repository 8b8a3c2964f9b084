#include "consumer/cli/support/print/json.h"

#include "common/text/text.h"
#include "consumer/cli/support/message.h"

json_t *tw_json_text(struct tw_span raw) {
    TW_AUTO_BYTES struct tw_bytes text = {0};
    tw_text_append_utf8(&text, raw);
    return text.failed ? NULL : json_stringn((const char *)text.data, text.size);
}

json_t *tw_json_text_or_null(struct tw_span raw) {
    return raw.size > 0 ? tw_json_text(raw) : json_null();
}

json_t *tw_json_count(uint64_t count) {
    return json_integer((json_int_t)TW_MIN(count, (uint64_t)INT64_MAX));
}

void tw_json_append(json_t **array, json_t *item) {
    if (json_array_append_new(*array, item) < 0) {
        json_decref(*array);
        *array = NULL;
    }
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
