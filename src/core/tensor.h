// A tensor without its data. It is a plain value, so that plans can keep copies.
#pragma once

#include "core/dtype.h"

#include <infiniop/tensor_descriptor.h>

#include <algorithm>

namespace infiniop {

constexpr int kMaxRank = INFINIOP_MAX_RANK;

constexpr int64_t divide_up(int64_t count, int64_t divisor) {
    return (count + divisor - 1) / divisor;
}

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
    Tensor(const Dims &lengths, infiniDtype_t type); // dense
    Tensor(const Dims &lengths, const Dims &steps, infiniDtype_t type);

    // The corner of this tensor that has that shape.
    Tensor resized(const Dims &lengths) const { return {lengths, strides, dtype}; }
    // The first element of each row.
    Tensor row_starts() const { return {shape.without_last(), strides.without_last(), dtype}; }

    // This tensor with `axis` moved to the end.
    Tensor along(int axis) const;

    // The offset in elements of the n-th element or row in row-major order.
    int64_t offset_of(int64_t n) const { return offset_within(rank(), n); }
    int64_t offset_of_row(int64_t n) const { return offset_within(rank() - 1, n); }
    int64_t row_count() const { return empty() ? 0 : count / length(-1); }

    // `axis` counts from the end. Axes that the tensor lacks have length 1.
    int64_t length(int axis) const { return axis >= -rank() ? shape[axis] : 1; }
    // A stride in bytes.
    int64_t step(int axis) const { return strides[axis] * element_bytes; }
    bool dense() const { return strides == Tensor(shape, dtype).strides; }
    bool dense_rows() const { return rank() == 0 || strides[-1] == 1; }

    bool packed() const { return kPacked.contains(dtype); }
    bool quantized() const { return kQuantized.contains(dtype) || packed(); }
    // The tensor itself or, if it is quantized, its rows as 16-bit words (bytes, for MXFP4).
    Tensor storage() const;

    int rank() const { return shape.size(); }
    bool empty() const { return count == 0; }

    infiniDtype_t dtype;
    int element_bytes; // for a quantized tensor, this and `step` mean nothing: see `storage`
    Dims shape;
    Dims strides; // in elements; the dense value wherever a stride cannot matter
    int64_t count = 1;
    ByteRange bytes;

private:
    int64_t offset_within(int axes, int64_t n) const {
        int64_t offset = 0;
        for (int axis = axes - 1; axis > 0 && n > 0; --axis) {
            offset += n % shape[axis] * strides[axis];
            n /= shape[axis];
        }
        return offset + n * strides[0];
    }
};

} // namespace infiniop

struct InfiniopTensorDescriptor : infiniop::Tensor {
    using Tensor::Tensor;
};
