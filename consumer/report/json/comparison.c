/* A comparison for scripts. Keys may be added, but none is ever renamed or changes its meaning. */
#include "consumer/report/compare/compare.h"
#include "consumer/report/json/values.h"

static json_t *figures_json(const struct tw_change *change, enum tw_side side) {
    const struct tw_json_member members[] = {
        {"count", tw_json_count(change->count[side])},
        {"self", tw_json_count(change->self[side])},
        {"total", tw_json_count(change->total[side])},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *changes_json(const struct tw_changes *changes) {
    json_t *array = json_array();
    TW_ID_MAP_FOREACH(const struct tw_change, change, &changes->rows) {
        const double cost = TW_MIN(change->cost, 0x1p62);
        const struct tw_json_member members[] = {
            {"name", tw_json_text(change->name)},
            {"module", tw_json_text_or_null(change->module)},
            {"verdict", json_string(tw_verdict_key(change->verdict))},
            {"cost", json_integer((json_int_t)TW_MAX(cost, -0x1p62))},
            {"a", figures_json(change, TW_BEFORE)},
            {"b", figures_json(change, TW_AFTER)},
        };
        array = tw_json_appended(array, TW_JSON_OBJECT(members));
    }
    return array;
}

static json_t *compared_profile_json(const struct tw_profile *profile) {
    if (!profile)
        return json_null();
    const struct tw_json_member members[] = {
        {"trigger", tw_json_text(profile->trigger->name->text)},
        {"unit", json_string(tw_trigger_unit(profile->trigger))},
        {"samples", tw_json_count(profile->root.total.n_samples)},
        {"total", tw_json_count(profile->root.total.value)},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *profile_changes_json(const void *item) {
    const struct tw_profile_changes *pair = item;
    const struct tw_json_member members[] = {
        {"a", compared_profile_json(pair->sides[TW_BEFORE])},
        {"b", compared_profile_json(pair->sides[TW_AFTER])},
        {"functions", changes_json(&pair->functions)},
    };
    return TW_JSON_OBJECT(members);
}

static json_t *side_json(const struct tw_report *report) {
    const struct tw_trace_flaws *flaws = &report->trace.flaws;
    const struct tw_json_member members[] = {
        {"events", tw_json_count(report->n_events)},
        {"duration_ns", tw_json_count(report->duration_ns)},
        {"has_losses", json_boolean(report->losses.count > 0)},
        {"truncated", json_boolean(flaws->is_truncated || flaws->is_garbled)},
    };
    return TW_JSON_OBJECT(members);
}

int tw_comparison_print_json(const struct tw_comparison *comparison, FILE *out) {
    const struct tw_json_member members[] = {
        {"format_version", tw_json_count(TW_JSON_FORMAT_VERSION)},
        {"a", side_json(comparison->sides[TW_BEFORE])},
        {"b", side_json(comparison->sides[TW_AFTER])},
        {"slices", changes_json(&comparison->slices)},
        {"profiles",
         TW_JSON_ARRAY(comparison->profiles, comparison->n_profiles, profile_changes_json)},
    };
    return tw_json_write(TW_JSON_OBJECT(members), out);
}
