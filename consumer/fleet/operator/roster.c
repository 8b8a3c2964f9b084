#include "consumer/fleet/operator/roster.h"

#include "common/base/clock.h"
#include "consumer/fleet/bus/jetstream/streams.h"
#include "consumer/fleet/selector.h"

enum {
    MISSED_ANNOUNCEMENTS = 3,
    MIN_SILENCE_MS = 5000,
    MAX_SILENCE_MS = 3600 * 1000,
    MAX_ANNOUNCEMENT_BYTES = 64 * 1024,
};

const char *tw_host_state_name(enum tw_host_state state) {
    return (const char *const[]){"up", "unhealthy", "silent", "left"}[state];
}

static void release_announcement(struct tw_known_host *host) {
    tw_message_release(TW_MESSAGE(tracewire_FleetAnnouncement, &host->says));
    host->says = (tracewire_FleetAnnouncement){0};
    tw_bytes_deinit(&host->storage);
    host->storage = (struct tw_bytes){0};
}

void tw_roster_deinit(struct tw_roster *roster) {
    struct tw_known_host *host = roster->hosts;
    HASH_CLEAR(hh, roster->hosts);
    for (struct tw_known_host *next; host; host = next) {
        next = host->hh.next;
        release_announcement(host);
        free(host);
    }
}

struct tw_known_host *tw_roster_find(const struct tw_roster *roster, const char *name) {
    struct tw_known_host *host;
    HASH_FIND_STR(roster->hosts, name, host);
    return host;
}

static struct tw_known_host *find_or_add(struct tw_roster *roster, const struct tw_bus_name *name) {
    struct tw_known_host *host = tw_roster_find(roster, name->text);
    if (host || !(host = calloc(1, sizeof *host)))
        return host;
    host->name = *name;
    HASH_ADD_STR(roster->hosts, name.text, host);
    if (host->hh.tbl)
        return host;
    free(host);
    return NULL;
}

static enum tw_host_state state_of(const struct tw_known_host *host, uint64_t now_ns) {
    const uint64_t claimed_ms = (uint64_t)host->says.interval_ms * MISSED_ANNOUNCEMENTS;
    const uint64_t silence_ms = TW_MIN(TW_MAX(claimed_ms, MIN_SILENCE_MS), MAX_SILENCE_MS);
    if (host->says.is_leaving)
        return TW_HOST_LEFT;
    if (host->seen_ns + silence_ms * TW_NS_PER_MS < now_ns)
        return TW_HOST_SILENT;
    return host->says.problem.size > 0 ? TW_HOST_UNHEALTHY : TW_HOST_UP;
}

/* Takes over the record's storage. */
static void take_announcement(struct tw_known_host *host, struct tw_bus_record *record) {
    release_announcement(host);
    host->seen_ns = record->fleet_ns;
    host->is_forgotten = record->body.size == 0;
    const int rc =
        record->body.size > MAX_ANNOUNCEMENT_BYTES
            ? -EMSGSIZE
            : tw_bus_decode(record, TW_MESSAGE(tracewire_FleetAnnouncement, &host->says), NULL);
    if (rc < 0) {
        host->says = (tracewire_FleetAnnouncement){
            .problem = tw_span_of_text(rc == -EPROTONOSUPPORT
                                           ? "it runs a later version; upgrade tracewire here"
                                           : "its announcement is damaged or too large")};
        return;
    }
    host->storage = record->storage;
    record->storage = (struct tw_bytes){0};
}

static int compare_names(const struct tw_known_host *a, const struct tw_known_host *b) {
    return strverscmp(a->name.text, b->name.text);
}

static void drop_forgotten(struct tw_roster *roster) {
    struct tw_known_host *host, *next;
    HASH_ITER(hh, roster->hosts, host, next) {
        if (host->is_forgotten) {
            HASH_DEL(roster->hosts, host); /* NOLINT(clang-analyzer-unix.Malloc): uthash */
            release_announcement(host);
            free(host);
        }
    }
}

int tw_roster_read(struct tw_roster *roster, struct tw_operator *self, struct tw_error *error) {
    struct tw_bus_stream_state stream;
    if (tw_bus_stream_state(self->bus, TW_STREAM_HOSTS, &stream, error) < 0)
        return error->code;
    const uint64_t now_ns = tw_operator_now_ns(self);
    TW_AUTO_RECORD struct tw_bus_record record = {0};
    uint64_t cursor = 0;
    /* A host that announces itself meanwhile moves to the stream's end, so a busy stream has none.
     * Stop once everybody has been seen, or at a bound if some record is junk. */
    for (uint64_t n_left = 8 * stream.n_records; n_left > 0; n_left--) {
        const int rc = tw_bus_read_stream(self->bus, TW_STREAM_HOSTS, &cursor, &record, error);
        if (rc < 0)
            return rc;
        if (rc == 0)
            break;
        struct tw_known_host *host = find_or_add(roster, &record.address.host);
        if (!host)
            return tw_error_no_memory(error);
        take_announcement(host, &record);
        host->state = state_of(host, now_ns);
        if (cursor >= stream.last_sequence && HASH_COUNT(roster->hosts) >= stream.n_records)
            break;
    }
    drop_forgotten(roster);
    HASH_SORT(roster->hosts, compare_names);
    return 0;
}

int tw_roster_forget(const struct tw_known_host *host, struct tw_operator *self,
                     struct tw_error *error) {
    tracewire_FleetAnnouncement nothing = {0};
    return tw_bus_publish(self->bus,
                          tw_bus_address_of(TW_TOPIC_ANNOUNCEMENT, host->name.text, NULL),
                          TW_MESSAGE(tracewire_FleetAnnouncement, &nothing), NULL, error);
}

size_t tw_roster_match(struct tw_roster *roster, const tracewire_FleetSelector *selector) {
    size_t count = 0;
    for (struct tw_known_host *host = roster->hosts; host; host = host->hh.next) {
        host->is_chosen = tw_selector_matches(selector, host->name.text, host->says.labels,
                                              host->says.labels_count);
        count += host->is_chosen;
    }
    return count;
}

void tw_roster_draw(struct tw_roster *roster, const tracewire_FleetSelector *selector,
                    const char *job) {
    for (struct tw_known_host *host = roster->hosts; host; host = host->hh.next)
        host->is_chosen = host->is_chosen && tw_selector_draws(selector, job, host->name.text);
}

static int compare_ranks(const struct tw_known_host *a, const struct tw_known_host *b) {
    return (a->rank > b->rank) - (a->rank < b->rank);
}

size_t tw_roster_sample(struct tw_roster *roster, const tracewire_FleetSelector *selector,
                        const char *job) {
    size_t count = 0;
    for (struct tw_known_host *host = roster->hosts; host; host = host->hh.next) {
        host->is_chosen = host->is_chosen && host->state == TW_HOST_UP;
        host->rank = tw_selector_rank(job, host->name.text);
        count += host->is_chosen;
    }
    if (selector->has_percent)
        count = (count * selector->percent + 99) / 100;
    if (selector->has_max_hosts)
        count = TW_MIN(count, selector->max_hosts);
    HASH_SORT(roster->hosts, compare_ranks);
    size_t n_seen = 0;
    for (struct tw_known_host *host = roster->hosts; host; host = host->hh.next)
        host->is_chosen = host->is_chosen && n_seen++ < count;
    HASH_SORT(roster->hosts, compare_names);
    return count;
}
