/* A trace may name a process after its last event, and may hold its first sample at the very end.
 * So reading only adds up, by address; the tree of names is built once everything is known. */
#include "consumer/flame/flame.h"

#include <limits.h>

#include "common/text/text.h"
#include "consumer/flame/tree.h"
#include "consumer/report/totals/profile.h"
#include "consumer/trace/slices/slices.h"

/* The samples of one thread that have one stack. */
struct sampled_stack {
    struct tw_id_entry entry;
    const struct tw_trace_thread *thread;
    const struct tw_trace_call *call;
    bool is_incomplete;
    uint64_t weight;
};

struct trigger_tally {
    struct tw_id_entry entry;
    const struct tw_trace_trigger *trigger;
    struct tw_id_map stacks;
};

/* The slices of one name within those of `outer`. The outermost of all stands for their track. */
struct nest {
    struct tw_id_entry entry;
    const struct nest *outer;
    const struct tw_trace_name *name;
    const struct tw_trace_track *track;
    const struct tw_trace_process *process;
    uint64_t self_ns;
    struct tw_frame *frame; /* once it is in the tree */
};

struct tw_flame {
    struct tw_trace_model *model;
    struct tw_flame_options options;
    struct tw_id_map tallies;
    struct tw_slicer slicer;
    struct tw_id_map nests;

    struct tw_frame_tree tree;
    const void **functions; /* of the stack being added, the innermost first */
    size_t functions_capacity;
    struct tw_bytes subject, omissions;
};

static struct tw_id pair_of(const void *first, const void *second) {
    return (struct tw_id){(uintptr_t)first, (uintptr_t)second};
}

/* ---- Adding up ---- */

static int add_sample(void *context, const struct tw_trace_sample *sample) {
    struct tw_flame *flame = context;
    if (!tw_filter_keeps_sample(flame->options.filter, sample))
        return 0;
    struct trigger_tally *tally =
        tw_id_map_obtain(&flame->tallies, pair_of(NULL, sample->trigger), sizeof *tally);
    if (!tally)
        return -ENOMEM;
    tally->trigger = sample->trigger;

    struct tw_id id = pair_of(sample->thread, sample->call);
    id.number |= sample->is_incomplete; /* the address is even */
    struct sampled_stack *stack = tw_id_map_obtain(&tally->stacks, id, sizeof *stack);
    if (!stack)
        return -ENOMEM;
    stack->thread = sample->thread;
    stack->call = sample->call;
    stack->is_incomplete = sample->is_incomplete;
    stack->weight = tw_weight_sum(stack->weight, sample->weight);
    return 0;
}

static struct nest *obtain_nest(struct tw_flame *flame, const struct nest *outer,
                                const struct tw_trace_name *name) {
    struct nest *nest =
        outer ? tw_id_map_obtain(&flame->nests, pair_of(outer, name), sizeof *nest) : NULL;
    if (nest) {
        nest->outer = outer;
        nest->name = name;
    }
    return nest;
}

static int add_slice(void *context, const struct tw_trace_slice *slice) {
    struct tw_flame *flame = context;
    if (slice->self_ns == 0)
        return 0;
    struct nest *nest =
        tw_id_map_obtain(&flame->nests, pair_of(slice->track, slice->process), sizeof *nest);
    if (!nest)
        return -ENOMEM;
    nest->track = slice->track;
    nest->process = slice->process;
    for (size_t i = 0; i < slice->n_outer; i++)
        if (!slice->outer[i].is_hidden)
            nest = obtain_nest(flame, nest, slice->outer[i].name);
    nest = obtain_nest(flame, nest, slice->name);
    if (!nest)
        return -ENOMEM;
    nest->self_ns = tw_weight_sum(nest->self_ns, slice->self_ns);
    return 0;
}

static int add_event(void *context, const struct tw_trace_event *event) {
    return tw_slicer_add(&((struct tw_flame *)context)->slicer, event);
}

static int add_gap(void *context, const struct tw_trace_track *track) {
    return tw_slicer_add_gap(&((struct tw_flame *)context)->slicer, track);
}

static int add_marker(void *context, const struct tw_kernel_event *event) {
    struct tw_flame *flame = context;
    return tw_slicer_add_marker(&flame->slicer, flame->model, event);
}

struct tw_trace_visitor tw_flame_visitor(struct tw_flame *flame) {
    return (struct tw_trace_visitor){.context = flame,
                                     .on_event = add_event,
                                     .on_gap = add_gap,
                                     .on_kernel_event = add_marker,
                                     .on_sample = add_sample};
}

/* ---- Naming ---- */

static struct tw_frame *obtain_frame(struct tw_flame *flame, struct tw_frame *parent,
                                     enum tw_frame_kind kind, struct tw_span name) {
    return tw_frame_tree_obtain(&flame->tree, parent, kind, tw_model_name(flame->model, name));
}

/* One that has no name goes by its number, as in "process 70". */
static struct tw_frame *obtain_group(struct tw_flame *flame, struct tw_frame *parent,
                                     struct tw_span name, const char *noun, long long number) {
    char numbered[48];
    snprintf(numbered, sizeof numbered, "%s %lld", noun, number);
    return obtain_frame(flame, parent, TW_FRAME_GROUP,
                        name.size > 0 ? name : tw_span_of_text(numbered));
}

/* Processes of one name are one frame, as are threads: a pool of workers reads as a whole. */
static struct tw_frame *obtain_owner(struct tw_flame *flame, const struct tw_trace_process *process,
                                     const struct tw_trace_thread *thread) {
    struct tw_frame *frame = &flame->tree.root;
    if (!process)
        return obtain_frame(flame, frame, TW_FRAME_GROUP, tw_span_of_text("[no process]"));
    if (process->machine != 0)
        frame = obtain_group(flame, frame, tw_model_machine_name(flame->model, process->machine),
                             "machine", process->machine);
    frame = obtain_group(flame, frame, tw_name_text(process->name), "process", process->pid);
    if (thread && flame->options.splits_threads)
        frame = obtain_group(flame, frame, tw_profile_thread_name(thread), "thread", thread->tid);
    return frame;
}

/* Code without a name goes by its module, as in "[libz.so.1]". */
static struct tw_frame *obtain_function(struct tw_flame *flame, struct tw_frame *caller,
                                        const struct tw_trace_function *function) {
    const struct tw_span module = tw_profile_module_name(function->module);
    if (function->name->text.size > 0) {
        struct tw_frame *frame =
            tw_frame_tree_obtain(&flame->tree, caller, TW_FRAME_NAMED, function->name);
        if (frame)
            frame->module = module;
        return frame;
    }
    char name[NAME_MAX + sizeof "[]"];
    const bool has_brackets = module.size > 0 && module.data[0] == '[';
    snprintf(name, sizeof name, "[%.*s]", TW_SPAN_FORMAT(module));
    return obtain_frame(flame, caller, TW_FRAME_UNKNOWN,
                        has_brackets ? module : tw_span_of_text(name));
}

static int plant_stack(struct tw_flame *flame, const struct sampled_stack *stack) {
    size_t depth = 0;
    for (const struct tw_trace_call *call = stack->call; call; call = call->caller) {
        if (!TW_ARRAY_REACH(flame->functions, flame->functions_capacity, depth))
            return -ENOMEM;
        flame->functions[depth++] = call->function;
    }
    struct tw_frame *frame = obtain_owner(flame, stack->thread->process, stack->thread);
    if (stack->is_incomplete)
        frame = obtain_frame(flame, frame, TW_FRAME_UNKNOWN, tw_span_of_text("[incomplete]"));
    while (depth-- > 0)
        frame = obtain_function(flame, frame, flame->functions[depth]);
    if (!frame)
        return -ENOMEM;
    frame->self = tw_weight_sum(frame->self, stack->weight);
    return 0;
}

static int plant_samples(struct tw_flame *flame, const struct trigger_tally *tally) {
    flame->tree.weighs_time = tally->trigger->weighs_time;
    tw_bytes_printf(&flame->subject, "samples of %s",
                    tw_printable(tw_name_text(tally->trigger->name)).text);
    TW_ID_MAP_FOREACH(const struct sampled_stack, stack, &tally->stacks)
        if (plant_stack(flame, stack) < 0)
            return -ENOMEM;
    return 0;
}

static struct tw_frame *obtain_track(struct tw_flame *flame, const struct nest *outermost) {
    const struct tw_trace_track *track = outermost->track;
    struct tw_frame *frame = obtain_owner(flame, outermost->process, track->thread);
    if (track->is_thread || !flame->options.splits_threads)
        return frame;
    const struct tw_span name = tw_name_text(track->name);
    return obtain_frame(flame, frame, TW_FRAME_GROUP,
                        name.size > 0 ? name : tw_span_of_text("[unnamed track]"));
}

static int plant_slices(struct tw_flame *flame) {
    flame->tree.weighs_time = true;
    tw_bytes_printf(&flame->subject, "slices");
    TW_ID_MAP_FOREACH(struct nest, nest, &flame->nests) {
        if (!nest->outer)
            nest->frame = obtain_track(flame, nest);
        else if (tw_name_text(nest->name).size > 0)
            nest->frame =
                tw_frame_tree_obtain(&flame->tree, nest->outer->frame, TW_FRAME_NAMED, nest->name);
        else
            nest->frame = obtain_frame(flame, nest->outer->frame, TW_FRAME_UNKNOWN,
                                       tw_span_of_text("[unnamed]"));
        if (!nest->frame)
            return -ENOMEM;
        nest->frame->self = tw_weight_sum(nest->frame->self, nest->self_ns);
    }
    return 0;
}

/* ---- Choosing what to show ---- */

/* "timer" will do for "timer:1000hz". */
static const struct trigger_tally *find_tally(const struct tw_flame *flame, const char *wanted) {
    const struct trigger_tally *found = NULL;
    TW_ID_MAP_FOREACH(const struct trigger_tally, tally, &flame->tallies) {
        const struct tw_span name = tw_name_text(tally->trigger->name);
        if (!wanted || tw_span_is(name, wanted))
            return tally;
        const uint8_t *colon = memchr(name.data, ':', name.size);
        if (!found && colon &&
            tw_span_is(tw_span_of(name.data, (size_t)(colon - name.data)), wanted))
            found = tally;
    }
    return found;
}

static void list_omissions(struct tw_flame *flame, const struct trigger_tally *shown,
                           bool shows_slices) {
    static const char opening[] = "The trace has other stacks: try ";
    struct tw_bytes *text = &flame->omissions;
    if (!shows_slices && tw_id_map_count(&flame->nests) > 0)
        tw_bytes_printf(text, "%s--stacks slices", opening);
    TW_ID_MAP_FOREACH(const struct trigger_tally, tally, &flame->tallies)
        if (tally != shown)
            tw_bytes_printf(text, "%s--trigger %s", text->size > 0 ? ", " : opening,
                            tw_printable(tw_name_text(tally->trigger->name)).text);
}

static int refuse(const struct tw_flame *flame, struct tw_error *error) {
    static const char *const lacks[] = {[TW_FLAME_ANY] = "samples or finished slices",
                                        [TW_FLAME_SAMPLES] = "samples",
                                        [TW_FLAME_SLICES] = "finished slices"};
    const char *remedy = tw_flame_omissions(flame);
    if (!remedy)
        remedy = flame->options.filter
                     ? "Loosen the filters"
                     : "Record samples with `tracewire profile`, or slices with TW_SLICE()";
    if (flame->options.trigger)
        return tw_error_set(error, -ENODATA, "there are no samples of '%s' to show. %s",
                            tw_printable(tw_span_of_text(flame->options.trigger)).text, remedy);
    return tw_error_set(error, -ENODATA, "there are no %s to show. %s",
                        lacks[flame->options.source], remedy);
}

int tw_flame_finish(struct tw_flame *flame, struct tw_error *error) {
    const struct tw_flame_options *options = &flame->options;
    const struct trigger_tally *tally =
        options->source == TW_FLAME_SLICES ? NULL : find_tally(flame, options->trigger);
    const bool shows_slices = !tally && !options->trigger && options->source != TW_FLAME_SAMPLES;
    if (tw_slicer_finish(&flame->slicer) < 0 || (tally && plant_samples(flame, tally) < 0) ||
        (shows_slices && plant_slices(flame) < 0) || tw_frame_tree_finish(&flame->tree) < 0)
        return tw_error_no_memory(error);
    list_omissions(flame, tally, shows_slices);
    if (flame->subject.failed || flame->omissions.failed)
        return tw_error_no_memory(error);
    return flame->tree.root.total > 0 ? 0 : refuse(flame, error);
}

const char *tw_flame_omissions(const struct tw_flame *flame) {
    return (const char *)flame->omissions.data;
}

int tw_flame_write_folded(const struct tw_flame *flame, FILE *out) {
    return tw_frame_tree_write_folded(&flame->tree, out);
}

int tw_flame_write_svg(const struct tw_flame *flame, const char *title, FILE *out) {
    return tw_frame_tree_write_graph(&flame->tree, tw_span_of_text(title),
                                     tw_bytes_span(&flame->subject), out);
}

struct tw_flame *tw_flame_new(struct tw_trace_model *model, struct tw_flame_options options) {
    struct tw_flame *flame = malloc(sizeof *flame);
    if (flame)
        *flame = (struct tw_flame){
            .model = model,
            .options = options,
            .slicer = {.handle = add_slice, .context = flame, .filter = options.filter}};
    return flame;
}

void tw_flame_free(struct tw_flame *flame) {
    if (!flame)
        return;
    TW_ID_MAP_FOREACH(struct trigger_tally, tally, &flame->tallies)
        tw_id_map_deinit(&tally->stacks);
    tw_id_map_deinit(&flame->tallies);
    tw_slicer_deinit(&flame->slicer);
    tw_id_map_deinit(&flame->nests);
    tw_frame_tree_deinit(&flame->tree);
    free(flame->functions);
    tw_bytes_deinit(&flame->subject);
    tw_bytes_deinit(&flame->omissions);
    free(flame);
}
