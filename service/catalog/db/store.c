#include "service/catalog/db/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/random.h"
#include "common/text/text.h"

enum {
    READ_WAIT_MS = 1000, /* in WAL mode only recovery and an exclusive lock keep a reader out */
    MAX_READ_TRIES = 8
};

#define DATABASE "catalog.db"
#define FOLDER_OF(store) tw_printable(tw_span_of_text((store)->folder)).text

void tw_store_init(struct tw_store *store, const char *folder, bool is_daemon) {
    *store = (struct tw_store){.folder = folder,
                               .is_daemon = is_daemon,
                               .run = (int64_t)(tw_random_fresh() >> 2),
                               .lock_fd = -1};
}

void tw_store_deinit(struct tw_store *store) {
    tw_sql_close(&store->sql);
    tw_close_slot(&store->lock_fd);
}

static struct tw_path path_of(const struct tw_store *store, const char *file) {
    return store->folder[0] ? tw_path_of("%s/%s", store->folder, file) : (struct tw_path){0};
}

static bool is_damaged(const struct tw_store *store) {
    return store->sql.result == SQLITE_CORRUPT || store->sql.result == SQLITE_NOTADB;
}

static int explain(const struct tw_store *store, struct tw_error *error) {
    const int result = store->sql.result;
    const bool is_system = result == SQLITE_IOERR || result == SQLITE_CANTOPEN;
    const int number = is_system ? sqlite3_system_errno(store->sql.db) : 0;
    const char *cause = number ? strerror(number) : sqlite3_errstr(result);
    const char *remedy = tw_remedy(result == SQLITE_NOMEM ? -ENOMEM : -number,
                                   "set " TW_STATE_VARIABLE " to a folder that you can write");
    int code = -EIO;
    if (result == SQLITE_OK)
        return 0;
    if (result == SQLITE_SCHEMA) {
        cause = "a newer version of tracewire wrote it";
        remedy = "upgrade, or set " TW_STATE_VARIABLE " to another folder";
    } else if (result == SQLITE_BUSY) {
        remedy = "close the program that holds it";
        code = -EBUSY;
    } else if (result == SQLITE_FULL || number == ENOSPC || number == EDQUOT) {
        remedy = "free some space";
        code = -ENOSPC;
    } else if (is_damaged(store) || result == SQLITE_ERROR) {
        remedy = "move the file away, and a new one is made";
    }
    return tw_error_set(error, code, "cannot use %s/" DATABASE ": %s; %s", FOLDER_OF(store), cause,
                        remedy);
}

/* ---- Which services are running. The kernel drops a lock however its holder dies. ---- */

static struct flock lock_of(int64_t run, short type) {
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = run, .l_len = 1};
}

static int announce_run(struct tw_store *store) {
    struct flock lock = lock_of(store->run, F_RDLCK);
    TW_AUTO_CLOSE int fd =
        open(path_of(store, "services.lock").text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || fcntl(fd, F_OFD_SETLK, &lock) < 0)
        return -errno;
    tw_close_slot(&store->lock_fd);
    store->lock_fd = tw_take_fd(&fd);
    return 0;
}

static bool is_running(struct tw_store *store, int64_t run) {
    if (run == store->run)
        return true;
    if (store->lock_fd < 0)
        store->lock_fd = open(path_of(store, "services.lock").text, O_RDONLY | O_CLOEXEC);
    if (store->lock_fd < 0)
        return errno != ENOENT;
    struct flock lock = lock_of(run, F_WRLCK);
    return fcntl(store->lock_fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

static void call_is_running(sqlite3_context *call, int n_arguments, sqlite3_value **arguments) {
    (void)n_arguments;
    sqlite3_result_int(call, is_running(sqlite3_user_data(call), sqlite3_value_int64(*arguments)));
}

/* ---- Connections ---- */

/* `options` are those of an SQLite URI. Closing leaves the files as they are, unless allowed. */
static void open_database(struct tw_store *store, const char *options, int wait_ms) {
    TW_AUTO_BYTES struct tw_bytes uri = {0};
    const struct tw_path path = path_of(store, DATABASE);
    tw_bytes_printf(&uri, "file:");
    for (const char *at = path.text; *at; at++)
        tw_bytes_printf(&uri, "%%%02x", (uint8_t)*at);
    tw_bytes_printf(&uri, "?%s", options);
    struct tw_sql *sql = &store->sql;
    sql->result =
        uri.failed
            ? SQLITE_NOMEM
            : sqlite3_open_v2((const char *)uri.data, &sql->db,
                              SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_URI, NULL);
    if (sql->result != SQLITE_OK)
        return;
    sqlite3_busy_timeout(sql->db, wait_ms);
    sqlite3_db_config(sql->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sql->result = sqlite3_create_function(sql->db, "is_running", 1, SQLITE_UTF8, store,
                                          call_is_running, NULL, NULL);
}

/* Whether the database has been renamed or deleted since it was opened. */
static bool has_moved(const struct tw_store *store) {
    int has_moved = 0;
    if (store->sql.db)
        sqlite3_file_control(store->sql.db, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    return has_moved;
}

static void abandon(struct tw_store *store) {
    if (store->sql.db)
        sqlite3_db_config(store->sql.db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    tw_sql_close(&store->sql);
}

/* Enough of the files' state to tell whether anybody has written. */
struct sighting {
    bool is_absent, has_log;
    struct timespec changed;
};

static struct sighting look(const struct tw_store *store) {
    struct stat log, database = {0};
    const bool has_log = stat(path_of(store, DATABASE "-wal").text, &log) == 0 && log.st_size > 0;
    const bool is_absent = stat(path_of(store, DATABASE).text, &database) < 0 && errno == ENOENT;
    return (struct sighting){is_absent, has_log, database.st_ctim};
}

static bool is_still(const struct tw_store *store, struct sighting before) {
    const struct sighting now = look(store);
    return now.has_log == before.has_log && now.changed.tv_sec == before.changed.tv_sec &&
           now.changed.tv_nsec == before.changed.tv_nsec;
}

/* Even read-only, SQLite makes a log and its index, and fails where it cannot. So a database with
 * no log is read without locks, and read again if a writer turns out to have come. */
static void read_untouched(struct tw_store *store, tw_store_fn *body, void *context) {
    for (int tries = 0; tries < MAX_READ_TRIES; tries++) {
        const struct sighting before = look(store);
        abandon(store);
        open_database(store,
                      before.is_absent ? "mode=memory"
                      : before.has_log ? "mode=ro"
                                       : "mode=ro&immutable=1",
                      READ_WAIT_MS);
        tw_schema_disguise(&store->sql);
        tw_sql_script(&store->sql, "BEGIN");
        body(store, context);
        tw_sql_end(&store->sql);
        if (before.is_absent || (before.has_log && store->sql.result == SQLITE_OK) ||
            is_still(store, before))
            return;
    }
    store->sql.result = SQLITE_BUSY;
}

/* A failed first look is left for the writer's own connection to meet, and explain. */
static bool is_from_newer_version(struct tw_store *store) {
    open_database(store, look(store).has_log ? "mode=ro" : "mode=ro&immutable=1", 0);
    tw_schema_version(&store->sql);
    abandon(store);
    return store->sql.result == SQLITE_SCHEMA;
}

/* Fails only for the folder. The database's own failure is left in `store->sql`. */
static int open_for_writing(struct tw_store *store, int wait_ms, struct tw_error *error) {
    if (!store->folder[0])
        return tw_error_set(error, -ENOENT,
                            "there is no state folder; set HOME or " TW_STATE_VARIABLE);
    if (is_from_newer_version(store))
        return 0;
    int rc = tw_make_folder(store->folder);
    if (rc == 0)
        rc = announce_run(store);
    if (rc < 0)
        return tw_error_set(
            error, rc, "cannot use the state folder %s: %s; %s", FOLDER_OF(store), strerror(-rc),
            rc == -ENOSPC
                ? "free some space"
                : tw_remedy(rc, "set " TW_STATE_VARIABLE " to a folder that you can write"));
    /* SQLite would let everybody read a new one, and gives its logs the same mode. Not by open(),
     * as closing a descriptor drops the locks of the process's other connections. */
    mknod(path_of(store, DATABASE).text, S_IFREG | 0600, 0);
    struct tw_sql *sql = &store->sql;
    open_database(store, "mode=rwc", wait_ms);
    store->is_created |= tw_schema_version(sql) == 0 && sql->result == SQLITE_OK;
    store->is_reopened = true;
    tw_sql_script(sql, "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON");
    tw_sql_script(sql, "PRAGMA cache_size = -256"); /* KiB; the kernel caches the file anyway */
    tw_schema_upgrade(sql, wait_ms);
    if (sql->result == SQLITE_OK)
        sqlite3_db_config(sql->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    return 0;
}

/* Returns whether the way is clear for a new database. */
static bool set_aside(struct tw_store *store) {
    const bool is_done = has_moved(store); /* by another service */
    abandon(store);
    if (is_done)
        return true;
    const uint64_t now_ns = tw_clock_ns(CLOCK_REALTIME);
    const struct tw_path from = path_of(store, DATABASE);
    const struct tw_path to = tw_path_of("%s.damaged-%" PRIu64, from.text, now_ns);
    /* The log goes first, as SQLite deletes one that it finds beside a new database. */
    rename(tw_path_of("%s-wal", from.text).text, tw_path_of("%s-wal", to.text).text);
    rename(tw_path_of("%s-shm", from.text).text, tw_path_of("%s-shm", to.text).text);
    if (rename(from.text, to.text) < 0)
        return false;
    tw_error_set(&store->damage, -EUCLEAN,
                 "the catalog was damaged (%s), and has been set aside as %s/" DATABASE
                 ".damaged-%" PRIu64 "; a new one lists the stored traces again",
                 sqlite3_errstr(store->sql.result), FOLDER_OF(store), now_ns);
    return true;
}

static void transact(struct tw_store *store, const char *begin, tw_store_fn *body, void *context) {
    tw_sql_script(&store->sql, begin);
    tw_schema_version(&store->sql); /* a newer service may have come since */
    if (store->sql.result == SQLITE_OK)
        body(store, context);
    tw_sql_end(&store->sql);
}

static int try_writing(struct tw_store *store, int wait_ms, tw_store_fn *body, void *context,
                       struct tw_error *error) {
    if (has_moved(store))
        abandon(store);
    store->sql.result = SQLITE_OK;
    if (!store->sql.db && open_for_writing(store, wait_ms, error) < 0) {
        store->sql.result = SQLITE_CANTOPEN;
        return error->code;
    }
    const bool is_open = store->sql.result == SQLITE_OK;
    if (is_open) {
        sqlite3_busy_timeout(store->sql.db, wait_ms);
        transact(store, "BEGIN IMMEDIATE", body, context);
    }
    const int rc = explain(store, error);
    /* On a full disk it could not be opened again, even to be read. */
    const bool stays_open = is_open && (rc == 0 || rc == -EBUSY || rc == -ENOSPC);
    if (!stays_open && !is_damaged(store))
        abandon(store);
    return rc;
}

int tw_store_write(struct tw_store *store, int wait_ms, tw_store_fn *body, void *context,
                   struct tw_error *error) {
    int rc = try_writing(store, wait_ms, body, context, error);
    if (is_damaged(store) && set_aside(store)) {
        *error = (struct tw_error){0};
        rc = try_writing(store, wait_ms, body, context, error);
    }
    if (is_damaged(store))
        abandon(store);
    return rc;
}

int tw_store_read(struct tw_store *store, tw_store_fn *body, void *context,
                  struct tw_error *error) {
    if (has_moved(store)) {
        abandon(store);
        store->is_reopened = true;
    }
    store->sql.result = SQLITE_OK;
    if (store->sql.db) {
        transact(store, "BEGIN", body, context);
        if (!is_damaged(store) || !set_aside(store))
            return explain(store, error);
        store->is_reopened = true;
    }
    read_untouched(store, body, context);
    const int rc = explain(store, error);
    abandon(store);
    return rc;
}
