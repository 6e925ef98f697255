// InfiniCore gives each operator a workspace query and a destructor of its own.
#include <infiniop.h>

#define DESTRUCTOR(Name)                                                                           \
    infiniStatus_t infiniopDestroy##Name##Descriptor(InfiniopDescriptor *desc) {                   \
        return infiniopDestroyDescriptor(desc);                                                    \
    }
#define QUERY_AND_DESTRUCTOR(Name)                                                                 \
    infiniStatus_t infiniopGet##Name##WorkspaceSize(InfiniopDescriptor *desc, size_t *size) {      \
        return infiniopGetWorkspaceSize(desc, size);                                               \
    }                                                                                              \
    DESTRUCTOR(Name)

/* Written by scripts/lists.py. */
QUERY_AND_DESTRUCTOR(Add)
QUERY_AND_DESTRUCTOR(AddRMSNorm)
QUERY_AND_DESTRUCTOR(Attention)
QUERY_AND_DESTRUCTOR(CausalSoftmax)
QUERY_AND_DESTRUCTOR(DequantizeAWQ)
QUERY_AND_DESTRUCTOR(DequantizeGPTQ)
DESTRUCTOR(Embedding)
QUERY_AND_DESTRUCTOR(Floor)
QUERY_AND_DESTRUCTOR(Gelu)
QUERY_AND_DESTRUCTOR(GeluTanh)
QUERY_AND_DESTRUCTOR(Gemm)
QUERY_AND_DESTRUCTOR(HardSwish)
QUERY_AND_DESTRUCTOR(KVCaching)
QUERY_AND_DESTRUCTOR(LayerNorm)
QUERY_AND_DESTRUCTOR(LogSoftmax)
QUERY_AND_DESTRUCTOR(Mul)
QUERY_AND_DESTRUCTOR(Pad)
QUERY_AND_DESTRUCTOR(PagedAttention)
QUERY_AND_DESTRUCTOR(PagedAttentionPrefill)
QUERY_AND_DESTRUCTOR(PagedCaching)
QUERY_AND_DESTRUCTOR(QuickGelu)
QUERY_AND_DESTRUCTOR(RMSNorm)
QUERY_AND_DESTRUCTOR(RandomSample)
DESTRUCTOR(Rearrange)
QUERY_AND_DESTRUCTOR(Relu)
QUERY_AND_DESTRUCTOR(RoPE)
DESTRUCTOR(SelectLastTokenHidden)
QUERY_AND_DESTRUCTOR(Sigmoid)
QUERY_AND_DESTRUCTOR(Silu)
QUERY_AND_DESTRUCTOR(SiluAndMul)
QUERY_AND_DESTRUCTOR(Softmax)
QUERY_AND_DESTRUCTOR(Softplus)
QUERY_AND_DESTRUCTOR(Sub)
QUERY_AND_DESTRUCTOR(SwiGLU)
QUERY_AND_DESTRUCTOR(Tanh)
QUERY_AND_DESTRUCTOR(TopK)
QUERY_AND_DESTRUCTOR(Topkrouter)
QUERY_AND_DESTRUCTOR(Topksoftmax)
/* End of the list. */
