/* Sampling from rows of V logits that P ranks hold a slice of each, without gathering the rows.
 *
 * Each rank runs SampleShard on its slices, which gives a small record for each row. The caller
 * gathers all ranks' records, by its own collectives. MergeShards then gives each row the very
 * token that Sample draws from the whole row, or says that the records do not decide it. Such a row
 * has to be gathered and given to Sample, with the same settings. Every rank gets the same from a
 * merge, to the bit, whatever its processor.
 *
 * All ranks give both operators the same settings, with the ids and the mask of the whole row. The
 * ranks could not agree on INFINIOP_RANDOM_FRESH, so only a greedy row may have it. Raw logprobs
 * take a pass over each slice: set `logprobs` to NONE unless they are wanted.
 *
 * With `given`, I32 or I64 [rows, n], the two operators do Score's work in place of Sample's. */
#ifndef INFINIOP_OPS_SHARDS_H
#define INFINIOP_OPS_SHARDS_H

#include "sample_params.h"

INFINI_API_BEGIN

/* The first word of a record. A merge refuses any other. The rest is private, and little-endian. */
#define INFINIOP_SHARD_RECORD_VERSION 1

/* In a token's place. */
typedef enum INFINI_ANY_INT {
    INFINIOP_TOKEN_FAILED = -1,
    INFINIOP_TOKEN_UNDECIDED = -2
} infiniopNoToken_t;

typedef struct {
    size_t record_bytes; /* enough for all the rows that records can decide */
    /* Counts of the entries of `params`. Records decide a sure row, such as top-k's or one that is
     * bound to fail, unless it has a long tie. They decide a hopeful one, such as top-p's, if its
     * logits are peaked. */
    size_t sure, hopeful;
    uint64_t digest; /* of the settings and their arrays, for ranks to compare */
} infiniopShardAdvice_t;

/* Says what records can do for these settings, with `top_count` top tokens or `given_count` given
 * ones for each row. It refuses only what it cannot read: the operators judge the settings. */
infiniStatus_t infiniopAdviseShards(infiniopShardAdvice_t *advice,
                                    const infiniopSampleParams_t *params, size_t params_count,
                                    size_t vocabulary, size_t top_count, size_t given_count);

/* Writes the record of each row's slice, which holds its logits from `start` on.
 *   records  [rows, bytes]   U8, last stride 1; more bytes hold more of the best tokens
 *   logits   [rows, length]  F16, BF16 or F32, last stride 1; the length may be 0
 * A NaN or a bad setting does not fail the run, which would leave the other ranks waiting. It is
 * noted in the row's record, and fails that row in the merge. */
infiniStatus_t infiniopCreateSampleShardDescriptor(infiniopHandle_t handle,
                                                   infiniopOperatorDescriptor_t *desc,
                                                   infiniopTensorDescriptor_t records,
                                                   infiniopTensorDescriptor_t logits,
                                                   infiniopTensorDescriptor_t given, size_t start,
                                                   size_t vocabulary);
infiniStatus_t infiniopSampleShard(infiniopOperatorDescriptor_t desc, void *workspace,
                                   size_t workspace_size, void *records, const void *logits,
                                   const void *given, const infiniopSampleParams_t *params,
                                   size_t params_count, void *stream);

/* Merges `records`, U8 [P, rows, bytes] with a last stride of 1, in the order of the slices.
 *   tokens  [rows]  I32 or I64: a token, or an infiniopNoToken_t
 * The other outputs are optional, and are SampleEx's. An undecided row has none of them, and the
 * status of success. Rows fail as in Sample. With `given`, logprobs is like that, `tokens` only
 * tells which rows are decided, and there are no top tokens and no state. Logprobs that depend on
 * the whole row's mass are Sample's within 1e-5 or so, and the others to the bit.
 *
 * The run is refused, on every rank alike, if the records come from other settings or another
 * version, or if their slices overlap or leave a gap. */
infiniStatus_t infiniopCreateMergeShardsDescriptor(
    infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc, infiniopTensorDescriptor_t tokens,
    infiniopTensorDescriptor_t logprobs, infiniopTensorDescriptor_t top_tokens,
    infiniopTensorDescriptor_t top_logprobs, infiniopTensorDescriptor_t status,
    infiniopTensorDescriptor_t state, infiniopTensorDescriptor_t records,
    infiniopTensorDescriptor_t given, size_t vocabulary);
infiniStatus_t infiniopMergeShards(infiniopOperatorDescriptor_t desc, void *workspace,
                                   size_t workspace_size, void *tokens, void *logprobs,
                                   void *top_tokens, void *top_logprobs, void *status, void *state,
                                   const void *records, const void *given,
                                   const infiniopSampleParams_t *params, size_t params_count,
                                   void *stream);

INFINI_API_END

#endif
