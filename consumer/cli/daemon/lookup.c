#include "consumer/cli/daemon/lookup.h"

#include "common/text/text.h"
#include "consumer/cli/support/message.h"

int tw_lookup_connect(struct tw_consumer **consumer, struct tw_error *error) {
    if (tw_service_open(consumer, (struct tw_consumer_options){0}, error) < 0)
        return error->code;
    const struct tw_consumer_list_options probe = {.size = sizeof probe, .limit = 1};
    const int rc = tw_consumer_list_sessions(*consumer, &probe, NULL, NULL);
    if (rc < 0 && (tw_service_is_remote() || rc == -EDQUOT))
        return tw_error_set(error, rc, "%s", tw_consumer_last_result(*consumer)->message);
    if (rc != -ECONNREFUSED && rc != -ENOTSUP)
        return 0;
    tw_consumer_drop(consumer);
    const struct tw_consumer_options offline = {.backend = TW_CONSUMER_PRIVATE,
                                                .flags = TW_CONSUMER_CATALOG};
    return tw_service_open(consumer, offline, error);
}

bool tw_lookup_next(struct tw_wire_reader *reader, tracewire_CatalogSession *session) {
    return TW_NEXT_ENTRY(reader, tracewire_ListSessionsResponse_sessions_tag,
                         tracewire_CatalogSession, session);
}

void tw_lookup_warn_if_behind(struct tw_span list, const char *effect) {
    TW_AUTO_BYTES struct tw_bytes cause = {0};
    tw_text_append_printable(
        &cause, tw_wire_find(list, tracewire_ListSessionsResponse_write_error_tag).bytes);
    if (cause.size > 0)
        tw_warn("%s: %.*s", effect, TW_SPAN_FORMAT(tw_bytes_span(&cause)));
}

tracewire_CatalogSession tw_lookup_described(struct tw_span description) {
    tracewire_CatalogSession session = {0};
    tw_message_decode(
        TW_MESSAGE(tracewire_CatalogSession, &session),
        tw_wire_find(description, tracewire_DescribeSessionResponse_session_tag).bytes);
    return session;
}

static int find_newest(struct tw_consumer *consumer, struct tw_consumer_list_options filter,
                       tracewire_CatalogSession *session) {
    filter.size = sizeof filter;
    filter.limit = 1;
    const int rc = tw_consumer_list_sessions(consumer, &filter, NULL, NULL);
    if (rc < 0)
        return rc;
    struct tw_wire_reader reader = tw_wire_reader_of(tw_service_answer(consumer));
    return tw_lookup_next(&reader, session) ? 0 : -ENOENT;
}

int tw_lookup_name(struct tw_consumer *consumer, const char *name,
                   tracewire_CatalogSession *session) {
    TW_AUTO_BYTES struct tw_bytes glob = {0};
    for (const char *at = name; *at; at++)
        tw_bytes_printf(&glob, strchr("*?[", *at) ? "[%c]" : "%c", *at);
    if (glob.size == 0 || glob.failed)
        return -ENOENT;
    return find_newest(consumer, (struct tw_consumer_list_options){.name = (const char *)glob.data},
                       session);
}

int tw_lookup_key(struct tw_consumer *consumer, uint64_t key, tracewire_CatalogSession *session) {
    if (key == 0) /* which would filter nothing */
        return -ENOENT;
    return find_newest(consumer, (struct tw_consumer_list_options){.key = key}, session);
}

int64_t tw_lookup_id(struct tw_consumer *consumer, const char *text) {
    tracewire_CatalogSession session = {0};
    const size_t prefix_length = strlen(TW_KEY_PREFIX);
    int rc = 0;
    if (tw_is_whole_number(text))
        session.id = strtoll(text, NULL, 10);
    else if (strncmp(text, TW_KEY_PREFIX, prefix_length) == 0 &&
             tw_is_whole_number(text + prefix_length))
        rc = tw_lookup_key(consumer, strtoull(text + prefix_length, NULL, 10), &session);
    else
        rc = tw_lookup_name(consumer, text, &session);
    if (rc < 0 && rc != -ENOENT)
        tw_service_fail(consumer);
    else if (session.id == 0)
        tw_fail("the catalog has no session '%s'; 'tracewire sessions' lists the ids and names",
                tw_shown(text).text);
    return session.id;
}
