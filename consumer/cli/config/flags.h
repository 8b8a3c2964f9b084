/* The flags and operands that say what to record, which `record`, `start` and `profile` share. */
#pragma once

#include "consumer/cli/config/request.h"
#include "consumer/cli/support/usage.h"

enum {
    TW_FLAG_CATEGORIES = TW_FLAG_LONG_ONLY,
    TW_FLAG_TXT,
    TW_FLAG_SYSTEM,
    TW_FLAG_SAMPLE,
    TW_FLAG_COMPRESS,
    TW_FLAG_SNAPSHOT_ON,
    TW_FLAG_SNAPSHOT_ON_CRASH,
    TW_FLAG_BEFORE,
    TW_FLAG_AFTER,
    TW_FLAG_MIN_INTERVAL, /* each command words its own row */
    TW_FLAG_AFTER_CONFIG, /* the first key for a command's own long flags */
};

/* Rows for a command's table of flags. */
/* clang-format off */
#define TW_CONFIG_FLAGS                                                                            \
    {'c', "config", "FILE", "Use this Perfetto config, text or binary; '-' is standard input"},    \
    {TW_FLAG_TXT, "txt", NULL, "Insist that the config is text"},                                  \
    {TW_FLAG_CATEGORIES, "categories", "LIST", "Record only these, such as 'db,net*'"},            \
    {TW_FLAG_SYSTEM, "system", NULL, "Add scheduling, CPU frequency and memory"},                  \
    {TW_FLAG_SAMPLE, "sample", "FORM", "Add stack samples, such as timer:1000hz=ustack+kstack"},   \
    {'t', "time", "DURATION", "Stop after this long, such as 500ms, 10s or 5m"},                   \
    {'b', "buffer", "SIZE", "Keep only the latest SIZE, such as 64mb"}

#define TW_COMPRESS_FLAG {TW_FLAG_COMPRESS, "compress", "zstd|deflate", "Compress what is recorded"}
#define TW_SNAPSHOT_FLAGS                                                                          \
    {TW_FLAG_SNAPSHOT_ON, "snapshot-on", "TRIGGER", "Store a snapshot when this comes"},           \
    {TW_FLAG_SNAPSHOT_ON_CRASH, "snapshot-on-crash", NULL, "And when a producer dies"},            \
    {TW_FLAG_BEFORE, "before", "DURATION", "Such a snapshot reaches back this far"},               \
    {TW_FLAG_AFTER, "after", "DURATION", "And goes on this long after the trigger"}
/* clang-format on */

#define TW_RECORDER_TAG(field) tracewire_SessionOptions_FlightRecorder_##field##_tag

/* Takes one of those flags, or a GROUP/EVENT operand. Bad usage ends the process. */
void tw_config_flags_apply(struct tw_config_request *request, int key,
                           const struct tw_arguments *arguments);

/* Adds triggers in the short form. One that is wrong is bad usage of `flag`. */
void tw_config_flags_add_sample(struct tw_config_request *request, const struct tw_usage *usage,
                                const char *flag, const char *form);
