/* Which hosts a job is for. */
#pragma once

#include "proto/span.h"
