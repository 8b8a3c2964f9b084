/* What the tests of the /proc sources share. Texts live as long as the test. */
#pragma once

#include "common/base/bytes.h"
#include "tests/cli/rig.h"

/* Writes a file, and the folders above it. */
void tw_build_file(const char *path, const char *text);

/* A message as `1=5 2=name 3={1=7}`. */
const char *tw_show(struct tw_span message);

/* From the file "trace", a line for each entry that is in `list_field` of `packet_field` and whose
 * first field is `id`. An `id` of 0 takes them all. */
const char *tw_show_entries(uint32_t packet_field, uint32_t list_field, int id);

size_t tw_count_in(const char *text, const char *part);
