#include "tests/manual/page.h"

const char *tw_pages(void) {
    return tw_run_ok("cd '" TW_SOURCE_DIR "' && find README.md docs -name '*.md' | sort");
}

const char *tw_page_text(const char *page) {
    return tw_read_file(tw_text(TW_SOURCE_DIR "/%s", page), NULL);
}

const char *tw_page_block(const char *page, const char *language, unsigned n) {
    static const char fence[] = "\n```";
    const char *opening = tw_text("%s%s\n", fence, language);
    for (const char *at = tw_page_text(page); (at = strstr(at, fence));) {
        const char *end = strstr(at + 1, fence);
        ck_assert_msg(end, "%s leaves a fence open", page);
        if (strncmp(at, opening, strlen(opening)) == 0 && n-- == 0) {
            at += strlen(opening);
            return tw_text("%.*s\n", (int)(end - at), at);
        }
        at = end + 1;
    }
    return NULL;
}

const char *tw_commands(void) {
    return tw_run_ok("list() { $1 --help >.help 2>&1 || { grep -q 'build lacks' .help; return; };"
                     "  echo \"$1\";"
                     "  for word in $(sed -En '/^(Subcommands|Actions):$/,/^$/s/^  ([^ ]*).*/\\1/p'"
                     "    .help); do list \"$1 $word\" || return; done; };"
                     "list tracewire");
}
