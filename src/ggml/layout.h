// A ggml tensor in infiniop's terms.
#pragma once

#include "client/client.h"
#include "ggml/abi.h"

#include <algorithm>

namespace infiniop::ggml {

// infiniop numbers a quantized format, and its packed form, by adding these to ggml's number.
constexpr int kQuantized = 1000, kPacked = 2000;

inline bool is_float(Type type) { return type == kF32 || type == kF16 || type == kBF16; }

// A format that infiniop lacks gets a number that it refuses.
inline infiniDtype_t dtype_of(Type type, bool packed = false) {
    switch (type) {
    case kF32: return INFINI_DTYPE_F32;
    case kF16: return INFINI_DTYPE_F16;
    case kBF16: return INFINI_DTYPE_BF16;
    case kI32: return INFINI_DTYPE_I32;
    }
    return infiniDtype_t((packed ? kPacked : kQuantized) + type);
}

// The innermost `rank` axes of a tensor; a rank of 0 stands for no tensor. It is part of a cache's
// key, so it has no padding, and keeps ggml's order and units until it is described.
struct Layout {
    static Layout of(const Tensor *tensor, int rank, bool packed = false) {
        if (!tensor) return {};
        Layout layout = {dtype_of(tensor->type, packed), rank};
        std::copy_n(tensor->lengths, rank, layout.lengths);
        std::copy_n(tensor->strides, rank, layout.strides);
        return layout;
    }

    void swap_axes(int a, int b) {
        std::swap(lengths[a], lengths[b]);
        std::swap(strides[a], strides[b]);
    }

    infiniStatus_t describe(client::TensorDescriptor &descriptor) const {
        using client::refuse;
        if (rank == 0) return INFINI_STATUS_SUCCESS;
        size_t block_length, block_bytes, shape[Tensor::kRank];
        ptrdiff_t steps[Tensor::kRank];
        if (infiniopGetDtypeBlock(dtype, &block_length, &block_bytes))
            return refuse("infiniop does not read that type");
        for (int axis = 0; axis < rank; ++axis) {
            if (strides[axis] % block_bytes != 0)
                return refuse("a stride is not a whole number of elements");
            shape[rank - 1 - axis] = lengths[axis];
            steps[rank - 1 - axis] = strides[axis] / block_bytes * (axis == 0 ? 1 : block_length);
        }
        return infiniopCreateTensorDescriptor(descriptor.slot(), rank, shape, steps, dtype);
    }

    infiniDtype_t dtype = INFINI_DTYPE_INVALID;
    int rank = 0;
    int64_t lengths[Tensor::kRank] = {};
    size_t strides[Tensor::kRank] = {};
};

} // namespace infiniop::ggml
