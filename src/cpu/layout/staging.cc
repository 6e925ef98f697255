#include "cpu/layout/staging.h"

namespace infiniop::cpu {

Copy::Copy(const CpuBackend &backend, const Tensor &to, const Tensor &from, Loop loop)
    : traversal_(backend, loop, to.element_bytes + from.element_bytes),
      transfer_(backend.isa(), to.dtype, from.dtype), non_temporal_(outgrows_cache(to)) {
    if (loop.wants_tiles() && transfer_.is_needless(traversal_.step(0)) &&
        traversal_.row_step(1) == from.element_bytes)
        transpose_ = copy_kernels(backend.isa()).transpose(to.element_bytes);
}

void Copy::operator()(void *to, const void *from) const {
    const int64_t to_step = traversal_.step(0), from_step = traversal_.step(1);
    if (transpose_)
        return traversal_.for_each_tile(
            pointers(to, from), [&](const Pointers &at, int64_t rows, int64_t columns) {
                transpose_({at[0], traversal_.row_step(0)}, {at[1], from_step}, rows, columns);
            });
    // Hardware does not foresee short runs that lie far apart. Four rows cover memory's latency.
    constexpr int64_t kShortRun = 1024, kRowsAhead = 4;
    const int64_t ahead = kRowsAhead * traversal_.row_step(1);
    const bool scattered = std::abs(ahead) > 2 * kRowsAhead * kShortRun && from_step > 0;
    traversal_.for_each_run(pointers(to, from), [&](const Pointers &at, int64_t count) {
        for (int64_t byte = 0;
             scattered && count * from_step <= kShortRun && byte < count * from_step; byte += 64)
            __builtin_prefetch(reinterpret_cast<const void *>(uintptr_t(at[1]) + ahead + byte));
        transfer_({at[0], to_step}, {at[1], from_step}, count, non_temporal_);
    });
}

Staged::Staged(const CpuBackend &backend, WorkspaceLayout &workspace, const Tensor &tensor,
               Need need, infiniDtype_t dtype, bool written)
    : layout_(tensor) {
    if (dtype == INFINI_DTYPE_INVALID) dtype = tensor.dtype;
    if (tensor.empty()) return;
    if (dtype == tensor.dtype && (need == kDense ? tensor.dense() : tensor.dense_rows())) return;
    layout_ = Tensor(tensor.shape, dtype);
    offset_ = workspace.reserve(layout_.bytes.end);
    copy_.emplace(backend, written ? tensor : layout_, written ? layout_ : tensor);
}

} // namespace infiniop::cpu
