// A recipe draws a valid call of an operator from a few shared lengths. Call then spoils some.
// FUZZ gives the fuzzer an operator with its recipe.
#pragma once

#include "call.h"

namespace fuzz {

inline Shape operator+(Shape front, const Shape &back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
}
inline Shape without_last(const Shape &shape) { return {shape.begin(), shape.end() - 1}; }
inline Shape last_axes(const Shape &shape, size_t rank) {
    return {shape.end() - rank, shape.end()};
}

// A shape that tiles `whole`.
inline Shape tile_of(Call &c, const Shape &whole) {
    Shape tile =
        last_axes(whole, whole.size() - (c.in.one_in(4) ? c.in.below(whole.size() + 1) : 0));
    for (size_t &length : tile) {
        const size_t parts = c.in.pick<size_t>({1, length, 2, 3, length / 2});
        if (parts && length % parts == 0) length /= parts;
    }
    return tile;
}

inline int64_t axis_argument(Call &c, size_t axis, size_t rank) {
    return c.in.integer(c.in.one_in(2) ? axis - rank : axis);
}

// An output and `inputs` inputs that are all alike.
inline Tensor alike(Call &c, Dtype dtype, int inputs, size_t least_rank = 0) {
    const Shape shape = c.shape(least_rank);
    c.output(dtype, shape);
    for (int i = 0; i < inputs; ++i)
        c.input(dtype, shape);
    return {dtype, shape};
}

// Element by element

inline void unary(Call &c) { alike(c, c.in.pick(kFloats), 1); }
#define UNARY(Name, name, ...) FUZZ_WITH_MESSAGES_OF(#name, Name, unary);
#define UNARY_WITH_COEFFICIENTS(...)
#include "../../src/ops/unary.def"

inline void gated(Call &c) { alike(c, c.in.pick(kFloats), 2); }
FUZZ(SiluBack, gated);
FUZZ(SwiGLU, gated);

inline double coefficient(Call &c) {
    return c.in.one_in(4) ? c.in.any_real() : c.in.pick({1.0, 0.125, -3.0, 20.0});
}
inline void leaky_relu(Call &c) {
    unary(c);
    c.at_creation = {coefficient(c)};
}
FUZZ(LeakyRelu, leaky_relu);

inline void softplus(Call &c) {
    unary(c);
    c.at_creation = {coefficient(c), coefficient(c)};
}
FUZZ(Softplus, softplus);

inline void binary(Call &c) {
    const Dtype dtype = c.number();
    const auto kindred = [&] {
        return among(kFloats, dtype) && c.in.one_in(4) ? c.in.pick(kFloats) : dtype;
    };
    const Shape shape = c.shape();
    Shape a = shape, b = shape;
    if (c.in.one_in(2))
        b = tile_of(c, shape);
    else if (!a.empty() && c.in.one_in(2))
        a[c.in.below(a.size())] = 1;
    c.output(dtype, shape);
    c.input(kindred(), a);
    c.input(kindred(), b);
}
FUZZ(Add, binary);
FUZZ(Sub, binary);
FUZZ(Mul, binary);
FUZZ(Div, binary);

// Copies

inline void duplicate(Call &c) {
    if (!c.in.one_in(8)) {
        alike(c, c.any_dtype(), 1);
        return;
    }
    const Dtype dtype = c.in.pick(kQuantized);
    const Shape row = {c.length(Unit(dtype).length)}, shape = c.shape(0, 3) + row;
    c.output(dtype, shape);
    c.input(dtype, shape);
}
FUZZ(Dup, duplicate);
FUZZ(Rearrange, duplicate);

inline void cpy(Call &c) {
    enum Kind { kConvert, kQuantize, kDequantize, kPack, kKeep };
    const Kind kind =
        c.in.pick({kConvert, kConvert, kConvert, kQuantize, kDequantize, kPack, kKeep});
    Dtype to = c.number(), from = c.number();
    if (kind == kQuantize) {
        to = kQuantized[c.in.below(5)];
        from = c.in.pick(kFloats);
    }
    if (kind == kDequantize) {
        to = c.in.pick(kFloats);
        from = c.in.pick(kQuantized);
    }
    if (kind == kPack) {
        to = c.in.pick(kPacked);
        from = Dtype(to - 1000);
        if (c.in.one_in(2)) std::swap(to, from);
    }
    if (kind == kKeep) {
        from = c.in.one_in(2) ? c.in.pick(kQuantized) : c.any_dtype();
        to = from;
    }
    Shape shape = {c.length(std::max(Unit(to).length, Unit(from).length))};
    if (kind == kPack) shape = Shape{c.length(INFINIOP_PACKED_ROWS)} + shape;
    shape = c.shape(0, 6) + shape;
    Shape other = shape;
    if (kind != kPack && c.in.one_in(3)) {
        const size_t axis = c.in.below(other.size()), partner = c.in.below(other.size());
        std::swap(other[axis], other[partner]);
        if (other.size() > 1 && c.in.one_in(2)) {
            other[1] *= other[0];
            other.erase(other.begin());
        }
    }
    if (c.in.one_in(2)) std::swap(shape, other);
    c.output(to, shape);
    c.input(from, other);
}
FUZZ(Cpy, cpy);

inline void repeat(Call &c) {
    const Dtype dtype = c.any_dtype();
    const Shape shape = c.shape();
    c.output(dtype, shape);
    c.input(dtype, tile_of(c, shape));
}
FUZZ(Repeat, repeat);

inline void concat(Call &c) {
    const Dtype dtype = c.any_dtype();
    const Shape y = c.shape(1);
    const size_t axis = c.in.below(y.size());
    Shape a = y, b = y;
    a[axis] = c.in.below(y[axis] + 1);
    b[axis] -= a[axis];
    c.output(dtype, y);
    c.input(dtype, a);
    c.input(dtype, b);
    c.at_creation = {axis_argument(c, axis, y.size())};
}
FUZZ(Concat, concat);

inline void pad(Call &c) {
    const Dtype dtype = c.number();
    c.room /= 4;
    const Shape x = c.shape();
    Shape y = x;
    const size_t count = 2 * c.in.below(x.size() + 1);
    int *margins = c.array<int>(count);
    for (size_t i = 0; i < count; ++i) {
        const size_t axis = x.size() - 1 - i / 2;
        margins[i] = int(c.in.integer(c.in.below(i < 4 ? x[axis] + c.in.one_in(8) : 2)));
        y[axis] += margins[i];
    }
    c.output(dtype, y);
    c.input(dtype, x);
    const char *mode = c.in.pick({"constant", "reflect", "replicate", "circular"});
    c.at_creation = {c.in.or_null(margins), count * sizeof(int) - c.in.rarely(),
                     c.in.rarely() ? "mirror" : c.in.or_null(mode), coefficient(c)};
}
FUZZ(Pad, pad);

inline void acc(Call &c) {
    const Tensor y = alike(c, c.number(), 1);
    Shape b = last_axes(y.shape, y.shape.size() - c.in.below(y.shape.size() + 1));
    ptrdiff_t *strides = c.array<ptrdiff_t>(INFINIOP_MAX_RANK);
    const bool given = c.in.one_in(2);
    size_t offset = 0, dense = 1;
    for (size_t axis = b.size(); axis-- > 0;) {
        const size_t whole = b[axis];
        if (c.in.one_in(2)) b[axis] = c.in.below(whole + 1);
        const size_t step = given ? c.in.pick<size_t>({dense, -dense, 1, 0}) : dense;
        offset += dense * (step == -dense ? whole - 1 : c.in.below(whole - b[axis] + 1));
        strides[axis] = c.in.integer(step);
        dense *= whole;
    }
    c.input(y.dtype, b);
    c.at_creation = {given ? strides : nullptr, c.in.integer(offset)};
}
FUZZ(Acc, acc);

inline void upscale(Call &c) {
    const size_t mode = c.in.below(3);
    const Dtype dtype = mode == INFINIOP_UPSCALE_NEAREST ? c.any_dtype() : c.in.pick(kFloats);
    Shape y = c.shape(), x = y;
    for (size_t axis = mode && y.size() > 2 ? y.size() - 2 : 0; axis < y.size(); ++axis)
        x[axis] = std::max<size_t>(
            c.in.one_in(2) ? c.in.below(y[axis] + 1) : y[axis] / (c.in.below(8) + 1), 1);
    if (c.in.one_in(4)) std::swap(x, y);
    c.output(dtype, y);
    c.input(dtype, x);
    c.at_creation = {c.in.integer(mode)};
}
FUZZ(Upscale, upscale);

// Sequences

inline void arange(Call &c) {
    const Dtype dtype = c.number();
    const double start = c.in.one_in(4) ? c.in.any_real() : double(c.in.below(100));
    const double step = coefficient(c), stop = c.in.real(start + step * double(c.length()));
    size_t length = 1;
    SUCCEEDS("arange", infiniopGetArangeLength(Dtype(c.in.integer(dtype)), start, stop, step,
                                               c.in.or_null(&length)));
    c.output(dtype, {length});
    c.at_creation = {start, stop, step};
}
FUZZ(Arange, arange);

inline void linspace(Call &c) {
    const Dtype dtype = c.number();
    c.output(dtype, {c.length()});
    for (int end = 0; end < 2; ++end) {
        const Shape one(c.in.below(3), 1);
        c.input(c.number(), one);
    }
}
FUZZ(Linspace, linspace);

inline void timestep_embedding(Call &c) {
    const Shape y = c.shape(1);
    c.output(c.in.pick(kFloats), y);
    c.input(c.number(), without_last(y));
    c.at_creation = {c.in.real(c.in.pick({1e4, 1.0, DBL_MAX}))};
}
FUZZ(TimestepEmbedding, timestep_embedding);

// Reductions

inline void argmax(Call &c) {
    const Shape x = c.shape(1);
    c.output(c.index(x.back()), without_last(x));
    c.input(c.number(), x);
}
FUZZ(Argmax, argmax);

inline void count_equal(Call &c) {
    const Dtype dtype = c.in.one_in(8) ? INFINI_DTYPE_BOOL : c.number();
    const Shape shape = c.shape();
    c.output(I64, Shape(c.in.below(3), 1));
    c.input(dtype, shape);
    c.input(dtype, shape);
}
FUZZ(CountEqual, count_equal);

inline void repeat_back(Call &c) {
    const Dtype dtype = c.in.pick(kFloats);
    const Shape shape = c.shape();
    c.output(dtype, tile_of(c, shape));
    c.input(dtype, shape);
}
FUZZ(RepeatBack, repeat_back);

inline void top_k(Call &c) {
    const Dtype dtype = c.in.pick(kNarrowFloats);
    const Shape x = c.shape(1);
    const size_t dim = x.size() - 1 - c.in.below(x.size());
    const size_t k = c.in.integer(c.in.below(c.in.one_in(2) ? x[dim] + 2 : 9));
    Shape y = x;
    y[dim] = std::min(k, x[dim]);
    c.output(dtype, y);
    c.output(c.index(x[dim]), y);
    c.input(dtype, x);
    c.at_creation = {k, c.in.integer(dim), c.in.one_in(2), c.in.one_in(2)};
    c.at_run = {c.in.integer(k), c.in.integer(dim), c.in.one_in(2), c.in.one_in(2)};
}
FUZZ(TopK, top_k);

// Norms and softmax

inline double eps(Call &c) {
    return c.in.real(c.in.pick<double>({1e-5, 0, FLT_TRUE_MIN, FLT_MAX}));
}
inline Dtype beside(Call &c, Dtype dtype) {
    return dtype != F64 && c.in.one_in(2) ? c.in.pick(kNarrowFloats) : dtype;
}
inline void weight(Call &c, const Tensor &x) {
    const int rules = c.optional();
    c.input(beside(c, x.dtype), {x.shape.back()}, rules);
}

inline void norm(Call &c) {
    alike(c, c.in.pick(kFloats), 1, 1);
    c.at_creation = {eps(c)};
}
FUZZ(Norm, norm);
FUZZ(L2Norm, norm);

inline void rms_norm_back(Call &c) {
    alike(c, c.in.pick(kFloats), 2, 1);
    c.at_creation = {eps(c)};
}
FUZZ(RMSNormBack, rms_norm_back);

inline void rms_norm(Call &c) {
    weight(c, alike(c, c.in.pick(kFloats), 1, 1));
    c.at_creation = {eps(c)};
}
FUZZ(RMSNorm, rms_norm);

inline void group_norm(Call &c) {
    alike(c, c.in.pick(kFloats), 1, c.in.pick({3, 1}));
    c.at_creation = {c.in.integer(c.in.below(9) + 1), eps(c)};
}
FUZZ(GroupNorm, group_norm);

inline void add_rms_norm(Call &c) {
    const Tensor y = alike(c, c.in.pick(kFloats), 0, 1);
    c.output(y.dtype, y.shape);
    c.input(y.dtype, y.shape);
    c.input(y.dtype, y.shape);
    weight(c, y);
    c.at_creation = {eps(c)};
}
FUZZ(AddRMSNorm, add_rms_norm);

inline void layer_norm(Call &c) {
    const Tensor y = alike(c, c.in.pick(kFloats), 0, 1);
    c.output(y.dtype, y.shape, c.optional());
    c.output(y.dtype, without_last(y.shape), c.optional());
    c.input(y.dtype, y.shape);
    weight(c, y);
    weight(c, y);
    c.at_creation = {eps(c)};
}
FUZZ(LayerNorm, layer_norm);

template <bool kMixed>
void softmax(Call &c) {
    const Tensor y = alike(c, c.in.pick(kFloats), 0, 1);
    const size_t rank = y.shape.size();
    c.input(kMixed ? beside(c, y.dtype) : y.dtype, y.shape);
    c.at_creation = {axis_argument(c, rank - 1 - c.in.below(rank), rank)};
}
FUZZ(Softmax, softmax<false>);
FUZZ(LogSoftmax, softmax<true>);

inline void causal_softmax(Call &c) {
    const Dtype dtype = c.in.pick(kFloats);
    Shape shape = c.shape(2);
    std::sort(shape.end() - 2, shape.end());
    c.output(dtype, shape);
    c.input(dtype, shape);
}
FUZZ(CausalSoftmax, causal_softmax);

// Rows by index

template <bool kEmbedding>
void get_rows(Call &c) {
    const Dtype from = c.in.one_in(3) ? c.in.pick(kQuantized) : c.any_dtype();
    const Dtype to = among(kFloats, from) || among(kQuantized, from) ? c.in.pick(kFloats) : from;
    const Shape row = {c.length(Unit(from).length)},
                batch = c.shape(0, kEmbedding ? 0 : c.in.below(3));
    const size_t room = c.room, rows = c.length();
    c.room = room;
    const Shape ids = batch + c.shape(0, 5);
    c.output(to, ids + row);
    if (kEmbedding) c.ids(ids, rows);
    c.input(from, batch + Shape{rows} + row);
    if (!kEmbedding) c.ids(ids, rows);
}
FUZZ(GetRows, get_rows<false>);
FUZZ(Embedding, get_rows<true>);

inline void get_rows_back(Call &c) {
    const Dtype dtype = c.in.pick(kFloats);
    const size_t width = c.length(), room = c.room, rows = c.length();
    c.room = room;
    const Shape ids = c.shape(0, 7);
    c.output(dtype, {rows, width});
    c.input(dtype, ids + Shape{width});
    c.ids(ids, rows);
}
FUZZ(GetRowsBack, get_rows_back);

// Products and attention, whose work is the product of more lengths than any one tensor has

inline Dtype weights_dtype(Call &c) {
    if (c.in.one_in(6)) return c.in.pick(kPacked);
    return c.in.one_in(2) ? c.in.pick(kQuantized) : c.in.pick(kNarrowFloats);
}

inline void mul_mat(Call &c) {
    const Dtype dtype = weights_dtype(c);
    const bool packed = among(kPacked, dtype);
    c.room *= 8;
    const size_t n = c.in.one_in(2) ? c.in.below(20) + 1 : c.length();
    const size_t k = c.length(Unit(dtype).length), m = c.length(packed ? INFINIOP_PACKED_ROWS : 1);
    const Shape rows = c.in.one_in(16) ? Shape{} : c.shape(0, c.in.below(3)) + Shape{n};
    const Shape batch = rows.empty() ? rows : tile_of(c, without_last(rows));
    c.output(c.in.pick(kNarrowFloats), rows + Shape{m});
    c.input(dtype, batch + Shape{m, k});
    c.input(c.in.pick(kNarrowFloats), rows + Shape{k});
    c.at_creation = {c.in.integer(c.in.pick({0, 2, packed ? 0 : 1}))};
}
FUZZ(MulMat, mul_mat);

inline void mul_mat_id(Call &c) {
    const Dtype dtype = weights_dtype(c);
    const bool packed = among(kPacked, dtype);
    c.room *= 8;
    const size_t experts = c.few(), shared = c.few(), choices = shared * c.few();
    const size_t tokens = c.in.one_in(2) ? c.in.below(20) + 1 : c.length();
    const size_t k = c.length(Unit(dtype).length), m = c.length(packed ? INFINIOP_PACKED_ROWS : 1);
    c.output(c.in.pick(kNarrowFloats), {tokens, choices, m});
    c.input(dtype, {experts, m, k});
    c.input(c.in.pick(kNarrowFloats), {tokens, shared, k});
    c.ids({tokens, choices}, experts);
    c.at_creation = {c.in.integer(c.in.pick({0, 2, packed ? 0 : 1}))};
}
FUZZ(MulMatId, mul_mat_id);

inline void gemm(Call &c) {
    const Dtype dtype = c.in.pick(kNarrowFloats);
    c.room *= 8;
    const Shape batch = c.in.one_in(2) ? Shape{c.few()} : Shape{};
    const auto batch_of_factor = [&] { return c.in.one_in(3) ? Shape(c.in.below(2), 1) : batch; };
    const size_t m = c.length(), n = c.length(), k = c.length();
    c.output(dtype, batch + Shape{m, n});
    c.input(dtype, batch_of_factor() + Shape{m, k});
    c.input(dtype, batch_of_factor() + Shape{k, n});
    c.at_run = {coefficient(c), c.in.one_in(2) ? coefficient(c) : 0.0};
}
FUZZ(Gemm, gemm);

inline void rope(Call &c) {
    const Dtype dtype = c.in.pick(kFloats);
    const size_t width = c.length(2), positions = c.in.integer(c.in.below(16) + 1);
    const Shape x = c.shape(2, 3) + Shape{width}, tokens = {x.begin(), x.end() - 2};
    c.output(dtype, x);
    c.input(dtype, x);
    c.ids(c.in.one_in(2) ? last_axes(tokens, 1) : tokens, positions);
    const Dtype of_tables = c.in.one_in(4) ? F32 : dtype;
    for (int table = 0; table < 2; ++table)
        c.input(of_tables, {positions, width / 2}, Tensor::kDenseRows);
    c.at_creation = {c.in.integer(c.in.below(2))};
}
FUZZ(RoPE, rope);

template <bool kAt>
void attention(Call &c) {
    const Dtype dtype = c.in.pick(kNarrowFloats), cached = beside(c, dtype);
    c.room *= 8;
    const size_t groups = c.few(), heads = groups * c.few();
    const size_t tokens = c.in.one_in(2) ? c.length() % 300 : c.few(), width = c.length();
    const size_t pos = c.in.one_in(4) ? 0 : c.length();
    c.runnable = count({heads, tokens, width, pos + tokens}) < 1 << 23;
    c.output(dtype, {tokens, heads, width});
    c.input(dtype, {heads, tokens, width});
    c.input(dtype, {groups, tokens, width});
    c.input(dtype, {groups, tokens, width});
    for (int cache = 0; cache < 2; ++cache)
        c.output(cached, {groups, pos + tokens + c.in.below(3), width}, Tensor::kDenseRows);
    if (kAt)
        c.ids(Shape(c.in.below(2), 1), pos + 1);
    else
        c.at_creation = {c.in.integer(pos)};
}
FUZZ(Attention, attention<false>);
FUZZ(AttentionAt, attention<true>);

inline void flash_attention(Call &c) {
    const Dtype dtype = c.in.pick(kNarrowFloats);
    c.room *= 8;
    const Shape batch = c.in.one_in(2) ? Shape{c.few()} : Shape{};
    const size_t groups = c.few(), heads = groups * c.few();
    const size_t tokens = c.in.one_in(2) ? c.length() % 300 : c.few(), keys = c.length();
    const size_t width = c.length(), value_width = c.in.one_in(2) ? c.few() : width;
    c.runnable = count(batch + Shape{heads, tokens, std::max(width, value_width), keys}) < 1 << 23;
    c.output(dtype, batch + Shape{heads, tokens, value_width});
    c.input(dtype, batch + Shape{heads, tokens, width});
    const bool listed = c.in.one_in(3);
    const size_t cache_rows = listed ? c.length() : keys;
    const Shape cache = (listed ? Shape(batch.size(), 1) : batch) + Shape{groups, cache_rows};
    c.input(beside(c, dtype), cache + Shape{width}, Tensor::kDenseRows);
    c.input(beside(c, dtype), cache + Shape{value_width}, Tensor::kDenseRows);
    Shape mask = {tokens, keys};
    if (c.in.one_in(2)) mask = batch + Shape{c.in.one_in(2) ? heads : 1} + mask;
    const Dtype mask_dtype = beside(c, dtype);
    c.input(mask_dtype, mask, c.optional());
    c.input(F32, {heads}, c.optional());
    c.input(c.index(cache_rows), batch + Shape{keys}, listed ? 0 : Tensor::kAbsent, cache_rows);
    c.at_creation = {coefficient(c), c.in.one_in(3) ? coefficient(c) : 0.0};
}
FUZZ_WITH_MESSAGES_OF("flash_attention", FlashAttnExt, flash_attention);

} // namespace fuzz
