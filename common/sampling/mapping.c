#include "common/sampling/mapping.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

/* Also passes the separator that follows it. */
static uint64_t take_number(const char **rest, int base) {
    char *end;
    const uint64_t number = strtoull(*rest, &end, base);
    *rest = end + (*end != '\0');
    return number;
}

/* START-END rwxp OFFSET MAJOR:MINOR INODE PATH */
bool tw_raw_mapping_parse(const char *line, struct tw_raw_mapping *mapping) {
    const char *rest = line;
    mapping->start = take_number(&rest, 16);
    mapping->end = take_number(&rest, 16);
    if (strnlen(rest, 4) < 4 || rest[2] != 'x')
        return false;
    rest += 4;
    mapping->file_offset = take_number(&rest, 16);
    const unsigned device_major = (unsigned)take_number(&rest, 16);
    const unsigned device_minor = (unsigned)take_number(&rest, 16);
    mapping->device = makedev(device_major, device_minor);
    mapping->inode = take_number(&rest, 10);
    rest += strspn(rest, " ");
    mapping->path = *rest ? rest : "//anon";
    return true;
}
