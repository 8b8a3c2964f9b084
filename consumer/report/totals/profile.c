#include "consumer/report/totals/profile.h"

#include <errno.h>
#include <stdio.h>

#include "consumer/report/totals/weight.h"

static void add_weight(struct tw_weight *sum, struct tw_weight more) {
    sum->value = tw_weight_sum(sum->value, more.value);
    sum->n_samples += more.n_samples;
}

static struct tw_profile_row *obtain_row(struct tw_profile_table *table, uint64_t scope,
                                         const void *subject) {
    struct tw_profile_row *row =
        tw_id_map_obtain(&table->rows, (struct tw_id){scope, (uintptr_t)subject}, sizeof *row);
    if (tw_id_map_count(&table->rows) > table->count)
        row->index = table->count++;
    return row;
}

static struct tw_profile *obtain_profile(struct tw_id_map *profiles,
                                         const struct tw_trace_trigger *trigger) {
    struct tw_profile *profile =
        tw_id_map_obtain(profiles, (struct tw_id){0, (uintptr_t)trigger}, sizeof *profile);
    if (profile)
        profile->trigger = trigger;
    return profile;
}

/* Makes the node and those above it. Incomplete stacks hang under a node that has no function. */
static struct tw_profile_row *obtain_node(struct tw_profile *profile,
                                          const struct tw_trace_call *call, bool is_incomplete) {
    struct tw_profile_row *leaf = obtain_row(&profile->nodes, is_incomplete, call);
    for (struct tw_profile_row *node = leaf; node; node = node->parent) {
        if (node->parent || node == &profile->root)
            return leaf;
        const bool is_top = !call || (!call->caller && !is_incomplete);
        if (call) {
            node->function = call->function;
            node->module = call->function->module;
            call = call->caller;
        }
        node->parent = is_top ? &profile->root : obtain_row(&profile->nodes, is_incomplete, call);
    }
    return NULL;
}

int tw_profiles_add(struct tw_id_map *profiles, const struct tw_trace_sample *sample) {
    struct tw_profile *profile = obtain_profile(profiles, sample->trigger);
    if (!profile)
        return -ENOMEM;
    struct tw_profile_row *node = obtain_node(profile, sample->call, sample->is_incomplete);
    struct tw_profile_row *thread = obtain_row(&profile->threads, 0, sample->thread);
    if (!node || !thread)
        return -ENOMEM;
    const struct tw_weight weight = {sample->weight, 1};
    thread->thread = sample->thread;
    add_weight(&thread->self, weight);
    add_weight(&node->self, weight);
    profile->n_incomplete += sample->is_incomplete;
    if (sample->state < TW_N_THREAD_STATES)
        profile->by_state[sample->state] += sample->weight;
    return 0;
}

static void charge(struct tw_profile_row *row, const struct tw_profile_row *leaf, bool is_self) {
    if (is_self)
        add_weight(&row->self, leaf->self);
    if (row->counted_for != leaf)
        add_weight(&row->total, leaf->self);
    row->counted_for = leaf;
}

static int charge_stack(struct tw_profile *profile, struct tw_profile_row *leaf) {
    for (struct tw_profile_row *node = leaf; node; node = node->parent) {
        add_weight(&node->total, leaf->self);
        if (!node->function)
            continue;
        struct tw_profile_row *function = obtain_row(&profile->functions, 0, node->function);
        struct tw_profile_row *module = obtain_row(&profile->modules, 0, node->module);
        if (!function || !module)
            return -ENOMEM;
        function->function = node->function;
        function->module = module->module = node->module;
        if (node->function->name->text.size > 0)
            module->has_symbols = true;
        else if (node == leaf)
            module->unnamed += leaf->self.value;
        charge(function, leaf, node == leaf);
        charge(module, leaf, node == leaf);
    }
    return 0;
}

static int by_total(const void *left, const void *right) {
    const struct tw_profile_row *a = *(const struct tw_profile_row *const *)left;
    const struct tw_profile_row *b = *(const struct tw_profile_row *const *)right;
    if (a->total.value != b->total.value)
        return a->total.value > b->total.value ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static int by_self(const void *left, const void *right) {
    const struct tw_profile_row *a = *(const struct tw_profile_row *const *)left;
    const struct tw_profile_row *b = *(const struct tw_profile_row *const *)right;
    if (a->self.value != b->self.value)
        return a->self.value > b->self.value ? -1 : 1;
    return by_total(left, right);
}

static bool rank(struct tw_profile_table *table, int (*compare)(const void *, const void *)) {
    table->ranked = calloc(table->count + 1, sizeof(struct tw_profile_row *));
    if (!table->ranked)
        return false;
    TW_ID_MAP_FOREACH(struct tw_profile_row, row, &table->rows)
        table->ranked[row->index] = row;
    qsort(table->ranked, table->count, sizeof(struct tw_profile_row *), compare);
    return true;
}

static int finish(struct tw_profile *profile) {
    TW_ID_MAP_FOREACH(struct tw_profile_row, node, &profile->nodes.rows)
        if (node->self.n_samples > 0 && charge_stack(profile, node) < 0)
            return -ENOMEM;
    if (!rank(&profile->functions, by_self) || !rank(&profile->modules, by_self) ||
        !rank(&profile->threads, by_self) || !rank(&profile->nodes, by_total))
        return -ENOMEM;
    for (size_t i = profile->nodes.count; i-- > 0;) {
        struct tw_profile_row *node = profile->nodes.ranked[i];
        node->sibling = node->parent->children;
        node->parent->children = node;
    }
    return 0;
}

int tw_profiles_finish(struct tw_id_map *profiles, const struct tw_trace_stacks *stacks) {
    TW_ID_MAP_FOREACH(const struct tw_trace_trigger, trigger, &stacks->triggers) {
        struct tw_profile *profile = obtain_profile(profiles, trigger);
        if (!profile || finish(profile) < 0)
            return -ENOMEM;
    }
    return 0;
}

void tw_profiles_deinit(struct tw_id_map *profiles) {
    TW_ID_MAP_FOREACH(struct tw_profile, profile, profiles) {
        struct tw_profile_table *const tables[] = {&profile->functions, &profile->modules,
                                                   &profile->threads, &profile->nodes};
        for (size_t i = 0; i < TW_COUNT(tables); i++) {
            tw_id_map_deinit(&tables[i]->rows);
            free(tables[i]->ranked);
        }
    }
    tw_id_map_deinit(profiles);
}

struct tw_span tw_profile_function_name(const struct tw_profile_row *row) {
    if (!row->function)
        return tw_span_of_text("[incomplete]");
    const struct tw_span name = row->function->name->text;
    return name.size > 0 ? name : tw_span_of_text("[unknown]");
}

struct tw_span tw_profile_module_name(const struct tw_trace_module *module) {
    const struct tw_span path = tw_name_text(module ? module->path : NULL);
    const uint8_t *slash = memrchr(path.data, '/', path.size);
    return slash ? tw_span_of(slash + 1, (size_t)(path.data + path.size - slash - 1)) : path;
}

struct tw_build_id_text tw_profile_build_id(const struct tw_trace_module *module) {
    struct tw_build_id_text result = {""};
    const struct tw_span id = module->build_id->text;
    for (size_t i = 0; i < TW_MIN(id.size, sizeof result.text / 2); i++)
        snprintf(result.text + 2 * i, 3, "%02x", id.data[i]);
    return result;
}

struct tw_span tw_profile_thread_name(const struct tw_trace_thread *thread) {
    const struct tw_trace_name *own = tw_thread_known_name(thread);
    return tw_name_text(own ? own : thread->process->name);
}

const char *tw_thread_state_name(size_t state) {
    static const char *const names[TW_N_THREAD_STATES] = {"unknown",  "running",         "runnable",
                                                          "sleeping", "uninterruptible", "stopped"};
    return names[state];
}

bool tw_profile_shows(const struct tw_profile *profile, const struct tw_profile_row *node,
                      unsigned min_permille) {
    return node && node->total.value > 0 &&
           (double)node->total.value * 1000 >= (double)profile->root.total.value * min_permille;
}
