// What a program compiled against InfiniCore's headers relies on.
#include "check.h"

// Some clients wrap C headers themselves, which must not break the overloads.
extern "C" {
#include <infiniop.h>
}
#include <infinirt.h>

#include <initializer_list>
#include <type_traits>
#include <vector>

template <class Enum>
constexpr bool count_from(int next, std::initializer_list<Enum> values) {
    for (Enum value : values)
        if (int(value) != next++) return false;
    return sizeof(Enum) == sizeof(int);
}

static_assert(count_from(0, {INFINI_STATUS_SUCCESS, INFINI_STATUS_INTERNAL_ERROR,
                             INFINI_STATUS_NOT_IMPLEMENTED, INFINI_STATUS_BAD_PARAM,
                             INFINI_STATUS_NULL_POINTER, INFINI_STATUS_DEVICE_TYPE_NOT_SUPPORTED,
                             INFINI_STATUS_DEVICE_NOT_FOUND, INFINI_STATUS_DEVICE_NOT_INITIALIZED,
                             INFINI_STATUS_DEVICE_ARCHITECTURE_NOT_SUPPORTED}));
static_assert(count_from(10,
                         {INFINI_STATUS_BAD_TENSOR_DTYPE, INFINI_STATUS_BAD_TENSOR_SHAPE,
                          INFINI_STATUS_BAD_TENSOR_STRIDES, INFINI_STATUS_INSUFFICIENT_WORKSPACE}));
static_assert(count_from(0, {INFINI_DEVICE_CPU, INFINI_DEVICE_NVIDIA, INFINI_DEVICE_CAMBRICON,
                             INFINI_DEVICE_ASCEND, INFINI_DEVICE_METAX, INFINI_DEVICE_MOORE,
                             INFINI_DEVICE_ILUVATAR, INFINI_DEVICE_KUNLUN, INFINI_DEVICE_HYGON,
                             INFINI_DEVICE_QY, INFINI_DEVICE_ALI, INFINI_DEVICE_TYPE_COUNT}));
static_assert(INFINI_DEVICE_BANG == INFINI_DEVICE_CAMBRICON);
static_assert(
    count_from(0, {INFINI_DTYPE_INVALID, INFINI_DTYPE_BYTE, INFINI_DTYPE_BOOL, INFINI_DTYPE_I8,
                   INFINI_DTYPE_I16,     INFINI_DTYPE_I32,  INFINI_DTYPE_I64,  INFINI_DTYPE_U8,
                   INFINI_DTYPE_U16,     INFINI_DTYPE_U32,  INFINI_DTYPE_U64,  INFINI_DTYPE_F8,
                   INFINI_DTYPE_F16,     INFINI_DTYPE_F32,  INFINI_DTYPE_F64,  INFINI_DTYPE_C16,
                   INFINI_DTYPE_C32,     INFINI_DTYPE_C64,  INFINI_DTYPE_C128, INFINI_DTYPE_BF16}));
static_assert(count_from(0, {INFINIRT_MEMCPY_H2H, INFINIRT_MEMCPY_H2D, INFINIRT_MEMCPY_D2H,
                             INFINIRT_MEMCPY_D2D}));
static_assert(count_from(0, {INFINIRT_EVENT_COMPLETE, INFINIRT_EVENT_NOT_READY}));
static_assert(count_from(0, {INFINIRT_EVENT_DEFAULT, INFINIRT_EVENT_DISABLE_TIMING,
                             INFINIRT_EVENT_BLOCKING_SYNC}));
static_assert(count_from(0, {INFINIRT_STREAM_CAPTURE_MODE_GLOBAL,
                             INFINIRT_STREAM_CAPTURE_MODE_THREAD_LOCAL,
                             INFINIRT_STREAM_CAPTURE_MODE_RELAXED}));

template <class... Parameters, class Function>
constexpr bool takes(Function *) {
    return std::is_same_v<Function, infiniStatus_t(Parameters...)>;
}

using Sampler = infiniopRandomSampleDescriptor_t;
static_assert(takes<Sampler, void *, size_t, void *, const void *, float, float, int, float,
                    void *>(infiniopRandomSample));
static_assert(takes<Sampler, void *, size_t, void *, const void *, const float *, const float *,
                    const int *, const float *, int, void *>(infiniopRandomSampleBatch));

// Clients declare their own functions with these two macros.
__INFINI_C __export int client_function(void);

// Clients also read these fields straight from handles and operator descriptors.
static bool starts_with_cpu_0(const void *object) {
    int fields[2];
    memcpy(fields, object, sizeof fields);
    return fields[0] == INFINI_DEVICE_CPU && fields[1] == 0;
}

// The C++ spellings: a device in CreateHandle, and the dtype first in CreateTensorDescriptor.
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

    Sampler desc;
    size_t size;
    OK(infiniopCreateRandomSampleBatchDescriptor(handle, &desc, result, logits));
    OK(infiniopGetRandomSampleWorkspaceSize(desc, &size));
    CHECK(starts_with_cpu_0(handle));
    CHECK(starts_with_cpu_0(desc));

    infiniDevice_t device = INFINI_DEVICE_ALI;
    int id = -1;
    OK(infiniopGetDescriptorDeviceType(desc, &device));
    OK(infiniopGetDescriptorDeviceId(desc, &id));
    CHECK(device == INFINI_DEVICE_CPU && id == 0);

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
