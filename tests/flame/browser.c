#include "tests/flame/browser.h"

#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "tests/support/process.h"

static struct tw_process chromium;
static FILE *commands, *replies;
static const char *session;

static json_t *next_message(void) {
    TW_AUTO_FREE char *text = NULL;
    ck_assert_msg(getdelim(&text, &(size_t){0}, 0, replies) > 0, "Chromium has ended");
    return json_loads(text, 0, NULL);
}

/* Takes over `parameters`. The result lasts until the next call. */
static const json_t *call(const char *method, json_t *parameters) {
    static json_t *reply;
    json_auto_t *command = json_pack("{si ss so ss*}", "id", 1, "method", method, "params",
                                     parameters, "sessionId", session);
    json_dumpf(command, commands, 0);
    putc(0, commands);
    fflush(commands);
    do {
        json_decref(reply);
        reply = next_message();
    } while (!json_object_get(reply, "id"));
    return json_object_get(reply, "result");
}

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    ck_assert_msg(text, "Chromium's reply has no %s", key);
    return tw_text("%s", text);
}

/* Input is dropped until the first paint, and a call fails if the page changes under it. */
static bool has_drawn_file(void) {
    static const char expression[] =
        "location.protocol == 'file:' && document.readyState == 'complete' && new Promise(resolve "
        "=> requestAnimationFrame(() => requestAnimationFrame(() => resolve(true))))";
    const json_t *outcome =
        call("Runtime.evaluate", json_pack("{ss sb}", "expression", expression, "awaitPromise", 1));
    return json_is_true(json_object_get(json_object_get(outcome, "result"), "value"));
}

void browser_open(const char *file) {
    if (tw_run("command -v chromium").status != 0)
        tw_test_skip("chromium");
    tw_run_ok("mkfifo commands replies");
    chromium = tw_spawn(
        "HOME=$PWD TMPDIR=$PWD exec chromium --headless --disable-gpu --disable-quic "
        "--no-first-run --disable-background-networking --disable-component-update --disable-sync "
        "--host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=profile --window-size=1200,800 "
        "--remote-debugging-pipe %s about:blank 3<commands 4>replies",
        geteuid() == 0 ? "--no-sandbox" : "");
    commands = fopen("commands", "we");
    replies = fopen("replies", "re");
    const char *target =
        text_of(call("Target.createTarget", json_pack("{ss}", "url", "about:blank")), "targetId");
    session = text_of(
        call("Target.attachToTarget", json_pack("{ss sb}", "targetId", target, "flatten", 1)),
        "sessionId");
    const char *folder = tw_test_keep(getcwd(NULL, 0));
    call("Page.navigate", json_pack("{ss}", "url", tw_text("file://%s/%s", folder, file)));
    TW_WAIT_UNTIL(has_drawn_file());
}

void browser_close(void) {
    tw_signal_and_wait(chromium, SIGKILL);
    fclose(commands);
    fclose(replies);
}

const char *browser_evaluate(const char *expression) {
    const json_t *outcome = call(
        "Runtime.evaluate", json_pack("{ss}", "expression", tw_text("String(%s)", expression)));
    const json_t *result = json_object_get(outcome, "result");
    if (json_object_get(outcome, "exceptionDetails"))
        ck_abort_msg("%s: %s", expression, text_of(result, "description"));
    return text_of(result, "value");
}

static void use_pointer(const char *type, const char *element) {
    const char *middle = browser_evaluate(tw_text(
        "(b => [b.x + b.width / 2, b.y + b.height / 2])(%s.getBoundingClientRect())", element));
    char *comma;
    const double x = strtod(middle, &comma);
    const double y = strtod(comma + 1, NULL);
    const bool is_move = strcmp(type, "mouseMoved") == 0;
    ck_assert(call("Input.dispatchMouseEvent",
                   json_pack("{ss sf sf ss si}", "type", type, "x", x, "y", y, "button",
                             is_move ? "none" : "left", "clickCount", !is_move)));
}

void browser_hover(const char *element) {
    use_pointer("mouseMoved", element);
}

void browser_click(const char *element) {
    use_pointer("mousePressed", element);
    use_pointer("mouseReleased", element);
}

void browser_press(const char *key) {
    ck_assert(call("Input.dispatchKeyEvent", json_pack("{ss ss}", "type", "keyDown", "key", key)));
}

void browser_type(const char *text) {
    ck_assert(call("Input.insertText", json_pack("{ss}", "text", text)));
}
