#pragma once

#include "ops/history.h"

#include <infiniop/ops/sample_batch.h>

#include <memory>
#include <mutex>

namespace infiniop {

// What a request holds, apart from its lock.
class Request {
public:
    // `params` have been checked.
    explicit Request(const SampleParams &params);

    // The settings, with the present step, tokens and state.
    SampleParams params() const;
    History &history() { return history_; }

    // History::reserve has made room for the token, which may be -1. A NaN keeps the state.
    void take_step(int32_t token, float state) noexcept;

    Error last_step = {INFINI_STATUS_SUCCESS, {}};

private:
    SampleParams params_;
    std::shared_ptr<const std::vector<int32_t>> arrays_; // of the settings; copies share them
    History history_;
};

// Holds some requests for the length of a call.
class RequestLock {
public:
    // Refuses an array that is NULL, too long, or holds a request twice.
    RequestLock(const infiniopRequest_t *requests, size_t count);
    ~RequestLock();
    RequestLock(const RequestLock &) = delete;

    size_t size() const { return requests_.size(); }
    // NULL where the array has that.
    Request *operator[](size_t i) const;

private:
    std::vector<infiniopRequest_t> requests_, locked_;
};

} // namespace infiniop

struct InfiniopRequest {
    explicit InfiniopRequest(infiniop::Request start) : request(std::move(start)) {}

    infiniop::Request request;
    std::mutex mutex;
};
