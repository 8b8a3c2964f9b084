#include "consumer/fleet/bus/jetstream/api.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/base/random.h"
#include "common/text/text.h"

enum {
    /* A server that is shutting down also has nobody listening, for a moment. */
    N_TRIES_FOR_JETSTREAM = 5
};

uint64_t tw_bus_json_count(const json_t *object, const char *key) {
    const json_int_t value = json_integer_value(json_object_get(object, key));
    return value > 0 ? (uint64_t)value : 0;
}

const char *tw_bus_json_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

uint64_t tw_bus_parse_time(const char *text) {
    struct tm utc = {0};
    const char *at = strptime(text, "%Y-%m-%d", &utc);
    if (!at || !*at || !(at = strptime(at + 1, "%H:%M:%S", &utc)))
        return 0;
    uint64_t ns = (uint64_t)timegm(&utc) * TW_NS_PER_S;
    if (*at == '.')
        for (uint64_t unit_ns = TW_NS_PER_S / 10; isdigit((unsigned char)*++at); unit_ns /= 10)
            ns += (uint64_t)(*at - '0') * unit_ns;
    return ns;
}

static int no_jetstream(struct tw_error *error) {
    return tw_error_set(error, -ENOTSUP,
                        "the NATS server has no JetStream for this user; start it with -js, or "
                        "enable JetStream for the account");
}

/* -EAGAIN if it will pass. */
static int explain(const json_t *refusal, const char *stream, struct tw_error *error) {
    const struct tw_printable why =
        tw_printable(tw_span_of_text(tw_bus_json_text(refusal, "description")));
    switch (tw_bus_json_count(refusal, "err_code")) {
    case JSClusterNotAvailErr:
    case JSClusterNotLeaderErr:
    case JSClusterIncompleteErr:
    case JSClusterNotActiveErr:
    case 10118: /* the stream is offline */
        return -EAGAIN;
    case JSNoMessageFoundErr:
        return tw_error_set(error, -ENOMSG, "a record is gone from the stream %s; try again",
                            stream);
    case JSStreamNameExistErr:
        return tw_error_set(error, -EEXIST, "the stream %s exists already", stream);
    case JSStreamNotFoundErr:
        return tw_error_set(
            error, -ENOENT,
            "the stream %s does not exist; run `tracewire fleet init` as an operator", stream);
    case JSNotEnabledErr:
    case JSNotEnabledForAccountErr:
        return no_jetstream(error);
    case JSStreamReplicasNotSupportedErr:
        return tw_error_set(error, -EDOM,
                            "the NATS server is not in a cluster; ask for one replica");
    case JSClusterNoPeersErr:
        return tw_error_set(error, -ERANGE,
                            "cannot place the stream %s (%s); start more servers, or ask for fewer "
                            "replicas or bytes",
                            stream, why.text);
    case JSStreamMessageExceedsMaximumErr:
        return tw_error_set(error, -EBUSY,
                            "the stream %s is being pruned, or limits the size of records; try "
                            "again, and if this lasts run `tracewire fleet prune`",
                            stream);
    case JSStreamStoreFailedErr:
        if (!strstr(why.text, "maximum") && !strstr(why.text, "space"))
            return -EAGAIN;
        __attribute__((fallthrough));
    case JSAccountResourcesExceededErr:
    case JSInsufficientResourcesErr:
    case JSStorageResourcesExceededErr:
        return tw_error_set(error, -ENOSPC,
                            "the stream %s is full (%s); change --max-bytes or --max-age with "
                            "`tracewire fleet init`, or give the servers more storage",
                            stream, why.text);
    default:
        return tw_error_set(
            error, -EIO, "JetStream refused a request for the stream %s: %s; see the server's log",
            stream, why.text);
    }
}

/* -ESRCH if nobody listens. */
static int try_once(struct tw_bus *bus, struct tw_bus_request *request, json_t **answer,
                    struct tw_error *error) {
    TW_AUTO_REPLY natsMsg *reply = NULL;
    const int rc = tw_bus_exchange(bus, request, &reply, error);
    if (rc < 0)
        return rc;
    if (natsMsg_IsNoResponders(reply))
        return -ESRCH;
    TW_AUTO_JSON json_t *parsed =
        json_loadb(natsMsg_GetData(reply), (size_t)natsMsg_GetDataLength(reply), 0, NULL);
    if (!json_is_object(parsed))
        return tw_error_set(error, -EIO,
                            "something other than JetStream answers on %s; give the fleet a NATS "
                            "account of its own",
                            request->subject);
    const json_t *refusal = json_object_get(parsed, "error");
    if (refusal)
        return explain(refusal, tw_bus_stream_name(request->stream), error);
    if (answer)
        *answer = json_incref(parsed);
    return 0;
}

int tw_bus_ask(struct tw_bus *bus, const char *verb, enum tw_bus_stream stream, json_t *body,
               json_t **answer, struct tw_error *error) {
    TW_AUTO_FREE char *text = body ? json_dumps(body, JSON_COMPACT) : strdup("");
    json_decref(body);
    if (!text)
        return tw_error_no_memory(error);
    char subject[64];
    snprintf(subject, sizeof subject, "$JS.API.STREAM.%s.%s", verb, tw_bus_stream_name(stream));
    struct tw_bus_request request = {
        .subject = subject, .payload = tw_span_of_text(text), .stream = stream};
    for (unsigned n_unheard = 0;;) {
        int rc = try_once(bus, &request, answer, error);
        if (rc == -ESRCH && ++n_unheard == N_TRIES_FOR_JETSTREAM)
            return no_jetstream(error);
        if ((rc != -ESRCH && rc != -EAGAIN) || (rc = tw_bus_pause(bus, &request, error)) < 0)
            return rc;
    }
}

int tw_bus_store(struct tw_bus *bus, const struct tw_bus_address *address, struct tw_span payload,
                 uint64_t *sequence, struct tw_error *error) {
    const struct tw_bus_subject subject = tw_bus_subject_of(address);
    if (strpbrk(subject.text, "*?"))
        return tw_error_set(error, -EINVAL, "cannot publish to %s: a name is missing or invalid",
                            subject.text);
    char id[33];
    snprintf(id, sizeof id, "%016" PRIx64 "%016" PRIx64, tw_random_fresh(), tw_random_fresh());
    struct tw_bus_request request = {.subject = subject.text,
                                     .payload = payload,
                                     .stream = tw_bus_stream_of(address->topic),
                                     .message_id = id};
    for (;;) {
        TW_AUTO_JSON json_t *answer = NULL;
        int rc = try_once(bus, &request, &answer, error);
        if (rc == 0 && sequence)
            *sequence = tw_bus_json_count(answer, "seq");
        /* Either the stream is between leaders, which this waits out, or there is none. */
        if (rc == -ESRCH && (rc = tw_bus_ask(bus, "INFO", request.stream, NULL, NULL, error)) == 0)
            rc = -EAGAIN;
        if (rc != -EAGAIN || (rc = tw_bus_pause(bus, &request, error)) < 0)
            return rc;
    }
}
