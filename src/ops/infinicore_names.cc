// InfiniCore gives each operator a workspace query and a destructor of its own.
#include <infiniop.h>

#define FORWARD(Name)                                                                              \
    infiniStatus_t infiniopGet##Name##WorkspaceSize(InfiniopDescriptor *desc, size_t *size) {      \
        return infiniopGetWorkspaceSize(desc, size);                                               \
    }                                                                                              \
    infiniStatus_t infiniopDestroy##Name##Descriptor(InfiniopDescriptor *desc) {                   \
        return infiniopDestroyDescriptor(desc);                                                    \
    }

FORWARD(Add)
FORWARD(Floor)
FORWARD(Gelu)
FORWARD(GeluTanh)
FORWARD(Gemm)
FORWARD(HardSwish)
FORWARD(Mul)
FORWARD(Pad)
FORWARD(QuickGelu)
FORWARD(RandomSample)
FORWARD(Relu)
FORWARD(RMSNorm)
FORWARD(Sigmoid)
FORWARD(Silu)
FORWARD(Softplus)
FORWARD(Sub)
FORWARD(Tanh)
