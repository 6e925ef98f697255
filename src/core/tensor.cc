#include "core/tensor.h"

namespace infiniop {

void print(Message &out, const Dims &dims) {
    out.append("[");
    for (int axis = 0; axis < dims.size(); ++axis)
        out.format(axis ? ", {}" : "{}", dims[axis]);
    out.append("]");
}

static void require_whole_blocks(const Tensor &tensor, bool has_elements) {
    const int block = traits(tensor.dtype).block_length;
    require(tensor.rank() > 0 && tensor.shape[-1] % block == 0, kBadShape,
            "shape is {}, expected rows of whole {} blocks, each of {} values", tensor.shape,
            tensor.dtype, block);
    const Dims outer = tensor.strides.without_last();
    const bool whole =
        std::all_of(outer.begin(), outer.end(), [=](int64_t s) { return s % block == 0; });
    require(!has_elements || (whole && tensor.dense_rows()), kBadStrides,
            "strides is {}, expected a last stride of 1, and others of whole {} blocks, each of {} "
            "values",
            tensor.strides, tensor.dtype, block);
    if (!tensor.packed()) return;
    require(tensor.length(-2) % INFINIOP_PACKED_ROWS == 0, kBadShape,
            "shape is {}, expected a multiple of {} rows for {}", tensor.shape,
            INFINIOP_PACKED_ROWS, tensor.dtype);
    require(!has_elements || tensor.strides[-2] == tensor.shape[-1], kBadStrides,
            "strides is {}, expected no gaps between the rows for {}", tensor.strides,
            tensor.dtype);
}

Tensor::Tensor(size_t ndim, const size_t *lengths, const ptrdiff_t *steps, infiniDtype_t type)
    : dtype(type) {
    constexpr int64_t kMaxExtent = INFINIOP_MAX_EXTENT;
    require(is_dtype(dtype), kBadDtype, "dtype is {}, which names no element type", dtype);
    require(ndim <= kMaxRank, kBadShape, "ndim is {}, expected at most {}", ndim, kMaxRank);
    if (ndim > 0) non_null(lengths, "shape");
    element_bytes = quantized() ? 1 : traits(dtype).bytes;

    for (size_t axis = 0; axis < ndim; ++axis) {
        shape.push_back(int64_t(lengths[axis]));
        strides.push_back(steps ? steps[axis] : 0);
    }
    const Dims given = strides;
    const bool has_elements = std::count(shape.begin(), shape.end(), 0) == 0;
    for (int axis = rank() - 1; axis >= 0; --axis) {
        // Empty axes count as 1 here: the product of any of the lengths must be safe to form.
        const int64_t length = shape[axis] ? shape[axis] : 1;
        require(length > 0 && length <= kMaxExtent / count, kBadShape,
                "shape is {}, expected no negative length and at most 2^56 elements", shape);
        if (!steps || length == 1 || !has_elements) strides[axis] = count;
        count *= length;
    }
    if (quantized()) require_whole_blocks(*this, has_elements);
    if (!has_elements) {
        // Its data may be NULL, which has no offsets, so all its rows start at the same place.
        for (int axis = 0; axis < rank() - 1; ++axis)
            strides[axis] = 0;
        count = 0;
        return;
    }

    bytes.end = element_bytes;
    for (int axis = 0; axis < rank(); ++axis) {
        const __int128_t reach = __int128_t(strides[axis]) * (shape[axis] - 1) * element_bytes;
        require((reach < 0 ? -reach : reach) <= kMaxExtent - (bytes.end - bytes.begin),
                steps ? kBadStrides : kBadShape,
                "shape {} with strides {} spans more than 2^56 bytes", shape,
                steps ? given : strides);
        if (reach < 0)
            bytes.begin += int64_t(reach);
        else
            bytes.end += int64_t(reach);
    }
    if (quantized()) bytes = storage().bytes;
}

Tensor::Tensor(const Dims &lengths, infiniDtype_t type)
    : Tensor(lengths.size(), reinterpret_cast<const size_t *>(lengths.begin()), nullptr, type) {}

Tensor::Tensor(const Dims &lengths, const Dims &steps, infiniDtype_t type)
    : Tensor(lengths.size(), reinterpret_cast<const size_t *>(lengths.begin()), steps.begin(),
             type) {}

Tensor Tensor::along(int axis) const {
    Dims lengths, steps;
    for (int other = 0; other < rank(); ++other)
        if (other != axis) {
            lengths.push_back(shape[other]);
            steps.push_back(strides[other]);
        }
    return {lengths.with(shape[axis]), steps.with(strides[axis]), dtype};
}

Tensor Tensor::storage() const {
    if (!quantized()) return *this;
    const DtypeTraits &format = traits(dtype);
    const infiniDtype_t word = format.bytes % 2 ? INFINI_DTYPE_U8 : INFINI_DTYPE_U16;
    const auto words = [&](int64_t values) {
        return values / format.block_length * (format.bytes / traits(word).bytes);
    };
    Dims steps;
    for (int64_t stride : strides.without_last())
        steps.push_back(words(stride));
    return {shape.without_last().with(words(shape[-1])), steps.with(1), word};
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateTensorDescriptor(infiniopTensorDescriptor_t *desc, size_t ndim,
                                              const size_t *shape, const ptrdiff_t *strides,
                                              infiniDtype_t dtype) {
    return guard("tensor descriptor", [&] {
        non_null(desc, "desc");
        *desc = new InfiniopTensorDescriptor(ndim, shape, strides, dtype);
    });
}

infiniStatus_t infiniopDestroyTensorDescriptor(infiniopTensorDescriptor_t desc) {
    delete desc;
    return INFINI_STATUS_SUCCESS;
}

infiniStatus_t infiniopGetTensorDtype(infiniopTensorDescriptor_t desc, infiniDtype_t *dtype) {
    return guard("tensor descriptor",
                 [&] { *non_null(dtype, "dtype") = non_null(desc, "desc")->dtype; });
}

infiniStatus_t infiniopGetTensorNdim(infiniopTensorDescriptor_t desc, size_t *ndim) {
    return guard("tensor descriptor",
                 [&] { *non_null(ndim, "ndim") = non_null(desc, "desc")->rank(); });
}

infiniStatus_t infiniopGetTensorShape(infiniopTensorDescriptor_t desc, size_t *shape) {
    return guard("tensor descriptor", [&] {
        for (int axis = 0; axis < non_null(desc, "desc")->rank(); ++axis)
            non_null(shape, "shape")[axis] = desc->shape[axis];
    });
}

infiniStatus_t infiniopGetTensorStrides(infiniopTensorDescriptor_t desc, ptrdiff_t *strides) {
    return guard("tensor descriptor", [&] {
        for (int axis = 0; axis < non_null(desc, "desc")->rank(); ++axis)
            non_null(strides, "strides")[axis] = desc->strides[axis];
    });
}

infiniStatus_t infiniopGetDtypeBlock(infiniDtype_t dtype, size_t *length, size_t *bytes) {
    return guard("dtype", [&] {
        require(is_dtype(dtype), kBadDtype, "dtype is {}, which names no element type", dtype);
        non_null(bytes, "bytes");
        *non_null(length, "length") = traits(dtype).block_length;
        *bytes = traits(dtype).bytes;
    });
}
