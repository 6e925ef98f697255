// The simulator's stand-in for CNRT's header: the calls that this project makes, with CNRT's
// signatures and codes. They have C++ linkage, so they cannot displace a real CNRT in the process.
#pragma once

#include <stddef.h>

// Which names of the asynchronous copy this release has, a bit for each of _V3, _V2 and the plain
// one. CNRT 6.0.2 has the plain one, and 6.14.1 has all three and announces that only _V3 will
// stay.
#ifndef INFINISIM_ASYNC_COPIES
#define INFINISIM_ASYNC_COPIES 0b111
#endif

#pragma GCC visibility push(default)
namespace infiniop::sim {
inline namespace cnrt {

enum cnrtRet_t {
    cnrtSuccess = 0,
    cnrtErrorNotReady = 1,
    cnrtErrorNoDevice = 100004,
    cnrtErrorDeviceInvalid = 100005,
    cnrtErrorArgsInvalid = 100006,
    cnrtErrorNoMem = 100100,
    cnrtErrorKernelTrap = 100132,
    cnrtErrorBusy = 632014,
};
enum cnrtMemTransDir_t { cnrtMemcpyHostToDev, cnrtMemcpyDevToDev, cnrtMemcpyDevToHost };
enum cnrtFunctionType_t { cnrtFuncTypeBlock = 1, cnrtFuncTypeUnion1 = 4 };
enum cnrtDeviceAttr_t { cnrtAttrClusterCount, cnrtAttrMcorePerCluster };

struct cnrtDim3_t {
    unsigned x, y, z;
};
struct cnrtDeviceProp_t {
    char name[256];
};
using cnrtQueue_t = struct cnrtQueue *;
using cnrtNotifier_t = struct cnrtNotifier *;

cnrtRet_t cnrtGetLastError();
cnrtRet_t cnrtPeekAtLastError();
// Says exactly what went wrong, if this is the code of the thread's latest failure.
const char *cnrtGetErrorStr(cnrtRet_t code);

[[nodiscard]] cnrtRet_t cnrtGetDeviceCount(unsigned *count);
[[nodiscard]] cnrtRet_t cnrtGetDevice(int *device);
[[nodiscard]] cnrtRet_t cnrtSetDevice(int device);
[[nodiscard]] cnrtRet_t cnrtGetDeviceProperties(cnrtDeviceProp_t *properties, int device);
[[nodiscard]] cnrtRet_t cnrtDeviceGetAttribute(int *value, cnrtDeviceAttr_t which, int device);
[[nodiscard]] cnrtRet_t cnrtSyncDevice();

[[nodiscard]] cnrtRet_t cnrtMemGetInfo(size_t *free_bytes, size_t *total_bytes);
[[nodiscard]] cnrtRet_t cnrtMalloc(void **block, size_t bytes);
[[nodiscard]] cnrtRet_t cnrtFree(void *block);
[[nodiscard]] cnrtRet_t cnrtHostMalloc(void **block, size_t bytes);
[[nodiscard]] cnrtRet_t cnrtFreeHost(void *block);
[[nodiscard]] cnrtRet_t cnrtMemcpy(void *dst, void *src, size_t bytes, cnrtMemTransDir_t direction);
#if INFINISIM_ASYNC_COPIES & 0b001
[[nodiscard]] cnrtRet_t cnrtMemcpyAsync(void *dst, void *src, size_t bytes, cnrtQueue_t queue,
                                        cnrtMemTransDir_t direction);
#endif
#if INFINISIM_ASYNC_COPIES & 0b010
[[nodiscard]] cnrtRet_t cnrtMemcpyAsync_V2(void *dst, void *src, size_t bytes, cnrtQueue_t queue,
                                           cnrtMemTransDir_t direction);
#endif
#if INFINISIM_ASYNC_COPIES & 0b100
[[nodiscard]] cnrtRet_t cnrtMemcpyAsync_V3(void *dst, void *src, size_t bytes, cnrtQueue_t queue,
                                           cnrtMemTransDir_t direction);
#endif
[[nodiscard]] cnrtRet_t cnrtMemset(void *dst, int byte, size_t bytes);
[[nodiscard]] cnrtRet_t cnrtMemsetAsync(void *dst, int byte, size_t bytes, cnrtQueue_t queue);

[[nodiscard]] cnrtRet_t cnrtQueueCreate(cnrtQueue_t *queue);
[[nodiscard]] cnrtRet_t cnrtQueueDestroy(cnrtQueue_t queue);
[[nodiscard]] cnrtRet_t cnrtQueueSync(cnrtQueue_t queue);

[[nodiscard]] cnrtRet_t cnrtNotifierCreate(cnrtNotifier_t *notifier);
[[nodiscard]] cnrtRet_t cnrtNotifierDestroy(cnrtNotifier_t notifier);
[[nodiscard]] cnrtRet_t cnrtPlaceNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue);
[[nodiscard]] cnrtRet_t cnrtQueryNotifier(cnrtNotifier_t notifier);
[[nodiscard]] cnrtRet_t cnrtWaitNotifier(cnrtNotifier_t notifier);
[[nodiscard]] cnrtRet_t cnrtQueueWaitNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue,
                                              unsigned flags);
[[nodiscard]] cnrtRet_t cnrtNotifierElapsedTime(cnrtNotifier_t start, cnrtNotifier_t end,
                                                float *milliseconds);
// The time of the kernels between two notifiers of one queue.
[[nodiscard]] cnrtRet_t cnrtNotifierDuration(cnrtNotifier_t start, cnrtNotifier_t end,
                                             float *microseconds);

} // namespace cnrt
} // namespace infiniop::sim
#pragma GCC visibility pop

using namespace infiniop::sim::cnrt;
