// The definitions of the types in plans.def.
#pragma once

#include "ops/attention.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/linspace.h"
#include "ops/matmul.h"
#include "ops/norm.h"
#include "ops/random_sample.h"
#include "ops/reduce.h"
#include "ops/sample.h"
#include "ops/sequence.h"
#include "ops/softmax.h"
#include "ops/upscale.h"
#include "ops/verify_draft.h"
