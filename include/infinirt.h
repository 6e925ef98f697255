/* The device runtime: devices, memory, streams and events.
 *
 * Every call acts on the calling thread's current device, which starts as CPU 0. On the CPU all
 * work has finished when a call returns, and memory from any allocator may go to any of the frees.
 */
#ifndef INFINIRT_H
#define INFINIRT_H

#include "infinicore.h"

INFINI_API_BEGIN

typedef void *infinirtStream_t;
typedef void *infinirtEvent_t;
typedef void *infinirtGraph_t;
typedef void *infinirtGraphNode_t;
typedef void *infinirtGraphExec_t;

/* Devices. Calling infinirtInit is optional. A device type without a backend counts 0. */

infiniStatus_t infinirtInit(void);
infiniStatus_t infinirtGetDeviceCount(infiniDevice_t device, int *count);
/* `counts` has INFINI_DEVICE_TYPE_COUNT entries. */
infiniStatus_t infinirtGetAllDeviceCount(int *counts);
/* The text stays valid for the life of the process. */
infiniStatus_t infinirtGetDeviceName(infiniDevice_t device, int device_id, const char **name);
infiniStatus_t infinirtGetMemInfo(infiniDevice_t device, int device_id, size_t *free_bytes,
                                  size_t *total_bytes);
infiniStatus_t infinirtSetDevice(infiniDevice_t device, int device_id);
/* One of the two pointers may be NULL. */
infiniStatus_t infinirtGetDevice(infiniDevice_t *device, int *device_id);
infiniStatus_t infinirtDeviceSynchronize(void);

/* Streams. NULL is the default stream. */

infiniStatus_t infinirtStreamCreate(infinirtStream_t *stream);
infiniStatus_t infinirtStreamDestroy(infinirtStream_t stream);
infiniStatus_t infinirtStreamSynchronize(infinirtStream_t stream);
infiniStatus_t infinirtStreamWaitEvent(infinirtStream_t stream, infinirtEvent_t event);

/* Events. */

typedef enum INFINI_ANY_INT {
    INFINIRT_EVENT_COMPLETE = 0,
    INFINIRT_EVENT_NOT_READY = 1
} infinirtEventStatus_t;

typedef enum INFINI_ANY_INT {
    INFINIRT_EVENT_DEFAULT = 0,
    INFINIRT_EVENT_DISABLE_TIMING = 1,
    INFINIRT_EVENT_BLOCKING_SYNC = 2
} infinirtEventFlags_t;

infiniStatus_t infinirtEventCreate(infinirtEvent_t *event);
infiniStatus_t infinirtEventCreateWithFlags(infinirtEvent_t *event, uint32_t flags);
infiniStatus_t infinirtEventRecord(infinirtEvent_t event, infinirtStream_t stream);
infiniStatus_t infinirtEventQuery(infinirtEvent_t event, infinirtEventStatus_t *status);
infiniStatus_t infinirtEventSynchronize(infinirtEvent_t event);
infiniStatus_t infinirtEventDestroy(infinirtEvent_t event);
/* Both events must have been recorded, with timing. */
infiniStatus_t infinirtEventElapsedTime(float *milliseconds, infinirtEvent_t start,
                                        infinirtEvent_t end);

/* Memory. Blocks are aligned to 64 bytes. A size of 0 gives NULL, and freeing NULL does nothing.
 * The two ranges of a copy must not overlap. */

typedef enum INFINI_ANY_INT {
    INFINIRT_MEMCPY_H2H = 0,
    INFINIRT_MEMCPY_H2D = 1,
    INFINIRT_MEMCPY_D2H = 2,
    INFINIRT_MEMCPY_D2D = 3
} infinirtMemcpyKind_t;

infiniStatus_t infinirtMalloc(void **ptr, size_t size);
infiniStatus_t infinirtMallocHost(void **ptr, size_t size);
infiniStatus_t infinirtMallocAsync(void **ptr, size_t size, infinirtStream_t stream);
infiniStatus_t infinirtFree(void *ptr);
infiniStatus_t infinirtFreeHost(void *ptr);
infiniStatus_t infinirtFreeAsync(void *ptr, infinirtStream_t stream);
infiniStatus_t infinirtMemcpy(void *dst, const void *src, size_t size, infinirtMemcpyKind_t kind);
infiniStatus_t infinirtMemcpyAsync(void *dst, const void *src, size_t size,
                                   infinirtMemcpyKind_t kind, infinirtStream_t stream);
infiniStatus_t infinirtMemset(void *ptr, int value, size_t size);
infiniStatus_t infinirtMemsetAsync(void *ptr, int value, size_t size, infinirtStream_t stream);

/* Graphs, on the CPU only: a list of calls that is checked once and run often.
 *
 * From BeginCapture to EndCapture, the calling thread's operators, MemcpyAsync, MemsetAsync and
 * GraphLuanch are recorded instead of run. A CPU stream is NULL, so a capture belongs to its
 * thread, whatever the stream and the mode. Refused meanwhile, with the capture left open, are the
 * samplers, synchronizing, recording an event, the blocking Memcpy and Memset, FreeAsync and a
 * second capture. All else, Free included, runs at once.
 *
 * A graph keeps what it needs of descriptors, but only the addresses of tensors and workspaces. So
 * any thread may launch it, but one at a time. A launch allocates nothing. It checks data such as
 * ids and positions, and stops at the first call that refuses. "Luanch" is InfiniCore's
 * spelling. */

typedef enum INFINI_ANY_INT {
    INFINIRT_STREAM_CAPTURE_MODE_GLOBAL = 0,
    INFINIRT_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1,
    INFINIRT_STREAM_CAPTURE_MODE_RELAXED = 2
} infinirtStreamCaptureMode_t;

infiniStatus_t infinirtStreamBeginCapture(infinirtStream_t stream,
                                          infinirtStreamCaptureMode_t mode);
infiniStatus_t infinirtStreamEndCapture(infinirtStream_t stream, infinirtGraph_t *graph);
/* `node` and `log` may be NULL; they receive NULL and "". */
infiniStatus_t infinirtGraphInstantiate(infinirtGraphExec_t *exec, infinirtGraph_t graph,
                                        infinirtGraphNode_t *node, char *log, size_t log_size);
infiniStatus_t infinirtGraphLuanch(infinirtGraphExec_t exec, infinirtStream_t stream);
infiniStatus_t infinirtGraphDestroy(infinirtGraph_t graph);
infiniStatus_t infinirtGraphExecDestroy(infinirtGraphExec_t exec);

/* For libraries that are layered on this one: whether this thread is capturing, and the way to add
 * call(data) to its graph. release(data), unless NULL, follows when no graph holds the call any
 * more, or at once if it cannot be added. */
int infinirtIsCapturing(void);
infiniStatus_t infinirtCaptureCall(infiniStatus_t (*call)(void *), void (*release)(void *),
                                   void *data);

INFINI_API_END

#endif
