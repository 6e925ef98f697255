/* Matrix products. Products and sums are F32, and no result depends on the thread count. */
#ifndef INFINIOP_OPS_MATMUL_H
#define INFINIOP_OPS_MATMUL_H

#include "../operator_descriptor.h"

INFINI_API_BEGIN

typedef enum INFINI_ANY_INT {
    /* Beside quantized weights, x is rounded to 8 bits in groups of 32: each element moves by at
     * most 1/254 of its group's largest magnitude, or by 2^-120. A group with an infinity gives
     * NaN. */
    INFINIOP_ACTIVATIONS_Q8 = 0,
    /* x stays as it is, which is slower. Float weights always work so, and packed ones never. */
    INFINIOP_ACTIVATIONS_F32 = 1,
    /* As Q8, but an element may move by up to 1/62 where that is faster: beside packed Q8_0, IQ4_NL
     * and IQ4_XS, on x86 with AVX2 and without VNNI. */
    INFINIOP_ACTIVATIONS_Q8_FAST = 2
} infiniopActivations_t;

/* y = x @ w^T, as ggml's mul_mat.
 *   w  [P, Q, M, K]    F16, BF16, F32, quantized or packed
 *   x  [P', Q', N, K]  F16, BF16 or F32
 *   y  [P', Q', N, M]  F16, BF16 or F32
 * Leading axes may be left out, down to [M, K] for w and [K] for x; y has x's rank, and w no batch
 * axis that x lacks. P divides P' and Q divides Q', and as in grouped-query attention, batch (p, q)
 * uses w[p / (P' / P), q / (Q' / Q)]. Any strides. K = 0 gives zeros. A NaN or an infinity in x
 * affects only its row of y.
 *
 * Where w is one matrix with dense rows, a row of y has the bits that its row of x would give
 * alone: with packed weights always, with float ones for up to 8 rows, and otherwise for up to 4.
 */
infiniStatus_t
infiniopCreateMulMatDescriptor(infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc,
                               infiniopTensorDescriptor_t y, infiniopTensorDescriptor_t w,
                               infiniopTensorDescriptor_t x, infiniopActivations_t activations);
infiniStatus_t infiniopMulMat(infiniopOperatorDescriptor_t desc, void *workspace,
                              size_t workspace_size, void *y, const void *w, const void *x,
                              void *stream);

/* y[n, u] = w[ids[n, u]] @ x[n, u % U'], as ggml's mul_mat_id: the product of a mixture of experts,
 * in which each of N tokens has chosen U of E experts.
 *   w    [E, M, K]   any type that MulMat takes
 *   x    [N, U', K]  F16, BF16 or F32; U' divides U, and is usually 1 or U
 *   ids  [N, U]      any integer type
 *   y    [N, U, M]   F16, BF16 or F32
 * Any strides. A token may choose an expert more than once. An id of -1 gives zeros, and any other
 * outside [0, E) refuses the run. A row of y has MulMat's error bound, and on packed weights its
 * very bits. On others, the order of its sum depends on how many slots chose its expert. */
infiniStatus_t
infiniopCreateMulMatIdDescriptor(infiniopHandle_t handle, infiniopOperatorDescriptor_t *desc,
                                 infiniopTensorDescriptor_t y, infiniopTensorDescriptor_t w,
                                 infiniopTensorDescriptor_t x, infiniopTensorDescriptor_t ids,
                                 infiniopActivations_t activations);
infiniStatus_t infiniopMulMatId(infiniopOperatorDescriptor_t desc, void *workspace,
                                size_t workspace_size, void *y, const void *w, const void *x,
                                const void *ids, void *stream);

/* How a descriptor of MulMat or Gemm works: "matrix-vector", "quantised matrix-vector", "quantised
 * matrix-matrix", "batched", "general" or "packed". Which shapes take which path may change between
 * releases. */
infiniStatus_t infiniopGetMulMatPath(infiniopOperatorDescriptor_t desc, const char **name);

/* c = alpha * a @ b + beta * c, for a [m, k], b [k, n] and c [m, n] of one type: F16, BF16 or F32.
 * Each may have a batch axis in front, which for a and b may also have length 1 or be absent. Any
 * strides. alpha and beta are finite. c is not read if beta is 0, but unlike in BLAS, a and b are
 * read even if alpha is 0. */
typedef struct InfiniopDescriptor *infiniopGemmDescriptor_t;
infiniStatus_t infiniopCreateGemmDescriptor(infiniopHandle_t handle, infiniopGemmDescriptor_t *desc,
                                            infiniopTensorDescriptor_t c,
                                            infiniopTensorDescriptor_t a,
                                            infiniopTensorDescriptor_t b);
infiniStatus_t infiniopGemm(infiniopGemmDescriptor_t desc, void *workspace, size_t workspace_size,
                            void *c, const void *a, const void *b, float alpha, float beta,
                            void *stream);
infiniStatus_t infiniopGetGemmWorkspaceSize(infiniopGemmDescriptor_t desc, size_t *size);
infiniStatus_t infiniopDestroyGemmDescriptor(infiniopGemmDescriptor_t desc);

INFINI_API_END

#endif
