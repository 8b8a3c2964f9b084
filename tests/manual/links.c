/* Every link leads somewhere, and every page can be found. */
#include <ctype.h>
#include <unistd.h>

#include "tests/manual/page.h"

/* As GitHub makes it: "When the link fails" gives "when-the-link-fails". */
static const char *anchor_of(const char *heading) {
    char *anchor = (char *)tw_text("%s", heading), *end = anchor;
    for (const char *c = heading; *c; c++)
        if (isalnum((unsigned char)*c) || strchr(" -_", *c))
            *end++ = (char)tolower(*c == ' ' ? '-' : (unsigned char)*c);
    *end = '\0';
    return anchor;
}

static bool has_anchor(const char *page, const char *anchor) {
    bool is_fenced = false;
    TW_FOR_EACH_LINE(line, tw_page_text(page)) {
        is_fenced ^= strncmp(line, "```", 3) == 0;
        if (!is_fenced && line[0] == '#' &&
            strcmp(anchor_of(line + strspn(line, "# ")), anchor) == 0)
            return true;
    }
    return false;
}

static bool exists(const char *path) {
    return access(tw_text(TW_SOURCE_DIR "/%s", path), F_OK) == 0;
}

/* The file that a link on this page names. */
static const char *target_of(const char *page, const char *link) {
    const char *slash = strrchr(page, '/');
    const int n_folder = slash ? (int)(slash + 1 - page) : 0, n_path = (int)strcspn(link, "#");
    return n_path ? tw_text("%.*s%.*s", n_folder, page, n_path, link) : page;
}

static const char *real_path(const char *path) {
    return tw_text("%s\n",
                   (char *)tw_test_keep(realpath(tw_text(TW_SOURCE_DIR "/%s", path), NULL)));
}

TW_TEST(links_resolve_and_leave_no_page_out) {
    const char *pages = tw_pages(), *broken = "", *reached = real_path("README.md");
    TW_FOR_EACH_LINE(page, pages) {
        for (const char *at = tw_page_text(page); (at = strstr(at, "]("));) {
            at += 2;
            const char *link = tw_text("%.*s", (int)strcspn(at, ")"), at);
            if (strstr(link, "://"))
                continue;
            const char *target = target_of(page, link), *anchor = strchr(link, '#');
            if (!exists(target) || (anchor && !has_anchor(target, anchor + 1)))
                broken = tw_text("%s\n%s: %s", broken, page, link);
            else if (target != page && !strstr(reached, real_path(target)))
                reached = tw_text("%s%s", reached, real_path(target));
        }
    }
    ck_assert_msg(!broken[0], "broken links:%.2000s", broken);
    TW_FOR_EACH_LINE(page, pages) {
        ck_assert_msg(strstr(reached, real_path(page)), "nothing links to %s", page);
    }
}

TW_TEST(the_pages_that_sources_name_exist) {
    const char *named =
        tw_run_ok("cd '" TW_SOURCE_DIR "' && grep -rIohE 'docs/[a-z/-]+[.]md' "
                  ".ci common consumer deploy producer proto service tests | sort -u");
    ck_assert_str_ne(named, "");
    TW_FOR_EACH_LINE(page, named) {
        ck_assert_msg(exists(page), "a source names %s, which is gone", page);
    }
}
