#include "consumer/cli/fleet/support/selection.h"

#include "consumer/cli/support/message.h"
#include "consumer/fleet/selector.h"

void tw_selection_deinit(tracewire_FleetSelector *selector) {
    for (size_t i = 0; i < selector->hosts_count; i++)
        free(selector->hosts[i]);
    free(selector->hosts);
    free(selector->labels);
}

static void *need(void *memory) {
    if (!memory)
        exit(tw_fail("out of memory for the command line"));
    return memory;
}

static void add_label(tracewire_FleetSelector *selector, const struct tw_arguments *arguments) {
    tracewire_FleetLabel label = {0};
    struct tw_error error;
    if (tw_label_parse(arguments->value, &label, &error) < 0)
        tw_usage_fail(arguments->usage, "--select: %s", error.text);
    if (selector->labels_count == PB_SIZE_MAX)
        tw_usage_fail(arguments->usage, "give --select at most %d times", PB_SIZE_MAX);
    selector->labels =
        need(reallocarray(selector->labels, selector->labels_count + 1U, sizeof label));
    selector->labels[selector->labels_count++] = label;
}

static void add_hosts(tracewire_FleetSelector *selector, const struct tw_arguments *arguments) {
    static const char separators[] = ", \t\r\n";
    const size_t n_before = selector->hosts_count;
    const char *at = arguments->value;
    selector->hosts =
        need(reallocarray(selector->hosts, n_before + strlen(at) / 2 + 1, sizeof(char *)));
    for (; *(at += strspn(at, separators)); at += strcspn(at, separators)) {
        if (selector->hosts_count == PB_SIZE_MAX)
            tw_usage_fail(arguments->usage, "--host names at most %d; choose more with --select",
                          PB_SIZE_MAX);
        char *name = need(strndup(at, strcspn(at, separators)));
        selector->hosts[selector->hosts_count++] = name;
        struct tw_error error;
        if (tw_bus_check_name(name, "host name", &error) < 0)
            tw_usage_fail(arguments->usage, "--host: %s", error.text);
    }
    if (selector->hosts_count == n_before)
        tw_usage_fail(arguments->usage, "--host is empty; leave it out to take every host");
}

static uint32_t parse_percent(const struct tw_arguments *arguments) {
    char *end;
    const unsigned long percent = strtoul(arguments->value, &end, 10);
    if (percent < 1 || percent > 100 || (*end && strcmp(end, "%") != 0))
        tw_usage_fail(arguments->usage, "--percent takes a whole number from 1 to 100");
    return (uint32_t)percent;
}

bool tw_selection_apply(tracewire_FleetSelector *selector, int key,
                        const struct tw_arguments *arguments) {
    switch (key) {
    case TW_FLAG_SELECT:
        add_label(selector, arguments);
        return true;
    case TW_FLAG_HOST:
        add_hosts(selector, arguments);
        return true;
    case TW_FLAG_PERCENT:
        TW_SET(*selector, percent, parse_percent(arguments));
        return true;
    case TW_FLAG_MAX_HOSTS:
        TW_SET(*selector, max_hosts,
               (uint32_t)TW_MIN(tw_arguments_count(arguments, "--max-hosts"), UINT32_MAX));
        return true;
    default:
        return false;
    }
}

int tw_selection_fail(struct tw_roster *roster, const tracewire_FleetSelector *selector) {
    if (!roster->hosts)
        return tw_fail("the fleet has no hosts; run 'tracewire fleet agent' on each");
    if (tw_roster_match(roster, selector) > 0)
        return tw_fail("no matching host is up; 'tracewire fleet hosts' shows their health");
    return tw_fail("no host matches, of the fleet's %u; 'tracewire fleet hosts' shows their names "
                   "and labels",
                   HASH_COUNT(roster->hosts));
}
