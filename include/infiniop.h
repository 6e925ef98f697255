/* The operators. These conventions hold for all of them.
 *
 * Life cycle. Create a descriptor from a handle and tensor descriptors, ask for its workspace size,
 * run it any number of times, destroy it. Outputs come before inputs. A descriptor copies what it
 * needs, so it outlives its handle and its tensor descriptors. Destroying NULL does nothing.
 *
 * Tensors. Axes are row-major, so ggml's ne0 is the last. A tensor may be empty. The floats are
 * F16, BF16, F32 and F64; the first two are computed in F32 and rounded once. NaN, infinities and
 * -0 behave as in torch. An error bound is that of an F32 result, and EPS in one is 2^-23.
 *
 * Memory. A data pointer addresses index (0, ..., 0) and is aligned to its element's size; it may
 * be NULL if the tensor is empty. An output shares no memory with itself, another tensor or the
 * workspace, unless the operator says that it may be an input, which then has the same layout and
 * element size. Views that interleave without sharing an element do not overlap. The workspace may
 * have any contents and any alignment, and a run allocates nothing else, unless it says so.
 *
 * Threads. Any number of threads may run one descriptor at once, each with its own workspace.
 * Results depend neither on the thread count nor on the caller's floating-point mode. The
 * instruction set may change their last bits. If another thread rewrites an input during a run, any
 * result or refusal is fair, but the run stays within its tensors and its workspace. Only the
 * pointers and lengths in a struct of parameters have to stay true.
 *
 * Graphs. While a thread captures (see infinirt.h), its runs on the CPU are checked and recorded.
 * The samplers refuse then, since each token needs new parameters.
 *
 * Errors. A failure returns a status and leaves its reason in infiniLastError(). A call refused for
 * its arguments has written nothing. A device that lacks an operator answers NOT_IMPLEMENTED.
 */
#ifndef INFINIOP_H
#define INFINIOP_H

#include "infiniop/handle.h"
#include "infiniop/operator_descriptor.h"
#include "infiniop/tensor_descriptor.h"

/* Written by scripts/lists.py. */
#include "infiniop/ops/attention.h"
#include "infiniop/ops/beam_step.h"
#include "infiniop/ops/binary.h"
#include "infiniop/ops/copy.h"
#include "infiniop/ops/indexing.h"
#include "infiniop/ops/int4.h"
#include "infiniop/ops/kv_cache.h"
#include "infiniop/ops/linspace.h"
#include "infiniop/ops/matmul.h"
#include "infiniop/ops/norm.h"
#include "infiniop/ops/paged_attention.h"
#include "infiniop/ops/random_sample.h"
#include "infiniop/ops/reduce.h"
#include "infiniop/ops/routing.h"
#include "infiniop/ops/sample.h"
#include "infiniop/ops/sample_batch.h"
#include "infiniop/ops/sample_params.h"
#include "infiniop/ops/sequence.h"
#include "infiniop/ops/shards.h"
#include "infiniop/ops/softmax.h"
#include "infiniop/ops/unary.h"
#include "infiniop/ops/upscale.h"
#include "infiniop/ops/verify_draft.h"
/* End of the list. */

#endif
