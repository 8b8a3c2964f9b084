#include "producer/probes/stacks/symbols/elf/functions.h"

enum {
    MAX_NAME_BYTES = 4095,
    STUB_BYTES = 16,
};

/* A symbol section and its strings. */
struct symbols {
    Elf *elf;
    Elf_Data *data; /* NULL if absent or damaged */
    size_t names_at;
};

static bool load_symbols(struct symbols *symbols, Elf *elf, const char *name, size_t max_bytes) {
    *symbols = (struct symbols){.elf = elf};
    Elf_Scn *section = tw_elf_section(elf, name);
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header))
        return true;
    symbols->names_at = header.sh_link;
    if (tw_elf_section_cost(section) + tw_elf_section_cost(elf_getscn(elf, header.sh_link)) >
        max_bytes)
        return false;
    symbols->data = elf_getdata(section, NULL);
    return true;
}

/* Without its version. */
static struct tw_span name_of(const struct symbols *symbols, const GElf_Sym *symbol) {
    const char *name = elf_strptr(symbols->elf, symbols->names_at, symbol->st_name);
    if (!name)
        return tw_span_of("", 0);
    const size_t size = strnlen(name, MAX_NAME_BYTES);
    const char *version = memchr(name, '@', size);
    return tw_span_of(name, version ? (size_t)(version - name) : size);
}

/* The name that callers write: `read` over `__read`, then the most visible, then the shortest. */
static uint16_t rank_of(const GElf_Sym *symbol, struct tw_span name) {
    unsigned n_underscores = 0;
    while (n_underscores < TW_MIN(name.size, 3) && name.data[n_underscores] == '_')
        n_underscores++;
    const unsigned binding = GELF_ST_BIND(symbol->st_info);
    const unsigned visibility = binding == STB_LOCAL ? 0 : binding == STB_WEAK ? 1 : 2;
    return (uint16_t)((3 - n_underscores) << 14 | visibility << 12 | (MAX_NAME_BYTES - name.size));
}

/* The bytes from a symbol to the end of its section, or 0 if it is not code. */
static uint64_t code_after(Elf *elf, const GElf_Sym *symbol) {
    const unsigned type = GELF_ST_TYPE(symbol->st_info);
    GElf_Shdr section;
    if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
        !gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &section) ||
        !(section.sh_flags & SHF_EXECINSTR) ||
        symbol->st_value - section.sh_addr >= section.sh_size)
        return 0;
    return section.sh_size - (symbol->st_value - section.sh_addr);
}

bool tw_read_functions(struct tw_symbol_table *table, Elf *elf, const char *section_name,
                       size_t max_bytes) {
    struct symbols symbols;
    GElf_Ehdr header;
    if (!load_symbols(&symbols, elf, section_name, max_bytes))
        return false;
    const bool has_thumb_bit = gelf_getehdr(elf, &header) && header.e_machine == EM_ARM;
    /* Assembly often gives no size. Only a full table shows where such a function ends. */
    const bool is_full = strcmp(section_name, ".symtab") == 0;
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols.data, i, &symbol); i++) {
        const uint64_t room = code_after(elf, &symbol);
        if (room == 0 || (symbol.st_size == 0 && !is_full))
            continue;
        const struct tw_span name = name_of(&symbols, &symbol);
        if (name.size == 0 || name.data[0] == '$' || name.data[0] == '.')
            continue; /* the assembler's marks */
        const struct tw_symbol function = {
            .start = symbol.st_value & ~(uint64_t)has_thumb_bit,
            .size = (uint32_t)TW_MIN(symbol.st_size ? symbol.st_size : room, UINT32_MAX),
            .tier = symbol.st_size != 0,
            .rank = rank_of(&symbol, name),
            .is_open_ended = symbol.st_size == 0,
        };
        tw_symbol_table_add(table, function, name, "");
        if (tw_symbol_table_bytes(table) > max_bytes)
            return false;
    }
    return true;
}

/* A stub jumps through a slot of the GOT, and the relocation of that slot names its target. */
struct stub {
    uint64_t slot, start;
    uint32_t size;
};

static uint32_t word_at(const uint8_t *code) {
    return (uint32_t)(code[0] | code[1] << 8 | code[2] << 16) | (uint32_t)code[3] << 24;
}

/* [endbr64] [bnd] jmp *SLOT(%rip) */
static uint64_t x86_64_slot(const uint8_t *code, size_t size, uint64_t address) {
    size_t at = word_at(code) == 0xfa1e0ff3 ? 4 : 0;
    at += code[at] == 0xf2;
    if (at + 6 > size || code[at] != 0xff || code[at + 1] != 0x25)
        return 0;
    return address + at + 6 + (uint64_t)(int32_t)word_at(code + at + 2);
}

/* adrp x16, SLOT; ldr x17, [x16, :lo12:SLOT] */
static uint64_t arm64_slot(const uint8_t *code, uint64_t address) {
    const uint32_t adrp = word_at(code), ldr = word_at(code + 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return 0;
    const uint64_t sign = 1 << 20, pages = (adrp >> 3 & 0x1ffffc) | (adrp >> 29 & 3);
    return ((address >> 12) + (pages ^ sign) - sign) * 4096 + (ldr >> 10 & 0xfff) * 8;
}

static void decode_stubs(struct tw_bytes *stubs, Elf_Scn *section, bool is_arm64) {
    GElf_Shdr header;
    const Elf_Data *data = elf_rawdata(section, NULL);
    if (!data || !data->d_buf || !gelf_getshdr(section, &header))
        return;
    const uint32_t size = header.sh_entsize == 8 ? 8 : STUB_BYTES;
    for (size_t at = 0; at + size <= data->d_size; at += is_arm64 ? 4 : size) {
        const uint8_t *code = (const uint8_t *)data->d_buf + at;
        struct stub stub = {.start = header.sh_addr + at, .size = size};
        stub.slot = is_arm64 ? arm64_slot(code, stub.start) : x86_64_slot(code, size, stub.start);
        if (stub.slot)
            tw_bytes_append(stubs, &stub, sizeof stub);
    }
}

static int compare_slots(const void *left, const void *right) {
    const struct stub *a = left, *b = right;
    return (a->slot > b->slot) - (a->slot < b->slot);
}

/* A relocation without a symbol is that of an indirect function of the same file. */
static struct tw_span target_of(const GElf_Rela *relocation, const struct symbols *imports,
                                struct tw_symbol_table *functions) {
    const int index = (int)GELF_R_SYM(relocation->r_info);
    GElf_Sym symbol;
    if (index == 0)
        return tw_span_of_text(tw_symbol_table_find(functions, (uint64_t)relocation->r_addend));
    return gelf_getsym(imports->data, index, &symbol) ? name_of(imports, &symbol)
                                                      : tw_span_of("", 0);
}

bool tw_read_stubs(struct tw_symbol_table *table, Elf *elf, struct tw_symbol_table *functions,
                   size_t max_bytes) {
    static const char *const code_names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    static const char *const relocation_names[] = {".rela.plt", ".rela.dyn"};
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header) ||
        (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64))
        return true;
    TW_AUTO_BYTES struct tw_bytes stubs = {0};
    for (size_t i = 0; i < TW_COUNT(code_names); i++) {
        Elf_Scn *section = tw_elf_section(elf, code_names[i]);
        if (tw_elf_section_cost(section) > max_bytes / 16)
            return false;
        decode_stubs(&stubs, section, header.e_machine == EM_AARCH64);
    }
    const size_t n_stubs = stubs.size / sizeof(struct stub);
    struct symbols imports;
    if (n_stubs == 0)
        return true;
    if (!load_symbols(&imports, elf, ".dynsym", max_bytes))
        return false;
    qsort(stubs.data, n_stubs, sizeof(struct stub), compare_slots);

    for (size_t i = 0; i < TW_COUNT(relocation_names); i++) {
        Elf_Scn *section = tw_elf_section(elf, relocation_names[i]);
        if (tw_elf_section_cost(section) > max_bytes / 2)
            return false;
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Rela relocation;
        for (int j = 0; gelf_getrela(data, j, &relocation); j++) {
            const struct stub key = {.slot = relocation.r_offset};
            const struct stub *stub = bsearch(&key, stubs.data, n_stubs, sizeof key, compare_slots);
            if (!stub)
                continue;
            const struct tw_span name = target_of(&relocation, &imports, functions);
            const struct tw_symbol symbol = {.start = stub->start, .size = stub->size};
            if (name.size > 0)
                tw_symbol_table_add(table, symbol, name, "@plt");
            if (tw_symbol_table_bytes(table) > max_bytes)
                return false;
        }
    }
    return true;
}
