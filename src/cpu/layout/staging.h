// Copies of whole tensors, and dense stand-ins for those that a kernel cannot use as they are.
#pragma once

#include "cpu/layout/transfer.h"
#include "cpu/layout/traversal.h"

#include <utility>

namespace infiniop::cpu {

class Copy {
public:
    // `from` tiles `to`.
    Copy(const CpuBackend &backend, const Tensor &to, const Tensor &from)
        : Copy(backend, to, from, Loop(to.shape, {to, from})) {}
    Copy(const CpuBackend &backend, const Tensor &to, const Tensor &from, Loop loop);

    void operator()(void *to, const void *from) const;

private:
    Traversal traversal_;
    Transfer transfer_;
    TransposeFn transpose_ = nullptr;
    bool non_temporal_;
};

// Deals out the workspace while a kernel is prepared.
class WorkspaceLayout {
public:
    // Returns the offset.
    size_t reserve(size_t bytes) { return reserve(1, bytes); }
    // Refuses what no memory could hold, before the product wraps round.
    size_t reserve(size_t count, size_t bytes_each) {
        require(double(count) * bytes_each + size_ <= double(INFINIOP_MAX_EXTENT), kBadShape,
                "these shapes need a workspace of more than 2^56 bytes");
        return std::exchange(size_, size_ + aligned(count * bytes_each));
    }
    size_t size() const { return size_; }

private:
    size_t size_ = 0;
};

// A tensor as it is if a kernel can use it so, and else a dense copy in the workspace.
class Staged {
public:
    enum Need { kDenseRows, kDense };

    const Tensor &layout() const { return layout_; }

protected:
    // INVALID keeps the tensor's own dtype.
    Staged(const CpuBackend &backend, WorkspaceLayout &workspace, const Tensor &tensor, Need need,
           infiniDtype_t dtype, bool written);

    Tensor layout_;
    size_t offset_ = 0;
    std::optional<Copy> copy_;
};

struct StagedInput : Staged {
    StagedInput(const CpuBackend &backend, WorkspaceLayout &workspace, const Tensor &tensor,
                Need need, infiniDtype_t dtype = INFINI_DTYPE_INVALID)
        : Staged(backend, workspace, tensor, need, dtype, false) {}

    const void *read(const void *data, Launch launch) const {
        if (!copy_) return data;
        (*copy_)(launch.workspace + offset_, data);
        return launch.workspace + offset_;
    }
};

// Write to `target`, then call `flush`.
struct StagedOutput : Staged {
    StagedOutput(const CpuBackend &backend, WorkspaceLayout &workspace, const Tensor &tensor,
                 Need need, infiniDtype_t dtype = INFINI_DTYPE_INVALID)
        : Staged(backend, workspace, tensor, need, dtype, true) {}

    void *target(void *data, Launch launch) const {
        return copy_ ? launch.workspace + offset_ : data;
    }
    void flush(void *data, Launch launch) const {
        if (copy_) (*copy_)(data, launch.workspace + offset_);
    }
};

} // namespace infiniop::cpu
