#include "ops/sequence.h"

#include "cpu/layout/elements.h"
#include "cpu/layout/staging.h"
#include "cpu/ops/sequence_kernels.h"
#include "ops/linspace.h"

#include <cmath>

namespace infiniop::cpu {
namespace {

// Fills runs of a tensor from a kernel that writes dense F32 or F64.
class Writer {
public:
    Writer(Isa isa, const Tensor &out, infiniDtype_t computed)
        : computed_(computed), step_(out.step(-1)), transfer_(isa, out.dtype, computed),
          non_temporal_(outgrows_cache(out)) {}

    // Calls compute(dtype, to, first, count, non_temporal) for the elements [begin, end) of a row.
    template <class Compute>
    void operator()(std::byte *row, int64_t begin, int64_t end, const Compute &compute) const {
        if (transfer_.is_needless(step_))
            return compute(computed_, row + begin * step_, begin, end - begin, non_temporal_);
        Block block;
        for (int64_t first = begin; first < end; first += Block::kLength) {
            const int64_t count = std::min(Block::kLength, end - first);
            compute(computed_, block.bytes, first, count, false);
            transfer_({row + first * step_, step_}, {block.bytes, traits(computed_).bytes}, count,
                      non_temporal_);
        }
    }

private:
    infiniDtype_t computed_;
    int64_t step_;
    Transfer transfer_;
    bool non_temporal_;
};

// Reads a tensor of one element exactly.
class ScalarReader {
public:
    ScalarReader(Isa isa, const Tensor &tensor)
        : tensor_(tensor), widen_(isa, INFINI_DTYPE_F64, tensor.dtype) {}

    long double operator()(const void *data) const {
        if (tensor_.dtype == INFINI_DTYPE_U64) return *static_cast<const uint64_t *>(data);
        if (kIntegers.contains(tensor_.dtype)) return load_integer(tensor_, data, 0);
        double value = 0;
        widen_({pointers(&value)[0], sizeof value}, {pointers(data)[0], tensor_.element_bytes}, 1);
        return value;
    }

private:
    const Tensor &tensor_;
    Transfer widen_;
};

// Linspace's ends and step, rounded to the type that is computed in, as torch has them.
struct Spacing {
    template <class Real>
    static Spacing of(Real start, Real end, int64_t steps) {
        if (steps == 1) return {start, start, 0};
        const auto gaps = Real(steps - 1);
        const bool overflows =
            std::isinf(end - start) && std::isfinite(start) && std::isfinite(end);
        if (!overflows) return {start, end, (end - start) / gaps};
        // Two steps are only the ends, and their distance is not needed.
        return {start, end, steps == 2 ? 0 : end / gaps - start / gaps};
    }

    double start, end, step;
};

} // namespace

Kernel<ArangePlan> CpuBackend::prepare(const ArangePlan &plan) const {
    const Tensor &y = plan.y;
    const Writer write(isa_, y, y.dtype == INFINI_DTYPE_F32 ? y.dtype : INFINI_DTYPE_F64);
    const Team team = team_for(y.count, 2.0 * y.count * y.element_bytes);
    const auto ramp = [&plan, &kernels = sequence_kernels(isa_)](infiniDtype_t dtype, void *to,
                                                                 int64_t first, int64_t count,
                                                                 bool non_temporal) {
        kernels.ramp(dtype, to, plan.start, plan.step, first, count, non_temporal);
    };
    return {0, [=, &y](const ArangePlan::Args &args, Launch) {
                team.for_ranges(y.count, [&](int64_t begin, int64_t end, int) {
                    write(static_cast<std::byte *>(args.out), begin, end, ramp);
                });
            }};
}

// The first half counts up from start, and the second down from end.
Kernel<LinspacePlan> CpuBackend::prepare(const LinspacePlan &plan) const {
    const Tensor &y = plan.y;
    const bool single = y.dtype == INFINI_DTYPE_F32;
    const Writer write(isa_, y, single ? y.dtype : INFINI_DTYPE_F64);
    const ScalarReader read_start(isa_, plan.start), read_end(isa_, plan.end);
    const Team team = team_for(y.count, double(y.count) * y.element_bytes);
    const SequenceKernels &kernels = sequence_kernels(isa_);

    return {0, [=, &plan, &y, &kernels](const TwoInputs &args, Launch) {
                const int64_t steps = y.count, half = steps / 2;
                const long double start = plan.checked_end_point(plan.start, read_start(args.a));
                const long double end =
                    steps > 1 ? plan.checked_end_point(plan.end, read_end(args.b)) : start;
                const Spacing spacing = single ? Spacing::of<float>(start, end, steps)
                                               : Spacing::of<double>(start, end, steps);
                const auto rising = [&](infiniDtype_t dtype, void *to, int64_t first, int64_t count,
                                        bool non_temporal) {
                    kernels.fused_ramp(dtype, to, spacing.start, spacing.step, first, 1, count,
                                       non_temporal);
                };
                const auto falling = [&](infiniDtype_t dtype, void *to, int64_t first,
                                         int64_t count, bool non_temporal) {
                    kernels.fused_ramp(dtype, to, spacing.end, -spacing.step, steps - 1 - first, -1,
                                       count, non_temporal);
                };
                team.for_ranges(steps, [&](int64_t begin, int64_t stop, int) {
                    auto *out = static_cast<std::byte *>(args.out);
                    if (begin < half) write(out, begin, std::min(stop, half), rising);
                    if (stop > half) write(out, std::max(begin, half), stop, falling);
                });
                if (!kIntegers.contains(y.dtype)) return;
                // F64 has lost the last bits of an end point past 2^53.
                const auto bits = [](long double value) {
                    return value < 0 ? int64_t(value) : int64_t(uint64_t(value));
                };
                store_integer(y, args.out, 0, bits(start));
                store_integer(y, args.out, (steps - 1) * y.strides[0], bits(end));
            }};
}

Kernel<TimestepEmbeddingPlan> CpuBackend::prepare(const TimestepEmbeddingPlan &plan) const {
    const Tensor &y = plan.y;
    const int64_t dim = y.shape[-1], half = dim / 2;
    std::vector<double> rates(half);
    for (int64_t j = 0; j < half; ++j)
        rates[j] = std::pow(plan.max_period, -double(j) / half);

    WorkspaceLayout workspace;
    const StagedInput t(*this, workspace, plan.t, Staged::kDense, INFINI_DTYPE_F64);
    // A sine takes as long as moving some 24 bytes.
    const Traversal rows(*this, Loop(plan.t.shape, {y.row_starts(), t.layout()}, Loop::kRowMajor),
                         24.0 * dim);
    const Writer write(isa_, y, computed_in(y.dtype));
    const SequenceKernels &kernels = sequence_kernels(isa_);

    const auto run = [=, &y, &kernels](const OneInput &args, Launch launch) {
        rows.for_each_item(pointers(args.out, t.read(args.in, launch)), [&](const Pointers &at) {
            const double time = *reinterpret_cast<const double *>(at[1]);
            for (const bool cosine : {true, false})
                write(at[0] + (cosine ? 0 : half * y.step(-1)), 0, half,
                      [&](infiniDtype_t dtype, void *to, int64_t first, int64_t count,
                          bool non_temporal) {
                          kernels.wave(dtype, to, cosine, time, rates.data() + first, count,
                                       non_temporal);
                      });
            if (dim % 2) std::fill_n(at[0] + (dim - 1) * y.step(-1), y.element_bytes, std::byte{0});
        });
    };
    return {workspace.size(), run, rates.size() * sizeof(double)};
}

} // namespace infiniop::cpu
