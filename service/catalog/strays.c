#include "service/catalog/strays.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/wire/reader.h"
#include "service/catalog/db/store.h"

struct sieve {
    struct tw_bytes files, unknown; /* of struct tw_trace_file */
    const char *is_known;           /* SQL, given the file's name and its session's key */
};

/* NULL past the last. */
static struct tw_trace_file *file_at(const struct tw_bytes *files, size_t index) {
    struct tw_trace_file *first = (void *)files->data;
    return index < files->size / sizeof *first ? first + index : NULL;
}

static void run_sieve(struct tw_store *store, void *context) {
    struct sieve *sieve = context;
    tw_bytes_clear(&sieve->unknown);
    const struct tw_trace_file *file;
    for (size_t i = 0; (file = file_at(&sieve->files, i)); i++)
        if (!SQL_RUN(&store->sql, sieve->is_known, SQL_WORD(file->name.text),
                     SQL_INT(file->label.session_key)))
            tw_bytes_append(&sieve->unknown, file, sizeof *file);
}

/* With their names and labels only. None if the database cannot be read. */
static struct tw_bytes unknown_files(const char *folder, const char *subfolder,
                                     const char *is_known) {
    struct sieve sieve = {.is_known = is_known};
    DIR *entries = opendir(tw_path_of("%s/%s", folder, subfolder).text);
    if (!entries)
        return sieve.unknown;
    struct tw_trace_file file = {0};
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (tw_label_from_name(entry->d_name, &file.label)) {
            memcpy(file.name.text, entry->d_name, strlen(entry->d_name) + 1);
            tw_bytes_append(&sieve.files, &file, sizeof file);
        }
    closedir(entries);
    struct tw_store store;
    struct tw_error error;
    tw_store_init(&store, folder, false);
    if (sieve.files.size > 0 && tw_store_read(&store, run_sieve, &sieve, &error) < 0)
        tw_bytes_clear(&sieve.unknown);
    tw_store_deinit(&store);
    tw_bytes_deinit(&sieve.files);
    return sieve.unknown;
}

/* Returns the size that is left, or -1. The time of the last write stays, as the trace's own. */
static ssize_t cut_to_whole_packets(int fd, const struct stat *status) {
    const size_t size = (size_t)status->st_size;
    if (size == 0)
        return 0;
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return -1;
    size_t whole = 0;
    struct tw_wire_reader reader = tw_wire_reader_of(tw_span_of(data, size));
    for (struct tw_wire_field record;
         tw_wire_next(&reader, &record) && record.number == 1 && record.type == TW_WIRE_BYTES;)
        whole = (size_t)(reader.at - (const uint8_t *)data);
    munmap(data, size);
    if (ftruncate(fd, (off_t)whole) < 0)
        return -1;
    futimens(fd, (struct timespec[]){status->st_atim, status->st_mtim});
    return (ssize_t)whole;
}

void tw_strays_sweep(const char *folder, uint64_t started_ns) {
    TW_AUTO_BYTES struct tw_bytes files = unknown_files(
        folder, TW_UNFINISHED_FOLDER,
        "SELECT " SQL_LIVE " FROM session WHERE key = ?2 AND ?1 NOT LIKE '%snapshot%'");
    struct tw_trace_file *file;
    for (size_t i = 0; (file = file_at(&files, i)); i++) {
        const struct tw_path path = tw_unfinished_path(folder, &file->label);
        TW_AUTO_CLOSE int fd = open(path.text, O_RDWR | O_CLOEXEC);
        struct stat status;
        if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0 ||
            tw_modified_ns(&status) >= started_ns)
            continue;
        const ssize_t size =
            file->label.kind == TW_TRACE_SNAPSHOT ? 0 : cut_to_whole_packets(fd, &status);
        file->label.kind = TW_TRACE_INTERRUPTED;
        if (size == 0)
            unlink(path.text);
        else if (size > 0)
            tw_file_finish(folder, file, NULL);
    }
}

static int compare_ages(const void *a, const void *b) {
    const struct tw_trace_file *left = a, *right = b;
    if (left->created_ns != right->created_ns)
        return left->created_ns < right->created_ns ? -1 : 1;
    return strcmp(left->name.text, right->name.text);
}

void tw_strays_find(const char *folder, const atomic_bool *gives_up, struct tw_bytes *found) {
    TW_AUTO_BYTES struct tw_bytes files =
        unknown_files(folder, TW_TRACES_FOLDER, "SELECT 1 FROM trace WHERE file = ?1");
    struct tw_trace_file *file;
    for (size_t i = 0; (file = file_at(&files, i)); i++)
        if (file->label.kind != TW_TRACE_NONE && tw_file_measure(folder, file, gives_up, NULL) == 0)
            tw_bytes_append(found, file, sizeof *file);
    if (found->size > 0)
        qsort(found->data, found->size / sizeof(struct tw_trace_file), sizeof(struct tw_trace_file),
              compare_ages);
}
