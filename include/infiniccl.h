/* InfiniCore's collectives, in libinfiniccl, for clients that link them whether or not they split a
 * model. There is no transport: a communicator has one rank, and more are NOT_IMPLEMENTED.
 *
 * So each collective copies `send` to `recv`, as infinirtMemcpyAsync does on that stream. The two
 * are the same memory, or do not overlap. The communicator's device is the thread's current one.
 * Counts are in elements, of a type that is not quantized. */
#ifndef INFINICCL_H
#define INFINICCL_H

#include "infinirt.h"

INFINI_API_BEGIN

typedef struct InfinicclComm *infinicclComm_t;

typedef enum INFINI_ANY_INT {
    INFINICCL_SUM = 0,
    INFINICCL_PROD = 1,
    INFINICCL_MAX = 2,
    INFINICCL_MIN = 3,
    INFINICCL_AVG = 4
} infinicclReduceOp_t;

#define INFINICCL_UNIQUE_ID_BYTES 128

typedef struct {
    char internal[INFINICCL_UNIQUE_ID_BYTES];
} infinicclUniqueId_t;

/* `device_ids` may be NULL, for device 0. */
infiniStatus_t infinicclCommInitAll(infiniDevice_t device, infinicclComm_t *comms, int ndevice,
                                    const int *device_ids);
infiniStatus_t infinicclGetUniqueId(infinicclUniqueId_t *id);
/* For the thread's current device. */
infiniStatus_t infinicclCommInitRank(infinicclComm_t *comm, int nranks, infinicclUniqueId_t id,
                                     int rank);
/* Destroying NULL does nothing. */
infiniStatus_t infinicclCommDestroy(infinicclComm_t comm);

/* Calls between these two run at once, like any others. */
infiniStatus_t infinicclGroupStart(infinicclComm_t comm);
infiniStatus_t infinicclGroupEnd(infinicclComm_t comm);

infiniStatus_t infinicclAllReduce(void *send, void *recv, size_t count, infiniDtype_t dtype,
                                  infinicclReduceOp_t op, infinicclComm_t comm,
                                  infinirtStream_t stream);
infiniStatus_t infinicclBroadcast(const void *send, void *recv, size_t count, infiniDtype_t dtype,
                                  int root, infinicclComm_t comm, infinirtStream_t stream);
infiniStatus_t infinicclAllGather(void *send, void *recv, size_t send_count, infiniDtype_t dtype,
                                  infinicclComm_t comm, infinirtStream_t stream);
infiniStatus_t infinicclAllGatherV(void *send, void *recv, const size_t *recv_counts, int nranks,
                                   infiniDtype_t dtype, infinicclComm_t comm,
                                   infinirtStream_t stream);
infiniStatus_t infinicclReduceScatter(void *send, void *recv, size_t recv_count,
                                      infiniDtype_t dtype, infinicclReduceOp_t op,
                                      infinicclComm_t comm, infinirtStream_t stream);
infiniStatus_t infinicclReduceScatterV(void *send, void *recv, const size_t *send_counts,
                                       int nranks, infiniDtype_t dtype, infinicclReduceOp_t op,
                                       infinicclComm_t comm, infinirtStream_t stream);

/* These two are always refused, since there is no other rank. */
infiniStatus_t infinicclSend(const void *send, size_t count, infiniDtype_t dtype, int peer,
                             infinicclComm_t comm, infinirtStream_t stream);
infiniStatus_t infinicclRecv(void *recv, size_t count, infiniDtype_t dtype, int peer,
                             infinicclComm_t comm, infinirtStream_t stream);

INFINI_API_END

#endif
