// InfiniCore gives each operator a workspace query and a destructor of its own.
#include <infiniop.h>

#define DESTRUCTOR(Name)                                                                           \
    infiniStatus_t infiniopDestroy##Name##Descriptor(InfiniopDescriptor *desc) {                   \
        return infiniopDestroyDescriptor(desc);                                                    \
    }
#define FORWARD(Name)                                                                              \
    infiniStatus_t infiniopGet##Name##WorkspaceSize(InfiniopDescriptor *desc, size_t *size) {      \
        return infiniopGetWorkspaceSize(desc, size);                                               \
    }                                                                                              \
    DESTRUCTOR(Name)

DESTRUCTOR(Embedding)
DESTRUCTOR(Rearrange)
FORWARD(Add)
FORWARD(AddRMSNorm)
FORWARD(Attention)
FORWARD(CausalSoftmax)
FORWARD(Floor)
FORWARD(Gelu)
FORWARD(GeluTanh)
FORWARD(Gemm)
FORWARD(HardSwish)
FORWARD(LayerNorm)
FORWARD(LogSoftmax)
FORWARD(Mul)
FORWARD(Pad)
FORWARD(QuickGelu)
FORWARD(RandomSample)
FORWARD(Relu)
FORWARD(RMSNorm)
FORWARD(RoPE)
FORWARD(Sigmoid)
FORWARD(Silu)
FORWARD(Softmax)
FORWARD(Softplus)
FORWARD(Sub)
FORWARD(SwiGLU)
FORWARD(Tanh)
FORWARD(TopK)
