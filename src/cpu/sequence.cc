#include "ops/sequence.h"

#include "cpu/staging.h"

#include <cmath>

namespace infiniop::cpu {
namespace {

// Fills runs of a tensor from a kernel that writes dense F32 or F64.
class Writer {
public:
    Writer(Isa isa, const Tensor &out, infiniDtype_t computed)
        : computed_(computed), step_(out.step(-1)), transfer_(isa, out.dtype, computed),
          stream_(outgrows_cache(out)) {}

    // Calls compute(dtype, to, first, count, stream) for the elements [begin, end) of a row.
    template <class Compute>
    void operator()(std::byte *row, int64_t begin, int64_t end, const Compute &compute) const {
        if (transfer_.is_needless(step_))
            return compute(computed_, row + begin * step_, begin, end - begin, stream_);
        Block block;
        for (int64_t first = begin; first < end; first += Block::kLength) {
            const int64_t count = std::min(Block::kLength, end - first);
            compute(computed_, block.bytes, first, count, false);
            transfer_({row + first * step_, step_}, {block.bytes, traits(computed_).bytes}, count,
                      stream_);
        }
    }

private:
    infiniDtype_t computed_;
    int64_t step_;
    Transfer transfer_;
    bool stream_;
};

} // namespace

Kernel<ArangePlan> CpuBackend::prepare(const ArangePlan &plan) const {
    const Tensor &y = plan.y;
    const Writer write(isa_, y, y.dtype == INFINI_DTYPE_F32 ? y.dtype : INFINI_DTYPE_F64);
    const Team team = team_for(y.count, 2.0 * y.count * y.element_bytes);
    const auto ramp = [&plan, &kernels = sequence_kernels(isa_)](infiniDtype_t dtype, void *to,
                                                                 int64_t first, int64_t count,
                                                                 bool stream) {
        kernels.ramp(dtype, to, plan.start, plan.step, first, count, stream);
    };
    return {0, [=, &y](const ArangePlan::Args &args, Launch) {
                team.for_ranges(y.count, [&](int64_t begin, int64_t end, int) {
                    write(static_cast<std::byte *>(args.out), begin, end, ramp);
                });
            }};
}

Kernel<TimestepEmbeddingPlan> CpuBackend::prepare(const TimestepEmbeddingPlan &plan) const {
    const Tensor &y = plan.y;
    const int64_t dim = y.shape[-1], half = dim / 2;
    std::vector<double> rates(half);
    for (int64_t j = 0; j < half; ++j)
        rates[j] = std::pow(plan.max_period, -double(j) / half);

    WorkspaceLayout workspace;
    const Staged t(*this, workspace, plan.t, Staged::kDense, INFINI_DTYPE_F64);
    // A sine takes as long as moving some 24 bytes.
    const Traversal rows(*this, Loop(plan.t.shape, {y.row_starts(), t.layout()}, Loop::kRowMajor),
                         24.0 * dim);
    const Writer write(isa_, y, computed_in(y.dtype));
    const SequenceKernels &kernels = sequence_kernels(isa_);

    return {workspace.size(), [=, &y, &kernels](const OneInput &args, Launch launch) {
                rows.for_each_item(
                    pointers(args.out, t.read(args.in, launch)), [&](const Pointers &at) {
                        const double time = *reinterpret_cast<const double *>(at[1]);
                        for (const bool cosine : {true, false})
                            write(at[0] + (cosine ? 0 : half * y.step(-1)), 0, half,
                                  [&](infiniDtype_t dtype, void *to, int64_t first, int64_t count,
                                      bool stream) {
                                      kernels.wave(dtype, to, cosine, time, rates.data() + first,
                                                   count, stream);
                                  });
                        if (dim % 2)
                            std::fill_n(at[0] + (dim - 1) * y.step(-1), y.element_bytes,
                                        std::byte{0});
                    });
            }};
}

} // namespace infiniop::cpu
