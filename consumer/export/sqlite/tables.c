/* A SQLite database. Where Perfetto's tables have the same column, it has the same name and unit.
 */
#include <fcntl.h>

#include "common/system/path.h"
#include "common/text/text.h"
#include "consumer/export/details.h"
#include "consumer/export/format.h"
#include "consumer/export/sqlite/row.h"
#include "consumer/trace/scratch/database.h"

static const char schema[] =
    "PRAGMA application_id = 0x74776578;" /* "twex" */
    "PRAGMA user_version = 1;"
    "CREATE TABLE machine(id INTEGER PRIMARY KEY, name TEXT);"
    "CREATE TABLE process(upid INTEGER PRIMARY KEY, pid INTEGER, name TEXT, machine_id INTEGER);"
    "CREATE TABLE thread(utid INTEGER PRIMARY KEY, tid INTEGER, name TEXT, upid INTEGER);"
    "CREATE TABLE track(id INTEGER PRIMARY KEY, name TEXT, parent_id INTEGER, upid INTEGER,"
    " utid INTEGER);"
    "CREATE TABLE slice(id INTEGER PRIMARY KEY, ts INTEGER, dur INTEGER, name TEXT, category TEXT,"
    " track_id INTEGER, depth INTEGER, parent_id INTEGER, self_dur INTEGER, upid INTEGER,"
    " utid INTEGER);"
    "CREATE TABLE arg(slice_id INTEGER, key TEXT, value);"
    "CREATE TABLE flow(slice_out INTEGER, slice_in INTEGER);"
    "CREATE TABLE counter(ts INTEGER, track_id INTEGER, value REAL);"
    "CREATE TABLE sched(ts INTEGER, dur INTEGER, cpu INTEGER, tid INTEGER, name TEXT,"
    " was_preempted INTEGER, machine_id INTEGER, utid INTEGER);"
    "CREATE TABLE sample(ts INTEGER, utid INTEGER, frame_id INTEGER, trigger_name TEXT,"
    " weight INTEGER, unit TEXT, is_incomplete INTEGER);"
    "CREATE TABLE frame(id INTEGER PRIMARY KEY, parent_id INTEGER, name TEXT, module TEXT);"
    "CREATE TEMP TABLE task(id INTEGER PRIMARY KEY, utid INTEGER);";

/* Until the end, a turn's `utid` holds the id of its task. */
static const char last_steps[] =
    "UPDATE sched SET utid = (SELECT utid FROM task WHERE id = sched.utid);"
    "CREATE INDEX arg_by_slice ON arg(slice_id);"
    "COMMIT";

enum table {
    MACHINE,
    PROCESS,
    THREAD,
    TRACK,
    SLICE,
    ARG,
    FLOW,
    COUNTER,
    SCHED,
    SAMPLE,
    FRAME,
    TASK,
    N_TABLES
};

static const char *const insertions[N_TABLES] = {
    [MACHINE] = "INSERT INTO machine VALUES (?, ?)",
    [PROCESS] = "INSERT INTO process VALUES (?, ?, ?, ?)",
    [THREAD] = "INSERT INTO thread VALUES (?, ?, ?, ?)",
    [TRACK] = "INSERT INTO track VALUES (?, ?, ?, ?, ?)",
    [SLICE] = "INSERT INTO slice VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    [ARG] = "INSERT INTO arg VALUES (?, ?, ?)",
    [FLOW] = "INSERT INTO flow VALUES (?, ?)",
    [COUNTER] = "INSERT INTO counter VALUES (?, ?, ?)",
    [SCHED] = "INSERT INTO sched VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
    [SAMPLE] = "INSERT INTO sample VALUES (?, ?, ?, ?, ?, ?, ?)",
    [FRAME] = "INSERT INTO frame VALUES (?, ?, ?, ?)",
    [TASK] = "INSERT INTO task VALUES (?, ?)",
};

enum {
    COPY_BYTES = 64 << 10
};

struct database {
    struct tw_format format;
    FILE *out;
    struct tw_printable folder;
    int fd;
    sqlite3 *db;
    sqlite3_stmt *statements[N_TABLES];
    struct tw_row row;
    struct tw_bytes key; /* of the argument being inserted */
};

static struct database *database_of(struct tw_format *format) {
    return TW_CONTAINER_OF(format, struct database, format);
}

static int check(struct database *database) {
    return tw_database_check(database->row.code, database->folder.text, &database->format.error);
}

static struct tw_row *open_row(struct database *database, enum table table) {
    return tw_row_open(&database->row, database->statements[table]);
}

static int close_row(struct database *database) {
    tw_row_insert(&database->row);
    return check(database);
}

#define ID_OF(thing) ((thing) ? (thing)->index + 1 : 0)

/* ---- Tables ---- */

static void insert_argument(struct database *database, uint64_t slice_id,
                            const struct tw_argument *argument) {
    struct tw_row *row = open_row(database, ARG);
    tw_row_add_number(row, slice_id);
    tw_row_add_text(row, tw_bytes_span(&database->key));
    if (argument->kind == TW_ARGUMENT_NULL)
        tw_row_add_null(row);
    else if (argument->kind == TW_ARGUMENT_TEXT)
        tw_row_add_text(row, argument->content);
    else if (argument->kind == TW_ARGUMENT_REAL)
        tw_row_add_real(row, argument->real);
    else
        tw_row_add_number(row, argument->bits);
    close_row(database);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by TW_MAX_ARGUMENT_DEPTH */
static void insert_arguments(struct database *database, uint64_t slice_id, struct tw_span encoded,
                             bool is_array) {
    struct tw_bytes *key = &database->key;
    const size_t n_outer = key->size;
    struct tw_wire_reader reader = tw_wire_reader_of(encoded);
    struct tw_argument argument;
    for (size_t i = 0; tw_argument_next(&reader, &argument); i++, key->size = n_outer) {
        if (is_array) {
            tw_bytes_printf(key, "[%zu]", i);
        } else {
            tw_bytes_append(key, ".", n_outer > 0);
            tw_bytes_append(key, argument.name.data, argument.name.size);
        }
        if (argument.kind == TW_ARGUMENT_OBJECT || argument.kind == TW_ARGUMENT_ARRAY)
            insert_arguments(database, slice_id, argument.content,
                             argument.kind == TW_ARGUMENT_ARRAY);
        else
            insert_argument(database, slice_id, &argument);
    }
}

static int insert_slice(struct tw_format *format, const struct tw_slice_record *record) {
    struct database *database = database_of(format);
    const struct tw_trace_slice *slice = record->slice;
    const bool is_finished = slice->kind != TW_SLICE_UNFINISHED;
    for (size_t i = 0; i < TW_COUNT(record->details); i++)
        insert_arguments(database, slice->tag, record->details[i], false);
    struct tw_row *row = open_row(database, SLICE);
    tw_row_add_id(row, slice->tag);
    tw_row_add_number(row, slice->begin_ns);
    tw_row_add_signed(row, is_finished ? (int64_t)slice->duration_ns : -1);
    tw_row_add_name(row, slice->name);
    tw_row_add_name(row, slice->category);
    tw_row_add_id(row, slice->track->index + 1);
    tw_row_add_number(row, slice->depth);
    tw_row_add_id(row, slice->parent_tag);
    tw_row_add_number(row, slice->self_ns);
    tw_row_add_id(row, ID_OF(slice->process));
    tw_row_add_id(row, ID_OF(slice->track->thread));
    return database->key.failed ? -ENOMEM : close_row(database);
}

static int insert_counter(struct tw_format *format, const struct tw_counter_record *record) {
    struct database *database = database_of(format);
    struct tw_row *row = open_row(database, COUNTER);
    tw_row_add_number(row, record->time_ns);
    tw_row_add_id(row, ID_OF(record->track));
    tw_row_add_real(row, record->value);
    return close_row(database);
}

static int insert_turn(struct tw_format *format, const struct tw_turn *turn) {
    struct database *database = database_of(format);
    struct tw_row *row = open_row(database, SCHED);
    tw_row_add_number(row, turn->begin_ns);
    tw_row_add_number(row, turn->duration_ns);
    tw_row_add_number(row, turn->cpu);
    tw_row_add_signed(row, turn->task->tid);
    tw_row_add_name(row, turn->name);
    tw_row_add_number(row, turn->was_preempted);
    tw_row_add_number(row, turn->task->machine);
    tw_row_add_number(row, turn->task->index);
    return close_row(database);
}

static int insert_task(struct tw_format *format, const struct tw_cpu_task *task,
                       const struct tw_trace_thread *thread) {
    struct database *database = database_of(format);
    struct tw_row *row = open_row(database, TASK);
    tw_row_add_number(row, task->index);
    tw_row_add_id(row, ID_OF(thread));
    return close_row(database);
}

static int insert_sample(struct tw_format *format, const struct tw_trace_sample *sample,
                         uint64_t frame_id) {
    struct database *database = database_of(format);
    struct tw_row *row = open_row(database, SAMPLE);
    tw_row_add_number(row, sample->time_ns);
    tw_row_add_id(row, ID_OF(sample->thread));
    tw_row_add_id(row, frame_id);
    tw_row_add_name(row, sample->trigger->name);
    tw_row_add_number(row, sample->weight);
    tw_row_add_text(row, tw_span_of_text(tw_trigger_unit(sample->trigger)));
    tw_row_add_number(row, sample->is_incomplete);
    return close_row(database);
}

static int insert_flow(struct tw_format *format, const struct tw_flow_end *from,
                       const struct tw_flow_end *to) {
    struct database *database = database_of(format);
    struct tw_row *row = open_row(database, FLOW);
    tw_row_add_id(row, from->slice_id);
    tw_row_add_id(row, to->slice_id);
    return close_row(database);
}

static int insert_model(struct tw_format *format, const struct tw_trace_model *model) {
    struct database *database = database_of(format);
    TW_ID_MAP_FOREACH(const struct tw_trace_machine, machine, &model->machines) {
        struct tw_row *row = open_row(database, MACHINE);
        tw_row_add_number(row, machine->id);
        tw_row_add_name(row, machine->name);
        close_row(database);
    }
    TW_ID_MAP_FOREACH(const struct tw_trace_process, process, &model->processes) {
        struct tw_row *row = open_row(database, PROCESS);
        tw_row_add_id(row, ID_OF(process));
        tw_row_add_signed(row, process->pid);
        tw_row_add_name(row, process->name);
        tw_row_add_number(row, process->machine);
        close_row(database);
    }
    TW_ID_MAP_FOREACH(const struct tw_trace_thread, thread, &model->threads) {
        struct tw_row *row = open_row(database, THREAD);
        tw_row_add_id(row, ID_OF(thread));
        tw_row_add_signed(row, thread->tid);
        tw_row_add_name(row, tw_thread_known_name(thread));
        tw_row_add_id(row, ID_OF(thread->process));
        close_row(database);
    }
    TW_ID_MAP_FOREACH(const struct tw_trace_track, track, &model->tracks) {
        struct tw_row *row = open_row(database, TRACK);
        tw_row_add_id(row, ID_OF(track));
        tw_row_add_name(row, track->name);
        tw_row_add_id(row, ID_OF(track->parent));
        tw_row_add_id(row, ID_OF(track->process));
        tw_row_add_id(row, ID_OF(track->thread));
        close_row(database);
    }
    return check(database);
}

static int insert_frame(struct tw_format *format, const struct tw_frame_record *record) {
    struct database *database = database_of(format);
    const struct tw_trace_name *name = record->function->name;
    struct tw_row *row = open_row(database, FRAME);
    tw_row_add_id(row, record->id);
    tw_row_add_id(row, record->caller_id);
    tw_row_add_name(row, tw_name_text(name).size > 0 ? name : NULL);
    tw_row_add_name(row, record->function->module->path);
    return close_row(database);
}

/* ---- The file ---- */

static int finish(struct tw_format *format) {
    struct database *database = database_of(format);
    database->row.code = sqlite3_exec(database->db, last_steps, NULL, NULL, NULL);
    int rc = check(database);
    uint8_t piece[COPY_BYTES];
    ssize_t size = 0;
    while (rc == 0 && (size = read(database->fd, piece, sizeof piece)) > 0)
        rc = tw_format_write(format, database->out, tw_span_of(piece, (size_t)size));
    return size < 0 ? tw_database_check(SQLITE_IOERR, database->folder.text, &format->error) : rc;
}

static void release(struct tw_format *format) {
    struct database *database = database_of(format);
    for (size_t i = 0; i < N_TABLES; i++)
        sqlite3_finalize(database->statements[i]);
    sqlite3_close(database->db);
    tw_close_slot(&database->fd);
    tw_row_deinit(&database->row);
    tw_bytes_deinit(&database->key);
    free(database);
}

/* SQLite opens files only by name. This one loses its name at once, so that nothing stays behind
 * however the process ends. */
static int open_nameless(struct database *database, const char *folder, struct tw_error *error) {
    /* A path that began with "file:" could be taken for a URI. */
    struct tw_path path = tw_path_of("%s%s/.tracewire-XXXXXX", *folder == '/' ? "" : "./", folder);
    database->fd = mkostemp(path.text, O_CLOEXEC);
    if (database->fd < 0)
        return tw_error_set(error, -errno, "cannot make a file in %s: %s; %s",
                            database->folder.text, strerror(errno),
                            tw_remedy(-errno, "choose another path with -o"));
    int code = tw_database_open(&database->db, path.text, schema);
    unlink(path.text);
    for (size_t i = 0; i < N_TABLES && code == SQLITE_OK; i++)
        code = sqlite3_prepare_v2(database->db, insertions[i], -1, &database->statements[i], NULL);
    return tw_database_check(code, database->folder.text, error);
}

static const struct tw_format_methods methods = {
    .put_slice = insert_slice,
    .put_counter = insert_counter,
    .put_turn = insert_turn,
    .put_sample = insert_sample,
    .put_flow = insert_flow,
    .put_task = insert_task,
    .put_model = insert_model,
    .put_frame = insert_frame,
    .finish = finish,
    .release = release,
};

int tw_sqlite_format_new(struct tw_format **format, FILE *out, const char *folder,
                         struct tw_error *error) {
    struct database *database = malloc(sizeof *database);
    if (!database)
        return tw_error_no_memory(error);
    *database = (struct database){.format = {.methods = &methods},
                                  .out = out,
                                  .folder = tw_printable(tw_span_of_text(folder))};
    const int rc = open_nameless(database, folder, error);
    if (rc < 0)
        release(&database->format);
    else
        *format = &database->format;
    return rc;
}
