/* Chromium, offline, driven through its debugging pipe with a real pointer and keyboard. */
#pragma once

/* Returns once the file, in the test's folder, has loaded. Skips the test without Chromium. */
void browser_open(const char *file);

void browser_close(void);

/* The value of a JavaScript expression as text. An exception fails the test. */
const char *browser_evaluate(const char *expression);

/* These take an expression for an element. */
void browser_hover(const char *element);

void browser_click(const char *element);

void browser_press(const char *key);

void browser_type(const char *text);
