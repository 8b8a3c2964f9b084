#include "common/base/checksum.c" // NOLINT(bugprone-suspicious-include)
