/* The fields of a data source's config that name a path on the machine that records. Nobody on
 * another machine may set them. */
#pragma once

#include "common/wire/reader.h"

/* The name of one that this DataSourceConfig has, or NULL. A block may be given more than once, and
 * a producer then merges them all. */
static inline const char *tw_source_path_field(struct tw_span source) {
    static const struct {
        const char *name;
        uint32_t block, field; /* a field of 0 stands for the whole block */
    } fields[] = {
        {"ftrace_config.instance_name", 100, 25},
        {"inode_file_config", 102, 0},
        {"sampler_config.debug_folder", 8400, 12},
    };
    struct tw_wire_reader reader = tw_wire_reader_of(source);
    for (struct tw_wire_field block; tw_wire_next(&reader, &block);)
        for (size_t i = 0; i < TW_COUNT(fields); i++)
            if (block.number == fields[i].block &&
                (fields[i].field == 0 || tw_wire_find(block.bytes, fields[i].field).number))
                return fields[i].name;
    return NULL;
}
