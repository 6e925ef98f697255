#include "cpu/staging.h"

namespace infiniop::cpu {

void Copy::operator()(void *to, const void *from) const {
    const int64_t to_step = traversal_.step(0), from_step = traversal_.step(1);
    traversal_.for_each_run(pointers(to, from), [&](const Pointers &at, int64_t count) {
        transfer_({at[0], to_step}, {at[1], from_step}, count, stream_);
    });
}

Staged::Staged(const CpuBackend &backend, WorkspaceLayout &workspace, const Tensor &tensor,
               Need need, infiniDtype_t dtype)
    : layout_(tensor) {
    if (dtype == INFINI_DTYPE_INVALID) dtype = tensor.dtype;
    if (dtype == tensor.dtype && (need == kDense ? tensor.dense() : tensor.dense_rows())) return;
    layout_ = Tensor(tensor.shape, dtype);
    offset_ = workspace.reserve(layout_.bytes.end);
    in_.emplace(backend, layout_, tensor);
    out_.emplace(backend, tensor, layout_);
}

} // namespace infiniop::cpu
