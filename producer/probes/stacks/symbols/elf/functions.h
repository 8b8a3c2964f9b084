/* Reads the functions of an ELF file into a table. Both return false, leaving it short, if that
 * would take more than `max_bytes`. */
#pragma once

#include "producer/probes/stacks/symbols/elf/elf_file.h"
#include "producer/probes/stacks/symbols/table.h"

/* From the section ".symtab" or ".dynsym", if there is one. The caller sorts. */
bool tw_read_functions(struct tw_symbol_table *table, Elf *elf, const char *section_name,
                       size_t max_bytes);

/* The stubs through which it calls other modules, as "NAME@plt", on x86-64 and arm64. `functions`
 * are its own, sorted. The caller sorts. */
bool tw_read_stubs(struct tw_symbol_table *table, Elf *elf, struct tw_symbol_table *functions,
                   size_t max_bytes);
