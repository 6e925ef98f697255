// The leading ranks of a row, as far as the records of its slices show them, and the draw from
// those.
//
// Once a step has cut within this head, no token outside it matters. The ordinary kernel then draws
// from a short row that holds only the head, and gives the whole row's token by the same integers.
// Until then, a step or the draw may need the row's mass. That is only known to rounding, so they
// decide only what a margin on either side agrees on.
#pragma once

#include "cpu/layout/staging.h"
#include "cpu/ops/sampling_kernels.h"
#include "ops/shards.h"

#include <cmath>

namespace infiniop::cpu {

class MergedHead {
public:
    // A thread's memory, for heads of up to `room` tokens.
    struct Scratch {
        Scratch(const SamplingKernels &kernels, int room);
        size_t entries_at, logits_at, order_at, kernel_at, bytes;
    };

    // `records` is the row's first record, and `temperature` that of the slices' masses.
    MergedHead(const MergeShardsPlan &plan, const std::byte *records, float temperature,
               const SamplingKernels &kernels, const Scratch &layout, std::byte *memory);

    // 0, or why the row has no token.
    int32_t fault() const { return fault_ ? fault_ : size_ ? 0 : kRowHasNoCandidate; }

    // Does what the kernel's `sample` does, with the whole row's ids, for the outputs that a merge
    // has. Each of `report.scored` comes with its edited logit. It may give kUndecided.
    int32_t sample(DrawRule rule, Report &report);

    static constexpr int32_t kUndecided = INT32_MIN;

private:
    // A sum of weights that is gathered slice by slice. In `mass`, `top` weighs 1.
    struct Total {
        void add(double other_top, double other_mass, float temperature);
        double logprob(double logit, float temperature) const;

        double top = -INFINITY, mass = 0;
    };

    void read_slice(const MergeShardsPlan &plan, const std::byte *record);
    const RecordEntry &ranked(int rank);
    double weight(int rank);
    bool covers(int64_t count, bool ties) const;
    int ranks_to_pass(double mass);

    bool follow(DrawRule &rule);
    bool follow_min_p(const SampleParams &params);
    bool follow_top_p(const SampleParams &params);
    int32_t draw_closed(const DrawRule &rule, Report &report);
    int32_t draw_open(const DrawRule &rule, Report &report);
    bool list_top(Report &report, const Total &total, float temperature);

    const SamplingKernels &kernels_;
    RecordEntry *entries_; // by ascending id
    float *logits_;        // theirs, or -inf once top-p has dropped them
    int32_t *order_;       // their places, best first
    std::byte *kernel_scratch_;
    int size_ = 0;
    bool ordered_ = false;
    int32_t fault_ = 0;
    RecordEntry bound_ = {-INFINITY, 0, 0}; // every token outside the head ranks after this
    Total total_, raw_total_;
    float weighed_at_;

    // What the steps so far have made of the row.
    float temperature_ = 1;
    bool closed_;                   // whether they keep nothing outside the head
    bool whole_ = true;             // whether they keep everything
    double least_kept_, most_kept_; // of the mass, unless it is closed
};

} // namespace infiniop::cpu
