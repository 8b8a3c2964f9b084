#include "consumer/cli/fleet/link.h"

#include "common/system/folders.h"

static const char **option_for(struct tw_bus_options *options, int key) {
    switch (key) {
    case TW_FLAG_NATS:
        return &options->urls;
    case TW_FLAG_NATS_USER:
        return &options->user;
    case TW_FLAG_NATS_PASSWORD_FILE:
        return &options->password_file;
    case TW_FLAG_NATS_CREDS:
        return &options->creds_file;
    case TW_FLAG_NATS_NKEY:
        return &options->nkey_file;
    case TW_FLAG_NATS_CA:
        return &options->tls_ca_file;
    case TW_FLAG_NATS_CERT:
        return &options->tls_cert_file;
    case TW_FLAG_NATS_KEY:
        return &options->tls_key_file;
    default:
        return NULL;
    }
}

bool tw_fleet_link_apply(struct tw_bus_options *options, int key,
                         const struct tw_arguments *arguments) {
    const char **option = option_for(options, key);
    if (!option)
        return false;
    if (key == TW_FLAG_NATS && *option)
        tw_usage_fail(arguments->usage, "give --nats once, with commas between the servers");
    *option = arguments->value;
    return true;
}

static const char *given_or(const char *given, const char *variable) {
    return given ? given : tw_nonempty_variable(variable);
}

void tw_fleet_link_check(struct tw_bus_options *options, const struct tw_usage *usage) {
    options->urls = given_or(options->urls, "TRACEWIRE_NATS");
    options->user = given_or(options->user, "TRACEWIRE_NATS_USER");
    if (!options->urls || !options->urls[0])
        tw_usage_fail(usage, "name the fleet's servers with --nats, such as nats://bus:4222");
    if (!options->tls_cert_file != !options->tls_key_file)
        tw_usage_fail(usage, "--nats-cert and --nats-key go together");
}
