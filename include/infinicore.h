/* Types and error reporting shared by infinirt and infiniop. The enum values are InfiniCore's. */
#ifndef INFINICORE_H
#define INFINICORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INFINI_VERSION "0.1.0"

/* InfiniCore's clients use __export and __INFINI_C in headers of their own. */
#define __export __attribute__((visibility("default")))
#ifdef __cplusplus
#define __INFINI_C extern "C"
/* As in C, an enum holds any int, so that a value which names nothing can be refused. */
#define INFINI_ANY_INT : int
#define INFINI_API_BEGIN _Pragma("GCC visibility push(default)") extern "C" {
#define INFINI_API_END                                                                             \
    }                                                                                              \
    _Pragma("GCC visibility pop")
#else
#define __INFINI_C
#define INFINI_ANY_INT
#define INFINI_API_BEGIN _Pragma("GCC visibility push(default)")
#define INFINI_API_END _Pragma("GCC visibility pop")
#endif

INFINI_API_BEGIN

typedef enum INFINI_ANY_INT {
    INFINI_STATUS_SUCCESS = 0,
    INFINI_STATUS_INTERNAL_ERROR = 1,
    INFINI_STATUS_NOT_IMPLEMENTED = 2,
    INFINI_STATUS_BAD_PARAM = 3,
    INFINI_STATUS_NULL_POINTER = 4,
    INFINI_STATUS_DEVICE_TYPE_NOT_SUPPORTED = 5,
    INFINI_STATUS_DEVICE_NOT_FOUND = 6,
    INFINI_STATUS_DEVICE_NOT_INITIALIZED = 7,
    INFINI_STATUS_DEVICE_ARCHITECTURE_NOT_SUPPORTED = 8,
    INFINI_STATUS_BAD_TENSOR_DTYPE = 10,
    INFINI_STATUS_BAD_TENSOR_SHAPE = 11,
    INFINI_STATUS_BAD_TENSOR_STRIDES = 12,
    INFINI_STATUS_INSUFFICIENT_WORKSPACE = 13
} infiniStatus_t;

typedef enum INFINI_ANY_INT {
    INFINI_DEVICE_CPU = 0,
    INFINI_DEVICE_NVIDIA = 1,
    INFINI_DEVICE_CAMBRICON = 2,
    INFINI_DEVICE_BANG = INFINI_DEVICE_CAMBRICON,
    INFINI_DEVICE_ASCEND = 3,
    INFINI_DEVICE_METAX = 4,
    INFINI_DEVICE_MOORE = 5,
    INFINI_DEVICE_ILUVATAR = 6,
    INFINI_DEVICE_KUNLUN = 7,
    INFINI_DEVICE_HYGON = 8,
    INFINI_DEVICE_QY = 9,
    INFINI_DEVICE_ALI = 10,
    INFINI_DEVICE_TYPE_COUNT = 11
} infiniDevice_t;

/* The digits give an element's total bits. BYTE and BOOL take one byte. */
typedef enum INFINI_ANY_INT {
    INFINI_DTYPE_INVALID = 0,
    INFINI_DTYPE_BYTE = 1,
    INFINI_DTYPE_BOOL = 2,
    INFINI_DTYPE_I8 = 3,
    INFINI_DTYPE_I16 = 4,
    INFINI_DTYPE_I32 = 5,
    INFINI_DTYPE_I64 = 6,
    INFINI_DTYPE_U8 = 7,
    INFINI_DTYPE_U16 = 8,
    INFINI_DTYPE_U32 = 9,
    INFINI_DTYPE_U64 = 10,
    INFINI_DTYPE_F8 = 11,
    INFINI_DTYPE_F16 = 12,
    INFINI_DTYPE_F32 = 13,
    INFINI_DTYPE_F64 = 14,
    INFINI_DTYPE_C16 = 15,
    INFINI_DTYPE_C32 = 16,
    INFINI_DTYPE_C64 = 17,
    INFINI_DTYPE_C128 = 18,
    INFINI_DTYPE_BF16 = 19,

    /* ggml's block formats, which InfiniCore lacks: 1000 and ggml's number for the type. */
    INFINI_DTYPE_Q4_0 = 1002,
    INFINI_DTYPE_Q4_1 = 1003,
    INFINI_DTYPE_Q5_0 = 1006,
    INFINI_DTYPE_Q5_1 = 1007,
    INFINI_DTYPE_Q8_0 = 1008,
    INFINI_DTYPE_Q2_K = 1010,
    INFINI_DTYPE_Q3_K = 1011,
    INFINI_DTYPE_Q4_K = 1012,
    INFINI_DTYPE_Q5_K = 1013,
    INFINI_DTYPE_Q6_K = 1014,
    INFINI_DTYPE_IQ4_NL = 1020,
    INFINI_DTYPE_IQ4_XS = 1023,
    INFINI_DTYPE_MXFP4 = 1039,

    /* Those with their rows interleaved, which Cpy writes and MulMat reads faster: 2000 and ggml's
     * number. The layout is for memory only, and may change between releases. */
    INFINI_DTYPE_Q4_0_PACKED = 2002,
    INFINI_DTYPE_Q4_1_PACKED = 2003,
    INFINI_DTYPE_Q5_0_PACKED = 2006,
    INFINI_DTYPE_Q5_1_PACKED = 2007,
    INFINI_DTYPE_Q8_0_PACKED = 2008,
    INFINI_DTYPE_Q2_K_PACKED = 2010,
    INFINI_DTYPE_Q3_K_PACKED = 2011,
    INFINI_DTYPE_Q4_K_PACKED = 2012,
    INFINI_DTYPE_Q5_K_PACKED = 2013,
    INFINI_DTYPE_Q6_K_PACKED = 2014,
    INFINI_DTYPE_IQ4_NL_PACKED = 2020,
    INFINI_DTYPE_IQ4_XS_PACKED = 2023,
    INFINI_DTYPE_MXFP4_PACKED = 2039
} infiniDtype_t;

/* The four calls below live in libinfinirt and serve both libraries. None returns NULL. */

/* INFINI_VERSION of the library that is loaded. */
const char *infiniVersion(void);

/* The enumerator's name, such as "INFINI_STATUS_BAD_PARAM". */
const char *infiniStatusName(infiniStatus_t status);

/* Why this thread's most recent failed call failed, or "". A success leaves the text alone; the
 * thread's next failure overwrites it. If the environment sets INFINIOP_LOG to 1, or to anything
 * but 0 or "", each such text is also printed to stderr. */
const char *infiniLastError(void);

/* Replaces that text with a copy of `message`, for libraries that are layered on this one. */
void infiniSetLastError(const char *message);

INFINI_API_END

#endif
