// Moves a run of elements from one type and step to another.
#pragma once

#include "core/dtype.h"
#include "cpu/ops/copy_kernels.h"

namespace infiniop::cpu {

// Room on the stack for a part of a run, in any type that is converted.
struct alignas(64) Block {
    static constexpr int64_t kLength = 512;
    std::byte bytes[kLength * 8];
};

class Transfer {
public:
    Transfer(Isa isa, infiniDtype_t to, infiniDtype_t from);

    void operator()(StridedPointer to, StridedPointer from, int64_t count,
                    bool non_temporal = false) const {
        if (!last_) return move_to_(to, from, count, non_temporal);
        convert(to, from, count, non_temporal);
    }

    // Whether a run at this step already is a dense one of the new type.
    bool is_needless(int64_t step) const { return !last_ && step == to_bytes_; }

    // Up to Block::kLength elements as a dense run of the new type: where they are, or in `block`.
    const void *dense(StridedPointer from, int64_t count, Block &block) const {
        if (is_needless(from.step)) return from.data;
        (*this)({block.bytes, to_bytes_}, from, count);
        return block.bytes;
    }

private:
    void convert(StridedPointer to, StridedPointer from, int64_t count, bool non_temporal) const;

    int to_bytes_, from_bytes_;
    MoveFn move_to_, move_from_;
    ConvertFn first_ = nullptr, last_ = nullptr; // none, only the last, or both
};

} // namespace infiniop::cpu
