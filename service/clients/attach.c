#include "service/clients/attach.h"

#include "service/access/policy.h"

enum {
    MAX_TEXT_BYTES = 1024
};

int tw_attach_open_server(const struct tw_client *consumer, int32_t pid, struct tw_error *error) {
    int rc = -ENOENT;
    for (struct tw_producer *each = consumer->broker->producers; each && pid > 0;
         each = each->next) {
        if (each->identity.pid != pid || !each->identity.has_ledger || each->is_emulated)
            continue;
        if (tw_access_check_process(&consumer->principal, pid, each->identity.uid, error) < 0) {
            tw_audit_refusal(consumer->broker, &consumer->principal, NULL,
                             tw_method_name(TW_RPC_OPEN_ATTACH_SERVER), error->text);
            return -EPERM;
        }
        each->send(each,
                   &(perfetto_Command){.has_open_attach_server = true, .open_attach_server = true},
                   -1);
        rc = 0;
    }
    return rc == 0 ? 0
                   : tw_error_set(error, rc,
                                  "process %d is not connected to the daemon through libtracewire; "
                                  "'tracewire status' lists those that are",
                                  pid);
}

static struct tw_span shortened(struct tw_span text) {
    return tw_span_of(text.data, TW_MIN(text.size, (size_t)MAX_TEXT_BYTES));
}

void tw_attach_note(const struct tw_broker *broker, uint32_t reporter_uid, const char *method,
                    const tracewire_AttachReport *report) {
    const struct tw_span reason = report->message.size > 0 ? shortened(report->message)
                                                           : tw_span_of_text("no reason was given");
    if (broker->catalog)
        tw_catalog_record_attach(
            broker->catalog,
            (struct tw_attach_entry){.method = method,
                                     .library = shortened(report->library),
                                     .error = report->code != 0 ? reason : tw_span_of_text(""),
                                     .pid = report->pid,
                                     .client_uid = report->client_uid,
                                     .reporter_uid = reporter_uid});
}
