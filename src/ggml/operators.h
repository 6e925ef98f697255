// The nodes that infiniop computes, and how each becomes a call of its C API.
#pragma once

#include "ggml/layout.h"

namespace infiniop::ggml {

// All that a descriptor depends on. Calls are compared as bytes.
struct Call {
    static constexpr int kTensors = 7;

    int op, threads;
    float parameters[2];
    Layout tensors[kTensors]; // the node's, then its sources'
};

struct Operator {
    const char *name;
    int sources;
    // The parameters that are understood. A node with any other that is not zero stays with ggml.
    int parameters;
    bool reads_packed; // as its first source

    // Fills in the tensors and parameters. Returns why it cannot, or null.
    const char *(*translate)(Call &call, const Tensor &node);
    infiniStatus_t (*create)(infiniopHandle_t handle, infiniopOperatorDescriptor_t *descriptor,
                             const client::TensorDescriptor *tensors, const Call &call);
    infiniStatus_t (*run)(infiniopOperatorDescriptor_t descriptor, void *workspace, size_t bytes,
                          void *const *data);
};

// Learns the host's numbers for the operators. Throws Declined.
void number_operators();

// Null if the node is of a kind that stays with ggml.
const Operator *operator_of(const Tensor &node);

} // namespace infiniop::ggml
