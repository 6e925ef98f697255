// The samplers' recipes, with their parameter structs and arrays.
#pragma once

#include "recipes.h"

namespace fuzz {

// An entry for each row, or for a few rows more or less. Up to four differ.
template <class T, class Draw>
T *for_each_row(Call &c, size_t rows, Draw draw) {
    c.runnable &= rows <= 1 << 12;
    T *entries = c.array<T>(c.runnable ? rows : 0);
    for (size_t row = 0; c.runnable && row < rows; ++row)
        entries[row] = row < 4 ? T(draw()) : entries[row % 4];
    return c.in.or_null(entries);
}

template <class Params, class Draw>
void pass_params(Call &c, const Shape &batch, Draw draw) {
    const size_t rows = batch.empty() || c.in.one_in(2) ? 1 : batch[0];
    const size_t count = c.in.rarely() ? c.in.below(4) : rows;
    c.at_run = {for_each_row<Params>(c, count, draw), count};
}

inline double temperature(Call &c) {
    return c.in.real(c.in.pick<double>({1, 0.7, 0, 0.05, 30, FLT_TRUE_MIN, 1e-30, FLT_MAX}));
}
inline int top_k_of(Call &c, size_t vocabulary) {
    return int(c.in.integer(c.in.below(c.in.pick<size_t>({1, 300, 1, vocabulary + 2}))));
}
inline double probability(Call &c) { return c.in.real(c.in.fraction()); }

inline int32_t random_source(Call &c) {
    const auto source = int32_t(c.in.integer(c.in.one_in(16) ? 0 : c.in.below(2) + 1));
    c.repeatable &= source != INFINIOP_RANDOM_FRESH;
    return source;
}

inline size_t vocabulary_size(Call &c) {
    c.room *= 2;
    return c.length();
}
inline Shape batch_of(Call &c) { return c.in.one_in(2) ? Shape{c.few()} : Shape{}; }

template <bool kBatch>
void random_sample(Call &c) {
    const size_t vocabulary = vocabulary_size(c), rows = kBatch ? c.few() : 1;
    const Shape batch(kBatch, rows);
    c.output(c.index(vocabulary), batch);
    c.input(c.in.pick(kFloats), batch + Shape{vocabulary}, Tensor::kDenseRows);
    if (kBatch)
        c.at_run = {for_each_row<float>(c, rows, [&] { return probability(c); }),
                    for_each_row<float>(c, rows, [&] { return probability(c); }),
                    for_each_row<int>(c, rows, [&] { return top_k_of(c, vocabulary); }),
                    for_each_row<float>(c, rows, [&] { return temperature(c); }),
                    c.in.integer(rows)};
    else
        c.at_run = {probability(c), probability(c), top_k_of(c, vocabulary), temperature(c)};
}
FUZZ(RandomSample, random_sample<false>);
FUZZ(RandomSampleBatch, random_sample<true>);

inline const int32_t *tokens_of(Call &c, size_t vocabulary, size_t &length) {
    if (!c.in.one_in(3)) return nullptr;
    length = c.in.below(c.in.pick({8, 64, 3000}));
    int32_t *tokens = c.array<int32_t>(length);
    Random random{c.in.bytes(1)};
    const size_t limit = std::max<size_t>(vocabulary >> c.in.pick({0, 5}), 1);
    for (size_t i = 0; i < length; ++i)
        tokens[i] = int32_t(random() % limit);
    if (length && c.in.rarely()) tokens[random() % length] = int32_t(c.in.any_integer());
    return c.in.or_null(tokens);
}

// With -1 here and there, as between sequences.
inline const int32_t *sequences_of(Call &c, size_t vocabulary, size_t &length) {
    auto *tokens = const_cast<int32_t *>(tokens_of(c, vocabulary, length));
    for (size_t i = 1, gap = c.in.below(4) + 2; tokens && i < length; i += gap)
        tokens[i] = -1;
    return tokens;
}

inline void draw_filters(Call &c, infiniopSampleParams_t &p) {
    Choices &in = c.in;
    for (float *share : {&p.typical_p, &p.xtc_probability, &p.xtc_threshold, &p.epsilon_cutoff,
                         &p.eta_cutoff, &p.top_h, &p.adaptive_decay})
        if (in.one_in(4)) *share = float(probability(c));
    for (float *amount : {&p.top_n_sigma, &p.dynatemp_range, &p.dynatemp_exponent, &p.mirostat_tau,
                          &p.mirostat_eta, &p.state})
        if (in.one_in(4)) *amount = float(temperature(c));
    if (in.one_in(4)) p.min_keep = top_k_of(c, 100);
    p.keep_ties = int32_t(in.integer(in.below(3)));
    if (in.one_in(4))
        p.mirostat = int32_t(in.integer(in.below(3)));
    else if (in.one_in(4))
        p.adaptive_target = float(probability(c));
    if (!in.one_in(3)) return;
    p.steps_length = INFINIOP_STEP_DRY + 1;
    int32_t *steps = c.array<int32_t>(p.steps_length);
    for (size_t i = 0; i < p.steps_length; ++i) {
        steps[i] = int32_t(i);
        std::swap(steps[i], steps[in.below(i + 1)]);
    }
    steps[0] = int32_t(in.integer(steps[0]));
    p.steps = in.or_null(steps);
}

inline void draw_bans(Call &c, infiniopSampleParams_t &p, size_t vocabulary) {
    Choices &in = c.in;
    for (int32_t *count :
         {&p.penalty_last_n, &p.dry_allowed_length, &p.dry_penalty_last_n, &p.no_repeat_ngram_size})
        if (in.one_in(3)) *count = int32_t(in.integer(in.pick({0, 1, 2, 5, 1000})));
    if (in.one_in(2)) p.dry_multiplier = float(temperature(c));
    if (in.one_in(3)) p.dry_base = float(temperature(c));
    p.dry_breakers = sequences_of(c, vocabulary, p.dry_breakers_length);
    p.bad_words = sequences_of(c, vocabulary, p.bad_words_length);
    p.stop_tokens = tokens_of(c, vocabulary, p.stop_tokens_length);
    if (p.stop_tokens_length) p.min_tokens = int32_t(in.integer(in.below(9)));
    if (in.one_in(2)) p.allowed_tokens = tokens_of(c, vocabulary, p.allowed_tokens_length);
}

inline infiniopSampleParams_t sample_params(Call &c, size_t vocabulary) {
    Choices &in = c.in;
    infiniopSampleParams_t p;
    if (!SUCCEEDS("sample", infiniopInitSampleParams(in.or_null(&p), in.integer(sizeof p))))
        OK(infiniopInitSampleParams(&p, sizeof p));
    p.size = in.integer(p.size);
    p.temperature = float(temperature(c));
    p.top_k = top_k_of(c, vocabulary);
    if (in.one_in(2)) p.top_p = float(probability(c));
    if (in.one_in(3)) p.min_p = float(probability(c));
    p.order = int32_t(in.integer(in.below(4)));
    p.random_source = random_source(c);
    p.seed = in.bytes(1);
    p.step = in.integer(0);
    p.uniform = in.one_in(2) ? float(probability(c)) : infiniopSeededUniform(p.seed, p.step);
    if (in.one_in(3)) p.repetition_penalty = float(std::abs(coefficient(c)));
    if (in.one_in(3)) p.frequency_penalty = float(coefficient(c));
    if (in.one_in(3)) p.presence_penalty = float(coefficient(c));
    p.logprobs = int32_t(in.integer(in.below(3)));
    if (in.one_in(4)) p.top_logprobs = int32_t(in.integer(in.below(8)));
    if (in.one_in(4)) p.vocab_size = in.integer(in.below(vocabulary + 1));
    p.history = tokens_of(c, vocabulary, p.history_length);
    p.prompt = tokens_of(c, vocabulary, p.prompt_length);
    p.bias_tokens = tokens_of(c, vocabulary, p.bias_length);
    if (p.bias_length) {
        float *values = c.array<float>(p.bias_length);
        for (size_t i = 0; i < p.bias_length; ++i)
            values[i] = i < 3 ? float(coefficient(c)) : values[i % 3];
        p.bias_values = in.or_null(values);
    }
    if (vocabulary < 1 << 20 && in.one_in(3)) {
        const size_t words = (vocabulary + 31) / 32;
        p.mask_words = in.one_in(4) ? in.below(words + 2) : words;
        int32_t *mask = c.array<int32_t>(p.mask_words);
        Random random{in.bytes(1)};
        const size_t rarity = in.pick({1, 4, 64});
        const uint32_t usual = in.pick({0u, ~0u});
        for (size_t i = 0; i < p.mask_words; ++i)
            mask[i] = int32_t(random() % rarity ? usual : random());
        p.mask = in.or_null(mask);
    }
    if (in.one_in(2)) draw_filters(c, p);
    if (in.one_in(3)) draw_bans(c, p, vocabulary);
    // Too long for any array, so it has to be refused unread.
    if (in.rarely())
        *in.pick({&p.history_length, &p.prompt_length, &p.bias_length, &p.mask_words}) =
            in.huge() | 1ull << 31;
    if (in.one_in(8))
        SUCCEEDS("sample", infiniopCheckSampleParams(in.or_null(&p), in.integer(vocabulary)));
    return p;
}

template <bool kEx>
void sample(Call &c) {
    const size_t vocabulary = vocabulary_size(c);
    const Shape batch = batch_of(c), logits = batch + Shape{vocabulary};
    const Shape top = batch + Shape{size_t(c.in.integer(c.in.below(c.in.pick({8, 400}))))};
    const int top_rules = c.optional();
    c.output(c.index(vocabulary), batch);
    c.output(F32, batch, c.optional());
    c.output(c.index(vocabulary), top, top_rules);
    c.output(F32, top, top_rules);
    c.output(F32, logits, c.optional() | Tensor::kDenseRows);
    c.output(I32, batch, c.optional());
    if (kEx) {
        c.output(F32, batch, c.optional());
        c.output(c.index(vocabulary + 1), batch, c.optional());
        c.output(I32, batch + Shape{(vocabulary + 31) / 32}, c.optional() | Tensor::kDenseRows);
        c.output(F32, logits, c.optional() | Tensor::kDenseRows);
        c.output(F32, batch, c.optional());
    }
    c.input(c.in.pick(kFloats), logits, Tensor::kDenseRows);
    pass_params<infiniopSampleParams_t>(c, batch, [&] { return sample_params(c, vocabulary); });
}
FUZZ(Sample, sample<false>);
FUZZ_WITH_MESSAGES_OF("sample", SampleEx, sample<true>);

inline void score(Call &c) {
    const size_t vocabulary = vocabulary_size(c);
    const Shape batch = batch_of(c), tokens = c.in.one_in(2) ? batch : batch + Shape{c.few()};
    c.output(F32, tokens);
    c.output(I32, batch, c.optional());
    c.input(c.in.pick(kFloats), batch + Shape{vocabulary}, Tensor::kDenseRows);
    c.ids(tokens, vocabulary);
    pass_params<infiniopSampleParams_t>(c, batch, [&] { return sample_params(c, vocabulary); });
}
FUZZ(Score, score);

inline void sample_shard(Call &c) {
    const size_t length = vocabulary_size(c), rows = c.few(), given = c.few();
    const size_t start = c.in.below(100), vocabulary = start + length + c.in.below(100);
    c.output(INFINI_DTYPE_U8, {rows, 60 + 12 * given + c.in.below(c.in.pick({40, 4000}))},
             Tensor::kDenseRows);
    c.input(c.in.pick({F32, INFINI_DTYPE_F16, INFINI_DTYPE_BF16}), {rows, length},
            Tensor::kDenseRows);
    c.input(I32, {rows, given}, c.optional(), vocabulary);
    c.at_creation = {c.in.integer(start), c.in.integer(vocabulary)};
    pass_params<infiniopSampleParams_t>(c, {rows}, [&] { return sample_params(c, vocabulary); });
}
FUZZ(SampleShard, sample_shard);

inline void beam_step(Call &c) {
    const size_t vocabulary = vocabulary_size(c), width = c.few();
    const Shape batch = batch_of(c), best = batch + Shape{c.in.below(c.in.pick({8, 400}))};
    c.output(F32, best);
    c.output(c.index(width), best);
    c.output(c.index(vocabulary), best);
    c.input(c.in.pick(kFloats), batch + Shape{width, vocabulary}, Tensor::kDenseRows);
    c.input(F32, batch + Shape{width});
}
FUZZ(BeamStep, beam_step);

template <bool kEx>
void verify_draft(Call &c) {
    const Dtype dtype = c.in.pick(kFloats);
    const size_t drafts = c.few() - c.in.one_in(8), vocabulary = vocabulary_size(c);
    const Shape batch = batch_of(c);
    constexpr int kRules = Tensor::kDenseRows | Tensor::kNotNegative;
    c.output(c.index(vocabulary), batch + Shape{drafts + 1});
    c.output(c.index(drafts + 1), batch);
    if (kEx) c.output(I32, batch, c.optional());
    c.input(dtype, batch + Shape{drafts + 1, vocabulary}, kRules);
    c.ids(batch + Shape{drafts}, vocabulary);
    c.input(dtype, batch + Shape{drafts, c.in.one_in(4) ? c.in.below(99) : vocabulary},
            kRules | c.optional());
    pass_params<infiniopVerifyDraftParams_t>(c, batch, [&] {
        return infiniopVerifyDraftParams_t{
            size_t(c.in.integer(sizeof(infiniopVerifyDraftParams_t))),
            random_source(c),
            int32_t(c.in.integer(c.in.one_in(4) ? c.in.below(drafts + 1) : 0)),
            c.in.bytes(1),
            uint64_t(c.in.integer(0)),
            for_each_row<float>(c, drafts + 1, [&] { return probability(c); })};
    });
}
FUZZ(VerifyDraft, verify_draft<false>);
FUZZ_WITH_MESSAGES_OF("verify_draft", VerifyDraftEx, verify_draft<true>);

} // namespace fuzz
