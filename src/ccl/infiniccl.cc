// Collectives among one rank, over infinirt.
#include "core/dtype.h"

#include <infiniccl.h>
#include <infiniop/limits.h>

using namespace infiniop;

struct InfinicclComm {
    infiniDevice_t device;
    int id;
};

namespace {

// Passes on a refusal of infinirt's.
void forward(infiniStatus_t status) {
    require(status == INFINI_STATUS_SUCCESS, status, "{}", infiniLastError());
}

InfinicclComm current_device() {
    InfinicclComm current;
    forward(infinirtGetDevice(&current.device, &current.id));
    return current;
}

void require_one_rank(const char *name, int count) {
    require(count >= 1, kBadParam, "{} is {}, expected 1", name, count);
    require(count == 1, INFINI_STATUS_NOT_IMPLEMENTED,
            "{} is {}, expected 1, since this library has no transport between ranks", name, count);
}

void require_rank_zero(const char *name, int rank) {
    require(rank == 0, kBadParam, "{} is {}, expected 0, the only rank", name, rank);
}

void require_reduction(infinicclReduceOp_t op) {
    require(unsigned(op) <= INFINICCL_AVG, kBadParam,
            "op is {}, expected SUM, PROD, MAX, MIN or AVG", int(op));
}

size_t only_count(const char *name, const size_t *counts, int nranks) {
    require(nranks == 1, kBadParam, "nranks is {}, expected the communicator's, 1", nranks);
    return *non_null(counts, name);
}

void pass(const void *send, void *recv, size_t count, infiniDtype_t dtype, infinicclComm_t comm,
          infinirtStream_t stream) {
    const InfinicclComm own = *non_null(comm, "comm"), current = current_device();
    require(own.device == current.device && own.id == current.id, kBadParam,
            "comm is for {} {}, but the current device is {} {}", own.device, own.id,
            current.device, current.id);
    require(is_dtype(dtype) && traits(dtype).block_length == 1, kBadDtype,
            "dtype is {}, expected an infiniDtype_t that is not quantised", int(dtype));
    require(count <= size_t(INFINIOP_MAX_EXTENT / traits(dtype).bytes), kBadParam,
            "count is {}, expected at most 2^56 bytes", count);
    if (count == 0) return;
    forward(infinirtMemcpyAsync(non_null(recv, "recv"), non_null(send, "send"),
                                count * traits(dtype).bytes, INFINIRT_MEMCPY_D2D, stream));
}

infiniStatus_t refuse_peer(const char *call, int peer, infinicclComm_t comm) {
    return guard(call, [&] {
        non_null(comm, "comm");
        fail(kBadParam, "peer is {}, expected another rank, but the communicator has only one",
             peer);
    });
}

} // namespace

infiniStatus_t infinicclCommInitAll(infiniDevice_t device, infinicclComm_t *comms, int ndevice,
                                    const int *device_ids) {
    return guard(__func__, [&] {
        non_null(comms, "comms");
        require_one_rank("ndevice", ndevice);
        const int id = device_ids ? *device_ids : 0;
        const char *name;
        forward(infinirtGetDeviceName(device, id, &name));
        *comms = new InfinicclComm{device, id};
    });
}

infiniStatus_t infinicclGetUniqueId(infinicclUniqueId_t *id) {
    // One rank has nobody to find, so any id serves.
    return guard(__func__, [&] { *non_null(id, "id") = {}; });
}

infiniStatus_t infinicclCommInitRank(infinicclComm_t *comm, int nranks, infinicclUniqueId_t,
                                     int rank) {
    return guard(__func__, [&] {
        non_null(comm, "comm");
        require_one_rank("nranks", nranks);
        require_rank_zero("rank", rank);
        *comm = new InfinicclComm(current_device());
    });
}

infiniStatus_t infinicclCommDestroy(infinicclComm_t comm) {
    delete comm;
    return INFINI_STATUS_SUCCESS;
}

infiniStatus_t infinicclGroupStart(infinicclComm_t comm) {
    return guard(__func__, [&] { non_null(comm, "comm"); });
}

infiniStatus_t infinicclGroupEnd(infinicclComm_t comm) {
    return guard(__func__, [&] { non_null(comm, "comm"); });
}

infiniStatus_t infinicclAllReduce(void *send, void *recv, size_t count, infiniDtype_t dtype,
                                  infinicclReduceOp_t op, infinicclComm_t comm,
                                  infinirtStream_t stream) {
    return guard(__func__, [&] {
        require_reduction(op);
        pass(send, recv, count, dtype, comm, stream);
    });
}

infiniStatus_t infinicclBroadcast(const void *send, void *recv, size_t count, infiniDtype_t dtype,
                                  int root, infinicclComm_t comm, infinirtStream_t stream) {
    return guard(__func__, [&] {
        require_rank_zero("root", root);
        pass(send, recv, count, dtype, comm, stream);
    });
}

infiniStatus_t infinicclAllGather(void *send, void *recv, size_t send_count, infiniDtype_t dtype,
                                  infinicclComm_t comm, infinirtStream_t stream) {
    return guard(__func__, [&] { pass(send, recv, send_count, dtype, comm, stream); });
}

infiniStatus_t infinicclAllGatherV(void *send, void *recv, const size_t *recv_counts, int nranks,
                                   infiniDtype_t dtype, infinicclComm_t comm,
                                   infinirtStream_t stream) {
    return guard(__func__, [&] {
        pass(send, recv, only_count("recv_counts", recv_counts, nranks), dtype, comm, stream);
    });
}

infiniStatus_t infinicclReduceScatter(void *send, void *recv, size_t recv_count,
                                      infiniDtype_t dtype, infinicclReduceOp_t op,
                                      infinicclComm_t comm, infinirtStream_t stream) {
    return guard(__func__, [&] {
        require_reduction(op);
        pass(send, recv, recv_count, dtype, comm, stream);
    });
}

infiniStatus_t infinicclReduceScatterV(void *send, void *recv, const size_t *send_counts,
                                       int nranks, infiniDtype_t dtype, infinicclReduceOp_t op,
                                       infinicclComm_t comm, infinirtStream_t stream) {
    return guard(__func__, [&] {
        require_reduction(op);
        pass(send, recv, only_count("send_counts", send_counts, nranks), dtype, comm, stream);
    });
}

infiniStatus_t infinicclSend(const void *, size_t, infiniDtype_t, int peer, infinicclComm_t comm,
                             infinirtStream_t) {
    return refuse_peer(__func__, peer, comm);
}

infiniStatus_t infinicclRecv(void *, size_t, infiniDtype_t, int peer, infinicclComm_t comm,
                             infinirtStream_t) {
    return refuse_peer(__func__, peer, comm);
}
