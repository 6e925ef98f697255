// Recipes for the operators that serve many sequences, and for those of InfiniLM's other models.
#pragma once

#include "recipes.h"

namespace fuzz {

enum PagedForm { kDecode, kPrefill, kEx };

template <PagedForm kForm>
void paged_attention(Call &c) {
    const Dtype dtype = c.in.pick(kNarrowFloats);
    c.room *= 8;
    const bool ragged = kForm == kPrefill || (kForm == kEx && c.in.one_in(2));
    const size_t sequences = c.few(), groups = c.few(), heads = groups * c.few();
    const size_t tokens = ragged ? c.length() % 300 : sequences;
    const size_t page = c.length(), entries = c.few(), blocks = c.few();
    const size_t width = c.length(), value_width = c.in.one_in(2) ? c.few() : width;
    c.runnable = count({heads, tokens, std::max(width, value_width), page, entries}) < 1 << 23;
    c.output(dtype, {tokens, heads, value_width});
    c.input(dtype, {tokens, heads, width});
    c.input(beside(c, dtype), {blocks, groups, page, width}, Tensor::kDenseRows);
    c.input(beside(c, dtype), {blocks, groups, page, value_width}, Tensor::kDenseRows);
    c.ids({sequences, entries}, blocks);
    c.ids({sequences}, page * entries + 1);
    if (kForm != kDecode)
        c.input(c.index(tokens + 1), {sequences + 1}, ragged ? Tensor::kRisingIds : Tensor::kAbsent,
                tokens + 1);
    c.input(F32, {heads}, c.optional());
    c.at_creation = {coefficient(c)};
    if (kForm != kEx) return;
    c.input(F32, {heads}, c.optional());
    c.at_creation.push_back(c.in.one_in(3) ? coefficient(c) : 0.0);
    c.at_creation.push_back(c.in.integer(c.in.one_in(2) ? c.in.below(200) : 0));
}
FUZZ(PagedAttention, paged_attention<kDecode>);
FUZZ(PagedAttentionPrefill, paged_attention<kPrefill>);
FUZZ(PagedAttentionEx, paged_attention<kEx>);

// The caches, k and v, whose shapes are given without the width.
inline void caching(Call &c, const Shape &cached, const Shape &added) {
    const Dtype dtype = c.in.pick(kNarrowFloats);
    const size_t width = c.length(), widths[] = {width, c.in.one_in(2) ? c.few() : width};
    for (size_t last : widths)
        c.output(beside(c, dtype), cached + Shape{last});
    for (size_t last : widths)
        c.input(dtype, added + Shape{last});
}

inline void paged_caching(Call &c) {
    const size_t blocks = c.few(), heads = c.few(), page = c.few(), tokens = c.length();
    caching(c, {blocks, heads, page}, {tokens, heads});
    c.ids({tokens}, blocks * page);
}
FUZZ(PagedCaching, paged_caching);

inline void kv_caching(Call &c) {
    const size_t batch = c.few(), heads = c.few(), tokens = c.length(), spare = c.in.below(4);
    caching(c, {batch, heads, tokens + spare}, {batch, heads, tokens});
    c.ids({batch}, spare + 1);
}
FUZZ(KVCaching, kv_caching);

inline void select_last_token_hidden(Call &c) {
    const Dtype dtype = c.in.pick(kFloats);
    const Shape hidden = c.shape(2, 3);
    const size_t sequences = c.few();
    c.output(dtype, Shape(hidden.size() - 2, 1) + Shape{sequences, hidden.back()});
    c.input(dtype, hidden);
    const size_t limit = size_t(std::min(count(without_last(hidden)), 1e9)) + 1;
    c.input(c.index(limit), {sequences + 1}, Tensor::kRisingIds, limit);
}
FUZZ(SelectLastTokenHidden, select_last_token_hidden);

inline void silu_and_mul(Call &c) {
    const Dtype dtype = c.in.pick(kFloats);
    const Shape y = c.shape(1);
    c.output(dtype, y);
    c.input(dtype, without_last(y) + Shape{2 * y.back()});
}
FUZZ(SiluAndMul, silu_and_mul);

// Returns topk. The library takes the outputs on trust, so they follow x as it turned out.
inline size_t routing(Call &c, size_t experts) {
    const Dtype dtype = c.in.pick(kNarrowFloats);
    c.input(dtype, {c.length(), experts});
    const Shape x = c.tensors[0].shape + Shape{1, 1};
    const size_t topk = c.in.integer(c.in.below(c.in.one_in(2) ? x[1] : 8) + 1);
    const Shape out = {x[0], std::clamp<size_t>(topk, 1, std::max<size_t>(x[1], 1))};
    c.tensors.insert(c.tensors.begin(), {{F32, out, Tensor::kOutput}, {I32, out, Tensor::kOutput}});
    return topk;
}

inline void topksoftmax(Call &c) { c.at_run = {routing(c, c.length()), c.in.one_in(2)}; }
FUZZ(Topksoftmax, topksoftmax);

inline void topkrouter(Call &c) {
    c.room /= 64;
    c.at_run = {coefficient(c), routing(c, 256)};
    c.input(F32, {256});
}
FUZZ(Topkrouter, topkrouter);

template <bool kGptq>
void int4(Call &c) {
    const Dtype dtype = c.in.pick(kNarrowFloats);
    const size_t columns = c.length(kGptq ? 1 : 8), groups = c.few();
    const size_t rows = c.length() * (kGptq ? 1 : groups), words = (columns + 7) / 8;
    c.output(dtype, {rows, columns});
    c.input(I32, kGptq ? Shape{(rows + 7) / 8, columns} : Shape{rows, words});
    c.input(dtype, {groups, columns});
    c.input(I32, {groups, words});
    if (kGptq) c.input(I32, {rows});
}
FUZZ(DequantizeAWQ, int4<false>);
FUZZ(DequantizeGPTQ, int4<true>);

} // namespace fuzz
