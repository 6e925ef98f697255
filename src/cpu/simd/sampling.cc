#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/sampling/draw.h"
#include "cpu/simd/sampling/edited_row.h"
#include "cpu/simd/sampling/residual.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

// The scratch of one row: arrays of group maxima, then arrays of values.
template <class Real>
class Scratch {
public:
    static size_t bytes(int size, bool for_sample) {
        const size_t arrays = for_sample ? kArrays : kArraysOfDraw;
        return (kMaxima * maxima_length(size) + arrays * array_length(size)) * sizeof(Real);
    }

    Scratch(std::byte *memory, int size) : base_(reinterpret_cast<Real *>(memory)), size_(size) {}

    Real *stored_maxima() const { return maxima(0); }
    Real *edited_maxima() const { return maxima(1); }
    KeptScratch<Real> kept() const {
        return {{array(0), {{array(1), array(2)}}}, array(3), maxima(2)};
    }
    DrawScratch<Real> draw(bool for_sample) const {
        if (!for_sample) return {kept(), nullptr, nullptr, nullptr, nullptr};
        return {kept(), array(4), maxima(3), array(5), maxima(4)};
    }
    // The top tokens come last, when the arrays of `kept` are free.
    Candidate *candidates() const { return reinterpret_cast<Candidate *>(array(0)); }

private:
    static constexpr int kMaxima = 5, kArrays = 6, kArraysOfDraw = 4;
    static_assert(sizeof(Candidate) <= kArraysOfDraw * sizeof(Real));

    static size_t array_length(int size) { return size_t(size + 15) / 16 * 16 + kSpareValues; }
    static size_t maxima_length(int size) { return size_t(size) / kGroupSize / 16 * 16 + 32; }
    Real *maxima(int index) const { return base_ + index * maxima_length(size_); }
    Real *array(int index) const { return maxima(kMaxima) + index * array_length(size_); }

    Real *base_;
    int size_;
};

size_t scratch_bytes(infiniDtype_t dtype, int size, bool for_sample) {
    return dtype == INFINI_DTYPE_F64 ? Scratch<double>::bytes(size, for_sample)
                                     : Scratch<float>::bytes(size, for_sample);
}

template <class Real>
bool has_token(const Row<Real> &row) {
    return row.top() > -kInfinity<Real>;
}
template <class Real>
RowFault fault_of(const Row<Real> &row) {
    return __builtin_isnan(row.top()) ? kRowHasNan : kRowHasNoCandidate;
}

int32_t draw(LogitRow logits, const DrawRule &rule, std::byte *memory) {
    return for_float(logits.dtype, [&](auto tag) -> int32_t {
        using Storage = TypeOf<decltype(tag)>;
        using Real = RealOf<Storage>;
        const Scratch<Real> scratch(memory, logits.size);
        StoredRow row(static_cast<const Storage *>(logits.data), logits.size,
                      scratch.stored_maxima());
        row.summarize();
        if (!has_token(row)) return fault_of(row);
        return Draw<Real>(row, nullptr, rule, scratch.draw(false)).token();
    });
}

// Reports on one distribution, raw or processed. Returns the number of top tokens.
template <class Real>
int describe(Kept<Real> &kept, int32_t token, Report &report, Candidate *top) {
    const Distribution<Real> whole = kept.distribution(report.kind == INFINIOP_LOGPROBS_RAW);
    if (report.logprob) *report.logprob = float(whole.logprob(token));
    if (report.rank) *report.rank = whole.rank(token);
    if (report.entropy) *report.entropy = float(entropy_of(kept).nats());
    for (int i = 0; i < report.scored_count; ++i)
        if (Candidate &scored = report.scored[i]; scored.token >= 0)
            scored.logprob = float(whole.logprob(scored.token));
    if (report.top_count == 0) return 0;
    kept.keep_first(report.top_count, false);
    report.top = top;
    return kept.distribution(true).list(whole, top, report.top_count);
}

// `row` is `raw` as the edits leave it.
template <class Real>
int32_t sample_from(const Row<Real> &row, const Row<Real> &raw, const Edits *edits,
                    const DrawRule &rule, Report &report, const Scratch<Real> &scratch) {
    if (!has_token(row)) return fault_of(row);
    Draw<Real> draw(row, edits, rule, scratch.draw(true));
    report.state = draw.state();
    Kept<Real> &kept = draw.kept();
    if (report.probs || report.scores || report.kept) {
        const Distribution<Real> drawn_from = kept.distribution();
        if (report.probs) drawn_from.write_probs(report.probs);
        if (report.scores) drawn_from.write_logits(report.scores, kept.temperature());
        if (report.kept) drawn_from.write_bits(report.kept);
    }

    // A mask may have hidden a NaN, and then there is no raw distribution.
    const bool is_raw = report.kind == INFINIOP_LOGPROBS_RAW && has_token(raw);
    if (is_raw) kept.start(raw);
    const bool described = is_raw || report.kind == INFINIOP_LOGPROBS_PROCESSED;
    report.top_count = described ? describe(kept, draw.token(), report, scratch.candidates()) : 0;
    return draw.token();
}

int32_t sample(LogitRow logits, const Edits *edits, const DrawRule &rule, Report &report,
               std::byte *memory) {
    return for_float(logits.dtype, [&](auto tag) {
        using Storage = TypeOf<decltype(tag)>;
        using Real = RealOf<Storage>;
        const Scratch<Real> scratch(memory, logits.size);
        StoredRow raw(static_cast<const Storage *>(logits.data), logits.size,
                      scratch.stored_maxima());
        if (report.kind == INFINIOP_LOGPROBS_RAW)
            raw.summarize_and_estimate();
        else if (!edits)
            raw.summarize();
        if (!edits) return sample_from<Real>(raw, raw, edits, rule, report, scratch);
        const EditStage stage = {rule.params, true, rule.penalties_first, rule.dry_first};
        const EditedRow row(raw, *edits, stage, scratch.edited_maxima());
        return sample_from<Real>(row, raw, edits, rule, report, scratch);
    });
}

template <class Real>
double estimated_whole(const Row<Real> &row, float temperature) {
    if (!(__builtin_fabs(row.top()) < kInfinity<Real>)) return kNan<double>;
    const double unit = unit_for(row.size());
    return row.estimate_mass({row.top(), temperature, unit}).mass / unit;
}

int32_t list_slice(const Row<float> &row, SliceReport &report, const Scratch<float> &scratch) {
    if (!has_token(row)) return fault_of(row) == kRowHasNan ? kRowHasNan : 0;
    if (report.temperature) report.mass = estimated_whole(row, report.temperature);
    for (int i = 0; i < report.given_count; ++i)
        if (Candidate &given = report.given[i]; given.token >= 0) given.logit = row.at(given.token);
    Kept<float> kept(0, scratch.kept());
    kept.start(row);
    kept.keep_first(report.depth, false);
    const Distribution<float> best = kept.distribution(true);
    return best.list(best, report.best = scratch.candidates(), report.depth);
}

int32_t summarize_slice(LogitRow slice, const Edits *edits, const SampleParams &params,
                        SliceReport &report, std::byte *memory) {
    const auto body = [&](auto tag) {
        const Scratch<float> scratch(memory, slice.size);
        StoredRow raw(static_cast<const TypeOf<decltype(tag)> *>(slice.data), slice.size,
                      scratch.stored_maxima());
        if (report.weighs_raw || (!edits && report.temperature == 1))
            raw.summarize_and_estimate();
        else if (!edits)
            raw.summarize();
        if (report.weighs_raw) {
            report.raw_top = raw.top();
            report.raw_mass = estimated_whole<float>(raw, 1);
        }
        if (!edits) return list_slice(raw, report, scratch);
        const EditStage stage = {params, true, true, true};
        return list_slice(EditedRow(raw, *edits, stage, scratch.edited_maxima()), report, scratch);
    };
    switch (slice.dtype) {
        INFINIOP_NARROW_FLOATS(INFINIOP_DISPATCH)
    default: no_kernel_for(slice.dtype);
    }
}

int32_t draw_residual(LogitRow target, LogitRow draft, int excluded, float uniform) {
    return for_float(target.dtype, [&](auto tag) {
        using Probs = const TypeOf<decltype(tag)> *;
        return Residual(Probs(target.data), target.size, Probs(draft.data), draft.size, excluded)
            .draw(uniform);
    });
}

double value_at(LogitRow row, int token) {
    return for_float(row.dtype, [&](auto tag) {
        return double(widen(static_cast<const TypeOf<decltype(tag)> *>(row.data)[token]));
    });
}

} // namespace

const SamplingKernels sampling_kernels = {scratch_bytes,   draw,    sample, draw_residual,
                                          summarize_slice, value_at};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
