/* The manual as its tests read it. Paths start at the project's root, and all text lives as long
 * as the test. */
#pragma once

#include "tests/support/process.h"

/* Goes through the lines of a text that are not empty. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `line` is declared */
#define TW_FOR_EACH_LINE(line, text)                                                               \
    for (char *line##_rest = (char *)tw_text("%s", text), *(line);                                 \
         ((line) = strtok_r(line##_rest, "\n", &line##_rest));)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The README and every page under docs/, one to a line. */
const char *tw_pages(void);

const char *tw_page_text(const char *page);

/* What is inside the page's nth fence of this language, which may be ""; NULL past the last. */
const char *tw_page_block(const char *page, const char *language, unsigned n);

/* "tracewire", "tracewire cert", "tracewire cert issue" and all their like, one to a line. */
const char *tw_commands(void);
