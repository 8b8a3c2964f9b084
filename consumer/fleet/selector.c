#include "consumer/fleet/selector.h"

#include <ctype.h>

#include "common/base/checksum.h"
#include "common/base/random.h"
#include "common/text/text.h"

enum {
    MAX_LABEL_BYTES = 200
};

static struct tw_span trimmed(const char *begin, const char *end) {
    while (begin < end && isspace((unsigned char)*begin))
        begin++;
    while (begin < end && isspace((unsigned char)end[-1]))
        end--;
    return tw_span_of(begin, (size_t)(end - begin));
}

static bool is_key(struct tw_span key) {
    for (size_t i = 0; i < key.size; i++)
        if (!isalnum(key.data[i]) && !strchr("-_./", key.data[i]))
            return false;
    return key.size > 0;
}

int tw_label_parse(const char *text, tracewire_FleetLabel *label, struct tw_error *error) {
    const struct tw_printable shown = tw_printable(tw_span_of_text(text));
    const char *equals = strchr(text, '='), *end = text + strlen(text);
    if (!equals || !is_key(trimmed(text, equals)))
        return tw_error_set(error, -EINVAL,
                            "'%s' is not a label; write KEY=VALUE, with a key of letters, digits "
                            "and - _ . /",
                            shown.text);
    if (strchr(equals + 1, '='))
        return tw_error_set(error, -EINVAL,
                            "'%s' has more than one '='; give each label a flag of its own",
                            shown.text);
    if (end - text > MAX_LABEL_BYTES)
        return tw_error_set(error, -EINVAL, "the label '%s' is too long; keep it within %d bytes",
                            shown.text, MAX_LABEL_BYTES);
    *label =
        (tracewire_FleetLabel){.key = trimmed(text, equals), .value = trimmed(equals + 1, end)};
    return 0;
}

static bool has_label(const tracewire_FleetLabel *labels, size_t n_labels,
                      const tracewire_FleetLabel *wanted) {
    for (size_t i = 0; i < n_labels; i++)
        if (tw_span_equal(labels[i].key, wanted->key) &&
            tw_span_equal(labels[i].value, wanted->value))
            return true;
    return false;
}

static bool matches_key(const tracewire_FleetSelector *selector, struct tw_span key,
                        const tracewire_FleetLabel *labels, size_t n_labels) {
    for (size_t i = 0; i < selector->labels_count; i++)
        if (tw_span_equal(selector->labels[i].key, key) &&
            has_label(labels, n_labels, &selector->labels[i]))
            return true;
    return false;
}

bool tw_selector_matches(const tracewire_FleetSelector *selector, const char *host,
                         const tracewire_FleetLabel *labels, size_t n_labels) {
    for (size_t i = 0; i < selector->labels_count; i++)
        if (!matches_key(selector, selector->labels[i].key, labels, n_labels))
            return false;
    for (size_t i = 0; i < selector->hosts_count; i++)
        if (strcmp(selector->hosts[i], host) == 0)
            return true;
    return selector->hosts_count == 0;
}

uint64_t tw_selector_rank(const char *job, const char *host) {
    uint64_t state =
        (uint64_t)tw_checksum(tw_span_of_text(job)) << 32 | tw_checksum(tw_span_of_text(host));
    return tw_random_next(&state);
}

bool tw_selector_draws(const tracewire_FleetSelector *selector, const char *job, const char *host) {
    return selector->percent == 0 || tw_selector_rank(job, host) % 100 < selector->percent;
}
