/* A make-believe kernel, which writes format files and ring-buffer pages as a real one does. */
#pragma once

#include "common/base/bytes.h"
#include "producer/probes/ftrace/decode/decoder.h"
#include "tests/support/test.h"

extern struct tw_ftrace_formats *tw_formats;
extern struct tw_bytes tw_pages; /* all that were written since it was last cleared */

void tw_kernel_boot(unsigned word_bytes, size_t page_bytes);

/* Fields are C declarations separated by ';', such as "int pid;char comm[16]". Returns the id. */
int tw_kernel_define(const char *group, const char *name, const char *fields);

int tw_kernel_define_switch(void);
int tw_kernel_define_waking(void);

void tw_kernel_page(uint64_t time_ns);
void tw_kernel_page_after_loss(uint64_t time_ns);

/* Values are separated by ';', and the items of an array by spaces. */
void tw_kernel_event(int id, uint32_t delta_ns, int32_t tid, const char *values);

/* The raw parts of an entry. */
void tw_kernel_entry(uint32_t type, uint32_t delta_ns);
void tw_kernel_word(uint32_t word);
