#include "common/system/log.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <syslog.h>

#include "common/system/folders.h"
#include "common/text/text.h"

static const struct {
    const char *name;
    int priority;
} levels[TW_N_LOG_LEVELS] = {
    [TW_LOG_ERROR] = {"error", LOG_ERR},
    [TW_LOG_WARNING] = {"warning", LOG_WARNING},
    [TW_LOG_INFO] = {"info", LOG_INFO},
};

static enum tw_log_level threshold = TW_LOG_INFO;
static bool goes_to_journal;

/* The variable is inherited by programs whose standard error is something else. */
static bool is_journal(int fd) {
    const char *stream = tw_nonempty_variable("JOURNAL_STREAM");
    struct stat file;
    if (!stream || fstat(fd, &file) < 0)
        return false;
    char ours[48];
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    return strcmp(stream, ours) == 0;
}

void tw_log_init(void) {
    goes_to_journal = is_journal(STDERR_FILENO);
    const char *chosen = tw_nonempty_variable(TW_LOG_LEVEL_VARIABLE);
    if (!chosen)
        return;
    for (enum tw_log_level level = 0; level < TW_N_LOG_LEVELS; level++)
        if (strcasecmp(chosen, levels[level].name) == 0) {
            threshold = level;
            return;
        }
    tw_log_line(TW_LOG_WARNING, "ignoring " TW_LOG_LEVEL_VARIABLE "=%s; use error, warning or info",
                chosen);
}

bool tw_log_shows(enum tw_log_level level) {
    return level <= threshold;
}

void tw_log_vline(enum tw_log_level level, const char *format, va_list arguments) {
    if (!tw_log_shows(level))
        return;
    char text[2048];
    vsnprintf(text, sizeof text, format, arguments);

    /* No more than a pipe takes at once. Nothing is allocated, as that may be what has failed. */
    char storage[PIPE_BUF];
    if (goes_to_journal)
        snprintf(storage, sizeof storage, "<%d>%s: ", levels[level].priority, levels[level].name);
    else
        snprintf(storage, sizeof storage, "%.64s: %s: ", program_invocation_short_name,
                 levels[level].name);
    struct tw_bytes line = tw_bytes_fixed(storage, sizeof storage - 1);
    line.size = strlen(storage);
    tw_text_append_printable(&line, tw_span_of_text(text));
    storage[line.size] = '\n';
    fwrite(storage, 1, line.size + 1, stderr);
}

void tw_log_line(enum tw_log_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tw_log_vline(level, format, arguments);
    va_end(arguments);
}
