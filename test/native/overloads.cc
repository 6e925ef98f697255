// The C++ spellings: a device in CreateHandle, and the dtype first in CreateTensorDescriptor.
#include "check.h"

// Some clients wrap C headers themselves, which must not break the overloads.
extern "C" {
#include <infiniop.h>
}

#include <vector>

int main() {
    infiniopHandle_t handle;
    REFUSED(infiniopCreateHandle(&handle, INFINI_DEVICE_CPU, 3), DEVICE_NOT_FOUND,
            "device_id is 3");
    REFUSED(infiniopCreateHandle(&handle, INFINI_DEVICE_ASCEND, 0), DEVICE_TYPE_NOT_SUPPORTED,
            "ASCEND");
    OK(infiniopCreateHandle(&handle, INFINI_DEVICE_CPU, 0));

    infiniopTensorDescriptor_t result, logits;
    const int64_t dims[] = {2, 3}, strides[] = {4, 1}, negative[] = {-3};
    REFUSED(infiniopCreateTensorDescriptor(&logits, INFINI_DTYPE_F32, 1, negative, nullptr),
            BAD_TENSOR_SHAPE, "[-3]");
    OK(infiniopCreateTensorDescriptor(&result, INFINI_DTYPE_I32, 0, nullptr, nullptr));
    OK(infiniopDestroyTensorDescriptor(result));
    OK(infiniopCreateTensorDescriptor(&result, INFINI_DTYPE_I32, 1, dims, nullptr));
    OK(infiniopCreateTensorDescriptor(&logits, INFINI_DTYPE_F32, 2, dims, strides));

    infiniopRandomSampleDescriptor_t desc;
    size_t size;
    OK(infiniopCreateRandomSampleBatchDescriptor(handle, &desc, result, logits));
    OK(infiniopGetRandomSampleWorkspaceSize(desc, &size));

    // The nines are padding.
    const float rows[] = {0, 2, 1, 9, 0, 1, 3, 9}, ones[] = {1, 1};
    const int topk[] = {1, 1};
    std::vector<char> workspace(size);
    int32_t tokens[2];
    OK(infiniopRandomSampleBatch(desc, workspace.data(), size, tokens, rows, ones, ones, topk, ones,
                                 2, nullptr));
    CHECK(tokens[0] == 1 && tokens[1] == 2);

    OK(infiniopDestroyRandomSampleDescriptor(desc));
    OK(infiniopDestroyTensorDescriptor(result));
    OK(infiniopDestroyTensorDescriptor(logits));
    OK(infiniopDestroyHandle(handle));
}
