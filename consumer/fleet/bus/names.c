#include "consumer/fleet/bus/names.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/random.h"
#include "common/text/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static const struct topic {
    const char *word;
    enum tw_bus_stream stream;
    bool has_host, has_id;
} topics[TW_N_TOPICS] = {
    [TW_TOPIC_ORDER] = {"order", TW_STREAM_JOBS, false, true},
    [TW_TOPIC_ROLL] = {"roll", TW_STREAM_REPORTS, false, true},
    [TW_TOPIC_INCIDENT] = {"incident", TW_STREAM_JOBS, true, false},
    [TW_TOPIC_ANNOUNCEMENT] = {"announcement", TW_STREAM_HOSTS, true, false},
    [TW_TOPIC_REPORT] = {"report", TW_STREAM_REPORTS, true, true},
    [TW_TOPIC_MANIFEST] = {"manifest", TW_STREAM_REPORTS, true, true},
    [TW_TOPIC_CHUNK] = {"chunk", TW_STREAM_TRACES, true, true},
    [TW_TOPIC_PROBE] = {"probe", TW_STREAM_CLOCK, true, false},
};

int tw_bus_check_name(const char *name, const char *what, struct tw_error *error) {
    const size_t length = strlen(name), longest = sizeof(struct tw_bus_name) - 1;
    if (length > 0 && length <= longest && strspn(name, NAME_CHARACTERS) == length &&
        !strchr("-.", name[0]))
        return 0;
    return tw_error_set(error, -EINVAL,
                        "'%s' is not a valid %s; use 1 to %zu letters, digits, '_', '-' and '.', "
                        "and begin with neither of the last two",
                        tw_printable(tw_span_of_text(name)).text, what, longest);
}

struct tw_bus_name tw_bus_new_job_id(void) {
    const time_t now = time(NULL);
    struct tm utc;
    struct tw_bus_name id;
    const size_t used = strftime(id.text, sizeof id.text, "%Y%m%d-%H%M%S", gmtime_r(&now, &utc));
    snprintf(id.text + used, sizeof id.text - used, "-%06" PRIx64, tw_random_fresh() >> 40);
    return id;
}

struct tw_bus_name tw_bus_incident_id(const char *job, uint64_t sequence) {
    struct tw_bus_name id;
    snprintf(id.text, sizeof id.text, "%.79s.%" PRIu64, job, sequence);
    return id;
}

static struct tw_bus_name name_of(const char *text) {
    struct tw_bus_name name = {""};
    if (text)
        snprintf(name.text, sizeof name.text, "%s",
                 tw_bus_check_name(text, "name", NULL) == 0 ? text : "?");
    return name;
}

struct tw_bus_address tw_bus_address_of(enum tw_bus_topic topic, const char *host, const char *id) {
    return (struct tw_bus_address){topic, name_of(host), name_of(id)};
}

static struct tw_bus_name replacing(struct tw_bus_name name, char from, char to) {
    for (char *at = name.text; (at = strchr(at, from));)
        *at = to;
    return name;
}

struct tw_bus_name tw_bus_token_of(const char *name) {
    return name[0] ? replacing(name_of(name), '.', '~') : (struct tw_bus_name){"*"};
}

struct tw_bus_subject tw_bus_subject_of(const struct tw_bus_address *address) {
    const struct topic *topic = &topics[address->topic];
    const struct tw_bus_name host = tw_bus_token_of(address->host.text);
    const struct tw_bus_name id = tw_bus_token_of(address->id.text);
    struct tw_bus_subject subject;
    if (topic->has_host)
        snprintf(subject.text, sizeof subject.text, "tracewire.host.%s.%s%s%s", host.text,
                 topic->word, topic->has_id ? "." : "", topic->has_id ? id.text : "");
    else
        snprintf(subject.text, sizeof subject.text, "tracewire.%s.%s", topic->word, id.text);
    return subject;
}

static bool take_word(const char **at, const char *word) {
    if (strncmp(*at, word, strlen(word)) != 0)
        return false;
    *at += strlen(word);
    return true;
}

static bool take_name(const char **at, struct tw_bus_name *name) {
    const size_t length = strcspn(*at, ".");
    if (length >= sizeof name->text)
        return false;
    memcpy(name->text, *at, length);
    *at += length;
    *name = replacing(*name, '~', '.');
    return tw_bus_check_name(name->text, "name", NULL) == 0;
}

bool tw_bus_parse_subject(const char *subject, struct tw_bus_address *address) {
    *address = (struct tw_bus_address){0};
    if (!take_word(&subject, "tracewire."))
        return false;
    const bool has_host = take_word(&subject, "host.");
    if (has_host && !(take_name(&subject, &address->host) && take_word(&subject, ".")))
        return false;
    for (; address->topic < TW_N_TOPICS; address->topic++) {
        const struct topic *topic = &topics[address->topic];
        if (topic->has_host != has_host || !take_word(&subject, topic->word))
            continue;
        if (topic->has_id && !(take_word(&subject, ".") && take_name(&subject, &address->id)))
            return false;
        return *subject == '\0';
    }
    return false;
}

enum tw_bus_stream tw_bus_stream_of(enum tw_bus_topic topic) {
    return topics[topic].stream;
}

const char *tw_bus_stream_name(enum tw_bus_stream stream) {
    return (const char *const[TW_N_STREAMS]){"TRACEWIRE_JOBS", "TRACEWIRE_HOSTS",
                                             "TRACEWIRE_REPORTS", "TRACEWIRE_TRACES",
                                             "TRACEWIRE_CLOCK"}[stream];
}
