/* Keeps the daemon's drop-in sessions in step with the config folder: at start, and on SIGHUP.
 *
 * Each session carries the name of its file in its config, so one that was
 * restored after a restart is recognised like any other. */
#pragma once

#include "service/daemon/config_folder.h"
#include "service/loop/worker.h"
#include "service/sessions/model.h"

struct tw_drop_ins {
    struct tw_broker *broker;
    struct tw_path folder;
    const char *sample; /* the value of --sample, which counts as one more file; or NULL */

    struct tw_drop_in *wanted;
    struct tw_bytes stopped_ids; /* of the sessions that may still be flushing */
    struct tw_timer retry;       /* while a new session waits for the old one to give up its name */

    struct tw_job reading; /* owns the next two while `is_reading` */
    struct tw_drop_in *found;
    struct tw_error error;
    bool is_reading, must_read_again, is_closed;
};

void tw_drop_ins_init(struct tw_drop_ins *drop_ins, struct tw_broker *broker,
                      const char *chosen_folder, const char *sample);

/* Reads the folder on this thread, and so is for before the loop runs. */
void tw_drop_ins_start(struct tw_drop_ins *drop_ins);

/* Reads it again, off the loop. */
void tw_drop_ins_reload(struct tw_drop_ins *drop_ins);

/* Leaves the sessions as they are. */
void tw_drop_ins_close(struct tw_drop_ins *drop_ins);
