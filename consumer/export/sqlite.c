/* A SQLite database. Where Perfetto's tables have the same column, it has the same name and unit.
 */
#include <fcntl.h>
#include <inttypes.h>

#include "common/system/path.h"
#include "common/text/text.h"
#include "consumer/export/details.h"
#include "consumer/export/format.h"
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
    struct tw_bytes utf8, key;

    /* The row that is being filled, column by column. */
    sqlite3_stmt *row;
    int n_columns;
    int code; /* the first failure, after which no row is inserted */
};

static struct database *database_of(struct tw_format *format) {
    return TW_CONTAINER_OF(format, struct database, format);
}

static int check(struct database *database) {
    return tw_database_check(database->code, database->folder.text, &database->format.error);
}

/* ---- Rows ---- */

static void open_row(struct database *database, enum table table) {
    database->row = database->statements[table];
    database->n_columns = 0;
}

static void add_null(struct database *database) {
    sqlite3_bind_null(database->row, ++database->n_columns);
}

static void add_signed(struct database *database, int64_t value) {
    sqlite3_bind_int64(database->row, ++database->n_columns, value);
}

static void add_number(struct database *database, uint64_t value) {
    add_signed(database, (int64_t)value);
}

/* Ids count from 1, and 0 becomes NULL. */
static void add_id(struct database *database, uint64_t id) {
    if (id)
        add_number(database, id);
    else
        add_null(database);
}

#define ID_OF(thing) ((thing) ? (thing)->index + 1 : 0)

static void add_real(struct database *database, double value) {
    sqlite3_bind_double(database->row, ++database->n_columns, value);
}

static bool is_ascii(struct tw_span text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] == 0 || text.data[i] >= 0x80)
            return false;
    return text.size > 0;
}

/* `text` must last until the row is closed. */
static void add_text(struct database *database, struct tw_span text) {
    const bool is_ready = is_ascii(text);
    if (!is_ready) {
        tw_bytes_clear(&database->utf8);
        tw_text_append_utf8(&database->utf8, text);
        text = tw_bytes_span(&database->utf8);
    }
    const int code = sqlite3_bind_text64(
        database->row, ++database->n_columns, (const char *)text.data, text.size,
        is_ready ? SQLITE_STATIC : SQLITE_TRANSIENT, /* NOLINT(performance-no-int-to-ptr) */
        SQLITE_UTF8);
    if (database->code == SQLITE_OK)
        database->code = database->utf8.failed ? SQLITE_NOMEM : code;
}

static void add_name(struct database *database, const struct tw_trace_name *name) {
    if (name)
        add_text(database, name->text);
    else
        add_null(database);
}

static int close_row(struct database *database) {
    if (database->code == SQLITE_OK)
        database->code = tw_database_insert(database->row);
    return check(database);
}

/* ---- Tables ---- */

static void insert_argument(struct database *database, uint64_t slice_id,
                            const struct tw_argument *argument) {
    open_row(database, ARG);
    add_number(database, slice_id);
    add_text(database, tw_bytes_span(&database->key));
    if (argument->kind == TW_ARGUMENT_NULL)
        add_null(database);
    else if (argument->kind == TW_ARGUMENT_TEXT)
        add_text(database, argument->content);
    else if (argument->kind == TW_ARGUMENT_REAL)
        add_real(database, argument->real);
    else
        add_number(database, argument->bits);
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
    open_row(database, SLICE);
    add_id(database, slice->tag);
    add_number(database, slice->begin_ns);
    add_signed(database, is_finished ? (int64_t)slice->duration_ns : -1);
    add_name(database, slice->name);
    add_name(database, slice->category);
    add_id(database, ID_OF(slice->track));
    add_number(database, slice->depth);
    add_id(database, slice->parent_tag);
    add_number(database, slice->self_ns);
    add_id(database, ID_OF(slice->process));
    add_id(database, ID_OF(slice->track->thread));
    return database->key.failed ? -ENOMEM : close_row(database);
}

static int insert_counter(struct tw_format *format, const struct tw_counter_record *record) {
    struct database *database = database_of(format);
    open_row(database, COUNTER);
    add_number(database, record->time_ns);
    add_id(database, ID_OF(record->track));
    add_real(database, record->value);
    return close_row(database);
}

static int insert_turn(struct tw_format *format, const struct tw_turn *turn) {
    struct database *database = database_of(format);
    open_row(database, SCHED);
    add_number(database, turn->begin_ns);
    add_number(database, turn->duration_ns);
    add_number(database, turn->cpu);
    add_signed(database, turn->task->tid);
    add_name(database, turn->name);
    add_number(database, turn->was_preempted);
    add_number(database, turn->task->machine);
    add_number(database, turn->task->index);
    return close_row(database);
}

static int insert_task(struct tw_format *format, const struct tw_cpu_task *task,
                       const struct tw_trace_thread *thread) {
    struct database *database = database_of(format);
    open_row(database, TASK);
    add_number(database, task->index);
    add_id(database, ID_OF(thread));
    return close_row(database);
}

static int insert_sample(struct tw_format *format, const struct tw_trace_sample *sample,
                         uint64_t frame_id) {
    struct database *database = database_of(format);
    open_row(database, SAMPLE);
    add_number(database, sample->time_ns);
    add_id(database, ID_OF(sample->thread));
    add_id(database, frame_id);
    add_name(database, sample->trigger->name);
    add_number(database, sample->weight);
    add_text(database, tw_span_of_text(tw_trigger_unit(sample->trigger)));
    add_number(database, sample->is_incomplete);
    return close_row(database);
}

static int insert_flow(struct tw_format *format, const struct tw_flow_end *from,
                       const struct tw_flow_end *to) {
    struct database *database = database_of(format);
    open_row(database, FLOW);
    add_id(database, from->slice_id);
    add_id(database, to->slice_id);
    return close_row(database);
}

static int insert_model(struct tw_format *format, const struct tw_trace_model *model) {
    struct database *database = database_of(format);
    TW_ID_MAP_FOREACH(const struct tw_trace_machine, machine, &model->machines) {
        open_row(database, MACHINE);
        add_number(database, machine->id);
        add_name(database, machine->name);
        close_row(database);
    }
    TW_ID_MAP_FOREACH(const struct tw_trace_process, process, &model->processes) {
        open_row(database, PROCESS);
        add_id(database, ID_OF(process));
        add_signed(database, process->pid);
        add_name(database, process->name);
        add_number(database, process->machine);
        close_row(database);
    }
    TW_ID_MAP_FOREACH(const struct tw_trace_thread, thread, &model->threads) {
        open_row(database, THREAD);
        add_id(database, ID_OF(thread));
        add_signed(database, thread->tid);
        add_name(database, tw_thread_known_name(thread));
        add_id(database, ID_OF(thread->process));
        close_row(database);
    }
    TW_ID_MAP_FOREACH(const struct tw_trace_track, track, &model->tracks) {
        open_row(database, TRACK);
        add_id(database, ID_OF(track));
        add_name(database, track->name);
        add_id(database, ID_OF(track->parent));
        add_id(database, ID_OF(track->process));
        add_id(database, ID_OF(track->thread));
        close_row(database);
    }
    return check(database);
}

static int insert_frame(struct tw_format *format, const struct tw_frame_record *record) {
    struct database *database = database_of(format);
    const struct tw_trace_name *name = record->function->name;
    open_row(database, FRAME);
    add_id(database, record->id);
    add_id(database, record->caller_id);
    add_name(database, tw_name_text(name).size > 0 ? name : NULL);
    add_name(database, record->function->module->path);
    return close_row(database);
}

/* ---- The file ---- */

static int finish(struct tw_format *format) {
    struct database *database = database_of(format);
    database->code = sqlite3_exec(database->db, last_steps, NULL, NULL, NULL);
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
    tw_bytes_deinit(&database->utf8);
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
        return tw_error_set(error, -errno,
                            "cannot make a file in %s: %s; choose another path with -o",
                            database->folder.text, strerror(errno));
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
