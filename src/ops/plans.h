// The definitions of the types in plans.def.
#pragma once

#include "ops/random_sample.h"
#include "ops/sample.h"
#include "ops/verify_draft.h"
