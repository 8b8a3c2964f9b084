/* Turns the pages of the kernel's ring buffers into FtraceEventBundles.
 *
 * The formats describe a tracefs instance, and its sessions share them. Each session has a decoder,
 * which is shown every page and writes only what that session selected. Nothing here touches
 * tracefs, pages are untrusted, and all of it belongs to one thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"
#include "producer/probes/host/probe.h"
#include "proto/span.h"

/* ---- Formats ---- */

struct tw_ftrace_formats;

/* `header_page` is the text of the instance's events/header_page. */
int tw_ftrace_formats_new(struct tw_ftrace_formats **out, const char *header_page,
                          struct tw_error *error);

/* After its decoders. Accepts NULL. */
void tw_ftrace_formats_free(struct tw_ftrace_formats *formats);

/* The size of a sub-buffer, which is what one read of trace_pipe_raw gives. */
size_t tw_ftrace_formats_page_bytes(const struct tw_ftrace_formats *formats);

/* `format` is the text of events/GROUP/NAME/format. Returns the event's id, or a negative errno.
 * An event may be added again, and at any time. */
int tw_ftrace_formats_add(struct tw_ftrace_formats *formats, const char *group, const char *format,
                          struct tw_error *error);

/* `printk_formats` is the text of that file at the top of tracefs. It gives the constant strings
 * that some events only point to, such as the action of suspend_resume. Returns 0 or -ENOMEM. */
int tw_ftrace_formats_set_strings(struct tw_ftrace_formats *formats, const char *printk_formats);

/* ---- Decoders ---- */

struct tw_ftrace_decoder;

/* Everything is copied. */
struct tw_ftrace_decoder_options {
    struct tw_data_source *source; /* where the packets go */
    uint64_t instance;

    uint64_t start_ns;           /* earlier events are left out; on the instance's clock */
    struct tw_span print_filter; /* an encoded FtraceConfig.PrintFilter, or empty */
    const int32_t *tids;         /* if there are any, only events on or about these threads */
    size_t n_tids;
    const uint32_t *syscalls; /* if there are any, only these of raw_syscalls; see syscalls.h */
    size_t n_syscalls;

    bool compact_sched;
    bool disable_generic_events;
    bool symbolize_ksyms;

    /* Zero if the instance's clock is `boot`. Otherwise an FtraceClock, and one instant on it and
     * on BOOTTIME. */
    struct {
        uint32_t id;
        uint64_t ftrace_ns, boot_ns;
    } clock;
};

int tw_ftrace_decoder_new(struct tw_ftrace_decoder **out, const struct tw_ftrace_formats *formats,
                          const struct tw_ftrace_decoder_options *options, struct tw_error *error);

/* Accepts NULL. */
void tw_ftrace_decoder_free(struct tw_ftrace_decoder *decoder);

/* Adds an event of the formats to what the session records. Returns 0, -ENOENT for an id that they
 * lack, or -ENOTSUP if the event could only be generic and disable_generic_events is set. */
int tw_ftrace_decoder_select(struct tw_ftrace_decoder *decoder, int event_id);

/* With symbolize_ksyms, call this after selecting: it reads the kernel's symbols, if a selected
 * event has use for them. A failure deserves a warning; decoding works, with functions unnamed. */
int tw_ftrace_decoder_load_symbols(struct tw_ftrace_decoder *decoder, struct tw_error *error);

/* Decodes a run of one CPU's pages, laid end to end, and writes them before it returns: one packet
 * for each gap-free stretch, of at most about 32 KiB. Longer runs cost less for each event. Returns
 * 0, or -ENOBUFS if events were dropped, which the CPU's next bundle will say. A run of no pages
 * writes that bundle, if one is owed. */
int tw_ftrace_decoder_write(struct tw_ftrace_decoder *decoder, uint32_t cpu, const void *pages,
                            size_t size);

/* The tasks met since the last call, in any event that the formats know, selected or not. A task
 * comes once, again when its name is learnt, and again if it has changed. They are lent until the
 * decoder's next write. */
const struct tw_task *tw_ftrace_decoder_take_tasks(struct tw_ftrace_decoder *decoder,
                                                   size_t *n_tasks);

/* Has every task come once more, as is needed after incremental state was cleared. */
void tw_ftrace_decoder_forget_tasks(struct tw_ftrace_decoder *decoder);

struct tw_ftrace_decoder_stats {
    uint64_t n_events;          /* written */
    uint64_t n_dropped_events;  /* in packets that found no room */
    uint64_t n_malformed_pages; /* each is decoded up to its fault, and counts as a loss */
};

struct tw_ftrace_decoder_stats tw_ftrace_decoder_stats(const struct tw_ftrace_decoder *decoder);
