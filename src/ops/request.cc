#include "ops/request.h"

#include "core/float_mode.h"
#include "core/read_once.h"

#include <pthread.h>

#include <cmath>

namespace infiniop {
namespace {

// Every call that holds a request shares this, and a fork waits to have it alone. So no child finds
// a request locked by a thread that it lacks, or halfway through a step.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t fork_gate = kOpenGate;

[[gnu::constructor]] void keep_requests_whole_across_forks() {
    pthread_atfork([] { pthread_rwlock_wrlock(&fork_gate); },
                   [] { pthread_rwlock_unlock(&fork_gate); }, [] { fork_gate = kOpenGate; });
}

// `steps_without_token` says whether -1 takes a step.
infiniStatus_t record(const infiniopRequest_t *requests, size_t count, const int32_t *tokens,
                      size_t length, bool steps_without_token) {
    return guard("request", [&] {
        const RequestLock lock(requests, count);
        if (count > 0) require_array("tokens", tokens, length, {});
        for (size_t i = 0; i < count; ++i) {
            check_tokens("tokens", tokens + i * length, length, -1, size_t(INT32_MAX) + 1,
                         {count > 1 ? int64_t(i) : -1});
            if (lock[i]) lock[i]->history().reserve(length);
        }
        for (size_t i = 0; i < count; ++i) {
            for (size_t j = 0; lock[i] && j < length; ++j) {
                const int32_t token = read_once(tokens[i * length + j]);
                if (token >= 0 || steps_without_token) lock[i]->take_step(token, NAN);
            }
        }
    });
}

} // namespace

Request::Request(const SampleParams &params) : params_(params), history_(params) {
    params_.prompt = params_.history = nullptr;
    params_.prompt_length = params_.history_length = 0;
    size_t total = 1; // so that an empty array does not become NULL
    for_each_array(params_, [&](const char *, const void *, size_t length) { total += length; });
    const auto arrays = std::make_shared<std::vector<int32_t>>(total);
    int32_t *next = arrays->data();
    for_each_array(params_, [&](const char *, auto &array, size_t length) {
        if (!array) return;
        array = static_cast<std::decay_t<decltype(array)>>(std::memcpy(next, array, 4 * length));
        next += length;
    });
    arrays_ = arrays;
}

SampleParams Request::params() const {
    SampleParams params = params_;
    params.prompt = history_.tokens().data();
    params.prompt_length = history_.prompt_length();
    params.history = params.prompt + params.prompt_length;
    params.history_length = history_.tokens().size() - params.prompt_length;
    return params;
}

void Request::take_step(int32_t token, float state) noexcept {
    history_.push(token);
    ++params_.step;
    if (!std::isnan(state)) params_.state = state;
}

RequestLock::RequestLock(const infiniopRequest_t *requests, size_t count) {
    require(count <= INFINIOP_MAX_BATCH, kBadParam, "count is {}, expected at most {}", count,
            INFINIOP_MAX_BATCH);
    if (count > 0) requests_.assign(non_null(requests, "requests"), requests + count);
    // All calls lock by ascending address, so none waits for another that waits for it.
    locked_ = requests_;
    locked_.erase(std::remove(locked_.begin(), locked_.end(), nullptr), locked_.end());
    std::sort(locked_.begin(), locked_.end(), std::less<>());
    if (const auto twice = std::adjacent_find(locked_.begin(), locked_.end());
        twice != locked_.end())
        fail(kBadParam, "the request of row {} is in the batch again, expected each only once",
             std::find(requests_.begin(), requests_.end(), *twice) - requests_.begin());
    pthread_rwlock_rdlock(&fork_gate);
    for (const infiniopRequest_t request : locked_)
        request->mutex.lock();
}

RequestLock::~RequestLock() {
    for (const infiniopRequest_t request : locked_)
        request->mutex.unlock();
    pthread_rwlock_unlock(&fork_gate);
}

Request *RequestLock::operator[](size_t i) const {
    return requests_[i] ? &requests_[i]->request : nullptr;
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateRequest(infiniopRequest_t *request,
                                     const infiniopSampleParams_t *params) {
    return guard("request", [&] {
        const DefaultFloatMode mode;
        non_null(request, "request");
        const SampleParams settings = read_params(params);
        check_params(settings, INFINIOP_MAX_VOCABULARY, {});
        *request = new InfiniopRequest(Request(settings));
    });
}

infiniStatus_t infiniopDestroyRequest(infiniopRequest_t request) {
    delete request;
    return INFINI_STATUS_SUCCESS;
}

infiniStatus_t infiniopCopyRequests(infiniopRequest_t *copies, const infiniopRequest_t *requests,
                                    size_t count) {
    return guard("request", [&] {
        const RequestLock lock(requests, count);
        if (count > 0) non_null(copies, "copies");
        std::vector<std::unique_ptr<InfiniopRequest>> made(count);
        for (size_t i = 0; i < count; ++i)
            if (lock[i]) made[i] = std::make_unique<InfiniopRequest>(*lock[i]);
        for (size_t i = 0; i < count; ++i)
            copies[i] = made[i].release();
    });
}

infiniStatus_t infiniopGetRequestParams(infiniopRequest_t request, infiniopSampleParams_t *params,
                                        size_t size) {
    return guard("request", [&] {
        non_null(request, "request");
        write_params(params, size, RequestLock(&request, 1)[0]->params());
    });
}

infiniStatus_t infiniopGetRequestStatus(infiniopRequest_t request) {
    return guard("sample_batch", [&] {
        non_null(request, "request");
        const RequestLock lock(&request, 1);
        if (lock[0]->last_step.status != INFINI_STATUS_SUCCESS) throw lock[0]->last_step;
    });
}

infiniStatus_t infiniopAcceptRequests(const infiniopRequest_t *requests, size_t count,
                                      const int32_t *tokens) {
    return record(requests, count, tokens, 1, true);
}

infiniStatus_t infiniopExtendRequests(const infiniopRequest_t *requests, size_t count,
                                      const int32_t *tokens, size_t length) {
    return record(requests, count, tokens, length, false);
}
