#include "service/daemon/config_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <utlist.h>

#include "common/config/config.h"
#include "common/sampling/fields.h"
#include "common/text/text.h"
#include "common/wire/reader.h"
#include "common/wire/writer.h"
#include "proto/perfetto/config/trace_config.pb.h"
#include "service/recorder/owned_config.h"

struct tw_path tw_config_folder(const char *chosen) {
    if (chosen || (chosen = tw_nonempty_variable("TRACEWIRE_CONFIG_DIR")))
        return tw_path_of("%s", chosen);
    if (tw_nonempty_variable(TW_STATE_VARIABLE))
        return tw_path_of("%s/sessions.d", tw_state_folder().text);
    if (geteuid() == 0)
        return tw_path_of("/etc/tracewire/sessions.d");
    const char *config_home = tw_nonempty_variable("XDG_CONFIG_HOME");
    const char *home = tw_nonempty_variable("HOME");
    if (config_home)
        return tw_path_of("%s/tracewire/sessions.d", config_home);
    return home ? tw_path_of("%s/.config/tracewire/sessions.d", home) : (struct tw_path){0};
}

/* Leaves out what editors, package managers and people put beside a config. */
static int is_meant_as_config(const struct dirent *entry) {
    static const char *const ignored[] = {".*",       "*~",         "#*#",      "README*", "*.bak",
                                          "*.old",    "*.orig",     "*.rej",    "*.save",  "*.swp",
                                          "*.tmp",    "*.disabled", "*.dpkg-*", "*.ucf-*", "*.rpm*",
                                          "*.pacnew", "*.pacsave"};
    for (size_t i = 0; i < TW_COUNT(ignored); i++)
        if (fnmatch(ignored[i], entry->d_name, FNM_CASEFOLD) == 0)
            return false;
    return true;
}

static int read_file(const char *path, struct tw_bytes *content) {
    TW_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? -errno : tw_config_read(fd, content);
}

static struct tw_span name_in(struct tw_span config) {
    return tw_wire_find(config, perfetto_TraceConfig_unique_session_name_tag).bytes;
}

static struct tw_span stem_of(const char *file) {
    const char *dot = strrchr(file, '.');
    return tw_span_of(file, dot ? (size_t)(dot - file) : strlen(file));
}

static int load(struct tw_drop_in *drop_in, const char *path) {
    const struct tw_printable shown = tw_printable(tw_span_of_text(path));
    TW_AUTO_BYTES struct tw_bytes content = {0}, binary = {0};
    int rc = read_file(path, &content);
    if (rc < 0)
        return tw_error_set(&drop_in->error, rc, "cannot read %s: %s; %s", shown.text,
                            strerror(-rc),
                            tw_remedy(rc, "make it a file that the daemon may read"));
    rc =
        tw_config_load(tw_bytes_span(&content), path, &binary, &drop_in->warnings, &drop_in->error);
    if (rc < 0)
        return rc;
    struct tw_owned_naming naming = {.drop_in_file = tw_span_of_text(drop_in->file)};
    if (name_in(tw_bytes_span(&binary)).size == 0)
        naming.name = stem_of(drop_in->file);
    struct tw_error refusal;
    rc = tw_owned_config_make(tw_bytes_span(&binary), naming, &drop_in->config, &refusal);
    if (rc < 0)
        return tw_error_set(&drop_in->error, rc, "%s: %s", shown.text, refusal.text);
    drop_in->name = name_in(tw_bytes_span(&drop_in->config));
    return 0;
}

static int add(struct tw_drop_in **list, const char *folder, const char *file) {
    const struct tw_path path = tw_path_of("%s/%s", folder, file);
    struct stat status;
    if (stat(path.text, &status) == 0 && !S_ISREG(status.st_mode))
        return 0;
    const size_t file_size = strlen(file) + 1;
    struct tw_drop_in *drop_in = calloc(1, sizeof *drop_in + file_size);
    if (!drop_in)
        return -ENOMEM;
    memcpy(drop_in->file, file, file_size);
    if (load(drop_in, path.text) == 0)
        for (const struct tw_drop_in *earlier = *list; earlier; earlier = earlier->next)
            if (earlier->error.code == 0 && tw_span_equal(earlier->name, drop_in->name))
                tw_error_set(&drop_in->error, -EEXIST,
                             "%s: the session name '%s' is taken by %s; rename or remove one",
                             tw_printable(tw_span_of_text(path.text)).text,
                             tw_printable(drop_in->name).text,
                             tw_printable(tw_span_of_text(earlier->file)).text);
    DL_APPEND(*list, drop_in);
    return 0;
}

int tw_config_folder_read(const char *folder, struct tw_drop_in **list, struct tw_error *error) {
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_meant_as_config, alphasort);
    int rc = count >= 0 || errno == ENOENT ? 0 : -errno;
    for (int i = 0; i < count; i++) {
        if (rc == 0)
            rc = add(list, folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    if (rc == 0)
        return 0;
    tw_drop_in_free_all(list);
    return tw_error_set(
        error, rc, "cannot read the config folder %s: %s; %s",
        tw_printable(tw_span_of_text(folder)).text, strerror(-rc),
        tw_remedy(rc, "mend it and send SIGHUP, or name another with --config-dir"));
}

static void put_source(struct tw_bytes *out, const char *name, const char *form) {
    const size_t source = tw_wire_begin(out, perfetto_TraceConfig_data_sources_tag);
    const size_t config = tw_wire_begin(out, perfetto_TraceConfig_DataSource_config_tag);
    tw_wire_put_bytes(out, perfetto_DataSourceConfig_name_tag, tw_span_of_text(name));
    if (form) {
        const size_t block = tw_wire_begin(out, TW_SOURCE_SAMPLER_CONFIG);
        tw_wire_put_bytes(out, TW_SAMPLER_SAMPLE, tw_span_of_text(form));
        tw_wire_end(out, block);
    }
    tw_wire_end(out, config);
    tw_wire_end(out, source);
}

int tw_drop_in_add_sampler(struct tw_drop_in **list, const char *form, struct tw_error *error) {
    static const char origin[] = "--sample";
    TW_AUTO_BYTES struct tw_bytes config = {0};
    put_source(&config, "tracewire.sampler", form);
    put_source(&config, "linux.process_stats", NULL);
    struct tw_drop_in *drop_in = config.failed ? NULL : calloc(1, sizeof *drop_in + sizeof origin);
    if (!drop_in) {
        tw_drop_in_free_all(list);
        return tw_error_no_memory(error);
    }
    memcpy(drop_in->file, origin, sizeof origin);
    drop_in->name = tw_span_of_text("sampler");
    tw_owned_config_make(tw_bytes_span(&config),
                         (struct tw_owned_naming){drop_in->name, tw_span_of_text(origin)},
                         &drop_in->config, &drop_in->error);
    DL_APPEND(*list, drop_in);
    return 0;
}

void tw_drop_in_free_all(struct tw_drop_in **list) {
    struct tw_drop_in *drop_in, *following;
    DL_FOREACH_SAFE(*list, drop_in, following) {
        tw_bytes_deinit(&drop_in->config);
        tw_bytes_deinit(&drop_in->warnings);
        free(drop_in);
    }
    *list = NULL;
}
