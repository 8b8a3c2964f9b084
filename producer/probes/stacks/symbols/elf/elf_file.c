#include "producer/probes/stacks/symbols/elf/elf_file.h"

#include <elfutils/libdwelf.h>

#define MAX_METADATA_BYTES (16 * TW_MIB)

/* Larger than any budget, and small enough to add up. */
#define HUGE_COST (UINT64_C(1) << 40)

/* Only object files need more than 65,535 headers, and libelf would allocate for each. */
static bool has_plain_header(int fd) {
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    if (header.wide.e_ident[EI_CLASS] == ELFCLASS32)
        return header.narrow.e_phnum != PN_XNUM &&
               (header.narrow.e_shnum || !header.narrow.e_shoff);
    return header.wide.e_phnum != PN_XNUM && (header.wide.e_shnum || !header.wide.e_shoff);
}

static uint64_t metadata_cost(Elf *elf) {
    size_t names_at = 0;
    uint64_t cost = 0;
    if (elf_getshdrstrndx(elf, &names_at) == 0)
        cost += tw_elf_section_cost(elf_getscn(elf, names_at));
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE)
            cost += tw_elf_section_cost(section);
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_NOTE)
            cost += TW_MIN(segment.p_filesz, HUGE_COST);
    return cost;
}

__attribute__((constructor)) static void choose_elf_version(void) {
    elf_version(EV_CURRENT);
}

Elf *tw_elf_open(int fd) {
    Elf *elf = has_plain_header(fd) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
    if (elf_kind(elf) == ELF_K_ELF && metadata_cost(elf) <= MAX_METADATA_BYTES)
        return elf;
    elf_end(elf);
    return NULL;
}

const char *tw_elf_section_name(Elf *elf, Elf_Scn *section) {
    size_t names_at;
    GElf_Shdr header;
    if (elf_getshdrstrndx(elf, &names_at) < 0 || !gelf_getshdr(section, &header) ||
        header.sh_type == SHT_NOBITS)
        return "";
    const char *name = elf_strptr(elf, names_at, header.sh_name);
    return name ? name : "";
}

Elf_Scn *tw_elf_section(Elf *elf, const char *name) {
    Elf_Scn *section = elf_nextscn(elf, NULL);
    while (section && strcmp(tw_elf_section_name(elf, section), name) != 0)
        section = elf_nextscn(elf, section);
    return section;
}

uint64_t tw_elf_section_cost(Elf_Scn *section) {
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header))
        return 0;
    if (!(header.sh_flags & SHF_COMPRESSED))
        return TW_MIN(header.sh_size, HUGE_COST);
    GElf_Chdr packed; /* getting it reads the whole section */
    if (header.sh_size > 64 * TW_MIB || !gelf_getchdr(section, &packed))
        return HUGE_COST;
    return header.sh_size + TW_MIN(packed.ch_size, HUGE_COST);
}

struct tw_span tw_elf_build_id(Elf *elf) {
    const void *id;
    const ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    return size > 0 ? tw_span_of(id, (size_t)size) : tw_span_of("", 0);
}
