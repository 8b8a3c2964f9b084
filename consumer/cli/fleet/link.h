/* The flags by which every fleet command reaches NATS. */
#pragma once

#include "consumer/cli/config/flags.h"
#include "consumer/fleet/bus/bus.h"

enum {
    TW_FLAG_NATS = TW_FLAG_AFTER_CONFIG,
    TW_FLAG_NATS_USER,
    TW_FLAG_NATS_PASSWORD_FILE,
    TW_FLAG_NATS_CREDS,
    TW_FLAG_NATS_NKEY,
    TW_FLAG_NATS_CA,
    TW_FLAG_NATS_CERT,
    TW_FLAG_NATS_KEY,
    TW_FLAG_AFTER_LINK, /* the first key for a command's own long flags */
};

/* Rows for a command's table of flags. */
/* clang-format off */
#define TW_FLEET_LINK_FLAGS                                                                        \
    {TW_FLAG_NATS, "nats", "URL", "The servers, separated by commas (TRACEWIRE_NATS)"},            \
    {TW_FLAG_NATS_USER, "nats-user", "NAME", "Log in as this user (TRACEWIRE_NATS_USER)"},         \
    {TW_FLAG_NATS_PASSWORD_FILE, "nats-password-file", "FILE",                                     \
     "With this password (else TRACEWIRE_NATS_PASSWORD)"},                                         \
    {TW_FLAG_NATS_CREDS, "nats-creds", "FILE", "Or with a .creds file"},                           \
    {TW_FLAG_NATS_NKEY, "nats-nkey", "FILE", "Or with the seed of an nkey"},                       \
    {TW_FLAG_NATS_CA, "nats-ca", "FILE", "Use TLS, and trust this authority"},                     \
    {TW_FLAG_NATS_CERT, "nats-cert", "FILE", "Show the servers this certificate"},                 \
    {TW_FLAG_NATS_KEY, "nats-key", "FILE", "The key of that certificate"}
/* clang-format on */

/* Returns whether `key` is one of those flags. */
bool tw_fleet_link_apply(struct tw_bus_options *options, int key,
                         const struct tw_arguments *arguments);

/* Call after the last flag: fills in from the environment. Bad usage ends the process. */
void tw_fleet_link_check(struct tw_bus_options *options, const struct tw_usage *usage);
