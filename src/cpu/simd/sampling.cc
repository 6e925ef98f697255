#include "cpu/simd/sampling/draw.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {
namespace {

// The scratch of one row: three arrays of values, then the group maxima.
template <class Real>
class Scratch {
public:
    static size_t bytes(int size) {
        return (3 * array_length(size) + array_length(size / kGroupSize)) * sizeof(Real);
    }

    Scratch(std::byte *memory, int size)
        : base_(reinterpret_cast<Real *>(memory)), length_(array_length(size)) {}
    Real *head() const { return base_; }
    SelectScratch<Real> select() const { return {{base_ + length_, base_ + 2 * length_}}; }
    Real *maxima() const { return base_ + 3 * length_; }

private:
    // With room to round up to a vector and to store one more.
    static size_t array_length(int size) { return size_t(size) / 16 * 16 + 32; }

    Real *base_;
    size_t length_;
};

size_t scratch_bytes(infiniDtype_t dtype, int size) {
    return dtype == INFINI_DTYPE_F64 ? Scratch<double>::bytes(size) : Scratch<float>::bytes(size);
}

template <class Real>
int32_t draw_from(Row<Real> &row, const DrawRule &rule, Scratch<Real> scratch) {
    const Real top = row.summarise();
    if (top != top) return kRowHasNan;
    if (top == -kInfinity<Real>) return kRowHasNoCandidate;
    if (rule.top_k == 1) return row.locate(top, 1);
    return Draw<Real>(row, top, rule, scratch.head(), scratch.select()).token();
}

template <class Storage>
int32_t draw_as(LogitRow logits, const DrawRule &rule, std::byte *memory) {
    const Scratch<RealOf<Storage>> scratch(memory, logits.size);
    StoredRow<Storage> row(static_cast<const Storage *>(logits.data), logits.size,
                           scratch.maxima());
    return draw_from(row, rule, scratch);
}

int32_t draw(LogitRow logits, const DrawRule &rule, std::byte *scratch) {
    switch (logits.dtype) {
    case INFINI_DTYPE_F16: return draw_as<F16>(logits, rule, scratch);
    case INFINI_DTYPE_BF16: return draw_as<BF16>(logits, rule, scratch);
    case INFINI_DTYPE_F64: return draw_as<double>(logits, rule, scratch);
    default: return draw_as<float>(logits, rule, scratch);
    }
}

} // namespace

const SamplingKernels sampling_kernels = {scratch_bytes, draw};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
