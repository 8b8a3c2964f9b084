#include "producer/probes/ftrace/request/selection.h"

#include <fnmatch.h>
#include <stdio.h>

#include "common/text/suggest.h"

static int index_events(struct tw_event_selection *selection) {
    char *rest = (char *)selection->text.data;
    size_t n_lines = 1;
    for (const char *at = rest; (at = strchr(at, '\n')); at++)
        n_lines++;
    selection->events = calloc(n_lines, sizeof *selection->events);
    if (!selection->events)
        return -ENOMEM;
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *colon = strchr(line, ':');
        if (!colon)
            continue;
        *colon = '/';
        selection->events[selection->n_events++] =
            (struct tw_kernel_event){.path = line, .name = colon + 1};
    }
    return 0;
}

int tw_event_selection_init(struct tw_event_selection *selection, const struct tw_tracefs *tracefs,
                            struct tw_error *error) {
    const int rc = tw_tracefs_read_top(tracefs, "available_events", &selection->text);
    if (rc < 0)
        return tw_error_set(error, rc,
                            "cannot read %s/available_events: %s; run tracewire-probes as root, on "
                            "a kernel that has "
                            "event tracing and is not locked down",
                            tracefs->path, strerror(-rc));
    /* Markers have no switch, so the kernel does not list them. */
    tw_bytes_printf(&selection->text, "ftrace:print");
    return selection->text.failed || index_events(selection) < 0 ? tw_error_no_memory(error) : 0;
}

void tw_event_selection_deinit(struct tw_event_selection *selection) {
    tw_bytes_deinit(&selection->text);
    free(selection->events);
}

static struct tw_printable normalize(struct tw_span pattern) {
    struct tw_printable typed = tw_printable(pattern);
    char *colon = strchr(typed.text, ':');
    if (colon)
        *colon = '/';
    return typed;
}

static bool matches(const struct tw_kernel_event *event, const char *pattern) {
    const char *subject = strchr(pattern, '/') ? event->path : event->name;
    return (strchr(pattern, '*') ? fnmatch(pattern, subject, 0) : strcmp(pattern, subject)) == 0;
}

bool tw_event_selection_add(struct tw_event_selection *selection, struct tw_span pattern,
                            enum tw_event_use use) {
    const struct tw_printable typed = normalize(pattern);
    bool has_match = false;
    for (size_t i = 0; i < selection->n_events; i++) {
        struct tw_kernel_event *event = &selection->events[i];
        if (matches(event, typed.text)) {
            event->use = TW_MAX(event->use, use);
            has_match = true;
        }
    }
    return has_match;
}

bool tw_event_selection_has(const struct tw_event_selection *selection, const char *pattern) {
    for (size_t i = 0; i < selection->n_events; i++)
        if (selection->events[i].use >= TW_EVENT_IMPLIED && matches(&selection->events[i], pattern))
            return true;
    return false;
}

static struct tw_span group_of(const struct tw_kernel_event *event) {
    return tw_span_of(event->path, (size_t)(event->name - event->path) - 1);
}

struct tw_printable tw_event_selection_suggest(const struct tw_event_selection *selection,
                                               struct tw_span pattern) {
    const struct tw_printable typed = normalize(pattern);
    const char *slash = strchr(typed.text, '/'), *typed_name = slash ? slash + 1 : typed.text;
    struct tw_suggestion group =
        tw_suggestion_for(tw_span_of(typed.text, strcspn(typed.text, "/")));
    struct tw_suggestion whole = tw_suggestion_for(tw_span_of_text(typed.text));
    for (size_t i = 0; i < selection->n_events; i++) {
        const struct tw_kernel_event *event = &selection->events[i];
        if (strcmp(typed_name, event->name) == 0) /* only the group is wrong */
            return tw_printable(tw_span_of_text(event->path));
        tw_suggestion_offer(&group, group_of(event));
        tw_suggestion_offer(&whole, tw_span_of_text(slash ? event->path : event->name));
    }
    const bool means_group = slash ? strcmp(typed_name, "*") == 0 : group.distance == 0;
    const struct tw_suggestion *nearest = means_group ? &group : &whole;
    struct tw_printable meant = {""};
    if (tw_suggestion_is_close(nearest))
        snprintf(meant.text, sizeof meant.text, "%.*s%s", TW_SPAN_FORMAT(nearest->best),
                 means_group ? "/*" : "");
    return meant;
}
