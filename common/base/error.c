#include "common/base/error.h"

#include <stdarg.h>
#include <stdio.h>

int tw_error_set(struct tw_error *error, int code, const char *format, ...) {
    if (!error)
        return code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    error->code = code;
    return code;
}

const char *tw_remedy(int code, const char *usual) {
    switch (-code) {
    case EMFILE:
        return "raise the limit on open files (ulimit -n)";
    case ENFILE:
        return "raise the system's limit on open files (sysctl fs.file-max)";
    case ENOMEM:
    case ENOBUFS:
        return "free some memory";
    default:
        return usual;
    }
}
