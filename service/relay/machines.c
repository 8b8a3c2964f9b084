#include "service/relay/machines.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/text/text.h"
#include "service/sessions/sessions.h"

/* As Perfetto's service derives it, so that both give a machine the same id: 64-bit FNV-1a, cut. */
static uint32_t id_from(struct tw_span hint) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < hint.size; i++)
        hash = (hash ^ hint.data[i]) * UINT64_C(0x100000001b3);
    return TW_MAX((uint32_t)hash, 1U);
}

struct tw_remote_machine *tw_remote_machine_acquire(struct tw_broker *broker, struct tw_span hint,
                                                    struct tw_span name) {
    const uint32_t id = id_from(hint);
    struct tw_remote_machine *machine;
    HASH_FIND(hh, broker->machines, &id, sizeof id, machine);
    if (!machine) {
        if (!(machine = calloc(1, sizeof *machine)))
            return NULL;
        machine->facts.id = id;
        snprintf(machine->facts.name, sizeof machine->facts.name, "%.*s", TW_SPAN_FORMAT(name));
        HASH_ADD(hh, broker->machines, facts.id, sizeof id, machine);
        if (!machine->hh.tbl) {
            free(machine);
            return NULL;
        }
    }
    machine->n_connections++;
    return machine;
}

void tw_remote_machine_release(struct tw_broker *broker, struct tw_remote_machine *machine) {
    if (!machine || --machine->n_connections > 0)
        return;
    HASH_DELETE(hh, broker->machines, machine);
    free(machine);
}

bool tw_remote_machine_is_wanted(const struct tw_remote_machine *machine,
                                 const struct tw_plan *plan, const struct tw_wanted *wanted) {
    const perfetto_TraceConfig_DataSource *entry = wanted->entry;
    for (size_t i = 0; i < entry->machine_name_filter_count; i++)
        if (strcmp(entry->machine_name_filter[i], machine->facts.name) == 0)
            return strcmp(machine->facts.name, "host") != 0; /* that is us, whoever claims it */
    return entry->machine_name_filter_count == 0 && plan->config.trace_all_machines;
}

struct warning {
    char text[sizeof(struct tw_printable) + 256];
};

static struct warning warning_about(const struct tw_machine_facts *facts, const char *problem) {
    struct warning warning;
    snprintf(warning.text, sizeof warning.text, "machine '%s' (id %" PRIu32 ") %s",
             tw_printable(tw_span_of_text(facts->name)).text, facts->id, problem);
    return warning;
}

static struct warning unsynchronised(const struct tw_machine_facts *facts) {
    return warning_about(facts, "has no clock sync, so its events will not line up with the "
                                "others; connect its producers through traced_relay");
}

bool tw_remote_machine_enrol(const struct tw_remote_machine *machine, struct tw_session *session) {
    const struct tw_machine_facts *facts = &machine->facts;
    if (tw_roster_find(&session->journal.roster, facts->id))
        return true;
    if (!tw_roster_add(&session->journal.roster, facts)) {
        tw_tally_add_notice(&session->tally, NULL,
                            tw_span_of_text("some machines were left out, as a session has room "
                                            "for 256; choose among them with machine_name_filter"));
        return false;
    }
    if (!tw_round_is_usable(&facts->round))
        tw_session_warn(session, "%s", unsynchronised(facts).text);
    return true;
}

/* A relay's producers often get here before its first round is done, which does no harm unless
 * the trace has been read in between. */
static void withdraw_warning(struct tw_session *session, const struct tw_roster_entry *entry) {
    tw_tally_remove_notice(&session->tally, unsynchronised(&entry->facts).text);
    if (entry->may_have_events)
        tw_session_warn(session, "%s",
                        warning_about(&entry->facts,
                                      "had no clock sync at first, so its earliest events may not "
                                      "line up with the others; start traced_relay earlier")
                            .text);
}

static void update(struct tw_session *session, struct tw_roster_entry *entry,
                   const struct tw_machine_facts *facts) {
    if (tw_round_is_usable(&facts->round)) {
        if (!tw_round_is_usable(&entry->facts.round))
            withdraw_warning(session, entry);
        entry->facts.round = facts->round;
    }
    if (entry->facts.system_info_size == 0 && facts->system_info_size > 0) {
        memcpy(entry->facts.system_info, facts->system_info, facts->system_info_size);
        entry->facts.system_info_size = facts->system_info_size;
        entry->has_system_info = false;
    }
    tw_session_note_change(session);
}

void tw_remote_machine_publish(struct tw_broker *broker, const struct tw_remote_machine *machine) {
    for (struct tw_session *session = broker->sessions; session; session = session->next) {
        struct tw_roster_entry *entry = tw_roster_find(&session->journal.roster, machine->facts.id);
        if (entry && !session->is_clone && !tw_session_has_stopped(session))
            update(session, entry, &machine->facts);
    }
}
