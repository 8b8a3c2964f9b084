#include "consumer/fleet/selector.h"
