/* What the tables for people share. */
#pragma once

#include <stdio.h>

#include "common/text/text.h"
#include "consumer/trace/model/model.h"

const char *tw_plural(uint64_t count, const char *ending);

struct tw_printable tw_name_or(struct tw_span name, const char *otherwise);

/* Says how many rows were left out, if any were. */
void tw_print_rest(size_t n_rows, size_t max_rows, FILE *out);

/* Ends a line, with the name of its machine unless that is the host. */
void tw_end_row(const struct tw_trace_model *model, uint32_t machine, FILE *out);
