/* Profiles for people. As in the other tables, names stand last on their lines. */
#include <inttypes.h>

#include "common/text/text.h"
#include "consumer/report/print/tables.h"
#include "consumer/report/report.h"
#include "consumer/report/totals/weight.h"

enum {
    USUAL_PERMILLE = 10, /* of the smallest node that is shown */
    FULL_PERMILLE = 1,
    MAX_UNNAMED_MODULES = 5,
};

static double percent(const struct tw_profile *profile, uint64_t value) {
    return value ? 100.0 * (double)value / (double)profile->root.total.value : 0;
}

static void print_amount(const struct tw_profile *profile, int width, uint64_t value, FILE *out) {
    fprintf(out, "%*s", width, tw_format_weight(value, profile->trigger->weighs_time).text);
}

static void print_share(const struct tw_profile *profile, struct tw_weight weight, FILE *out) {
    print_amount(profile, 10, weight.value, out);
    fprintf(out, " %6.1f%%", percent(profile, weight.value));
}

static void print_heading(const char *subject, FILE *out) {
    fprintf(out, "\n%10s %7s%10s %7s  %s\n", "SELF", "SHARE", "TOTAL", "SHARE", subject);
}

static void print_figures(const struct tw_profile *profile, const struct tw_profile_row *row,
                          FILE *out) {
    print_share(profile, row->self, out);
    print_share(profile, row->total, out);
    fputs("  ", out);
}

static void end_with_function(const struct tw_profile_row *row, bool with_module, FILE *out) {
    fputs(tw_printable(tw_profile_function_name(row)).text, out);
    if (with_module && row->module)
        fprintf(out, "  (%s)", tw_printable(tw_profile_module_name(row->module)).text);
    fputc('\n', out);
}

static void print_totals(const struct tw_profile *profile, FILE *out) {
    const struct tw_weight total = profile->root.total;
    fprintf(out, "%s: %" PRIu64 " sample%s for ", tw_printable(profile->trigger->name->text).text,
            total.n_samples, tw_plural(total.n_samples, "s"));
    print_amount(profile, 0, total.value, out);
    if (!profile->trigger->weighs_time)
        fprintf(out, " count%s", tw_plural(total.value, "s"));
    fprintf(out, " in %zu thread%s", profile->threads.count,
            tw_plural(profile->threads.count, "s"));
    if (profile->n_incomplete > 0)
        fprintf(out, "; %" PRIu64 " with an incomplete stack", profile->n_incomplete);
    for (size_t state = 1; state < TW_N_THREAD_STATES; state++)
        if (profile->by_state[state] > 0)
            fprintf(out, "; %.1f%% %s", percent(profile, profile->by_state[state]),
                    tw_thread_state_name(state));
    fputc('\n', out);
}

static void print_functions(const struct tw_profile *profile, size_t max_rows, FILE *out) {
    print_heading("FUNCTION", out);
    for (size_t i = 0; i < TW_MIN(profile->functions.count, max_rows); i++) {
        print_figures(profile, profile->functions.ranked[i], out);
        end_with_function(profile->functions.ranked[i], true, out);
    }
}

static void print_modules(const struct tw_profile *profile, size_t max_rows, FILE *out) {
    print_heading("MODULE", out);
    for (size_t i = 0; i < TW_MIN(profile->modules.count, max_rows); i++) {
        const struct tw_profile_row *row = profile->modules.ranked[i];
        print_figures(profile, row, out);
        fprintf(out, "%s\n", tw_printable(row->module->path->text).text);
    }
    tw_print_rest(profile->modules.count, max_rows, out);
}

static void print_threads(const struct tw_trace_model *model, const struct tw_profile *profile,
                          size_t max_rows, FILE *out) {
    fprintf(out, "\n%10s %7s %9s %9s  %s\n", "TOTAL", "SHARE", "PID", "TID", "THREAD");
    for (size_t i = 0; i < TW_MIN(profile->threads.count, max_rows); i++) {
        const struct tw_profile_row *row = profile->threads.ranked[i];
        print_share(profile, row->self, out);
        fprintf(out, " %9" PRId32 " %9" PRId32 "  %s", row->thread->process->pid, row->thread->tid,
                tw_name_or(tw_profile_thread_name(row->thread), "(no name)").text);
        tw_end_row(model, row->thread->process->machine, out);
    }
    tw_print_rest(profile->threads.count, max_rows, out);
}

/* A module is named where the stack enters it. */
static void print_nodes(const struct tw_profile *profile, const struct tw_profile_row *node,
                        int depth, unsigned min_permille, FILE *out) {
    for (; depth < TW_MAX_TREE_DEPTH && tw_profile_shows(profile, node, min_permille);
         node = node->sibling) {
        print_figures(profile, node, out);
        fprintf(out, "%*s", depth, "");
        end_with_function(node, node->module != node->parent->module, out);
        print_nodes(profile, node->children, depth + 1, min_permille, out);
    }
}

/* A stripped library still names what it exports, so it counts only if the rest matters. */
static bool lacks_symbols(const struct tw_profile *profile, const struct tw_profile_row *row) {
    return (!row->has_symbols || percent(profile, row->unnamed) * 10 >= USUAL_PERMILLE) &&
           !tw_span_is(row->module->path->text, TW_UNKNOWN_MODULE);
}

static void print_unnamed_modules(const struct tw_profile *profile, size_t max_rows, FILE *out) {
    size_t n_found = 0;
    for (size_t i = 0; i < profile->modules.count; i++) {
        const struct tw_profile_row *row = profile->modules.ranked[i];
        const struct tw_trace_module *module = row->module;
        if (!lacks_symbols(profile, row) || n_found++ >= max_rows)
            continue;
        fprintf(out, "%s  %s (%s%s)", n_found == 1 ? "\nModules without symbols:\n" : "",
                tw_printable(module->path->text).text,
                module->build_id->text.size ? "build id " : "no build id",
                tw_profile_build_id(module).text);
        if (row->has_symbols)
            fprintf(out, ": only some of its functions have names; %.1f%% is in the others",
                    percent(profile, row->unnamed));
        else if (module->problem)
            fprintf(out, ": %s", tw_printable(module->problem->text).text);
        fputc('\n', out);
    }
    if (n_found > max_rows)
        fprintf(out, "  and %zu more\n", n_found - max_rows);
    if (n_found > 0)
        fputs("    Install their debug files, or use unstripped builds, and record again.\n", out);
}

void tw_report_print_profiles(const struct tw_report *report, size_t max_rows, FILE *out) {
    TW_REPORT_FOREACH_PROFILE(profile, report) {
        fputc('\n', out);
        print_totals(profile, out);
        if (profile->root.total.n_samples == 0)
            continue;
        print_functions(profile, max_rows, out);
        tw_print_rest(profile->functions.count, max_rows, out);
        print_modules(profile, max_rows, out);
        if (profile->threads.count > 1)
            print_threads(&report->trace.model, profile, max_rows, out);
        print_heading("CALL TREE", out);
        print_nodes(profile, profile->root.children, 0,
                    max_rows == SIZE_MAX ? FULL_PERMILLE : USUAL_PERMILLE, out);
        print_unnamed_modules(profile, max_rows, out);
    }
}

void tw_report_print_hottest(const struct tw_report *report, size_t limit, FILE *out) {
    if (report->n_samples == 0) {
        fputs("The trace holds no samples.\n", out);
        return;
    }
    const char *separator = "";
    TW_REPORT_FOREACH_PROFILE(profile, report) {
        fputs(separator, out);
        separator = "\n";
        print_totals(profile, out);
        if (profile->root.total.n_samples > 0)
            print_functions(profile, limit, out);
        print_unnamed_modules(profile, MAX_UNNAMED_MODULES, out);
    }
}
