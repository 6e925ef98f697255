// Causal attention on a KV cache: two matrix products round a softmax, over a part of the keys at a
// time. In grouped-query attention, the heads of a group are rows of one product, so that the cache
// is read once for them all. No part's bounds depend on the thread count.
#include "ops/attention.h"

#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/attention_kernels.h"
#include "cpu/ops/matmul_kernels.h"
#include "ops/matmul.h"

#include <cmath>

namespace infiniop::cpu {
namespace {

using Args = AttentionPlan::Args;

// What the two forms share: the way into the KV cache, the queries as F32, and the way out.
class Attention {
protected:
    Attention(const CpuBackend &backend, const AttentionPlan &plan)
        : plan_(plan), rows_(plan.tokens() * plan.group()), width_(plan.width()),
          most_keys_(plan.pos ? plan.capacity() : plan.fixed_pos + plan.tokens()),
          scale_(float(1 / std::sqrt(double(width_)))), softmax_(softmax_kernels(backend.isa())),
          queries_(backend, workspace_, by_token(plan), Staged::kDense, INFINI_DTYPE_F32),
          store_k_(backend, plan.k_cache.resized(plan.k.shape), plan.k),
          store_v_(backend, plan.v_cache.resized(plan.v.shape), plan.v),
          write_out_(backend.isa(), plan.out.dtype, INFINI_DTYPE_F32) {}

    // Stores the new keys and values, and returns their position.
    int64_t append(const Args &args) const {
        const int64_t pos = plan_.pos ? plan_.checked_position(load_integer(plan_.pos, args.pos, 0))
                                      : plan_.fixed_pos;
        if (plan_.k.empty()) return pos;
        store_k_(element_at(plan_.k_cache, args.k_cache, pos * plan_.k_cache.strides[1]), args.k);
        store_v_(element_at(plan_.v_cache, args.v_cache, pos * plan_.v_cache.strides[1]), args.v);
        return pos;
    }

    Factors factors(Layout layout) const { return {plan_.k_cache.dtype, INFINI_DTYPE_F32, layout}; }

    // Keys are rows of weights, and values are columns.
    Weights keys(const Args &args, int64_t head, int64_t first, int64_t count) const {
        const Tensor &cache = plan_.k_cache;
        return {pointers(args.k_cache)[0] + head * cache.step(0) + first * cache.step(1),
                cache.step(1), cache.step(2), count, width_};
    }
    Weights values(const Args &args, int64_t head, int64_t first, int64_t count) const {
        const Tensor &cache = plan_.v_cache;
        return {pointers(args.v_cache)[0] + head * cache.step(0) + first * cache.step(1),
                cache.step(2), cache.step(1), width_, count};
    }

    // How many of the `count` keys from `first` a row may see.
    int64_t visible(int64_t row, int64_t pos, int64_t first, int64_t count) const {
        return std::clamp<int64_t>(pos + row / plan_.group() + 1 - first, 0, count);
    }

    void write(const Args &args, int64_t head, int64_t row, const float *result) const {
        const Tensor &out = plan_.out;
        const int64_t group = plan_.group();
        write_out_({pointers(args.out)[0] + row / group * out.step(0) +
                        (head * group + row % group) * out.step(1),
                    out.step(2)},
                   {pointers(result)[0], sizeof(float)}, width_);
    }

    // The time for that many keys, in bytes streamed, as for a matrix product.
    double cost(int64_t keys) const {
        return 2.0 * plan_.kv_heads() * keys * width_ * (1 + rows_ / 2.0);
    }

    const AttentionPlan &plan_;
    int64_t rows_, width_, most_keys_; // the rows are those of one KV head
    float scale_;
    const SoftmaxKernels &softmax_;
    WorkspaceLayout workspace_;
    StagedInput queries_;

private:
    // q as [Hkv, S, group, D]. Rows that lie together then see nearly the same keys.
    static Tensor by_token(const AttentionPlan &plan) {
        const Dims &strides = plan.q.strides;
        return {{plan.kv_heads(), plan.tokens(), plan.group(), plan.width()},
                {plan.kv_heads() > 1 ? plan.group() * strides[0] : 0, strides[1], strides[0],
                 strides[2]},
                plan.q.dtype};
    }

    Copy store_k_, store_v_;
    Transfer write_out_;
};

// Split-K decode (flash decoding). A token has too few heads to keep threads busy, so each thread
// takes segments of the keys, with a softmax of their own, and those are merged afterwards.
class SplitKDecode : Attention {
public:
    SplitKDecode(const CpuBackend &backend, const AttentionPlan &plan)
        : Attention(backend, plan), most_segments_(divide_up(most_keys_, kSegment)),
          team_(backend.team_for(plan.kv_heads() * most_segments_, cost(most_keys_))),
          score_(matmul_kernels(backend.isa()).gemv(factors(Layout::kRows))),
          mix_(matmul_kernels(backend.isa()).gemv(factors(Layout::kColumns))),
          merge_(matmul_kernels(backend.isa())
                     .gemv({INFINI_DTYPE_F32, INFINI_DTYPE_F32, Layout::kColumns})),
          part_bytes_(aligned(width_ * sizeof(float) + sizeof(Mass))) {
        if (plan.out.empty()) return;
        parts_at_ = workspace_.reserve(plan.kv_heads() * most_segments_ * rows_, part_bytes_);
        scratch_bytes_ = aligned((most_segments_ + width_) * sizeof(float));
        scratch_at_ = workspace_.reserve(team_.size(), scratch_bytes_);
    }
    size_t workspace_bytes() const { return workspace_.size(); }

    void operator()(const Args &args, Launch launch) const {
        const int64_t pos = append(args), total = pos + plan_.tokens(),
                      segments = divide_up(total, kSegment);
        if (plan_.out.empty()) return;
        const auto *queries = static_cast<const float *>(queries_.read(args.q, launch));
        // A part is a row's weighted values over one segment, and then their Mass.
        const auto part = [&](int64_t task, int64_t row) {
            return reinterpret_cast<float *>(launch.workspace + parts_at_ +
                                             (task * rows_ + row) * part_bytes_);
        };

        team_.cut_to(cost(total)).for_each(plan_.kv_heads() * segments, [&](int64_t task, int) {
            const int64_t head = task / segments, first = task % segments * kSegment,
                          count = std::min(kSegment, total - first);
            alignas(64) float scores[Product::kFewRows][kSegment + 2 * kSpareSums];
            score_.multiply(scores[0], std::size(scores[0]), keys(args, head, first, count),
                            pointers(queries + head * rows_ * width_)[0], width_ * sizeof(float),
                            int(rows_));
            for (int64_t row = 0; row < rows_; ++row) {
                const int64_t seen = visible(row, pos, first, count);
                new (part(task, row) + width_) Mass(softmax_.weigh_row(scores[row], seen, scale_));
                std::fill(scores[row] + seen, scores[row] + count, 0.0f);
            }
            mix_.multiply(part(task, 0), part_bytes_ / sizeof(float),
                          values(args, head, first, count), pointers(scores)[0], sizeof scores[0],
                          int(rows_));
        });

        const int64_t all_rows = plan_.kv_heads() * rows_;
        team_.cut_to(double(all_rows) * segments * part_bytes_)
            .for_each(all_rows, [&](int64_t task, int member) {
                const int64_t head = task / rows_, row = task % rows_;
                auto *shares = reinterpret_cast<float *>(launch.workspace + scratch_at_ +
                                                         member * scratch_bytes_),
                     *result = shares + segments;
                const auto mass = [&](int64_t segment) {
                    return *reinterpret_cast<const Mass *>(part(head * segments + segment, row) +
                                                           width_);
                };
                for (int64_t i = 0; i < segments; ++i)
                    shares[i] = mass(i).top;
                softmax_.weigh_row(shares, segments, scale_);
                double sum = 0;
                for (int64_t i = 0; i < segments; ++i)
                    sum += shares[i] * mass(i).sum;
                for (int64_t i = 0; i < segments; ++i)
                    shares[i] *= float(1 / sum);
                const Weights parts = {pointers(part(head * segments, row))[0], sizeof(float),
                                       int64_t(rows_ * part_bytes_), width_, segments};
                merge_.multiply(result, 0, parts, pointers(shares)[0], 0, 1);
                write(args, head, row, result);
            });
    }

private:
    // A segment is long enough that merging costs little, and short enough to share out a few
    // hundred keys.
    static constexpr int64_t kSegment = 128;

    int64_t most_segments_;
    Team team_;
    GemvKernel score_, mix_, merge_;
    size_t part_bytes_, parts_at_ = 0, scratch_at_ = 0, scratch_bytes_ = 0;
};

// Flash attention, for prefill. A band of rows goes through the keys a block at a time, with an
// online softmax that rescales what it has whenever it meets a greater score. With a row in each
// lane, the softmax needs no shuffle.
class FlashAttention : Attention {
public:
    FlashAttention(const CpuBackend &backend, const AttentionPlan &plan)
        : Attention(backend, plan), bands_(divide_up(rows_, kQueryBand)),
          strips_(divide_up(width_, kStripRows)),
          team_(backend.team_for(plan.kv_heads() * bands_, cost(most_keys_))),
          score_(matmul_kernels(backend.isa()).gemm(factors(Layout::kRows))),
          mix_(matmul_kernels(backend.isa()).gemm(factors(Layout::kColumns))) {
        if (plan.out.empty()) return;
        constexpr size_t kLineBytes = kQueryBand * sizeof(float);
        WorkspaceLayout own;
        packed_at_ = own.reserve(divide_up(width_, kChunk) * kChunk, kLineBytes);
        scores_at_ = own.reserve(kKeyBlock, kLineBytes);
        weights_at_ = own.reserve(kChunk, kLineBytes);
        block_at_ = own.reserve(strips_ * kStripRows, kLineBytes);
        totals_at_ = own.reserve(strips_ * kStripRows, kLineBytes);
        own_bytes_ = own.size();
        own_at_ = workspace_.reserve(team_.size(), own_bytes_);
    }
    size_t workspace_bytes() const { return workspace_.size(); }

    void operator()(const Args &args, Launch launch) const {
        const int64_t pos = append(args);
        if (plan_.out.empty()) return;
        const auto *queries = static_cast<const float *>(queries_.read(args.q, launch));
        team_.for_each(plan_.kv_heads() * bands_, [&](int64_t task, int member) {
            // The bands that see the most keys come first, so that the threads finish together.
            const int64_t head = task / bands_,
                          first_row = (bands_ - 1 - task % bands_) * kQueryBand;
            attend(args, pos, head, first_row, queries + (head * rows_ + first_row) * width_,
                   launch.workspace + own_at_ + member * own_bytes_);
        });
    }

private:
    // A block of keys is whole strips, within one chunk.
    static constexpr int64_t kKeyBlock = 10 * kStripRows;
    static_assert(kKeyBlock <= kChunk);

    void attend(const Args &args, int64_t pos, int64_t head, int64_t first_row,
                const float *queries, std::byte *own) const {
        const auto floats = [=](size_t at) { return reinterpret_cast<float *>(own + at); };
        const int rows = int(std::min<int64_t>(kQueryBand, rows_ - first_row)),
                  lanes = score_.lanes, panels = int(divide_up(rows, lanes));
        for (int panel = 0; panel < panels; ++panel)
            score_.pack(own + packed_at_ + panel * score_.panel_bytes, panels * score_.panel_bytes,
                        queries + panel * lanes * width_, width_,
                        std::min(lanes, rows - panel * lanes), width_);
        RunningSoftmax running = {};
        std::fill_n(running.top, kQueryBand, -INFINITY);
        std::fill_n(floats(totals_at_), strips_ * kStripRows * panels * lanes, 0.0f);

        const int64_t total = visible(first_row + rows - 1, pos, 0, most_keys_);
        for (int64_t first = 0; first < total; first += kKeyBlock) {
            const int64_t count = std::min(kKeyBlock, total - first);
            for (int row = 0; row < rows; ++row)
                running.visible[row] = int32_t(visible(first_row + row, pos, first, count));
            score_.multiply(floats(scores_at_), keys(args, head, first, count), own + packed_at_,
                            panels);
            softmax_.weigh_band(running, floats(weights_at_), floats(scores_at_), int(count),
                                panels, scale_);
            mix_.multiply(floats(block_at_), values(args, head, first, count), own + weights_at_,
                          panels);
            softmax_.add_block(floats(totals_at_), floats(block_at_), running, strips_, panels);
        }

        for (int row = 0; row < rows; ++row) {
            float *result = floats(block_at_);
            mix_.read_sums(result, floats(totals_at_), panels, row, width_);
            const float inverse = 1 / running.sum[row];
            for (int64_t i = 0; i < width_; ++i)
                result[i] *= inverse;
            write(args, head, first_row + row, result);
        }
    }

    int64_t bands_, strips_;
    Team team_;
    GemmKernel score_, mix_;
    size_t own_at_ = 0, own_bytes_ = 0; // each thread's share, which holds the rest
    size_t packed_at_ = 0, scores_at_ = 0, weights_at_ = 0, block_at_ = 0, totals_at_ = 0;
};

} // namespace

Kernel<AttentionPlan> CpuBackend::prepare(const AttentionPlan &plan) const {
    const auto kernel_of = [](auto attend) -> Kernel<AttentionPlan> {
        return {attend.workspace_bytes(), attend};
    };
    return plan.tokens() * plan.group() <= Product::kFewRows
               ? kernel_of(SplitKDecode(*this, plan))
               : kernel_of(FlashAttention(*this, plan));
}

} // namespace infiniop::cpu
