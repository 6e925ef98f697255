/* The limits of the library. Input past one of them is refused when its descriptor is created. */
#ifndef INFINIOP_LIMITS_H
#define INFINIOP_LIMITS_H

/* Axes of a tensor. */
#define INFINIOP_MAX_RANK 8
/* Elements of a tensor, bytes that it spans, and bytes of a workspace: 2^56, so sums cannot
 * wrap. */
#define INFINIOP_MAX_EXTENT 72057594037927936
/* Logits in a sampler's row: 2^24, up to which F32 counts tokens exactly. */
#define INFINIOP_MAX_VOCABULARY 16777216
/* Rows in a sampler's batch, which InfiniCore passes as an int. */
#define INFINIOP_MAX_BATCH 2147483647
/* Each array of a sampler's parameters, such as a history. A run refuses a longer one. */
#define INFINIOP_MAX_REQUEST_LENGTH 2147483647
/* An axis whose positions an operator works out in F32: 2^24, as far as F32 counts. */
#define INFINIOP_MAX_RESIZED_LENGTH 16777216
/* Packed weights have a multiple of this many rows. */
#define INFINIOP_PACKED_ROWS 16
/* The axis that TopK chooses along, whose indices InfiniCore gives as I32. */
#define INFINIOP_MAX_TOPK_LENGTH 2147483647
/* Threads that one call uses. */
#define INFINIOP_MAX_THREADS 256

#endif
