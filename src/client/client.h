// For the plug-ins, which are clients of the public C API.
#pragma once

#include <infiniop.h>

namespace infiniop::client {

// Holds a C object, which the call that creates it writes to `slot()`.
template <class Pointer, infiniStatus_t (*kDestroy)(Pointer)>
class Owned {
public:
    Owned() = default;
    Owned(const Owned &) = delete;
    ~Owned() { kDestroy(pointer_); }
    Pointer *slot() { return &pointer_; }
    operator Pointer() const { return pointer_; }

private:
    Pointer pointer_ = nullptr;
};

using Handle = Owned<infiniopHandle_t, infiniopDestroyHandle>;
using TensorDescriptor = Owned<infiniopTensorDescriptor_t, infiniopDestroyTensorDescriptor>;
using Descriptor = Owned<infiniopOperatorDescriptor_t, infiniopDestroyDescriptor>;

// Making a handle reads the cgroup's files, so each of the host's threads keeps one.
inline infiniStatus_t thread_handle(infiniopHandle_t *handle) {
    thread_local Handle kept;
    const infiniStatus_t status =
        kept ? INFINI_STATUS_SUCCESS
             : infiniopCreateHandleOnDevice(kept.slot(), INFINI_DEVICE_CPU, 0);
    *handle = kept;
    return status;
}

inline infiniStatus_t refuse(const char *message) {
    infiniSetLastError(message);
    return INFINI_STATUS_BAD_PARAM;
}

} // namespace infiniop::client
