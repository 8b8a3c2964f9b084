#include "producer/probes/stacks/symbols/elf/image.h"

#include <fcntl.h>

#include "producer/probes/stacks/symbols/elf/functions.h"

enum {
    MAX_SEGMENTS = 64,
    MAX_BUILD_ID_BYTES = 256,
};

static const char not_elf[] = "it is not an ELF file, or is damaged";
static const char too_large[] = "its tables do not fit in the memory that the sampler gives to "
                                "symbols; sample fewer processes";

const char *tw_elf_image_init(struct tw_elf_image *image, int fd) {
    TW_AUTO_ELF Elf *elf = tw_elf_open(fd);
    if (!elf)
        return not_elf;
    const struct tw_span build_id = tw_elf_build_id(elf);
    if (build_id.size <= MAX_BUILD_ID_BYTES)
        tw_bytes_append(&image->build_id, build_id.data, build_id.size);
    GElf_Phdr segment;
    for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
            tw_bytes_append(&image->segments, &segment, sizeof segment);
    return image->segments.size > 0 ? NULL : not_elf;
}

void tw_elf_image_deinit(struct tw_elf_image *image) {
    dwarf_cfi_end(image->eh_frame);
    dwarf_end(image->dwarf);
    elf_end(image->eh_elf);
    elf_end(image->debug_elf);
    tw_symbol_table_deinit(&image->functions);
    tw_symbol_table_deinit(&image->stubs);
    tw_bytes_deinit(&image->build_id);
    tw_bytes_deinit(&image->segments);
}

size_t tw_elf_image_bytes(const struct tw_elf_image *image) {
    return image->cfi_bytes + tw_symbol_table_bytes(&image->functions) +
           tw_symbol_table_bytes(&image->stubs);
}

/* Segments may share a page of the file, so the one with the most bytes in the range is meant. */
uint64_t tw_elf_image_shift(const struct tw_elf_image *image, uint64_t offset, uint64_t size) {
    const GElf_Phdr *segments = (const void *)image->segments.data;
    uint64_t shift = 0, most = 0;
    for (size_t i = 0; i < image->segments.size / sizeof *segments; i++) {
        const uint64_t from = TW_MAX(offset, segments[i].p_offset);
        const uint64_t to = TW_MIN(offset + size, segments[i].p_offset + segments[i].p_filesz);
        if (to > from && to - from > most) {
            most = to - from;
            shift = segments[i].p_vaddr - segments[i].p_offset;
        }
    }
    return shift;
}

/* The file that has a section, which is the binary or else its debug file. */
static int open_file_with(const char *section, Elf *binary,
                          const struct tw_elf_image_source *source) {
    const struct tw_debug_search search = {source->plan, binary, source->path, source->root,
                                           section};
    return tw_elf_section(binary, section) ? fcntl(source->fd, F_DUPFD_CLOEXEC, 0)
                                           : tw_debug_file_open(&search);
}

static const char *load_functions(struct tw_elf_image *image, Elf *binary,
                                  const struct tw_elf_image_source *source) {
    TW_AUTO_CLOSE int fd = open_file_with(".symtab", binary, source);
    TW_AUTO_ELF Elf *full = fd >= 0 ? tw_elf_open(fd) : NULL;
    bool fits = tw_read_functions(&image->functions, binary, ".dynsym", source->max_bytes);
    if (full)
        fits &= tw_read_functions(&image->functions, full, ".symtab", source->max_bytes);
    tw_symbol_table_sort(&image->functions);
    const size_t used = TW_MIN(tw_symbol_table_bytes(&image->functions), source->max_bytes);
    fits &= tw_read_stubs(&image->stubs, binary, &image->functions, source->max_bytes - used);
    tw_symbol_table_sort(&image->stubs);

    if (!fits)
        return too_large;
    if (fd == -ELIBACC)
        return "it is stripped, and debug files cannot be fetched; install libdebuginfod";
    if (!full)
        return "it is stripped and no debug file was found; install one, or name its folder";
    return image->functions.n_sorted > 0 ? NULL : "its symbol table is empty or damaged";
}

static bool has_segment(Elf *elf, uint32_t type) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == type)
            return true;
    return false;
}

/* Where only a program header leads to .eh_frame, libdw reads the whole file and copies it. */
static const char *load_eh_frame(struct tw_elf_image *image, Elf *binary,
                                 const struct tw_elf_image_source *source) {
    Elf_Scn *section = tw_elf_section(binary, ".eh_frame");
    if (!section && !has_segment(binary, PT_GNU_EH_FRAME))
        return NULL;
    const uint64_t cost = section ? tw_elf_section_cost(section) +
                                        tw_elf_section_cost(tw_elf_section(binary, ".eh_frame_hdr"))
                                  : 2 * (uint64_t)lseek(source->fd, 0, SEEK_END);
    if (cost > source->max_bytes)
        return too_large;
    Elf *elf = image->eh_elf = tw_elf_open(source->fd);
    if (!elf)
        return not_elf;
    if (!section)
        elf_rawfile(elf, NULL); /* first, or libelf leaks the sections that it has read by then */
    image->eh_frame = dwarf_getcfi_elf(elf);
    image->cfi_bytes += cost;
    elf_cntl(elf, ELF_C_FDDONE);
    return NULL;
}

/* libdw reads and decompresses every debug section that it sees, which may be gigabytes. This
 * changes only our copy of the headers. */
static void hide_other_sections(Elf *elf, const Elf_Scn *kept) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (section == kept || !strstr(tw_elf_section_name(elf, section), "debug") ||
            !gelf_getshdr(section, &header))
            continue;
        header.sh_type = SHT_NOBITS;
        gelf_update_shdr(section, &header);
    }
}

static const char *load_debug_frame(struct tw_elf_image *image, Elf *binary,
                                    const struct tw_elf_image_source *source) {
    TW_AUTO_CLOSE int fd = open_file_with(".debug_frame", binary, source);
    Elf *elf = image->debug_elf = fd >= 0 ? tw_elf_open(fd) : NULL;
    if (!elf)
        return NULL;
    Elf_Scn *section = tw_elf_section(elf, ".debug_frame");
    const uint64_t cost = tw_elf_section_cost(section);
    if (cost <= source->max_bytes) {
        hide_other_sections(elf, section);
        image->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
        image->debug_frame = dwarf_getcfi(image->dwarf);
        image->cfi_bytes += cost;
    }
    elf_cntl(elf, ELF_C_FDDONE);
    return cost <= source->max_bytes ? NULL : too_large;
}

const char *tw_elf_image_load(struct tw_elf_image *image, enum tw_elf_image_part part,
                              const struct tw_elf_image_source *source) {
    TW_AUTO_ELF Elf *binary = tw_elf_open(source->fd);
    if (!binary)
        return not_elf;
    if (part == TW_ELF_FUNCTIONS)
        return load_functions(image, binary, source);
    if (part == TW_ELF_DEBUG_FRAME)
        return load_debug_frame(image, binary, source);
    return load_eh_frame(image, binary, source);
}
