#include "consumer/report/json/values.h"

#include <errno.h>

json_t *tw_json_appended(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *tw_json_array(const void *items, size_t count, size_t item_size,
                      json_t *(*convert)(const void *item)) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        array = tw_json_appended(array, convert((const char *)items + i * item_size));
    return array;
}

json_t *tw_json_object(const struct tw_json_member *members, size_t count) {
    json_t *object = json_object();
    bool failed = false;
    for (size_t i = 0; i < count; i++)
        failed |= json_object_set_new(object, members[i].key, members[i].value) < 0;
    if (!failed)
        return object;
    json_decref(object);
    return NULL;
}

int tw_json_write(json_t *root, FILE *out) {
    /* ASCII only, so that no control character reaches a terminal. */
    const int rc = json_dumpf(root, out, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    json_decref(root);
    if (rc < 0 && !ferror(out))
        return -ENOMEM;
    fputc('\n', out);
    return 0;
}
