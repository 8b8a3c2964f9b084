/* libelf on untrusted files. It reads a section whole on first use, so callers look at the cost
 * first. */
#pragma once

#include <gelf.h>

#include "common/base/util.h"
#include "proto/span.h"

#define TW_AUTO_ELF TW_AUTO(tw_elf_end_slot)

static inline void tw_elf_end_slot(Elf **elf) {
    elf_end(*elf);
}

/* NULL unless it is an ELF file whose headers, notes and section names are of a sane size. */
Elf *tw_elf_open(int fd);

/* Empty if it has none. Sections without contents have none. */
const char *tw_elf_section_name(Elf *elf, Elf_Scn *section);

/* NULL if there is no such section with contents. */
Elf_Scn *tw_elf_section(Elf *elf, const char *name);

/* The bytes of memory that reading it takes, decompression included. Accepts NULL. */
uint64_t tw_elf_section_cost(Elf_Scn *section);

/* Lent by `elf`; empty if there is none. */
struct tw_span tw_elf_build_id(Elf *elf);
