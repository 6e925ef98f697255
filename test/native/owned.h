// Handles and tensor descriptors that destroy themselves, and workspaces.
#pragma once

#include "check.h"

#include <infiniop.h>

#include <vector>

class Threads {
public:
    explicit Threads(int count, const char *isa = nullptr) {
        OK(infiniopCreateHandle(&handle_));
        OK(infiniopSetThreadCount(handle_, count));
        if (isa) OK(infiniopSetIsa(handle_, isa));
    }
    Threads(const Threads &) = delete;
    ~Threads() { infiniopDestroyHandle(handle_); }
    operator infiniopHandle_t() const { return handle_; }

private:
    infiniopHandle_t handle_;
};

class Described {
public:
    explicit Described(const std::vector<size_t> &shape, infiniDtype_t dtype = INFINI_DTYPE_F32,
                       const std::vector<ptrdiff_t> &strides = {}) {
        OK(infiniopCreateTensorDescriptor(&desc_, shape.size(), shape.data(),
                                          strides.empty() ? nullptr : strides.data(), dtype));
    }
    Described(const Described &) = delete;
    ~Described() { infiniopDestroyTensorDescriptor(desc_); }
    operator infiniopTensorDescriptor_t() const { return desc_; }

private:
    infiniopTensorDescriptor_t desc_;
};

// Dirty: its bytes read as NaN or -1.
inline std::vector<char> workspace_of(infiniopOperatorDescriptor_t desc) {
    size_t size;
    OK(infiniopGetWorkspaceSize(desc, &size));
    return std::vector<char>(size, char(0xff));
}
