/* A comparison for people: a table for each verdict, with the worst news first. */
#include "consumer/report/print/tables.h"

#include <inttypes.h>

#include "common/text/units.h"
#include "consumer/report/compare/compare.h"
#include "consumer/report/totals/weight.h"

#define RED "\033[31m"
#define GREEN "\033[32m"
#define PLAIN "\033[0m"

struct table {
    const struct tw_comparison_style *style;
    const struct tw_profile_changes *pair; /* NULL for slices */
    FILE *out;
};

static const char *const letters[TW_N_SIDES] = {"A", "B"};

static struct tw_quantity format_amount(const struct table *table, double value) {
    return tw_format_weight((uint64_t)TW_MIN(value + 0.5, 0x1p63),
                            !table->pair || table->pair->sides[TW_BEFORE]->trigger->weighs_time);
}

/* The two columns that every row starts with. */
static void print_cost(const struct table *table, double cost, double before, double after) {
    char amount[32], ratio[32] = "-";
    snprintf(amount, sizeof amount, "%c%s", cost < 0 ? '-' : '+',
             format_amount(table, cost < 0 ? -cost : cost).text);
    if (before > 0 && after >= 10 * before)
        snprintf(ratio, sizeof ratio, "%.0fx", after / before);
    else if (before > 0 && after > 0)
        snprintf(ratio, sizeof ratio, "%+.0f%%", 100 * (after - before) / before);
    const bool has_color = table->style->has_color;
    const char *color = cost > 0 ? RED : GREEN;
    fprintf(table->out, "%s%10s %7s%s", has_color ? color : "", amount, ratio,
            has_color ? PLAIN : "");
}

static void print_slice(const struct table *table, const struct tw_change *change) {
    print_cost(table, change->cost, tw_change_each(change, TW_BEFORE),
               tw_change_each(change, TW_AFTER));
    for (enum tw_side side = TW_BEFORE; side < TW_N_SIDES; side++)
        fprintf(table->out, " %9s",
                change->count[side] ? format_amount(table, tw_change_each(change, side)).text
                                    : "-");
    fprintf(table->out, " %9" PRIu64 " %9" PRIu64 "  %s\n", change->count[TW_BEFORE],
            change->count[TW_AFTER], tw_name_or(change->name, "(no name)").text);
}

static void print_function(const struct table *table, const struct tw_change *change) {
    const double self[] = {(double)change->self[TW_BEFORE], (double)change->self[TW_AFTER]};
    print_cost(table, change->cost, self[TW_BEFORE], self[TW_AFTER]);
    for (enum tw_side side = TW_BEFORE; side < TW_N_SIDES; side++)
        fprintf(table->out, " %9s", format_amount(table, self[side]).text);
    for (enum tw_side side = TW_BEFORE; side < TW_N_SIDES; side++) {
        const uint64_t whole = table->pair->sides[side]->root.total.value;
        fprintf(table->out, " %8.1f%%", whole ? 100 * self[side] / (double)whole : 0);
    }
    fprintf(table->out, "  %s  (%s)\n", tw_printable(change->name).text,
            tw_printable(change->module).text);
}

static void print_heading(const struct table *table, enum tw_verdict verdict) {
    static const char *const titles[] = {
        "Slower in B",  "Only in B", "As fast, but more often in B",
        "Faster in B",  "Only in A", "As fast, but less often in B",
        "Much the same"};
    fprintf(table->out, "\n%s:\n%s\n", titles[verdict],
            table->pair ? "      COST  CHANGE    SELF A    SELF B   SHARE A   SHARE B  FUNCTION"
                        : "      COST  CHANGE    EACH A    EACH B   COUNT A   COUNT B  SLICE");
}

static void print_changes(const struct table *table, const struct tw_changes *changes) {
    const size_t max_rows = table->style->max_rows;
    const char *subject = table->pair ? "function" : "slice name";
    size_t n_rows = 0;
    bool has_slower = false;
    TW_ID_MAP_FOREACH(const struct tw_change, change, &changes->rows) {
        const bool is_listed = change->verdict != TW_VERDICT_SAME || max_rows == SIZE_MAX;
        if (is_listed && n_rows == 0)
            print_heading(table, change->verdict);
        if (n_rows++ < max_rows && is_listed)
            (table->pair ? print_function : print_slice)(table, change);
        has_slower |= change->verdict == TW_VERDICT_SLOWER;

        const struct tw_change *next = change->entry.hh.next;
        if (next && next->verdict == change->verdict)
            continue;
        if (is_listed)
            tw_print_rest(n_rows, max_rows, table->out);
        else
            fprintf(table->out, "\nMuch the same: %zu %s%s; --all shows them.\n", n_rows, subject,
                    tw_plural(n_rows, "s"));
        n_rows = 0;
    }
    if (!has_slower && changes->rows.entries)
        fprintf(table->out, "\nNo %s got slower.\n", table->pair ? "function" : "slice");
}

static void print_profile(const struct table *table) {
    const struct tw_profile *const *sides = table->pair->sides;
    if (!sides[TW_BEFORE] || !sides[TW_AFTER]) {
        const enum tw_side side = sides[TW_BEFORE] ? TW_BEFORE : TW_AFTER;
        fprintf(table->out, "\nOnly %s has samples of %s; record both with the same trigger.\n",
                letters[side], tw_printable(sides[side]->trigger->name->text).text);
        return;
    }
    fputc('\n', table->out);
    for (enum tw_side side = TW_BEFORE; side < TW_N_SIDES; side++) {
        const struct tw_weight total = sides[side]->root.total;
        fprintf(table->out, "%s: %s: %" PRIu64 " sample%s for %s\n", letters[side],
                tw_printable(sides[side]->trigger->name->text).text, total.n_samples,
                tw_plural(total.n_samples, "s"), format_amount(table, (double)total.value).text);
    }
    print_changes(table, &table->pair->functions);
}

static void print_side(const struct tw_report *report, const char *letter, const char *label,
                       FILE *out) {
    fprintf(out, "%s is %s", letter, tw_printable(tw_span_of_text(label)).text);
    if (report->n_events > 0)
        fprintf(out, ": %" PRIu64 " event%s over %s", report->n_events,
                tw_plural(report->n_events, "s"), tw_format_duration(report->duration_ns).text);
    fputs(report->losses.count > 0 ? "; it has losses, which its own report explains\n" : "\n",
          out);
}

void tw_comparison_print(const struct tw_comparison *comparison,
                         const struct tw_comparison_style *style, FILE *out) {
    for (enum tw_side side = TW_BEFORE; side < TW_N_SIDES; side++)
        print_side(comparison->sides[side], letters[side], style->labels[side], out);
    if (!comparison->slices.rows.entries && comparison->n_profiles == 0)
        fputs("\nNeither has a finished slice or a sample to compare.\n", out);
    print_changes(&(struct table){style, NULL, out}, &comparison->slices);
    for (size_t i = 0; i < comparison->n_profiles; i++)
        print_profile(&(struct table){style, &comparison->profiles[i], out});
}
