/* The folder of drop-in configs, as it is on disk. Nothing here touches the loop or a session, so
 * any thread may do the reading. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/system/folders.h"

struct tw_drop_in {
    struct tw_drop_in *prev, *next; /* in the order of their names */
    struct tw_error error;          /* if it has one, it has no `config` */
    struct tw_bytes config;         /* complete, and checked */
    struct tw_span name;            /* of the session; points into `config` */
    struct tw_bytes warnings;       /* lines of text */
    bool is_settled;                /* for the caller */
    char file[];
};

/* `chosen` is the value of --config-dir, or NULL. */
struct tw_path tw_config_folder(const char *chosen);

/* A folder that does not exist is empty. */
int tw_config_folder_read(const char *folder, struct tw_drop_in **list, struct tw_error *error);

/* Adds the session that --sample asks for. A failure empties the list. */
int tw_drop_in_add_sampler(struct tw_drop_in **list, const char *form, struct tw_error *error);

void tw_drop_in_free_all(struct tw_drop_in **list);
