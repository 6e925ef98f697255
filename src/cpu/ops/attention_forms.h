// Attention's two forms. Both are two matrix products round a softmax, over a part of the keys at a
// time. In grouped-query attention, the heads of a group are rows of one product, so that the cache
// is read once for them all. No part's bounds depend on the thread count.
#pragma once

#include "cpu/ops/matmul_kernels.h"
#include "cpu/ops/row_table.h"

#include <cmath>
#include <cstring>

namespace infiniop::cpu {

// Every attention operator comes down to this.
struct AttentionProblem {
    int64_t batches() const { return q.shape[0]; }
    int64_t kv_heads() const { return k.shape[1]; }
    int64_t group() const { return q.shape[1] / kv_heads(); }
    int64_t tokens() const { return q.shape[2]; }
    // A row is one query head of one token. These are the rows of a KV head, token by token.
    int64_t rows() const { return tokens() * group(); }

    // The time for that many keys against that many rows, in bytes streamed, as for a product.
    double cost(double keys, int64_t rows) const {
        return keys * kv_heads() * (k.shape[3] + v.shape[3]) * (1 + rows / 2.0);
    }

    Tensor out, q, k, v; // [B, heads, tokens or rows of the cache, width]
    int64_t most_keys;
    float scale, soft_cap = 0;
    int64_t sinks_stride = 0;
};

// One run's data.
struct AttentionData {
    void *out;
    const void *q, *k, *v;
    Sights sights;
    const float *sinks = nullptr;
    const MaskScan *mask = nullptr;     // if the sights come from one
    const int64_t *row_table = nullptr; // [B, most_keys], if the keys are not the cache's rows
};

// What the two forms share: the queries as F32, the way into the KV cache, and the way out.
class AttentionForm {
protected:
    AttentionForm(const CpuBackend &backend, WorkspaceLayout &workspace,
                  const AttentionProblem &problem, Staged::Need need)
        : problem_(problem), group_(problem.group()), key_width_(problem.k.shape[3]),
          value_width_(problem.v.shape[3]), softmax_(softmax_kernels(backend.isa())),
          kernels_(attention_kernels(backend.isa())),
          queries_(backend, workspace, by_token(problem), need, INFINI_DTYPE_F32),
          write_out_(backend.isa(), problem.out.dtype, INFINI_DTYPE_F32) {}

    // A row of a tensor [B, heads, tokens or keys, width].
    static std::byte *row_of(const Tensor &tensor, const void *data, int64_t batch, int64_t head,
                             int64_t row) {
        return pointers(data)[0] + batch * tensor.step(0) + head * tensor.step(1) +
               row * tensor.step(2);
    }

    KeyRows key_rows(const AttentionData &data, int64_t batch) const {
        return {data.row_table ? data.row_table + batch * problem_.most_keys : nullptr};
    }

    // Scores that only need a positive scale are left as they are: the softmax scales their gaps.
    bool adjusts(const AttentionData &data) const {
        return problem_.soft_cap != 0 || problem_.scale <= 0 || data.sights.biased;
    }
    float softmax_scale(const AttentionData &data) const {
        return adjusts(data) ? 1 : problem_.scale;
    }

    // What a query's weighted values are multiplied by.
    float normalizer(const AttentionData &data, int64_t head, float top, double sum) const {
        if (data.sinks)
            sum += std::exp(data.sinks[head * problem_.sinks_stride] -
                            double(top) * softmax_scale(data));
        return float(1 / sum);
    }

    void write(const AttentionData &data, int64_t batch, int64_t head, int64_t token,
               const float *result) const {
        write_out_({row_of(problem_.out, data.out, batch, head, token), problem_.out.step(3)},
                   {pointers(result)[0], sizeof(float)}, value_width_);
    }

    AttentionProblem problem_;
    int64_t group_, key_width_, value_width_;
    const SoftmaxKernels &softmax_;
    const AttentionKernels &kernels_;
    StagedInput queries_;

private:
    // q as [B, Hkv, S, group, D]. Rows that lie together then see nearly the same keys.
    static Tensor by_token(const AttentionProblem &problem) {
        const Tensor &q = problem.q;
        return {{q.shape[0], problem.kv_heads(), q.shape[2], problem.group(), q.shape[3]},
                {q.strides[0], problem.kv_heads() > 1 ? problem.group() * q.strides[1] : 0,
                 q.strides[2], q.strides[1], q.strides[3]},
                q.dtype};
    }

    Transfer write_out_;
};

// Split-K decode (flash decoding). A token has too few heads to keep threads busy, so each thread
// takes segments of the keys, with a softmax of their own, and those are merged afterwards.
class SplitKDecode : AttentionForm {
public:
    // The tokens of a batch go through the keys `together`, or each through those that it sees.
    SplitKDecode(const CpuBackend &backend, WorkspaceLayout &workspace,
                 const AttentionProblem &problem, bool together);
    void operator()(const AttentionData &data, Launch launch) const;

private:
    // Tokens that go through the keys together.
    struct Cohort {
        int64_t batch, token;
        Sight hull;
        int64_t first_segment, segments; // among those of the round
    };
    // Some KV heads of one segment of a cohort's keys.
    struct Task {
        const Cohort &cohort;
        int64_t segment, first_head, heads;
    };

    Cohort cohort_at(const Sights &sights, int64_t index) const;
    void attend(const AttentionData &data, const Task &task, const void *queries, float *scores,
                Launch launch) const;
    void merge(const AttentionData &data, const Cohort &cohort, int64_t kv_head, int64_t row,
               float *scratch, Launch launch) const;
    // A part is a row's weighted values over one segment, and then their Mass.
    float *part(Launch launch, int64_t segment, int64_t kv_head, int64_t row) const;

    int64_t tokens_, rows_; // of a cohort, for each KV head
    int64_t cohorts_, most_heads_;
    Team team_;
    ScoreKeysFn score_;
    MixValuesFn mix_;
    GemvKernel merge_;
    size_t part_bytes_, parts_at_, scratch_at_, scratch_bytes_;
};

// Flash attention, for prefill. A band of rows goes through the keys a block at a time, with an
// online softmax that rescales what it has whenever it meets a greater score. With a row in each
// lane, the softmax needs no shuffle.
class FlashPrefill : AttentionForm {
public:
    FlashPrefill(const CpuBackend &backend, WorkspaceLayout &workspace,
                 const AttentionProblem &problem);
    void operator()(const AttentionData &data, Launch launch) const;

private:
    struct Band {
        int64_t batch, kv_head, first_row;
        int rows, panels;
        KeyRows key_rows;
        Sight sights[kQueryBand];
        std::byte *own; // the thread's share of the workspace

        float *floats(size_t at) const { return reinterpret_cast<float *>(own + at); }
    };

    int64_t head_of(const Band &band, int row) const {
        return band.kv_head * group_ + (band.first_row + row) % group_;
    }
    int64_t token_of(const Band &band, int row) const { return (band.first_row + row) / group_; }

    void pack_queries(const Band &band, const void *queries) const;
    void attend(const AttentionData &data, const Band &band) const;
    void adjust(const AttentionData &data, const Band &band, int64_t first, int count) const;
    Weights block_of(const Tensor &cache, const void *data, const Band &band, int64_t first,
                     KeySet kept) const;

    int64_t bands_, strips_;
    Team team_;
    GemmKernel score_, mix_;
    size_t own_at_, own_bytes_;
    size_t packed_at_, scores_at_, weights_at_, block_at_, totals_at_, staged_at_;
};

} // namespace infiniop::cpu
