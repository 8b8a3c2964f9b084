#include "producer/probes/resolve/notices.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "producer/probes/stacks/symbols/module.h"

void tw_resolve_warn(const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "tracewire: warning: %s\n", text);
}

void tw_resolve_notices_add_stack(struct tw_resolve_notices *notices,
                                  const struct tw_stack *stack) {
    tw_stack_tally_add(&notices->stacks, stack->end);
    if (stack->n_frames == 0 || stack->frames[0]->function)
        return;
    const struct tw_image *image = stack->frames[0]->image;
    const char *problem = image->module ? tw_module_problem(image->module) : NULL;
    if (!problem)
        return;
    const struct tw_printable path = tw_printable(tw_span_of_text(image->path));
    size_t at = 0;
    while (at < notices->n_unnamed && strcmp(notices->unnamed[at].path.text, path.text) != 0)
        at++;
    if (at == TW_COUNT(notices->unnamed))
        return;
    if (at == notices->n_unnamed)
        notices->unnamed[notices->n_unnamed++] = (struct tw_unnamed_module){
            .path = path, .problem = tw_printable(tw_span_of_text(problem))};
    notices->unnamed[at].n_samples++;
}

static const char *remedy_for(enum tw_stack_end end) {
    switch (end) {
    case TW_STACK_COPY_EXHAUSTED:
        return "raise stack_kb in sampler_config (profile's --stack-size)";
    case TW_STACK_NO_UNWIND_INFO:
        return "build with -fasynchronous-unwind-tables, and resolve while the files are in place";
    default:
        return "go by self time, which is still right";
    }
}

static void warn_of_count(uint64_t count, const char *what, const char *remedy) {
    if (count > 0)
        tw_resolve_warn("%s: %" PRIu64 "; %s", what, count, remedy);
}

void tw_resolve_notices_print(const struct tw_resolve_notices *notices) {
    const enum tw_stack_end fault = tw_stack_tally_fault(&notices->stacks);
    if (fault != TW_STACK_COMPLETE)
        tw_resolve_warn("%s; %s", tw_stack_tally_text(&notices->stacks).text, remedy_for(fault));
    for (size_t i = 0; i < notices->n_unnamed; i++) {
        const struct tw_unnamed_module *module = &notices->unnamed[i];
        if (tw_stack_tally_is_many(&notices->stacks, module->n_samples))
            tw_resolve_warn("%s has no symbols for %" PRIu64 " of %" PRIu64 " samples: %s",
                            module->path.text, module->n_samples, notices->stacks.n_stacks,
                            module->problem.text);
    }
    warn_of_count(
        notices->n_lost, "samples that the agent had no room for",
        "sample less often, or lower stack_kb in sampler_config (profile's --stack-size)");
    warn_of_count(notices->n_stand_ins,
                  "threads of another pid namespace that ended before their ids could be looked up",
                  "they are shown with ids above 4194304");
    warn_of_count(notices->n_malformed, "malformed raw records that were left out",
                  "look for memory corruption in the sampled program");
    warn_of_count(notices->n_newer, "raw packets of a newer agent that stay unresolved",
                  "use the tracewire-probes that came with it");
    warn_of_count(notices->n_remote, "raw packets of another machine that stay unresolved",
                  "record and resolve on that machine");
    warn_of_count(notices->n_compressed,
                  "compressed packets that were not searched for raw samples",
                  "record without compression_type");
}
