#include "cpu/simd/base/dispatch.h"
#include "cpu/simd/sampling/draw.h"
#include "cpu/simd/sampling/edited_row.h"
#include "cpu/simd/sampling/residual.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

// The scratch of one row: three arrays of values, the group maxima, and for an edited row its own
// maxima and the edits.
template <class Real>
class Scratch {
public:
    static size_t bytes(int size, bool edited) {
        const size_t values =
            3 * array_length(size) + (1 + edited) * array_length(size / kGroupSize);
        return values * sizeof(Real) + (edited ? Edits::bytes(size) : 0);
    }

    Scratch(std::byte *memory, int size)
        : base_(reinterpret_cast<Real *>(memory)), length_(array_length(size)),
          groups_(array_length(size / kGroupSize)) {}
    SearchScratch<Real> search() const { return {base_, {{base_ + length_, base_ + 2 * length_}}}; }
    Real *maxima() const { return base_ + 3 * length_; }
    Real *edited_maxima() const { return maxima() + groups_; }
    std::byte *edits() const { return reinterpret_cast<std::byte *>(edited_maxima() + groups_); }

private:
    // An array has room to round up to a vector and to store one more.
    static size_t array_length(int size) { return size_t(size) / 16 * 16 + 32; }

    Real *base_;
    size_t length_, groups_;
};

size_t scratch_bytes(infiniDtype_t dtype, int size, bool edited) {
    return dtype == INFINI_DTYPE_F64 ? Scratch<double>::bytes(size, edited)
                                     : Scratch<float>::bytes(size, edited);
}

template <class Real>
bool has_token(Real top) {
    return top > -kInfinity<Real>;
}
template <class Real>
RowFault fault_of(Real top) {
    return top != top ? kRowHasNan : kRowHasNoCandidate;
}

int32_t draw(LogitRow logits, const DrawRule &rule, std::byte *memory) {
    return for_float(logits.dtype, [&](auto tag) -> int32_t {
        using Storage = TypeOf<decltype(tag)>;
        const auto *data = static_cast<const Storage *>(logits.data);
        const Scratch<RealOf<Storage>> scratch(memory, logits.size);
        StoredRow<Storage> row(data, logits.size, scratch.maxima());
        const auto top = row.summarize();
        if (!has_token(top)) return fault_of(top);
        return Draw(row, top, rule, scratch.search()).token(rule.uniform);
    });
}

template <class Real>
void report_logprobs(const Row<Real> &row, const Distribution<Real> &whole, int32_t token, int most,
                     Report &report, SearchScratch<Real> scratch) {
    report.logprob = whole.logprob(row.at(token));
    report.top_count = min(report.top_count, most);
    if (report.top_count == 0) return;
    // At this temperature no finite logit is too far below the top to count.
    const DrawRule leading = {0, __FLT_MAX__, 1, report.top_count};
    report.top_count = list_candidates(row, Draw(row, whole.top, leading, scratch).distribution(),
                                       whole, report.top, report.top_count);
}

// Draws the token, and reports on the distribution that it came from. probs has `width` entries.
template <class Real>
int32_t sample_from(Row<Real> &row, int width, const DrawRule &rule, Report &report,
                    SearchScratch<Real> scratch) {
    const Real top = row.summarize();
    if (!has_token(top)) return fault_of(top);
    Draw<Real> draw(row, top, rule, scratch);
    const int32_t token = draw.token(rule.uniform);

    if (report.probs || report.logprobs == INFINIOP_LOGPROBS_PROCESSED) {
        const Distribution<Real> kept = draw.distribution();
        if (report.probs) {
            write_probs(row, kept, report.probs);
            __builtin_memset(report.probs + row.size(), 0, (width - row.size()) * sizeof(float));
        }
        if (report.logprobs == INFINIOP_LOGPROBS_PROCESSED)
            report_logprobs(row, kept, token, kept.count, report, scratch);
    }
    return token;
}

template <class Real>
void report_raw_logprobs(const Row<Real> &raw, Real top, int32_t token, Report &report,
                         SearchScratch<Real> scratch) {
    if (has_token(top)) {
        const auto whole = Draw(raw, top, {0, 1, 1, raw.size()}, scratch).distribution();
        report_logprobs(raw, whole, token, raw.size(), report, scratch);
    } else {
        report.top_count = 0; // The mask hid a NaN, so there is no raw distribution.
    }
}

int32_t sample(LogitRow logits, const infiniopSampleParams_t &params, const DrawRule &rule,
               Report &report, std::byte *memory) {
    return for_float(logits.dtype, [&](auto tag) {
        using Storage = TypeOf<decltype(tag)>;
        using Real = RealOf<Storage>;
        const auto *data = static_cast<const Storage *>(logits.data);
        const Scratch<Real> scratch(memory, logits.size);
        StoredRow<Storage> raw(data, logits.size, scratch.maxima());
        int32_t token;
        if (params.mask || Edits::any_in(params)) {
            const int size =
                params.mask ? min(raw.size(), int(params.mask_words) * 32) : raw.size();
            const Edits edits(params, size, scratch.edits());
            EditedRow<Storage> row(raw, size, reinterpret_cast<const uint32_t *>(params.mask),
                                   edits, scratch.edited_maxima());
            token = sample_from<Real>(row, raw.size(), rule, report, scratch.search());
        } else {
            token = sample_from<Real>(raw, raw.size(), rule, report, scratch.search());
        }
        if (token >= 0 && report.logprobs == INFINIOP_LOGPROBS_RAW)
            report_raw_logprobs<Real>(raw, raw.top(), token, report, scratch.search());
        return token;
    });
}

int32_t draw_residual(LogitRow target, const void *draft, int excluded, float uniform) {
    return for_float(target.dtype, [&](auto tag) {
        using Probs = const TypeOf<decltype(tag)> *;
        return Residual(Probs(target.data), Probs(draft), excluded, target.size).draw(uniform);
    });
}

double value_at(LogitRow row, int token) {
    return for_float(row.dtype, [&](auto tag) {
        return double(widen(static_cast<const TypeOf<decltype(tag)> *>(row.data)[token]));
    });
}

} // namespace

const SamplingKernels sampling_kernels = {scratch_bytes, draw, sample, draw_residual, value_at};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
