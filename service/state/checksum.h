#include "common/base/checksum.h"
