/* infiniccl, from C99. */
#include "check.h"

#include <infiniccl.h>

static const infiniDtype_t F32 = INFINI_DTYPE_F32;
static float sent[4] = {1, 2, 3, 4}, received[4];

/* Whether the first three, and no more, have arrived. It clears them. */
static bool arrived(void) {
    const bool whole = received[0] == 1 && received[1] == 2 && received[2] == 3 && received[3] == 0;
    memset(received, 0, sizeof received);
    return whole;
}

static void one_rank_receives_what_it_sends(infinicclComm_t comm) {
    const size_t three = 3;
    OK(infinicclGroupStart(comm));
    for (int op = INFINICCL_SUM; op <= INFINICCL_AVG; ++op)
        CHECK(!infinicclAllReduce(sent, received, 3, F32, op, comm, NULL) && arrived());
    CHECK(!infinicclBroadcast(sent, received, 6, INFINI_DTYPE_BF16, 0, comm, NULL) && arrived());
    CHECK(!infinicclAllGather(sent, received, 3, F32, comm, NULL) && arrived());
    CHECK(!infinicclAllGatherV(sent, received, &three, 1, F32, comm, NULL) && arrived());
    CHECK(!infinicclReduceScatter(sent, received, 3, F32, INFINICCL_SUM, comm, NULL) && arrived());
    CHECK(!infinicclReduceScatterV(sent, received, &three, 1, F32, INFINICCL_MAX, comm, NULL) &&
          arrived());
    OK(infinicclAllReduce(sent, sent, 4, F32, INFINICCL_SUM, comm, NULL));
    CHECK(sent[3] == 4);
    OK(infinicclAllGather(NULL, NULL, 0, F32, comm, NULL));
    OK(infinicclGroupEnd(comm));
}

static void bad_calls_write_nothing(infinicclComm_t comm) {
    const size_t counts[] = {1, 1};
    REFUSED(infinicclAllReduce(sent, received, 3, F32, 5, comm, NULL), BAD_PARAM,
            "infinicclAllReduce: op is 5");
    REFUSED(infinicclAllGather(sent, received, 3, F32, NULL, NULL), NULL_POINTER, "comm is NULL");
    REFUSED(infinicclAllGather(NULL, received, 3, F32, comm, NULL), NULL_POINTER, "send is NULL");
    REFUSED(infinicclAllGather(sent, received, 3, INFINI_DTYPE_Q4_0, comm, NULL), BAD_TENSOR_DTYPE,
            "dtype is 1002");
    REFUSED(infinicclAllGather(sent, received, SIZE_MAX / 4 + 2, F32, comm, NULL), BAD_PARAM,
            "at most 2^56 bytes");
    REFUSED(infinicclAllGather(sent, sent + 1, 3, F32, comm, NULL), BAD_PARAM, "overlaps");
    REFUSED(infinicclAllGatherV(sent, received, counts, 2, F32, comm, NULL), BAD_PARAM,
            "nranks is 2");
    REFUSED(infinicclBroadcast(sent, received, 3, F32, 1, comm, NULL), BAD_PARAM, "root is 1");
    REFUSED(infinicclSend(sent, 3, F32, 0, comm, NULL), BAD_PARAM, "infinicclSend: peer is 0");
    REFUSED(infinicclRecv(received, 3, F32, 1, comm, NULL), BAD_PARAM, "infinicclRecv: peer is 1");
    REFUSED(infinicclGroupStart(NULL), NULL_POINTER, "comm is NULL");
    CHECK(received[0] == 0 && sent[1] == 2);
}

int main(void) {
    const int ids[] = {0, 1};
    infinicclComm_t comms[2] = {NULL, NULL};
    infinicclUniqueId_t id;
    OK(infinicclGetUniqueId(&id));
    REFUSED(infinicclCommInitAll(INFINI_DEVICE_CPU, comms, 2, ids), NOT_IMPLEMENTED,
            "ndevice is 2, expected 1, since this library has no transport");
    REFUSED(infinicclCommInitAll(INFINI_DEVICE_CPU, comms, 0, ids), BAD_PARAM, "ndevice is 0");
    REFUSED(infinicclCommInitAll(INFINI_DEVICE_CPU, comms, 1, ids + 1), DEVICE_NOT_FOUND,
            "device_id is 1");
    REFUSED(infinicclCommInitRank(comms, 2, id, 0), NOT_IMPLEMENTED, "nranks is 2");
    REFUSED(infinicclCommInitRank(comms, 1, id, 1), BAD_PARAM, "rank is 1");
    CHECK(!comms[0] && !comms[1]);
    OK(infinicclCommDestroy(NULL));

    OK(infinicclCommInitAll(INFINI_DEVICE_CPU, comms, 1, ids));
    OK(infinicclCommInitRank(comms + 1, 1, id, 0));
    for (int i = 0; i < 2; ++i) {
        one_rank_receives_what_it_sends(comms[i]);
        bad_calls_write_nothing(comms[i]);
    }
    if (infinirtSetDevice(INFINI_DEVICE_BANG, 0) == INFINI_STATUS_SUCCESS)
        REFUSED(infinicclAllGather(sent, received, 3, F32, comms[0], NULL), BAD_PARAM,
                "comm is for CPU 0, but the current device is BANG 0");
    for (int i = 0; i < 2; ++i)
        OK(infinicclCommDestroy(comms[i]));
    return 0;
}
