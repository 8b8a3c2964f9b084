#include "consumer/inject/facts.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static int open_in_proc(pid_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static struct tw_proc_text read_and_close(int fd) {
    struct tw_proc_text file;
    const ssize_t size = read(fd, file.text, sizeof file.text - 1);
    file.text[TW_MAX(size, 0)] = '\0';
    tw_close_slot(&fd);
    return file;
}

struct tw_proc_text tw_proc_read(pid_t pid, const char *name) {
    return read_and_close(open_in_proc(pid, name));
}

static const char *field(const struct tw_proc_text *status, const char *key) {
    char label[40];
    const int size = snprintf(label, sizeof label, "\n%s:\t", key);
    const char *line = strstr(status->text, label);
    return line ? line + size : "";
}

uint64_t tw_proc_number(const struct tw_proc_text *status, const char *key, int base) {
    return strtoull(field(status, key), NULL, base);
}

/* Whether the real, effective and saved ids are all `ours`, as ptrace demands. */
static bool ids_are(const char *ids, unsigned ours) {
    char expected[40];
    const int size = snprintf(expected, sizeof expected, "%u\t%u\t%u\t", ours, ours, ours);
    return strncmp(ids, expected, (size_t)size) == 0;
}

static void learn_access(struct tw_inject_facts *facts, const struct tw_proc_text *status) {
    TW_AUTO_CLOSE int memory = open_in_proc(facts->pid, "mem");
    facts->is_denied = memory < 0 && (errno == EACCES || errno == EPERM);
    facts->uid = (uid_t)tw_proc_number(status, "Uid", 10);
    facts->is_other_user =
        !ids_are(field(status, "Uid"), getuid()) || !ids_are(field(status, "Gid"), getgid());

    /* The kernel gives the files of a process that is not dumpable to root. */
    TW_AUTO_CLOSE int file = open_in_proc(facts->pid, "status");
    struct stat owner;
    facts->is_undumpable = fstat(file, &owner) == 0 && owner.st_uid != facts->uid;

    const struct tw_proc_text self = tw_proc_read(getpid(), "status");
    const uint64_t ours = tw_proc_number(&self, "CapEff", 16);
    facts->we_have_ptrace_capability = ours >> CAP_SYS_PTRACE & 1;
    facts->has_more_capabilities = tw_proc_number(status, "CapPrm", 16) & ~ours;

    const struct tw_proc_text scope =
        read_and_close(open("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC));
    facts->yama_scope = (int)strtol(scope.text, NULL, 10);
}

static void learn_program(struct tw_inject_facts *facts) {
    TW_AUTO_CLOSE int program = open_in_proc(facts->pid, "exe");
    Elf64_Ehdr header;
    if (read(program, &header, sizeof header) != sizeof header)
        return;
    facts->is_other_architecture =
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64;

    /* A program that was started as `ld.so PROGRAM` has no interpreter, yet is dynamic. */
    facts->is_static = !strstr(tw_proc_read(facts->pid, "maps").text, "/ld-linux");
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        const off_t at = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(program, &segment, sizeof segment, at) > 0 && segment.p_type == PT_INTERP)
            facts->is_static = false;
    }
}

struct tw_inject_facts tw_inject_facts_of(pid_t pid, size_t library_bytes) {
    const struct tw_proc_text status = tw_proc_read(pid, "status");
    struct tw_inject_facts facts = {.pid = pid, .is_missing = !status.text[0]};
    if (facts.is_missing)
        return facts;

    const pid_t process = (pid_t)tw_proc_number(&status, "Tgid", 10);
    facts.thread_of = process == pid ? 0 : process;
    facts.has_exited = *field(&status, "State") == 'Z';
    facts.is_stopped = *field(&status, "State") == 'T';
    facts.is_kernel_thread = tw_proc_number(&status, "Kthread", 10);
    facts.has_shadow_stack = strncmp(field(&status, "x86_Thread_features"), "shstk", 5) == 0;
    facts.has_strict_seccomp = tw_proc_number(&status, "Seccomp", 10) == SECCOMP_MODE_STRICT;
    facts.tracer = (pid_t)tw_proc_number(&status, "TracerPid", 10);
    if (facts.tracer)
        sscanf(tw_proc_read(facts.tracer, "comm").text, "%31[^\n]", facts.tracer_name);

    const struct tw_proc_text limits = tw_proc_read(pid, "limits");
    char limit[24];
    const char *line = strstr(limits.text, "Max file size");
    facts.has_small_file_limit = line && sscanf(line, "Max file size %23[0-9]", limit) == 1 &&
                                 strtoull(limit, NULL, 10) < library_bytes;
    learn_access(&facts, &status);
    learn_program(&facts);
    return facts;
}
