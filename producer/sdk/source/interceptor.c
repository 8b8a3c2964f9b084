#include "producer/sdk/source/interceptor.h"

#include <errno.h>

#include "common/wire/reader.h"
#include "producer/sdk/source/config_fields.h"

enum {
    INTERCEPTOR_NAME = 1
};

static const struct tw_interceptor_options *find_registered(const struct tw_interceptors *table,
                                                            struct tw_span name) {
    for (size_t i = 0; i < table->count; i++)
        if (tw_span_is(name, table->names[i]))
            return &table->entries[i];
    return NULL;
}

int tw_interceptors_add(struct tw_interceptors *table,
                        const struct tw_interceptor_options *options) {
    const struct tw_span name = tw_span_of_text(options->name);
    if (name.size == 0 || name.size >= TW_INTERCEPTOR_NAME_BYTES || !options->on_packet)
        return -EINVAL;
    if (find_registered(table, name))
        return -EEXIST;
    if (table->count == TW_MAX_INTERCEPTORS)
        return -ENOSPC;
    table->entries[table->count] = *options;
    table->entries[table->count].name =
        memcpy(table->names[table->count], name.data, name.size + 1);
    table->count++;
    return 0;
}

bool tw_interceptors_find(const struct tw_interceptors *table, struct tw_span config,
                          const struct tw_interceptor_options **found) {
    const struct tw_span settings = tw_wire_find(config, TW_CONFIG_INTERCEPTOR).bytes;
    const struct tw_span name = tw_wire_find(settings, INTERCEPTOR_NAME).bytes;
    *found = find_registered(table, name);
    if (!*found && table->built_in && tw_span_is(name, table->built_in->name))
        *found = table->built_in;
    return *found || !settings.data;
}
