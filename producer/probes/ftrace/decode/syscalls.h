/* The system calls of the architecture that this was built for. */
#pragma once

/* Takes "sys_read" or "read". Returns -ENOENT for an unknown name. */
int tw_syscall_number(const char *name);

/* The known name, without "sys_", that a misspelt one is nearest to, or NULL. */
const char *tw_syscall_suggest(const char *name);
