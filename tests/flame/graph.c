/* The flame graph as a user meets it. One test does it all, since Chromium is slow to start. */
#include "tests/flame/browser.h"
#include "tests/report/builder.h"
#include "tests/support/process.h"

enum {
    MS = 1000000
};

static const struct {
    const char *raw, *shown;
} hostile[] = {
    {"</script><script>window.hit=1</script>", NULL},
    {"]]></title><image href='' onerror=\"window.hit=1\"/>&amp;", NULL},
    {"a;b\nc\033[2J\xff\xef\xbf\xbf é", "a;b\\x0ac\\x1b[2J\\xff\\xef\\xbf\\xbf é"},
};

/* Frames are in this order: all, the process, request, parse, parse value, reply, the hostile. */
enum frame {
    ALL,
    REQUEST = 2,
    PARSE,
    PARSE_VALUE,
    REPLY,
    FIRST_HOSTILE,
};

static void make_graph(void) {
    struct writer writer = start_writer(10, 11);
    const uint64_t ms = MS;
    begin(&writer, 0, "request");
    begin(&writer, 0, "parse");
    slice(&writer, 0, 10 * ms, "parse value");
    end(&writer, 40 * ms);
    slice(&writer, 40 * ms, 20 * ms, "reply");
    end(&writer, 70 * ms);
    for (size_t i = 0; i < TW_COUNT(hostile); i++)
        slice(&writer, (100 + 20 * i) * ms, (11 - i) * ms, hostile[i].raw);
    save(built.size);
    tw_run_ok("mv trace '<b>&.pftrace' && tracewire export *.pftrace --format svg -o graph.svg");
}

static const char *part_of(size_t frame, const char *tag) {
    return tw_text("document.querySelectorAll('#frames %s')[%zu]", tag, frame);
}

static const char *text_in(const char *selector) {
    return browser_evaluate(tw_text("document.querySelector('%s').textContent", selector));
}

/* Of each frame up to the hostile ones, in percent of the window's room. */
static const char *widths(void) {
    return browser_evaluate(
        "[...document.querySelectorAll('#frames rect')].slice(0, 6).map(rect =>"
        " Math.round(100 * rect.getBoundingClientRect().width / (innerWidth - 24)))");
}

static void check_hover(void) {
    browser_hover(part_of(PARSE, "rect"));
    ck_assert_str_eq(browser_evaluate("document.querySelector('#tooltip').checkVisibility()"),
                     "true");
    ck_assert_str_eq(text_in("#tooltip b"), "parse");
    ck_assert_str_eq(text_in("#tooltip span"), "total 40.0 ms (40.00%), self 30.0 ms (30.00%)");
    for (size_t i = 0; i < TW_COUNT(hostile); i++) {
        browser_hover(part_of(FIRST_HOSTILE + i, "rect"));
        ck_assert_str_eq(text_in("#tooltip b"),
                         hostile[i].shown ? hostile[i].shown : hostile[i].raw);
    }
    browser_hover("document.querySelector('#heading')");
    ck_assert_str_eq(browser_evaluate("document.querySelector('#tooltip').checkVisibility()"),
                     "false");
}

static void check_zoom(void) {
    browser_click(part_of(PARSE, "rect"));
    ck_assert_str_eq(widths(), "100,100,100,100,25,0");
    browser_click(part_of(REQUEST, "rect"));
    ck_assert_str_eq(widths(), "100,100,100,57,14,29");
    browser_click("document.querySelector('#reset')");
    ck_assert_str_eq(widths(), "100,100,70,40,10,20");

    const char *label = tw_text("%s.textContent", part_of(FIRST_HOSTILE, "text"));
    TW_ASSERT_CONTAINS(browser_evaluate(label), "…");
    browser_click(part_of(FIRST_HOSTILE, "rect"));
    ck_assert_str_eq(browser_evaluate(label), hostile[0].raw);
    browser_press("Escape");
    ck_assert_str_eq(widths(), "100,100,70,40,10,20");
}

static void check_search(void) {
    browser_press("/");
    browser_type("PARSE");
    ck_assert_str_eq(
        browser_evaluate("[...document.querySelectorAll('.match text')].map(t => t.textContent)"),
        "parse,parse value");
    ck_assert_str_eq(text_in("#status"), "40.0% of the view matches");
    browser_click(part_of(REQUEST, "rect"));
    ck_assert_str_eq(text_in("#status"), "57.1% of the view matches");
    browser_press("Escape");
    ck_assert_str_eq(browser_evaluate("document.querySelector('.match, .searching')"), "null");
}

TW_TEST(a_graph_answers_the_pointer_and_the_keyboard_and_its_names_stay_text) {
    make_graph();
    browser_open("graph.svg");
    ck_assert_str_eq(text_in("#heading"), "<b>&.pftrace");
    ck_assert_str_eq(text_in("#subject"), "100 ms in slices");
    ck_assert_str_eq(widths(), "100,100,70,40,10,20");
    check_hover();
    check_zoom();
    check_search();
    ck_assert_str_eq(
        browser_evaluate(
            "[window.hit, document.querySelectorAll('script, image, parsererror').length,"
            " performance.getEntriesByType('resource').length]"),
        ",1,0");
    browser_close();
}
