#include "service/catalog/store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/random.h"
#include "common/base/text.h"
#include "common/wire/message.h"
#include "service/catalog/schema.h"

enum {
    BUSY_TIMEOUT_MS = 2000,
    PAGE_BYTES = 64 * 1024,
    MAX_TEXT_BYTES = 4096
};

#define STATE_VARIABLE "TRACEWIRE_STATE_DIR"
#define UNFINISHED "state IN ('configured', 'recording', 'stopping')"

static const char *nonempty_variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static char *find_folder(void) {
    const char *chosen = nonempty_variable(STATE_VARIABLE);
    const char *state_home = nonempty_variable("XDG_STATE_HOME"), *home = nonempty_variable("HOME");
    struct tw_bytes path = {0};
    if (chosen || geteuid() == 0)
        tw_bytes_printf(&path, "%s", chosen ? chosen : "/var/lib/tracewire");
    else if (state_home)
        tw_bytes_printf(&path, "%s/tracewire", state_home);
    else if (home)
        tw_bytes_printf(&path, "%s/.local/state/tracewire", home);
    return (char *)path.data;
}

void tw_store_init(struct tw_store *store, const char *service_kind) {
    *store = (struct tw_store){.folder = find_folder(),
                               .service_kind = service_kind,
                               .run = (int64_t)(tw_random_fresh() >> 2),
                               .lock_fd = -1};
}

static void disconnect(struct tw_store *store) {
    sqlite3_close(store->db);
    store->db = NULL;
}

void tw_store_deinit(struct tw_store *store) {
    disconnect(store);
    tw_close_slot(&store->lock_fd);
    free(store->folder);
}

struct path {
    char text[PATH_MAX];
};

static struct path path_of(const struct tw_store *store, const char *file) {
    struct path path;
    /* SQLite would take a relative name that begins with "file:" for a URI. */
    snprintf(path.text, sizeof path.text, "%s%s/%s", store->folder[0] == '/' ? "" : "./",
             store->folder, file);
    return path;
}

static int explain(const struct tw_store *store, int result, struct tw_error *error) {
    const char *cause = sqlite3_errstr(result),
               *remedy = "set " STATE_VARIABLE " to another folder";
    if (result == SQLITE_SCHEMA) {
        cause = "a newer version of tracewire wrote it";
        remedy = "upgrade, or set " STATE_VARIABLE " to another folder";
    } else if (result == SQLITE_BUSY) {
        remedy = "close the program that holds it";
    } else if (result == SQLITE_FULL) {
        remedy = "free some space";
    } else if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB) {
        remedy = "move the file away, and a new one is made";
    }
    return tw_error_set(error, -EIO, "cannot use %s/catalog.db: %s; %s",
                        tw_printable(tw_span_of_text(store->folder)).text, cause, remedy);
}

/* The state folder is private, as traces show what every process was doing. */
static void make_folders(const struct tw_store *store) {
    struct path path = path_of(store, "");
    for (char *slash = strchr(path.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path.text, slash[1] ? 0755 : 0700);
        *slash = '/';
    }
}

static struct flock lock_of(int64_t run) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = run, .l_len = 1};
}

static int announce_run(struct tw_store *store, struct tw_error *error) {
    make_folders(store);
    struct flock lock = lock_of(store->run);
    TW_AUTO_CLOSE int fd =
        open(path_of(store, "services.lock").text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || fcntl(fd, F_OFD_SETLK, &lock) < 0)
        return tw_error_set(error, -errno,
                            "cannot use the state folder %s: %s; set " STATE_VARIABLE
                            " to a folder that you can write",
                            tw_printable(tw_span_of_text(store->folder)).text, strerror(errno));
    store->lock_fd = tw_take_fd(&fd);
    return 0;
}

/* The SQL function is_running(service_run). The kernel drops a lock however its holder dies. */
static void is_running(sqlite3_context *context, int n_arguments, sqlite3_value **arguments) {
    (void)n_arguments;
    const struct tw_store *store = sqlite3_user_data(context);
    const int64_t run = sqlite3_value_int64(arguments[0]);
    struct flock lock = lock_of(run);
    sqlite3_result_int(context, run == store->run ||
                                    fcntl(store->lock_fd, F_OFD_GETLK, &lock) < 0 ||
                                    lock.l_type != F_UNLCK);
}

static int connect_database(struct tw_store *store, struct tw_error *error) {
    if (store->db)
        return 0;
    if (!store->folder)
        return tw_error_set(error, -ENOENT,
                            "there is no state folder; set HOME or " STATE_VARIABLE);
    if (store->lock_fd < 0 && announce_run(store, error) < 0)
        return error->code;
    int result = sqlite3_open(path_of(store, "catalog.db").text, &store->db);
    if (result == SQLITE_OK) {
        sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
        result = tw_schema_upgrade(store->db);
    }
    if (result == SQLITE_OK)
        result = sqlite3_create_function(store->db, "is_running", 1, SQLITE_UTF8, store, is_running,
                                         NULL, NULL);
    if (result == SQLITE_OK)
        result = sqlite3_exec(store->db,
                              "UPDATE session SET state = 'interrupted' WHERE " UNFINISHED
                              " AND NOT is_running(service_run)",
                              NULL, NULL, NULL);
    if (result == SQLITE_OK)
        return 0;
    disconnect(store);
    return explain(store, result, error);
}

static void bind_text(sqlite3_stmt *statement, int index, struct tw_span text) {
    sqlite3_bind_text(statement, index, text.data ? (const char *)text.data : "", (int)text.size,
                      SQLITE_TRANSIENT);
}

static int run_with_entry(const struct tw_store *store, const char *sql,
                          const struct tw_catalog_entry *entry) {
    sqlite3_stmt *statement;
    const int result = sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL);
    if (result != SQLITE_OK)
        return result;
    const uint64_t numbers[] = {(uint64_t)store->run,  entry->session_id,  entry->started_ns,
                                entry->ended_ns,       entry->producers,   entry->bytes_written,
                                entry->dropped_events, entry->lost_chunks, entry->created_ns,
                                entry->owner_uid};
    for (size_t i = 0; i < TW_COUNT(numbers); i++)
        sqlite3_bind_int64(statement, (int)i + 1, (int64_t)numbers[i]);
    const uint64_t high = (uint64_t)entry->uuid_msb, low = (uint64_t)entry->uuid_lsb;
    char uuid[40];
    snprintf(uuid, sizeof uuid,
             "%08" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%012" PRIx64, high >> 32,
             high >> 16 & 0xffff, high & 0xffff, low >> 48, low << 16 >> 16);
    bind_text(statement, 11, tw_span_of_text(entry->state));
    bind_text(statement, 12, entry->error);
    bind_text(statement, 13, tw_span_of_text(store->service_kind));
    bind_text(statement, 14, tw_span_of_text(uuid));
    bind_text(statement, 15, entry->name);
    sqlite3_bind_blob(statement, 16, entry->config.data, (int)entry->config.size, SQLITE_STATIC);
    sqlite3_step(statement);
    return sqlite3_finalize(statement);
}

/* An upsert would use up an id each time. */
int tw_store_write(struct tw_store *store, const struct tw_catalog_entry *entry,
                   struct tw_error *error) {
    static const char update[] =
        "UPDATE session SET started_ns = nullif(?3, 0), ended_ns = nullif(?4, 0), producers = ?5,"
        " bytes_written = ?6, dropped_events = ?7, lost_chunks = ?8, state = ?11,"
        " error = nullif(?12, '') WHERE service_run = ?1 AND service_session_id = ?2";
    static const char insert[] =
        "INSERT INTO session (service_run, service_session_id, started_ns, ended_ns, producers,"
        " bytes_written, dropped_events, lost_chunks, created_ns, owner_uid, state, error, service,"
        " uuid, name, config) VALUES (?1, ?2, nullif(?3, 0), nullif(?4, 0), ?5, ?6, ?7, ?8, ?9,"
        " ?10, ?11, nullif(?12, ''), ?13, ?14, ?15, ?16)";
    const int rc = connect_database(store, error);
    if (rc < 0)
        return rc;
    int result = run_with_entry(store, update, entry);
    if (result == SQLITE_OK && sqlite3_changes(store->db) == 0)
        result = run_with_entry(store, insert, entry);
    return result == SQLITE_OK ? 0 : explain(store, result, error);
}

static struct tw_span text_at(sqlite3_stmt *row, int column) {
    const uint8_t *text = sqlite3_column_text(row, column);
    const int size = sqlite3_column_bytes(row, column);
    return tw_span_of(text, (size_t)TW_MIN(size, MAX_TEXT_BYTES));
}

static void put_row(sqlite3_stmt *row, struct tw_bytes *out) {
    tracewire_CatalogSession session = {.name = text_at(row, 1),
                                        .state = text_at(row, 2),
                                        .uuid = text_at(row, 3),
                                        .service = text_at(row, 4),
                                        .error = text_at(row, 5)};
    TW_SET(session, id, sqlite3_column_int64(row, 0));
    TW_SET(session, owner_uid, (uint32_t)sqlite3_column_int64(row, 6));
    TW_SET(session, created_ns, sqlite3_column_int64(row, 7));
    session.has_started_ns = (session.started_ns = sqlite3_column_int64(row, 8)) != 0;
    session.has_ended_ns = (session.ended_ns = sqlite3_column_int64(row, 9)) != 0;
    TW_SET(session, producers, (uint64_t)sqlite3_column_int64(row, 10));
    TW_SET(session, bytes_written, (uint64_t)sqlite3_column_int64(row, 11));
    TW_SET(session, dropped_events, (uint64_t)sqlite3_column_int64(row, 12));
    TW_SET(session, lost_chunks, (uint64_t)sqlite3_column_int64(row, 13));
    tw_message_encode_field(out, tracewire_ListSessionsResponse_sessions_tag,
                            TW_MESSAGE(tracewire_CatalogSession, &session));
}

int tw_store_list(struct tw_store *store, struct tw_catalog_range *range, struct tw_bytes *out,
                  struct tw_error *error) {
    /* A private service that shares the catalog may have died since we opened it. */
    static const char select[] =
        "SELECT id, name, iif(" UNFINISHED
        " AND NOT is_running(service_run), 'interrupted', state),"
        " uuid, service, error, owner_uid, created_ns, started_ns, ended_ns, producers,"
        " bytes_written, dropped_events, lost_chunks FROM session"
        " WHERE id < ?1 AND ?2 IN (0, owner_uid) ORDER BY id DESC";
    if (!store->db && store->folder && access(path_of(store, "catalog.db").text, F_OK) < 0 &&
        errno == ENOENT) {
        range->limit = 0; /* listing creates nothing */
        return 0;
    }
    const int rc = connect_database(store, error);
    if (rc < 0)
        return rc;
    sqlite3_stmt *statement;
    int result = sqlite3_prepare_v2(store->db, select, -1, &statement, NULL);
    if (result != SQLITE_OK)
        return explain(store, result, error);
    sqlite3_bind_int64(statement, 1, range->before_id);
    sqlite3_bind_int64(statement, 2, range->viewer_uid);
    while (range->limit > 0 && out->size < PAGE_BYTES && !out->failed) {
        if (sqlite3_step(statement) != SQLITE_ROW) {
            range->limit = 0;
            break;
        }
        put_row(statement, out);
        range->before_id = sqlite3_column_int64(statement, 0);
        range->limit--;
    }
    result = sqlite3_finalize(statement);
    if (out->failed)
        return tw_error_no_memory(error);
    return result == SQLITE_OK ? 0 : explain(store, result, error);
}
