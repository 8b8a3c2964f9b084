#include "producer/probes/kernel/symbols.h"

#include <stdio.h>

#include "common/base/bytes.h"

/* The list gives no sizes, so a function ends at the next symbol or after this much. */
#define MAX_FUNCTION_BYTES (256 * TW_KIB)

#define NOT_A_FUNCTION UINT32_MAX

struct symbol {
    uint64_t address;
    uint32_t name_at; /* in `names`, or NOT_A_FUNCTION */
};

struct tw_kernel_symbols {
    unsigned n_holders;
    struct tw_bytes sorted; /* of struct symbol */
    struct tw_bytes names;
};

static struct tw_kernel_symbols *shared;

void tw_kernel_symbols_release(struct tw_kernel_symbols *symbols) {
    if (!symbols || --symbols->n_holders > 0)
        return;
    if (symbols == shared)
        shared = NULL;
    tw_bytes_deinit(&symbols->sorted);
    tw_bytes_deinit(&symbols->names);
    free(symbols);
}

static bool is_function(char type, struct tw_span name) {
    return strchr("tTwW", type) && !tw_span_is(name, "_etext") && !tw_span_is(name, "_einittext");
}

/* A line is "ADDRESS TYPE NAME", and then perhaps a tab and a module. */
static void add_line(struct tw_kernel_symbols *symbols, const char *line) {
    char *rest;
    struct symbol symbol = {strtoull(line, &rest, 16), NOT_A_FUNCTION};
    if (symbol.address == 0 || rest[0] != ' ' || rest[1] == '\0' || rest[2] != ' ')
        return;
    const struct tw_span name = tw_span_of(rest + 3, strcspn(rest + 3, "\t\n"));
    if (is_function(rest[1], name)) {
        symbol.name_at = (uint32_t)symbols->names.size;
        tw_bytes_append(&symbols->names, name.data, name.size);
        tw_bytes_append(&symbols->names, "", 1);
    }
    tw_bytes_append(&symbols->sorted, &symbol, sizeof symbol);
}

/* Of several symbols at one address a search finds the last, so that is the first function. */
static int compare_symbols(const void *left, const void *right) {
    const struct symbol *a = left, *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (a->name_at < b->name_at) - (a->name_at > b->name_at);
}

static int load(struct tw_kernel_symbols *symbols, const char *path, struct tw_error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return tw_error_set(error, -errno,
                            "kernel functions stay unnamed because %s cannot be read (%s); mount "
                            "/proc, and use a kernel built with CONFIG_KALLSYMS",
                            path, strerror(errno));
    TW_AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
        add_line(symbols, line);
    fclose(file);

    if (symbols->sorted.failed || symbols->names.failed)
        return tw_error_no_memory(error);
    if (symbols->sorted.size == 0)
        return tw_error_set(error, -EACCES,
                            "kernel functions stay unnamed because %s hides their addresses; run "
                            "`sysctl kernel.kptr_restrict=1` and give tracewire-probes CAP_SYSLOG",
                            path);
    qsort(symbols->sorted.data, symbols->sorted.size / sizeof(struct symbol), sizeof(struct symbol),
          compare_symbols);
    return 0;
}

int tw_kernel_symbols_read(struct tw_kernel_symbols **out, const char *path,
                           struct tw_error *error) {
    struct tw_kernel_symbols *symbols = calloc(1, sizeof *symbols);
    if (!symbols)
        return tw_error_no_memory(error);
    symbols->n_holders = 1;
    const int rc = load(symbols, path, error);
    if (rc < 0) {
        tw_kernel_symbols_release(symbols);
        return rc;
    }
    *out = symbols;
    return 0;
}

int tw_kernel_symbols_acquire(struct tw_kernel_symbols **out, struct tw_error *error) {
    int rc = 0;
    if (shared)
        shared->n_holders++;
    else
        rc = tw_kernel_symbols_read(&shared, "/proc/kallsyms", error);
    *out = shared;
    return rc;
}

const char *tw_kernel_symbols_find(const struct tw_kernel_symbols *symbols, uint64_t address) {
    const struct symbol *sorted = (const void *)symbols->sorted.data;
    size_t n_below = 0;
    for (size_t end = symbols->sorted.size / sizeof *sorted; n_below < end;) {
        const size_t middle = n_below + (end - n_below) / 2;
        if (sorted[middle].address <= address)
            n_below = middle + 1;
        else
            end = middle;
    }
    if (n_below == 0)
        return NULL;
    const struct symbol *found = &sorted[n_below - 1];
    if (found->name_at == NOT_A_FUNCTION || address - found->address >= MAX_FUNCTION_BYTES)
        return NULL;
    return (const char *)symbols->names.data + found->name_at;
}
