#include "cpu/ops/quantized.h"

#include "cpu/layout/staging.h"

#include <atomic>
#include <cmath>

namespace infiniop::cpu {
namespace {

[[noreturn]] void refuse_block(const CopyPlan &plan, const float *values, int64_t first) {
    const float *block = values + first, *end = block + traits(plan.dst.dtype).block_length;
    const float *worst = std::max_element(block, end, [](float a, float b) {
        return !std::isnan(a) && !(std::abs(a) >= std::abs(b));
    });
    fail(kBadParam,
         "src holds {} at position {}, expected finite values whose {} scales fit in F16", *worst,
         worst - values, plan.dst.dtype);
}

// The blocks go by way of the workspace, so that a refusal leaves dst as it was.
Kernel<CopyPlan> prepare_quantizing(const CpuBackend &backend, const CopyPlan &plan) {
    WorkspaceLayout workspace;
    const StagedInput src(backend, workspace, plan.src, Staged::kDense, INFINI_DTYPE_F32);
    const Tensor blocks = Tensor(plan.dst.shape, plan.dst.dtype).storage();
    const size_t blocks_at = workspace.reserve(blocks.bytes.end);
    const Copy commit(backend, plan.dst.storage(), blocks);
    const DtypeTraits format = traits(plan.dst.dtype);
    const int64_t count = plan.dst.count / format.block_length;
    const Team team = backend.team_for(count, 16.0 * plan.dst.count);
    const QuantizeFn quantize = format_kernels(backend.isa()).quantize(plan.dst.dtype);

    return {workspace.size(), [=, &plan](const OneInput &args, Launch launch) {
                const auto *values = static_cast<const float *>(src.read(args.in, launch));
                std::atomic<int64_t> refused{plan.dst.count};
                team.for_ranges(count, [&](int64_t begin, int64_t end, int) {
                    const int64_t first = begin * format.block_length,
                                  last = end * format.block_length;
                    const int64_t stop =
                        first + quantize(launch.workspace + blocks_at + begin * format.bytes,
                                         values + first, last - first);
                    for (int64_t seen = refused; stop < last && stop < seen;)
                        refused.compare_exchange_weak(seen, stop);
                });
                if (refused < plan.dst.count) refuse_block(plan, values, refused);
                commit(args.out, launch.workspace + blocks_at);
            }};
}

Kernel<CopyPlan> prepare_dequantizing(const CpuBackend &backend, const CopyPlan &plan) {
    WorkspaceLayout workspace;
    const StagedInput src(backend, workspace, plan.src.storage(), Staged::kDense);
    const StagedOutput dst(backend, workspace, plan.dst, Staged::kDense);
    const DtypeTraits format = traits(plan.src.dtype);
    const int64_t count = plan.src.count / format.block_length, bytes = plan.dst.element_bytes;
    const Team team = backend.team_for(count, 2.0 * plan.dst.count * bytes);
    const Dequantizer dequantize(backend.isa(), plan.dst.dtype, plan.src.dtype);
    const bool non_temporal = outgrows_cache(plan.dst);

    return {workspace.size(), [=](const OneInput &args, Launch launch) {
                const Pointers base =
                    pointers(dst.target(args.out, launch), src.read(args.in, launch));
                team.for_ranges(count, [&](int64_t begin, int64_t end, int) {
                    dequantize({base[0] + begin * format.block_length * bytes, bytes},
                               {base[1] + begin * format.bytes, 0},
                               (end - begin) * format.block_length, non_temporal);
                });
                dst.flush(args.out, launch);
            }};
}

} // namespace

void Dequantizer::operator()(StridedPointer to, StridedPointer from, int64_t count,
                             bool non_temporal) const {
    if (narrow_.is_needless(to.step) && !non_temporal)
        return dequantize_(reinterpret_cast<float *>(to.data), from.data, count);
    constexpr int64_t kPart = 8 * kChunk;
    alignas(64) float values[kPart];
    for (int64_t done = 0; done < count; done += kPart) {
        const int64_t length = std::min(kPart, count - done);
        dequantize_(values, from.data + done / format_.block_length * format_.bytes, length);
        narrow_({to.data + done * to.step, to.step}, {pointers(values)[0], sizeof(float)}, length,
                non_temporal);
    }
}

Kernel<CopyPlan> prepare_quantized(const CpuBackend &backend, const CopyPlan &plan) {
    return plan.dst.quantized() ? prepare_quantizing(backend, plan)
                                : prepare_dequantizing(backend, plan);
}

Kernel<CopyPlan> prepare_packing(const CpuBackend &backend, const CopyPlan &plan) {
    const bool packs = plan.dst.packed();
    const infiniDtype_t dtype = packs ? plan.dst.dtype : plan.src.dtype;
    const Repacking kernels = packed_kernels(backend.isa()).repacking(dtype);
    const RepackFn repack = packs ? kernels.pack : kernels.unpack;
    const Tensor to = plan.dst.storage(), from = plan.src.storage();
    const int64_t tiles = to.row_count() / kPackedRows, row_step = (packs ? from : to).step(-2);
    const int64_t blocks = plan.dst.shape[-1] / traits(dtype).block_length;
    const Team team = backend.team_for(tiles, 4.0 * to.count * to.element_bytes);
    return {0, [=](const OneInput &args, Launch) {
                team.for_ranges(tiles, [&](int64_t begin, int64_t end, int) {
                    const Pointers base = pointers(args.out, args.in);
                    for (int64_t row = begin * kPackedRows; row < end * kPackedRows;
                         row += kPackedRows)
                        repack(base[0] + to.offset_of_row(row) * to.element_bytes,
                               base[1] + from.offset_of_row(row) * from.element_bytes, row_step,
                               blocks);
                });
            }};
}

} // namespace infiniop::cpu
