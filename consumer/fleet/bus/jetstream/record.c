#include "consumer/fleet/bus/jetstream/record.h"

#include <openssl/evp.h>

#include "consumer/fleet/bus/jetstream/api.h"

static const uint8_t prefix[] = {'T', 'W', 'F', TW_BUS_VERSION};

int tw_bus_publish(struct tw_bus *bus, struct tw_bus_address address, struct tw_message message,
                   uint64_t *sequence, struct tw_error *error) {
    TW_AUTO_BYTES struct tw_bytes payload = {0};
    tw_bytes_append(&payload, prefix, sizeof prefix);
    tw_message_encode(&payload, message);
    if (payload.failed)
        return tw_error_no_memory(error);
    if (payload.size > TW_BUS_MAX_RECORD_BYTES)
        return tw_error_set(
            error, -EMSGSIZE,
            "a record of %zu bytes is over the limit of %d; use a smaller config or "
            "fewer hosts",
            payload.size, TW_BUS_MAX_RECORD_BYTES);
    return tw_bus_store(bus, &address, tw_bytes_span(&payload), sequence, error);
}

void tw_bus_record_deinit(struct tw_bus_record *record) {
    tw_bytes_deinit(&record->storage);
}

/* What a fetch found, unless it failed. */
enum {
    NOTHING,
    RECORD,
    JUNK, /* of which only the sequence is set */
};

static int classify(struct tw_bus_record *record, const char *subject, struct tw_error *error) {
    const struct tw_bytes *bytes = &record->storage;
    if (bytes->failed)
        return tw_error_no_memory(error);
    if (bytes->size < sizeof prefix || memcmp(bytes->data, prefix, sizeof prefix - 1) != 0 ||
        !tw_bus_parse_subject(subject, &record->address))
        return JUNK;
    record->version = bytes->data[sizeof prefix - 1];
    record->body = tw_span_of(bytes->data + sizeof prefix, bytes->size - sizeof prefix);
    return RECORD;
}

static void append_base64(struct tw_bytes *out, const char *text) {
    const size_t length = strlen(text);
    uint8_t *room = tw_bytes_reserve(out, length);
    const int size = room ? EVP_DecodeBlock(room, (const uint8_t *)text, (int)length) : 0;
    if (size >= 3)
        out->size += (size_t)size - (text[length - 1] == '=') - (text[length - 2] == '=');
}

/* Asks the stream's leader, which has every acknowledged record. Takes `query`. */
static int fetch(struct tw_bus *bus, enum tw_bus_stream stream, json_t *query,
                 struct tw_bus_record *record, struct tw_error *error) {
    TW_AUTO_JSON json_t *answer = NULL;
    const int rc = tw_bus_ask(bus, "MSG.GET", stream, query, &answer, error);
    if (rc < 0)
        return rc == -ENOMSG ? NOTHING : rc;
    const json_t *message = json_object_get(answer, "message");
    record->sequence = tw_bus_json_count(message, "seq");
    record->fleet_ns = tw_bus_parse_time(tw_bus_json_text(message, "time"));
    tw_bytes_clear(&record->storage);
    append_base64(&record->storage, tw_bus_json_text(message, "data"));
    return classify(record, tw_bus_json_text(message, "subject"), error);
}

static const char *header_of(natsMsg *message, const char *key) {
    const char *value = "";
    return natsMsgHeader_Get(message, key, &value) == NATS_OK ? value : "";
}

/* Chunks come as they are from any replica, which spares the JSON. A replica may lag, so its having
 * nothing proves nothing. */
static int fetch_chunk(struct tw_bus *bus, const json_t *query, struct tw_bus_record *record,
                       struct tw_error *error) {
    TW_AUTO_FREE char *text = json_dumps(query, JSON_COMPACT);
    struct tw_bus_request request = {.subject = "$JS.API.DIRECT.GET.TRACEWIRE_TRACES",
                                     .payload = tw_span_of_text(text),
                                     .stream = TW_STREAM_TRACES};
    TW_AUTO_REPLY natsMsg *reply = NULL;
    const int rc = tw_bus_exchange(bus, &request, &reply, error);
    if (rc < 0)
        return rc;
    /* The server's headers follow the writer's, who may have used the same names. */
    const char **values = NULL;
    int n_values = 0;
    static const char *const keys[] = {"Nats-Subject", "Nats-Sequence", "Nats-Time-Stamp"};
    for (size_t i = 0; i < TW_COUNT(keys); i++) {
        if (natsMsgHeader_Values(reply, keys[i], &values, &n_values) != NATS_OK)
            return NOTHING;
        free((void *)values);
        if (n_values != 1)
            return NOTHING;
    }
    record->sequence = strtoull(header_of(reply, keys[1]), NULL, 10);
    record->fleet_ns = tw_bus_parse_time(header_of(reply, keys[2]));
    tw_bytes_clear(&record->storage);
    tw_bytes_append(&record->storage, natsMsg_GetData(reply), (size_t)natsMsg_GetDataLength(reply));
    return classify(record, header_of(reply, keys[0]), error);
}

static int read_after(struct tw_bus *bus, enum tw_bus_stream stream, const char *filter,
                      uint64_t *cursor, struct tw_bus_record *record, struct tw_error *error) {
    /* With a wildcard, only the writer's own headers could say whose chunk it is. */
    const bool is_direct = stream == TW_STREAM_TRACES && !strpbrk(filter, "*>");
    int found = JUNK;
    while (found == JUNK) {
        TW_AUTO_JSON json_t *query =
            json_pack("{sI ss}", "seq", (json_int_t)*cursor + 1, "next_by_subj", filter);
        found = is_direct ? fetch_chunk(bus, query, record, error) : NOTHING;
        if (found > NOTHING && (found == JUNK || record->sequence <= *cursor ||
                                strcmp(tw_bus_subject_of(&record->address).text, filter) != 0))
            found = NOTHING;
        if (found == NOTHING)
            found = fetch(bus, stream, json_incref(query), record, error);
        if (found <= NOTHING)
            return found;
        if (record->sequence <= *cursor)
            return tw_error_set(error, -EIO,
                                "JetStream went backwards in the stream %s; use nats-server 2.9 or "
                                "later",
                                tw_bus_stream_name(stream));
        *cursor = record->sequence;
    }
    return found;
}

int tw_bus_read_next(struct tw_bus *bus, struct tw_bus_address filter, uint64_t *cursor,
                     struct tw_bus_record *record, struct tw_error *error) {
    return read_after(bus, tw_bus_stream_of(filter.topic), tw_bus_subject_of(&filter).text, cursor,
                      record, error);
}

int tw_bus_read_stream(struct tw_bus *bus, enum tw_bus_stream stream, uint64_t *cursor,
                       struct tw_bus_record *record, struct tw_error *error) {
    return read_after(bus, stream, ">", cursor, record, error);
}

int tw_bus_read_last(struct tw_bus *bus, struct tw_bus_address address,
                     struct tw_bus_record *record, struct tw_error *error) {
    const enum tw_bus_stream stream = tw_bus_stream_of(address.topic);
    const struct tw_bus_subject subject = tw_bus_subject_of(&address);
    int found = fetch(bus, stream, json_pack("{ss}", "last_by_subj", subject.text), record, error);
    if (found != JUNK)
        return found;
    /* Junk must not hide the record before it, and streams can be searched only forwards. */
    uint64_t cursor = 0, last = 0;
    while ((found = read_after(bus, stream, subject.text, &cursor, record, error)) == RECORD)
        last = record->sequence;
    if (found < 0 || last == 0)
        return found;
    cursor = last - 1;
    return read_after(bus, stream, subject.text, &cursor, record, error);
}

int tw_bus_decode(const struct tw_bus_record *record, struct tw_message message,
                  struct tw_error *error) {
    if (record->version > TW_BUS_VERSION)
        return tw_error_set(error, -EPROTONOSUPPORT,
                            "the record on %s has format version %u, and this tracewire reads "
                            "version %d; upgrade it",
                            tw_bus_subject_of(&record->address).text, record->version,
                            TW_BUS_VERSION);
    if (record->version == 0 || !tw_message_decode(message, record->body))
        return tw_error_set(error, -EBADMSG, "the record on %s is damaged",
                            tw_bus_subject_of(&record->address).text);
    return 0;
}
