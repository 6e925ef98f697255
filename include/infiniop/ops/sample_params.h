/* The settings of Sample, Score and a sampling request. The manual's page "Sampling rules" defines
 * each one exactly. */
#ifndef INFINIOP_OPS_SAMPLE_PARAMS_H
#define INFINIOP_OPS_SAMPLE_PARAMS_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

/* Each filter acts on what the one before it kept, renormalized. The comments name the commonest;
 * the others stand where that engine has them. */
typedef enum INFINI_ANY_INT {
    INFINIOP_SAMPLE_ORDER_TRANSFORMERS = 0, /* temperature, top-k, top-p, min-p */
    INFINIOP_SAMPLE_ORDER_VLLM = 1,         /* temperature, min-p, top-k, top-p */
    INFINIOP_SAMPLE_ORDER_LLAMA_CPP = 2,    /* top-k, top-p, min-p, temperature */
    INFINIOP_SAMPLE_ORDER_JOINT = 3         /* as the first, but top-p is of the whole row */
} infiniopSampleOrder_t;

/* The steps of an order of one's own. */
typedef enum INFINI_ANY_INT {
    INFINIOP_STEP_TEMPERATURE = 0,
    INFINIOP_STEP_TOP_K = 1,
    INFINIOP_STEP_TOP_P = 2,
    INFINIOP_STEP_MIN_P = 3,
    INFINIOP_STEP_TYPICAL_P = 4,
    INFINIOP_STEP_TOP_N_SIGMA = 5,
    INFINIOP_STEP_XTC = 6,
    INFINIOP_STEP_EPSILON_CUTOFF = 7,
    INFINIOP_STEP_ETA_CUTOFF = 8,
    INFINIOP_STEP_TOP_H = 9,
    INFINIOP_STEP_PENALTIES = 10,
    INFINIOP_STEP_DRY = 11
} infiniopSampleStep_t;

/* Which cuts keep every token that ties with their last one. The others go by id. */
typedef enum INFINI_ANY_INT {
    INFINIOP_KEEP_TIES_NONE = 0,
    INFINIOP_KEEP_TIES_ALL = 1,
    INFINIOP_KEEP_TIES_TOP_K = 2 /* as transformers does */
} infiniopKeepTies_t;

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
 * its default, and so do the members after `mask_words` if every one of them is 0. A size from a
 * newer header than the library's is refused, and so is an array whose entries differ in size. */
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

    /* Both skip the placeholder -1. A prompt may hold ids past the logits, such as an image's. */
    const int32_t *history; /* the tokens generated so far */
    size_t history_length;
    const int32_t *prompt;
    size_t prompt_length;

    /* Added to those tokens' logits; a repeated token gets their sum in F32. -inf forbids, and
     * overrules +inf. */
    const int32_t *bias_tokens;
    const float *bias_values;
    size_t bias_length;

    /* NULL, or words as xgrammar and llguidance write them: bit t % 32 of word t / 32 allows token
     * t. Tokens past the last word are forbidden. There may be half as many words again as V needs.
     */
    const int32_t *mask;
    size_t mask_words;

    float typical_p;       /* [1] in (0, 1] */
    float top_n_sigma;     /* 0 or less is off */
    float xtc_probability; /* in [0, 1] */
    float xtc_threshold;   /* [0.1] in [0, 1] */
    float epsilon_cutoff;  /* in [0, 1]; either end is off */
    float eta_cutoff;      /* likewise */
    float top_h;           /* in [0, 1]; 0 is off */
    int32_t min_keep;      /* the fewest tokens that a filter leaves */
    int32_t keep_ties;     /* an infiniopKeepTies_t */

    float dynatemp_range;    /* how far the entropy may move the temperature */
    float dynatemp_exponent; /* [1] */

    /* Mirostat and adaptive-p each replace the draw, after the filters. */
    int32_t mirostat;      /* its version, 1 or 2 */
    float mirostat_tau;    /* [5] in bits */
    float mirostat_eta;    /* [0.1] */
    float adaptive_target; /* [-1] at most 1; below 0 is off */
    float adaptive_decay;  /* [0.9] in [0, 1]; more than 0.99 counts as that */
    float state;           /* [NaN, the start] Mirostat's mu, or adaptive-p's average */

    /* [INT32_MIN, unset] If set, all three penalties count the last n tokens of prompt and history
     * together; -1 is all of them. This, DRY, no_repeat_ngram_size and bad_words allocate. */
    int32_t penalty_last_n;
    float dry_multiplier;
    float dry_base;               /* [1.75] below 1 is off */
    int32_t dry_allowed_length;   /* [2] */
    int32_t dry_penalty_last_n;   /* [64] -1 is all of prompt and history */
    int32_t no_repeat_ngram_size; /* the prompt counts */
    int32_t min_tokens;           /* stop_tokens are forbidden while the history is shorter */

    /* NULL, or infiniopSampleStep_t values in place of `order`, none twice. Every filter that is on
     * needs its step. Penalties and DRY come first unless they are listed. */
    const int32_t *steps;
    size_t steps_length;

    /* Sequences of tokens, with -1 between one and the next. */
    const int32_t *dry_breakers;
    size_t dry_breakers_length;
    const int32_t *bad_words;
    size_t bad_words_length;

    const int32_t *stop_tokens;
    size_t stop_tokens_length;
    const int32_t *allowed_tokens; /* NULL, or the only tokens that may be drawn */
    size_t allowed_tokens_length;
} infiniopSampleParams_t;

/* `size` is sizeof *params. */
infiniStatus_t infiniopInitSampleParams(infiniopSampleParams_t *params, size_t size);
/* Says whether, and why, Sample would refuse this request for rows of `vocabulary` logits. */
infiniStatus_t infiniopCheckSampleParams(const infiniopSampleParams_t *params, size_t vocabulary);

/* The number in [0, 1) that Sample draws with for this seed and step, to give to RandomSample. */
float infiniopSeededUniform(uint64_t seed, uint64_t step);

INFINI_API_END

#endif
