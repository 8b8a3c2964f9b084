/* What is read from one ELF file: a little when it is found, the rest on demand. No part needs the
 * file once it has been read. */
#pragma once

#include <elfutils/libdw.h>

#include "producer/probes/stacks/symbols/elf/debug_file.h"
#include "producer/probes/stacks/symbols/table.h"

enum tw_elf_image_part {
    TW_ELF_FUNCTIONS,
    TW_ELF_EH_FRAME,
    TW_ELF_DEBUG_FRAME,
    TW_N_ELF_PARTS
};

struct tw_elf_image {
    struct tw_bytes build_id;
    struct tw_bytes segments; /* of GElf_Phdr, the executable ones */
    struct tw_symbol_table functions, stubs;
    Elf *eh_elf, *debug_elf;
    Dwarf *dwarf;
    Dwarf_CFI *eh_frame, *debug_frame;
    size_t cfi_bytes;
};

/* Where a part is read from. */
struct tw_elf_image_source {
    const struct tw_sample_plan *plan;
    int fd, root;
    const char *path;
    size_t max_bytes;
};

/* These two return why something is missing, or NULL. `image` starts as zeros. */
const char *tw_elf_image_init(struct tw_elf_image *image, int fd);

const char *tw_elf_image_load(struct tw_elf_image *image, enum tw_elf_image_part part,
                              const struct tw_elf_image_source *source);

void tw_elf_image_deinit(struct tw_elf_image *image);

size_t tw_elf_image_bytes(const struct tw_elf_image *image);

/* ELF address minus file offset, for the code among these bytes of the file. */
uint64_t tw_elf_image_shift(const struct tw_elf_image *image, uint64_t offset, uint64_t size);
