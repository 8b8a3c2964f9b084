/* A set of modules, and real programs for it to look at. */
#pragma once

#include "producer/probes/stacks/symbols/module.h"
#include "tests/support/process.h"

/* The plan of the set, to be changed before its first use. */
extern struct tw_sample_plan tw_rig_plan;

struct tw_modules *tw_rig_modules(void);

/* Compiles subject.c into the file `app`. */
void tw_rig_build(const char *flags);

/* Runs a command that ends by executing the subject, and waits until that is ready. */
struct tw_process tw_rig_start(const char *command);

uint64_t tw_rig_address(struct tw_process subject, const char *function);

/* From /proc/PID/maps. */
struct tw_raw_mapping tw_rig_mapping_at(pid_t pid, uint64_t address);

/* An address in a module, which is held until the test ends. */
struct tw_place {
    struct tw_module *module;
    uint64_t address;
};

struct tw_place tw_rig_place_in(pid_t pid, struct tw_raw_mapping mapping, uint64_t address);

struct tw_place tw_rig_place(pid_t pid, uint64_t address);

/* Where the subject has `hidden_work`. */
struct tw_place tw_rig_hidden_work(struct tw_process subject);

/* The module of a file that no process has mapped. */
struct tw_module *tw_rig_module_of(const char *path);

/* These give "?" for NULL. */
const char *tw_rig_name(struct tw_place place);

const char *tw_rig_problem(const struct tw_module *module);

bool tw_rig_describes(Dwarf_CFI *cfi, uint64_t address);

/* The hex number that a command prints. */
uint64_t tw_rig_hex(const char *command);

void tw_rig_need_namespaces(void);
