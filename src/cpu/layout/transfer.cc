#include "cpu/layout/transfer.h"

#include <algorithm>

namespace infiniop::cpu {

Transfer::Transfer(Isa isa, infiniDtype_t to, infiniDtype_t from)
    : to_bytes_(traits(to).bytes), from_bytes_(traits(from).bytes),
      move_to_(copy_kernels(isa).move(to_bytes_)), move_from_(copy_kernels(isa).move(from_bytes_)) {
    const CopyKernels &kernels = copy_kernels(isa);
    if (to == from) return;
    last_ = kernels.convert(to, from);
    if (last_) return;
    // Rarer pairs go by way of a third type, which keeps the kernels few.
    const bool integers = kIntegers.contains(to) && kIntegers.contains(from);
    const infiniDtype_t way = integers ? INFINI_DTYPE_I64 : INFINI_DTYPE_F32;
    first_ = from == INFINI_DTYPE_F64 ? kernels.narrow_to_odd : kernels.convert(way, from);
    last_ = kernels.convert(to, way);
}

void Transfer::convert(StridedPointer to, StridedPointer from, int64_t count,
                       bool non_temporal) const {
    const bool dense_to = to.step == to_bytes_, dense_from = from.step == from_bytes_;
    if (dense_to && dense_from && !first_) return last_(to.data, from.data, count, non_temporal);
    Block gathered, halfway, converted;
    for (int64_t done = 0; done < count; done += Block::kLength) {
        const int64_t length = std::min(Block::kLength, count - done);
        std::byte *source = from.data + done * from.step, *target = to.data + done * to.step;
        if (!dense_from) {
            move_from_({gathered.bytes, from_bytes_}, {source, from.step}, length, false);
            source = gathered.bytes;
        }
        if (first_) {
            first_(halfway.bytes, source, length, false);
            source = halfway.bytes;
        }
        last_(dense_to ? target : converted.bytes, source, length, non_temporal && dense_to);
        if (!dense_to) move_to_({target, to.step}, {converted.bytes, to_bytes_}, length, false);
    }
}

} // namespace infiniop::cpu
