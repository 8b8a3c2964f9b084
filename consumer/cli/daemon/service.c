#include "consumer/cli/daemon/service.h"

#include <ctype.h>
#include <limits.h>

#include "consumer/cli/support/fields.h"
#include "consumer/cli/support/message.h"
#include "proto/perfetto/data_source_descriptor.pb.h"
#include "proto/perfetto/service_state.pb.h"

static struct tw_service_choice chosen;

void tw_service_choose(struct tw_service_choice choice) {
    chosen = choice;
}

bool tw_service_is_remote(void) {
    return chosen.remote != NULL;
}

static void put_flag(struct tw_bytes *out, const char *flag, const char *value) {
    if (!value)
        return;
    tw_bytes_printf(out, " %s ", flag);
    for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
        const bool is_plain = isalnum(*at) || !isascii(*at) || strchr("@%+=:,./_-", *at);
        tw_bytes_printf(out, is_plain ? "%c" : "\\%c", iscntrl(*at) ? '?' : *at);
    }
}

const char *tw_service_command(void) {
    static char text[2 * PATH_MAX];
    struct tw_bytes out = tw_bytes_fixed(text, sizeof text);
    tw_bytes_printf(&out, "tracewire");
    put_flag(&out, "--remote", chosen.remote);
    put_flag(&out, "--credentials", chosen.credentials);
    return text;
}

int tw_service_open(struct tw_consumer **out, struct tw_consumer_options options,
                    struct tw_error *error) {
    options.size = sizeof options;
    if (chosen.remote && options.backend == TW_CONSUMER_PRIVATE)
        return tw_error_set(error, -EINVAL,
                            "this needs a service on this machine, and so cannot go with --remote");
    options.remote = chosen.remote;
    options.credentials = chosen.credentials;
    options.link_timeout_ms = chosen.link_timeout_ms;
    const int rc = tw_consumer_new(out, &options);
    if (rc < 0)
        tw_error_set(error, rc, "cannot set up a connection: %s; %s", strerror(-rc),
                     tw_remedy(rc, "check the limits on memory and open files"));
    return rc;
}

int tw_service_fail(const struct tw_consumer *consumer) {
    return tw_fail("%s", tw_consumer_last_result(consumer)->message);
}

int tw_service_fail_read(const struct tw_consumer *consumer, const struct tw_output *output) {
    if (output->write_code == 0)
        return tw_service_fail(consumer);
    struct tw_error error;
    tw_output_explain(output, output->write_code, &error);
    return tw_fail("%s", error.text);
}

bool tw_next_entry(struct tw_wire_reader *reader, uint32_t number, struct tw_message entry,
                   size_t entry_size) {
    for (struct tw_wire_field field; tw_wire_next(reader, &field);) {
        if (field.number != number)
            continue;
        memset(entry.value, 0, entry_size);
        if (tw_message_decode(entry, field.bytes))
            return true;
    }
    return false;
}

bool tw_state_has_source(struct tw_span state, const char *name) {
    TW_FOR_EACH_FIELD(source, state, perfetto_ServiceState_data_sources_tag) {
        const struct tw_span descriptor =
            tw_wire_find(source, perfetto_DataSourceState_ds_descriptor_tag).bytes;
        if (tw_span_is(tw_wire_find(descriptor, perfetto_DataSourceDescriptor_name_tag).bytes,
                       name))
            return true;
    }
    return false;
}
