// Definitions of the entry points that are alike for many operators. The headers spell them out.
#pragma once

#include "core/descriptor.h"

#include <infiniop.h>

// infiniop<Name>, for an operator whose run takes an output and one or two inputs.
#define INFINIOP_RUN_1(Name, op, PlanType)                                                         \
    infiniStatus_t infiniop##Name(infiniopOperatorDescriptor_t desc, void *workspace, size_t size, \
                                  void *out, const void *in, void *stream) {                       \
        return infiniop::run<PlanType>(op, desc, workspace, size, stream, out, in);                \
    }
#define INFINIOP_RUN_2(Name, op, PlanType)                                                         \
    infiniStatus_t infiniop##Name(infiniopOperatorDescriptor_t desc, void *workspace, size_t size, \
                                  void *out, const void *a, const void *b, void *stream) {         \
        return infiniop::run<PlanType>(op, desc, workspace, size, stream, out, a, b);              \
    }

// Both calls, if creation takes only those tensors.
#define INFINIOP_OPERATOR_1(Name, op, PlanType, ...)                                               \
    infiniStatus_t infiniopCreate##Name##Descriptor(                                               \
        infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc,                               \
        infiniopTensorDescriptor_t out, infiniopTensorDescriptor_t in) {                           \
        return infiniop::create<PlanType>(op, handle, desc, out, in, ##__VA_ARGS__);               \
    }                                                                                              \
    INFINIOP_RUN_1(Name, op, PlanType)
#define INFINIOP_OPERATOR_2(Name, op, PlanType, ...)                                               \
    infiniStatus_t infiniopCreate##Name##Descriptor(                                               \
        infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc,                               \
        infiniopTensorDescriptor_t out, infiniopTensorDescriptor_t a,                              \
        infiniopTensorDescriptor_t b) {                                                            \
        return infiniop::create<PlanType>(op, handle, desc, out, a, b, ##__VA_ARGS__);             \
    }                                                                                              \
    INFINIOP_RUN_2(Name, op, PlanType)
