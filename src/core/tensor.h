// A tensor without its data. It is a plain value, so that plans can keep copies.
#pragma once

#include "core/dtype.h"

#include <infiniop/tensor_descriptor.h>

#include <algorithm>

namespace infiniop {

constexpr int kMaxRank = INFINIOP_MAX_RANK;

// A shape, or strides.
class Dims {
public:
    Dims() = default;
    Dims(std::initializer_list<int64_t> values) {
        for (int64_t value : values)
            push_back(value);
    }
    int size() const { return size_; }
    void push_back(int64_t value) { values_[size_++] = value; }
    // A negative axis counts from the end.
    int64_t &operator[](int axis) { return values_[axis < 0 ? axis + size_ : axis]; }
    int64_t operator[](int axis) const { return values_[axis < 0 ? axis + size_ : axis]; }
    const int64_t *begin() const { return values_; }
    const int64_t *end() const { return values_ + size_; }
    Dims without_last() const {
        Dims shorter = *this;
        --shorter.size_;
        return shorter;
    }
    Dims with(int64_t last) const {
        Dims longer = *this;
        longer.push_back(last);
        return longer;
    }
    bool operator==(const Dims &other) const {
        return std::equal(begin(), end(), other.begin(), other.end());
    }

private:
    int64_t values_[kMaxRank] = {};
    int size_ = 0;
};

void print(Message &out, const Dims &dims);

// Byte offsets from the data pointer, `end` excluded.
struct ByteRange {
    int64_t begin = 0, end = 0;
};

struct Tensor {
    // Refuses anything past the limits, so no later product or sum of these numbers overflows.
    Tensor(size_t rank, const size_t *shape, const ptrdiff_t *strides, infiniDtype_t dtype);

    int rank() const { return shape.size(); }
    bool empty() const { return count == 0; }

    infiniDtype_t dtype;
    int element_bytes;
    Dims shape;
    Dims strides; // in elements; the dense value wherever a stride cannot matter
    int64_t count = 1;
    ByteRange bytes;
};

} // namespace infiniop

struct InfiniopTensorDescriptor : infiniop::Tensor {
    using Tensor::Tensor;
};
