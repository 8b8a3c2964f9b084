/* C++ and Rust names as they were written. */
#pragma once

/* For the caller to free, or NULL if memory is short. A name that is not mangled, or that would
 * come out enormous, is copied as it is. A suffix from '@' on is kept. */
char *tw_demangle(const char *name);
