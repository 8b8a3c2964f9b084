#include "consumer/cli/summary/sources.h"

#include <errno.h>

#include "consumer/cli/config/file.h"
#include "consumer/cli/daemon/service.h"
#include "consumer/cli/support/fields.h"
#include "consumer/cli/support/message.h"
#include "proto/perfetto/config/trace_config.pb.h"
#include "proto/perfetto/consumer_port.pb.h"
#include "proto/perfetto/data_source_descriptor.pb.h"
#include "proto/perfetto/service_state.pb.h"

static const char *const probe_names[] = {"linux.ftrace",    "linux.process_stats",
                                          "linux.sys_stats", "linux.system_info",
                                          "linux.perf",      TW_SAMPLER_SOURCE};

/* Perfetto's, which none of our programs has. They may be absent, but they are not misspelt. */
static const char *const foreign_names[] = {"android.heapprofd",
                                            "android.java_hprof",
                                            "android.log",
                                            "android.packages_list",
                                            "android.polled_state",
                                            "android.power",
                                            "android.statsd",
                                            "android.surfaceflinger.frametimeline",
                                            "android.system_property",
                                            "gpu.counters",
                                            "gpu.log",
                                            "gpu.renderstages",
                                            "linux.inode_file_map",
                                            "linux.sysfs_power",
                                            "linux.systemd_journald",
                                            "android.gpu.memory",
                                            "perfetto.metatrace",
                                            "vulkan.memory_tracker"};

static bool is_among(struct tw_span name, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (tw_span_is(name, names[i]))
            return true;
    return false;
}

static bool is_of_probes(struct tw_span name) {
    return is_among(name, probe_names, TW_COUNT(probe_names));
}

static bool is_foreign(struct tw_span name) {
    return is_among(name, foreign_names, TW_COUNT(foreign_names));
}

static bool is_sampler(struct tw_span name) {
    return tw_span_is(name, TW_SAMPLER_SOURCE) || tw_span_is(name, "linux.perf");
}

static struct tw_source *find(const struct tw_sources *sources, struct tw_span name) {
    for (size_t i = 0; i < sources->count; i++)
        if (tw_span_equal(sources->items[i].name, name))
            return &sources->items[i];
    return NULL;
}

int tw_sources_init(struct tw_sources *sources, struct tw_span config) {
    struct tw_bytes items = {0};
    TW_FOR_EACH_FIELD(entry, config, perfetto_TraceConfig_data_sources_tag) {
        const struct tw_span settings =
            tw_wire_find(entry, perfetto_TraceConfig_DataSource_config_tag).bytes;
        const struct tw_source source = {
            .name = tw_wire_find(settings, perfetto_DataSourceConfig_name_tag).bytes,
        };
        if (!find(sources, source.name))
            tw_bytes_append(&items, &source, sizeof source);
        *sources = (struct tw_sources){(void *)items.data, items.size / sizeof source};
    }
    return items.failed ? -ENOMEM : 0;
}

int tw_sources_init_from_summary(struct tw_sources *sources,
                                 const tracewire_SessionSummary *summary) {
    struct tw_bytes items = {0};
    for (size_t i = 0; i < summary->data_sources_count; i++) {
        const struct tw_source source = {
            .name = summary->data_sources[i].name,
            .has_run = summary->data_sources[i].instances_started > 0,
        };
        tw_bytes_append(&items, &source, sizeof source);
    }
    *sources = (struct tw_sources){(void *)items.data, items.size / sizeof *sources->items};
    /* A summary does not say what was asked for, but these are what kernel events and samples bring
     * along. */
    if (find(sources, tw_span_of_text("linux.ftrace")) ||
        find(sources, tw_span_of_text(TW_SAMPLER_SOURCE)))
        for (struct tw_source *each = sources->items; each < sources->items + sources->count;
             each++)
            each->is_extra = tw_span_is(each->name, "track_event")
                                 ? !each->has_run
                                 : is_of_probes(each->name) &&
                                       !tw_span_is(each->name, "linux.ftrace") &&
                                       !is_sampler(each->name);
    return items.failed ? -ENOMEM : 0;
}

void tw_sources_deinit(struct tw_sources *sources) {
    free(sources->items);
}

void tw_sources_mark_extras(struct tw_sources *sources, const char *const *names) {
    for (; *names; names++) {
        struct tw_source *source = find(sources, tw_span_of_text(*names));
        if (source)
            source->is_extra = true;
    }
}

void tw_sources_note_summary(struct tw_sources *sources, const tracewire_SessionSummary *summary) {
    for (size_t i = 0; i < summary->data_sources_count; i++) {
        struct tw_source *source = find(sources, summary->data_sources[i].name);
        if (!source)
            continue;
        const bool has_run = summary->data_sources[i].instances_started > 0;
        source->was_refused = !has_run && (source->has_run || source->was_refused);
        source->has_run = has_run;
    }
}

static void note_run(struct tw_sources *sources, struct tw_span name) {
    struct tw_source *source = find(sources, name);
    if (source)
        source->has_run = true;
}

void tw_sources_note_events(struct tw_sources *sources, struct tw_span events) {
    struct tw_wire_reader reader = tw_wire_reader_of(events);
    for (perfetto_InstanceStateChange change;
         TW_NEXT_ENTRY(&reader, perfetto_ObservableEvents_instance_state_changes_tag,
                       perfetto_InstanceStateChange, &change);)
        if (change.state == perfetto_InstanceState_INSTANCE_STARTED)
            note_run(sources, change.data_source_name);
}

static void offer(struct tw_source *source, struct tw_span name) {
    tw_nearest_offer(&source->nearest, source->name, name, name);
}

void tw_sources_note_state(struct tw_sources *sources, struct tw_span state) {
    struct tw_wire_reader reader = tw_wire_reader_of(state);
    for (perfetto_DataSourceState entry; TW_NEXT_ENTRY(
             &reader, perfetto_ServiceState_data_sources_tag, perfetto_DataSourceState, &entry);) {
        const struct tw_span name =
            tw_wire_find(entry.ds_descriptor, perfetto_DataSourceDescriptor_name_tag).bytes;
        for (struct tw_source *source = sources->items; source < sources->items + sources->count;
             source++) {
            source->was_registered |= tw_span_equal(source->name, name);
            if (!source->has_run)
                offer(source, name);
        }
    }
}

size_t tw_sources_count_asked(const struct tw_sources *sources) {
    size_t n_asked = 0;
    for (size_t i = 0; i < sources->count; i++)
        n_asked += !sources->items[i].is_extra;
    return n_asked;
}

size_t tw_sources_count_run(const struct tw_sources *sources) {
    size_t n_run = 0;
    for (size_t i = 0; i < sources->count; i++)
        n_run += sources->items[i].has_run && !sources->items[i].is_extra;
    return n_run;
}

bool tw_sources_has_run(const struct tw_sources *sources, const char *name) {
    const struct tw_source *source = find(sources, tw_span_of_text(name));
    return source && source->has_run;
}

bool tw_sources_need_probes(const struct tw_sources *sources) {
    for (size_t i = 0; i < sources->count; i++)
        if (is_of_probes(sources->items[i].name))
            return true;
    return false;
}

bool tw_sources_lack_probes(const struct tw_sources *sources) {
    for (size_t i = 0; i < sources->count; i++)
        if (is_of_probes(sources->items[i].name) && !sources->items[i].was_registered)
            return true;
    return false;
}

static const char *remedy_for_absence(struct tw_span name, bool is_private) {
    if (is_sampler(name) && is_private)
        return "it takes a tracewire-probes beside tracewire that was built with "
               "TRACEWIRE_PROFILER";
    if (tw_span_is(name, TW_AGENT_SOURCE))
        return is_private ? "the agent must be preloaded, as 'tracewire profile --in-process' does"
                          : "load the agent into a process with 'tracewire attach PID'";
    if (is_foreign(name))
        return is_private ? "it is one of Perfetto's, so record from a daemon that has its producer"
                          : "it is one of Perfetto's, so start the program of theirs that has it";
    if (is_of_probes(name))
        return is_private               ? "it takes tracewire-probes, installed beside tracewire"
               : tw_service_is_remote() ? TW_RUN_PROBES_THERE
                                        : TW_RUN_PROBES;
    if (tw_span_is(name, "track_event"))
        return is_private ? "the command must be instrumented with the SDK and call tw_init()"
                          : "start a program that is instrumented with the SDK; one that was "
                            "running before the daemon takes up to 30 s to find it";
    return is_private ? "a recording of a command hears only from that command's processes"
                      : "start the producer that has it; 'tracewire status' lists those connected";
}

static void explain(const struct tw_source *registered, bool is_private) {
    const struct tw_printable name = tw_printable(registered->name);
    struct tw_source any = *registered;
    const bool is_usual = is_of_probes(any.name) || is_foreign(any.name) ||
                          tw_span_is(any.name, "track_event") ||
                          tw_span_is(any.name, TW_AGENT_SOURCE);
    /* These are worth suggesting even if their producers came and went unseen. */
    offer(&any, tw_span_of_text("track_event"));
    offer(&any, tw_span_of_text(TW_AGENT_SOURCE));
    for (size_t i = 0; i < TW_COUNT(probe_names); i++)
        offer(&any, tw_span_of_text(probe_names[i]));
    if (registered->was_refused)
        tw_warn("data source '%s' recorded nothing, for the reason given above", name.text);
    else if (registered->was_registered)
        tw_warn("data source '%s' is registered but never started; check any notice above, the "
                "config's producer filters and triggers, and whether its producer is stuck",
                name.text);
    else if (!is_usual && any.nearest.is_close)
        tw_warn("no producer has the data source '%s'; did you mean '%s'?", name.text,
                any.nearest.name.text);
    else if (!is_usual && registered->nearest.name.text[0])
        tw_warn("no producer has the data source '%s' (the nearest registered name is '%s'); %s",
                name.text, registered->nearest.name.text, remedy_for_absence(any.name, is_private));
    else
        tw_warn("no producer has the data source '%s'; %s", name.text,
                remedy_for_absence(any.name, is_private));
}

void tw_sources_explain_absence(const struct tw_sources *sources, const char *name) {
    const struct tw_source *source = find(sources, tw_span_of_text(name));
    if (source && !source->was_refused)
        explain(source, true);
}

void tw_sources_explain(const struct tw_sources *sources, bool is_private) {
    for (size_t i = 0; i < sources->count; i++)
        if (!sources->items[i].has_run && !sources->items[i].is_extra)
            explain(&sources->items[i], is_private);
}
