/* What `record` and `profile` share: a recording from its request to its exit status. */
#pragma once

#include "consumer/cli/record/flags.h"

int tw_record(struct tw_record_request *request);
