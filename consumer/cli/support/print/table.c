#include "consumer/cli/support/print/table.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/text/text.h"
#include "consumer/cli/support/message.h"

/* A longer cell pushes its own row out of line, and no other. */
enum {
    MAX_ALIGNED_WIDTH = 60
};

static size_t count_characters(const char *utf8) {
    size_t count = 0;
    for (; *utf8; utf8++)
        count += (*utf8 & 0xc0) != 0x80;
    return count;
}

struct tw_table tw_table_of(const struct tw_column *columns, size_t n_columns) {
    assert(n_columns <= TW_TABLE_MAX_COLUMNS);
    struct tw_table table = {.columns = columns, .n_columns = n_columns};
    for (size_t i = 0; i < n_columns; i++)
        tw_table_add_text(&table, tw_span_of_text(columns[i].title));
    return table;
}

void tw_table_deinit(struct tw_table *table) {
    tw_bytes_deinit(&table->cells);
}

void tw_table_add_text(struct tw_table *table, struct tw_span text) {
    const size_t cell_at = table->cells.size;
    tw_text_append_printable(&table->cells, text.size ? text : tw_span_of_text("-"));
    tw_bytes_append(&table->cells, "", 1);
    if (table->cells.failed)
        return;
    const size_t width = count_characters((const char *)table->cells.data + cell_at);
    size_t *column_width = &table->widths[table->n_cells++ % table->n_columns];
    *column_width = TW_MAX(*column_width, TW_MIN(width, (size_t)MAX_ALIGNED_WIDTH));
}

void tw_table_add(struct tw_table *table, const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tw_table_add_text(table, tw_span_of_text(text));
}

int tw_table_print(const struct tw_table *table) {
    if (table->cells.failed)
        return tw_fail("out of memory for the table; try --json");
    const char *cell = (const char *)table->cells.data;
    for (size_t i = 0; i < table->n_cells; i++, cell += strlen(cell) + 1) {
        const size_t column = i % table->n_columns;
        const size_t width = table->widths[column], length = count_characters(cell);
        const int padding = length < width ? (int)(width - length) : 0;
        const bool is_last = column + 1 == table->n_columns;
        if (table->columns[column].is_number)
            printf("%*s%s", padding, "", cell);
        else
            printf("%s%*s", cell, is_last ? 0 : padding, "");
        fputs(is_last ? "\n" : "  ", stdout);
    }
    return TW_EXIT_SUCCESS;
}
