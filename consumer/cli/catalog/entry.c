#include "consumer/cli/catalog/entry.h"

#include <inttypes.h>

#include "common/base/bytes.h"
#include "common/text/units.h"
#include "consumer/cli/support/print/json.h"

bool tw_entry_is_waiting(const tracewire_CatalogSession *session) {
    return session->is_resumable && tw_span_is(session->state, "interrupted");
}

bool tw_entry_is_outdated(const tracewire_CatalogSession *session) {
    return tw_span_is(session->state, "interrupted") &&
           (session->traces == 0 || session->is_resumable);
}

struct tw_entry_text tw_entry_length(const tracewire_CatalogSession *session) {
    const uint64_t length_ns = (uint64_t)session->ended_ns - (uint64_t)session->started_ns;
    struct tw_entry_text out = {""};
    if (session->has_started_ns && session->ended_ns > session->started_ns)
        snprintf(out.text, sizeof out.text, "%s", tw_format_duration(length_ns).text);
    return out;
}

struct tw_entry_text tw_entry_losses(const tracewire_CatalogSession *session) {
    struct tw_entry_text out = {""};
    struct tw_bytes text = tw_bytes_fixed(out.text, sizeof out.text);
    if (session->dropped_events)
        tw_bytes_printf(&text, "%" PRIu64 " events", session->dropped_events);
    if (session->lost_chunks)
        tw_bytes_printf(&text, "%s%" PRIu64 " chunks", text.size ? ", " : "", session->lost_chunks);
    if (session->has_uncounted_loss)
        tw_bytes_printf(&text, "%suncounted events", text.size ? ", " : "");
    if (session->removed_traces)
        tw_bytes_printf(&text, "%s%" PRIu64 " traces removed", text.size ? ", " : "",
                        session->removed_traces);
    if (text.size == 0 && tw_entry_is_outdated(session))
        tw_bytes_printf(&text, "unknown");
    return out;
}

json_t *tw_entry_time_json(bool is_reached, int64_t ns) {
    return is_reached ? json_integer(ns) : json_null();
}

json_t *tw_entry_json(const tracewire_CatalogSession *session) {
    const bool is_remote = session->owner_name.size > 0;
    const struct tw_json_member members[] = {
        {"id", json_integer(session->id)},
        {"name", tw_json_text(session->name)},
        {"state", tw_json_text(session->state)},
        {"waits_for_daemon", json_boolean(tw_entry_is_waiting(session))},
        {"owner_uid", is_remote ? json_null() : json_integer(session->owner_uid)},
        {"owner_name", tw_json_text_or_null(session->owner_name)},
        {"uuid", tw_json_text(session->uuid)},
        {"service", tw_json_text(session->service)},
        {"created_ns", tw_entry_time_json(session->has_created_ns, session->created_ns)},
        {"started_ns", tw_entry_time_json(session->has_started_ns, session->started_ns)},
        {"ended_ns", tw_entry_time_json(session->has_ended_ns, session->ended_ns)},
        {"producers", tw_json_count(session->producers)},
        {"bytes_written", tw_json_count(session->bytes_written)},
        {"lost_events", tw_json_count(session->dropped_events)},
        {"lost_chunks", tw_json_count(session->lost_chunks)},
        {"has_uncounted_loss", json_boolean(session->has_uncounted_loss)},
        {"removed_traces", tw_json_count(session->removed_traces)},
        {"traces", tw_json_count(session->traces)},
        {"trace_bytes", tw_json_count(session->trace_bytes)},
        {"error", tw_json_text_or_null(session->error)},
    };
    return TW_JSON_OBJECT(members);
}
