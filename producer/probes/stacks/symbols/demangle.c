#include "producer/probes/stacks/symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#include "common/base/bytes.h"

struct output {
    char text[8 * TW_KIB];
    size_t size;
    jmp_buf when_full;
};

/* Back-references let a short name expand exponentially, and only a jump stops the demangler. */
static void collect(const char *piece, size_t size, void *context) {
    struct output *output = context;
    if (size > sizeof output->text - output->size)
        longjmp(output->when_full, 1);
    memcpy(output->text + output->size, piece, size);
    output->size += size;
}

/* Rust goes first, as its older scheme is also valid C++. */
static bool expand(const char *mangled, struct output *output) {
    if (setjmp(output->when_full))
        return false;
    output->size = 0;
    if (rust_demangle_callback(mangled, DMGL_NO_OPTS, collect, output))
        return true;
    output->size = 0;
    return cplus_demangle_v3_callback(mangled, DMGL_PARAMS | DMGL_ANSI, collect, output);
}

char *tw_demangle(const char *name) {
    if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
        return strdup(name);
    const size_t size = strcspn(name, "@");
    TW_AUTO_FREE char *mangled = strndup(name, size);
    struct output output;
    if (!mangled || !expand(mangled, &output))
        return strdup(name);
    char *text;
    return asprintf(&text, "%.*s%s", (int)output.size, output.text, name + size) < 0 ? NULL : text;
}
