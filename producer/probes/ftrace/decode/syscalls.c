#include "producer/probes/ftrace/decode/syscalls.h"

#include <errno.h>
#include <sys/syscall.h>

#include "common/base/util.h"
#include "common/text/suggest.h"

static const struct {
    const char *name;
    int number;
} syscalls[] = {
#define SYSCALL(name) {#name, SYS_##name},
#include "syscall_names.inc"
};

static const char *without_prefix(const char *name) {
    return strncmp(name, "sys_", 4) == 0 ? name + 4 : name;
}

int tw_syscall_number(const char *name) {
    for (size_t i = 0; i < TW_COUNT(syscalls); i++)
        if (strcmp(syscalls[i].name, without_prefix(name)) == 0)
            return syscalls[i].number;
    return -ENOENT;
}

const char *tw_syscall_suggest(const char *name) {
    struct tw_suggestion suggestion = tw_suggestion_for(tw_span_of_text(without_prefix(name)));
    for (size_t i = 0; i < TW_COUNT(syscalls); i++)
        tw_suggestion_offer(&suggestion, tw_span_of_text(syscalls[i].name));
    return tw_suggestion_is_close(&suggestion) ? (const char *)suggestion.best.data : NULL;
}
