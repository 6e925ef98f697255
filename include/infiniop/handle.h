/* A handle names a device and holds the settings that new descriptors take over. The environment is
 * read when a handle is created, and a bad value there is refused. */
#ifndef INFINIOP_HANDLE_H
#define INFINIOP_HANDLE_H

#include "../infinicore.h"

INFINI_API_BEGIN

typedef struct InfiniopHandle *infiniopHandle_t;

/* On the calling thread's current device (see infinirtSetDevice). */
infiniStatus_t infiniopCreateHandle(infiniopHandle_t *handle);
/* On the named device. The thread's current device does not change. */
infiniStatus_t infiniopCreateHandleOnDevice(infiniopHandle_t *handle, infiniDevice_t device,
                                            int device_id);
infiniStatus_t infiniopDestroyHandle(infiniopHandle_t handle);

/* The most CPU threads that one call uses, the caller's included. A new handle takes
 * INFINIOP_NUM_THREADS, or else OMP_NUM_THREADS, or else a thread for each core that the CPU
 * affinity and the cgroup quota allow. If the system will not start that many, it works with fewer.
 * Once the count has been set, such a failure refuses the descriptor instead. */
infiniStatus_t infiniopGetThreadCount(infiniopHandle_t handle, int *count);
infiniStatus_t infiniopSetThreadCount(infiniopHandle_t handle, int count);

/* A host's own thread pool. It calls work(job, i) once for each i in [0, count), and returns when
 * all those calls have. They may run in any order and on any threads, all on one if need be: none
 * waits for another, and the first takes over the work of those that are late. */
typedef void (*infiniopWork_t)(void *job, int index);
typedef void (*infiniopParallelFor_t)(void *context, int count, infiniopWork_t work, void *job);

/* Descriptors created from now on start no threads, and share their work through `parallel_for`,
 * with a count of at most the handle's thread count. It is called on the thread that runs the
 * operator, never from within `work`, and `context` must outlive those descriptors. NULL returns to
 * the library's own pool. No other thread may use the handle during this call. */
infiniStatus_t infiniopSetParallelFor(infiniopHandle_t handle, infiniopParallelFor_t parallel_for,
                                      void *context);

/* The CPU instruction set: "portable", "avx2" or "avx512". A new handle takes INFINIOP_ISA or else
 * the widest that the processor has. */
infiniStatus_t infiniopGetIsa(infiniopHandle_t handle, const char **name);
infiniStatus_t infiniopSetIsa(infiniopHandle_t handle, const char *name);
/* The instruction sets that this processor runs, narrowest first; NULL past the last. */
const char *infiniopAvailableIsa(int index);

/* Rules to enforce beyond the operators' own: "default" for none, or "ggml-cuda" to refuse, when a
 * descriptor is created, whatever ggml's CUDA kernels cannot run. */
infiniStatus_t infiniopGetChecks(infiniopHandle_t handle, const char **name);
infiniStatus_t infiniopSetChecks(infiniopHandle_t handle, const char *name);

INFINI_API_END

#ifdef __cplusplus
extern "C++" inline infiniStatus_t infiniopCreateHandle(infiniopHandle_t *handle,
                                                        infiniDevice_t device, int device_id) {
    return infiniopCreateHandleOnDevice(handle, device, device_id);
}
#endif

#endif
