/* Sample does everything between a row of logits and its token: a grammar mask, then bias, then
 * penalties; temperature, top-k, top-p and min-p in a chosen order; the draw. Ranking, ties,
 * infinities and the draw are RandomSample's. It never writes to the logits.
 *
 * With `...` for [B] or for nothing, and NULL for any output but the first that is not wanted:
 *   tokens        [...]     any integer type that holds V - 1
 *   logprobs      [...]     F32: the drawn token's log-probability
 *   top_tokens    [..., n]  like tokens: the likeliest, best first, then -1 where there are no more
 *   top_logprobs  [..., n]  F32: theirs, or -inf; wanted together with top_tokens
 *   probs         [..., V]  F32, last stride 1: the distribution that was drawn from
 *   status        [...]     I32: an infiniStatus_t for each row
 *   logits        [..., V]  F16, BF16, F32 or F64, last stride 1
 *
 * An edited logit is worked out in F64 and rounded once, to F32 unless the logits are F64; finite
 * terms give a finite result. A probability below 2^-100 of the best one is written as 0, and a
 * token whose processed probability is 0 even in F64 may be left out of the top tokens.
 *
 * A row fails if a token that its mask allows has a NaN, or if every token is forbidden or -inf.
 * It gets the token -1, a NaN for its logprob, no top tokens and probs of 0. Without `status`, the
 * call then returns INFINI_STATUS_BAD_PARAM, and a row's bad parameter refuses the whole call. With
 * `status`, a bad parameter only fails its row, and failed rows do not fail the call.
 */
#ifndef INFINIOP_OPS_SAMPLE_H
#define INFINIOP_OPS_SAMPLE_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* Each filter acts on what the one before it kept, renormalized. */
typedef enum INFINI_ANY_INT {
    INFINIOP_SAMPLE_ORDER_TRANSFORMERS = 0, /* temperature, top-k, top-p, min-p */
    INFINIOP_SAMPLE_ORDER_VLLM = 1,         /* temperature, min-p, top-k, top-p */
    INFINIOP_SAMPLE_ORDER_LLAMA_CPP = 2,    /* top-k, top-p, min-p, temperature */
    INFINIOP_SAMPLE_ORDER_JOINT = 3         /* as the first, but top-p is of the whole row */
} infiniopSampleOrder_t;

typedef enum INFINI_ANY_INT {
    INFINIOP_RANDOM_FRESH = 0,  /* from the operating system, anew in every call */
    INFINIOP_RANDOM_SEEDED = 1, /* Philox4x32-10 of `seed` and `step` */
    INFINIOP_RANDOM_GIVEN = 2   /* the caller's uniform numbers, each in [0, 1] */
} infiniopRandomSource_t;

typedef enum INFINI_ANY_INT {
    INFINIOP_LOGPROBS_NONE = 0,     /* this row skips the work, and gets NaN and no top tokens */
    INFINIOP_LOGPROBS_RAW = 1,      /* the log-softmax of the logits as they were given */
    INFINIOP_LOGPROBS_PROCESSED = 2 /* the log of `probs` */
} infiniopLogprobs_t;

/* One request. Start from infiniopInitSampleParams, which sets the defaults in brackets and zeroes
 * the rest. The arrays are in host memory, apart from the outputs and the workspace.
 *
 * Later releases add members at the end only, and go by `size`: what a client's header lacks takes
 * its default. A size from a newer header than the library's is refused, and so is an array whose
 * entries differ in size. */
typedef struct {
    size_t size;

    float temperature; /* [1] finite; 0 is greedy */
    int32_t top_k;     /* 0 or less is off */
    float top_p;       /* [1] in [0, 1] */
    float min_p;       /* in [0, 1]: keeps tokens at least this times as likely as the best */
    int32_t order;     /* an infiniopSampleOrder_t */

    int32_t random_source; /* an infiniopRandomSource_t */
    uint64_t seed;
    uint64_t step;
    float uniform;

    /* For a token in `prompt` or `history`: divides a positive logit, multiplies a negative one. */
    float repetition_penalty; /* [1] finite and above 0 */
    /* For a token that `history` holds c > 0 times: then subtracts c * frequency + presence. */
    float frequency_penalty;
    float presence_penalty;

    int32_t logprobs;     /* [RAW] an infiniopLogprobs_t */
    int32_t top_logprobs; /* [INT32_MAX] the most of the n top tokens that this row wants */

    /* If not 0, logits from here on are padding, and are not read. */
    size_t vocab_size;

    const int32_t *history; /* the tokens generated so far */
    size_t history_length;
    const int32_t *prompt;
    size_t prompt_length;

    /* Added to those tokens' logits; a repeated token gets their sum in F32. -inf forbids, and
     * overrules +inf. */
    const int32_t *bias_tokens;
    const float *bias_values;
    size_t bias_length;

    /* NULL, or 1 to ceil(V / 32) words, as xgrammar and llguidance write them: bit t % 32 of word
     * t / 32 allows token t. Tokens past the last word are forbidden. */
    const int32_t *mask;
    size_t mask_words;
} infiniopSampleParams_t;

/* `size` is sizeof *params. */
infiniStatus_t infiniopInitSampleParams(infiniopSampleParams_t *params, size_t size);
/* Says whether, and why, Sample would refuse this request for rows of `vocabulary` logits. */
infiniStatus_t infiniopCheckSampleParams(const infiniopSampleParams_t *params, size_t vocabulary);

/* The number in [0, 1) that Sample draws with for this seed and step, to give to RandomSample. */
float infiniopSeededUniform(uint64_t seed, uint64_t step);

infiniStatus_t infiniopCreateSampleDescriptor(
    infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc, infiniopTensorDescriptor_t tokens,
    infiniopTensorDescriptor_t logprobs, infiniopTensorDescriptor_t top_tokens,
    infiniopTensorDescriptor_t top_logprobs, infiniopTensorDescriptor_t probs,
    infiniopTensorDescriptor_t status, infiniopTensorDescriptor_t logits);
/* `params` has one entry for each row, or one for all of them. */
infiniStatus_t infiniopSample(infiniopOperatorDescriptor_t desc, void *workspace,
                              size_t workspace_size, void *tokens, void *logprobs, void *top_tokens,
                              void *top_logprobs, void *probs, void *status, const void *logits,
                              const infiniopSampleParams_t *params, size_t params_count,
                              void *stream);

INFINI_API_END

#endif
