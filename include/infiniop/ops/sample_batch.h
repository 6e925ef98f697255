/* A request is one sequence's sampler: its settings, its step, its tokens with their counts, and
 * the state of Mirostat or adaptive-p. SampleBatch draws the next token of any set of requests, as
 * Sample would, and records it. A step's cost does not grow with the prompt, unless DRY or
 * no_repeat_ngram_size has to look through it.
 *
 * Requests allocate as they grow. Threads may share them: each call here is atomic, across a fork
 * too. An array of requests may hold NULL, which is skipped, but no request twice.
 */
#ifndef INFINIOP_OPS_SAMPLE_BATCH_H
#define INFINIOP_OPS_SAMPLE_BATCH_H

#include "sample_params.h"

INFINI_API_BEGIN

typedef struct InfiniopRequest *infiniopRequest_t;

/* Checks the settings, and copies them with their arrays. `step`, `history` and `state` say where
 * the request starts. What depends on the length of a row is checked at each step. */
infiniStatus_t infiniopCreateRequest(infiniopRequest_t *request,
                                     const infiniopSampleParams_t *params);
infiniStatus_t infiniopDestroyRequest(infiniopRequest_t request);

/* A seeded copy draws what its original would. */
infiniStatus_t infiniopCopyRequests(infiniopRequest_t *copies, const infiniopRequest_t *requests,
                                    size_t count);

/* Writes what would create this request as it now is; `size` is sizeof *params. The arrays are the
 * request's own, and last until it next changes. */
infiniStatus_t infiniopGetRequestParams(infiniopRequest_t request, infiniopSampleParams_t *params,
                                        size_t size);

/* The status of its last step in SampleBatch. A failure's reason goes to infiniLastError(). */
infiniStatus_t infiniopGetRequestStatus(infiniopRequest_t request);

/* Both record tokens that were chosen elsewhere, and leave `state` as it is.
 * Accept takes one step of each request, with its token or, for -1, with none.
 * Extend has a row of `length` tokens for each, and takes a step for each that is not -1. */
infiniStatus_t infiniopAcceptRequests(const infiniopRequest_t *requests, size_t count,
                                      const int32_t *tokens);
infiniStatus_t infiniopExtendRequests(const infiniopRequest_t *requests, size_t count,
                                      const int32_t *tokens, size_t length);

/* All that a step may have besides tokens and logits. Zero it and set `size` to its sizeof. Each
 * array is NULL, or dense and in host memory, with an entry or a row for each request. */
typedef struct {
    size_t size;

    /* A mask for this step, in place of the request's own unless it is NULL; and its length. */
    const int32_t *const *masks;
    const size_t *mask_words;
    /* Settings for this step, in place of the request's. Its own prompt, history and state stand in
     * for a NULL or a NaN, and its step is added to `step`. */
    const infiniopSampleParams_t *overrides;

    /* The outputs of SampleEx. With `status`, a request that fails does so alone, and takes no
     * step. Without, it fails the call, and no request takes a step. */
    int32_t *status;
    float *logprobs;
    size_t top_count; /* the length of a row of the next two */
    int64_t *top_tokens;
    float *top_logprobs;
    float *probs;
    float *entropy;
    int64_t *rank;
    int32_t *kept;
    float *scores;
} infiniopSampleBatchOptions_t;

/* `row` is one row of logits, [V], as in Sample. The descriptor serves any number of rows. */
infiniStatus_t infiniopCreateSampleBatchDescriptor(infiniopHandle_t handle,
                                                   infiniopOperatorDescriptor_t *desc,
                                                   infiniopTensorDescriptor_t row);
/* Request i has the logits from element i * row_stride on, and its token is tokens[i]: -1 if it
 * fails or is NULL. `options` may be NULL. */
infiniStatus_t infiniopSampleBatch(infiniopOperatorDescriptor_t desc, void *workspace,
                                   size_t workspace_size, int64_t *tokens, const void *logits,
                                   ptrdiff_t row_stride, const infiniopRequest_t *requests,
                                   size_t count, const infiniopSampleBatchOptions_t *options,
                                   void *stream);

INFINI_API_END

#endif
