// The ggml that loaded the plug-in. Nothing links to it, since its soname changes: its functions
// are looked up.
#pragma once

#include "ggml/abi.h"

#include <stdexcept>
#include <string>
#include <vector>

namespace infiniop::ggml {

// Why the plug-in stays out of this process.
struct Declined : std::runtime_error {
    using runtime_error::runtime_error;
};

struct Host {
    // Finds the ggml that holds the code at `caller`, and checks its layouts. Throws Declined.
    static Host find(const void *caller);

    // The number of the operator that ggml calls `name`.
    int op_named(const char *name) const;

    std::string version;
    int api_version;
    Device *cpu;
    // The CPU backend's extensions, which it asks in order about each node, and the copy of that
    // list which it makes, once, for programs to choose their weights' buffers from.
    std::vector<BufferType *> *extensions;
    BufferType **(*offered_extensions)(Device *);

    const char *(*op_name)(int op);
    size_t (*tensor_bytes)(const Tensor *);
    bool (*is_dense)(const Tensor *);
    const char *(*type_name)(Type);
    BufferType *(*type_of)(Buffer *);
    const char *(*buffer_type_name)(BufferType *);
    bool (*is_host_memory)(Buffer *);
    int (*usage)(Buffer *);
    void *init_buffer; // takes the ABI's table by value
};

// Set before ggml is given anything to call, and never again.
inline Host host;

} // namespace infiniop::ggml
