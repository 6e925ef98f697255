// Attention's two forms. Both are two matrix products round a softmax, over a part of the keys at a
// time. In grouped-query attention, the heads of a group are rows of one product, so that the cache
// is read once for them all. No part's bounds depend on the thread count.
#pragma once

#include "cpu/ops/key_tables.h"
#include "cpu/ops/matmul_kernels.h"

#include <cmath>
#include <cstring>

namespace infiniop::cpu {

// Every attention operator comes down to this.
struct AttentionProblem {
    int64_t kv_heads() const { return k.shape[1]; }
    int64_t group() const { return q.shape[1] / kv_heads(); }

    // The time for that many keys against that many rows, in bytes streamed, as for a product. A
    // row is one query head of one token, and those of a KV head are counted token by token.
    double cost(double keys, int64_t rows) const {
        return keys * kv_heads() * (k.shape[3] + v.shape[3]) * (1 + rows / 2.0);
    }

    Tensor out, q; // [B, Hq, tokens, width]; sequences all lie in the first batch
    Tensor k, v;   // [blocks, Hkv, P, width]
    int64_t batches;
    int64_t most_tokens, most_keys; // of one batch; the keys are those that a token may span
    float scale, soft_cap = 0;
    bool ragged = false; // whether a batch may have fewer tokens
    int64_t table_length = 0, sinks_stride = 0, slopes_stride = 0;
};

// One run's data.
struct AttentionData {
    void *out;
    const void *q, *k, *v;
    Sights sights;
    const float *sinks = nullptr, *slopes = nullptr;
    const int64_t *tables = nullptr; // [B, table_length], unless each batch is one block
    const MaskScan *mask = nullptr;  // if the sights come from one
    // Batches of up to this many tokens take the split-K decode, and the others flash attention.
    int64_t few_tokens = 0;
};

// What the two forms share: the way into the queries and the KV cache, and the way out.
class AttentionForm {
protected:
    AttentionForm(const CpuBackend &backend, const AttentionProblem &problem)
        : problem_(problem), group_(problem.group()), key_width_(problem.k.shape[3]),
          value_width_(problem.v.shape[3]), softmax_(softmax_kernels(backend.isa())),
          kernels_(attention_kernels(backend.isa())),
          read_query_(backend.isa(), INFINI_DTYPE_F32, problem.q.dtype),
          write_out_(backend.isa(), problem.out.dtype, INFINI_DTYPE_F32) {}

    int64_t tokens_of(const AttentionData &data, int64_t batch) const {
        return data.sights.sequences ? data.sights.sequences[batch].tokens : problem_.most_tokens;
    }

    KeyPlaces key_places(const AttentionData &data, int64_t batch) const {
        return {batch, data.tables ? data.tables + batch * problem_.table_length : nullptr};
    }

    void read_query(float *query, const AttentionData &data, int64_t batch, int64_t head,
                    int64_t token) const {
        if (key_width_ == 0) return;
        read_query_({pointers(query)[0], sizeof(float)},
                    row_of(problem_.q, data.q, data.sights, batch, head, token), key_width_);
    }

    // What is added to the scores of the `count` keys from `first`, if the sight is biased.
    void read_bias(float *bias, const AttentionData &data, const Sight &sight, int64_t head,
                   int64_t first, int count) const {
        if (data.mask) return data.mask->read_terms(bias, sight, first, count);
        const float slope = data.slopes[head * problem_.slopes_stride],
                    distance = float(first - (sight.end - 1));
        for (int i = 0; i < count; ++i)
            bias[i] = slope * (distance + float(i));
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
        write_out_(row_of(problem_.out, data.out, data.sights, batch, head, token),
                   {pointers(result)[0], sizeof(float)}, value_width_);
    }

    AttentionProblem problem_;
    int64_t group_, key_width_, value_width_;
    const SoftmaxKernels &softmax_;
    const AttentionKernels &kernels_;

private:
    // A row of q or of out.
    static StridedPointer row_of(const Tensor &tensor, const void *data, const Sights &sights,
                                 int64_t batch, int64_t head, int64_t token) {
        const int64_t start = sights.sequences
                                  ? sights.sequences[batch].first_token * tensor.step(2)
                                  : batch * tensor.step(0);
        return {pointers(data)[0] + start + head * tensor.step(1) + token * tensor.step(2),
                tensor.step(3)};
    }

    Transfer read_query_, write_out_;
};

// Split-K decode (flash decoding). A token has too few heads to keep threads busy, so each thread
// takes segments of the keys, with a softmax of their own, and those are merged afterwards.
class SplitKDecode : AttentionForm {
public:
    // Up to `together` tokens of a batch go through the keys at once.
    SplitKDecode(const CpuBackend &backend, WorkspaceLayout &workspace,
                 const AttentionProblem &problem, int64_t together);
    void operator()(const AttentionData &data, Launch launch) const;

private:
    // Tokens that go through the keys together.
    struct Cohort {
        int64_t batch, token, tokens;
        int64_t rows; // for each KV head
        Sight hull;
        int64_t first_segment, segments; // among those of the round
    };
    // Some KV heads of one segment of a cohort's keys.
    struct Task {
        int64_t first_key() const { return cohort->hull.begin + segment * kSegment; }
        int length() const {
            return int(std::min<int64_t>(kSegment, cohort->hull.end - first_key()));
        }
        int64_t first_row() const { return first_head * cohort->rows; }

        const Cohort *cohort;
        int64_t segment; // among the cohort's
        int64_t first_head, heads;
    };

    // Calls body(row, head, token) for the rows of all the task's KV heads.
    template <class Body>
    void for_rows(const Task &task, const Body &body) const;
    void run_round(const AttentionData &data, const Cohort *round, int64_t count,
                   Launch launch) const;
    // `next` is what this thread does afterwards, or NULL.
    void attend(const AttentionData &data, const Task &task, const Task *next, const float *queries,
                float *scores, Launch launch) const;
    void merge(const AttentionData &data, const Cohort &cohort, int64_t row, float *scratch,
               Launch launch) const;
    // A part is a row's weighted values over one segment, and then their Mass. The rows of all KV
    // heads are counted as one list.
    float *part(Launch launch, int64_t segment, int64_t row) const;

    int64_t together_, most_heads_, round_segments_;
    Team team_;
    ScoreKeysFn score_;
    MixValuesFn mix_;
    GemvKernel merge_;
    size_t part_bytes_, segment_bytes_, parts_at_, scratch_at_, scratch_bytes_, queries_at_;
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
        KeyPlaces places;
        Sight sights[kQueryBand];
        std::byte *own; // the thread's share of the workspace

        float *floats(size_t at) const { return reinterpret_cast<float *>(own + at); }
    };

    int64_t head_of(const Band &band, int row) const {
        return band.kv_head * group_ + (band.first_row + row) % group_;
    }
    int64_t token_of(const Band &band, int row) const { return (band.first_row + row) / group_; }

    void pack_queries(const AttentionData &data, const Band &band) const;
    void attend(const AttentionData &data, const Band &band) const;
    void adjust(const AttentionData &data, const Band &band, int64_t first, int count) const;
    Weights block_of(const Tensor &cache, const void *data, const Band &band, int64_t first,
                     KeySet kept) const;

    int64_t strips_;
    Team team_;
    GemmKernel score_, mix_;
    size_t ends_at_, own_at_, own_bytes_;
    size_t packed_at_, scores_at_, weights_at_, block_at_, totals_at_, staged_at_;
};

} // namespace infiniop::cpu
