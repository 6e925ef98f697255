// Any series of calls on a few requests. Each step has to give what Sample gives for the settings,
// step and tokens that the request reports.
#pragma once

#include "../native/owned.h"
#include "samplers.h"
#include "status.h"

namespace fuzz {

class RequestTrial {
public:
    explicit RequestTrial(Choices &in) : in_(in), call_(in), size_(in.below(300) + 1) {}

    void perform() {
        const Threads handle(1);
        OK(infiniopCreateSampleBatchDescriptor(handle, &batch_, Described({size_})));
        OK(infiniopCreateSampleDescriptor(handle, &alone_, Described({}, INFINI_DTYPE_I64), nullptr,
                                          nullptr, nullptr, nullptr, nullptr, Described({size_})));
        for (int steps = 0; steps < 32 && !in_.exhausted(); ++steps)
            (this->*in_.pick({&RequestTrial::step, &RequestTrial::create, &RequestTrial::step,
                              &RequestTrial::copy, &RequestTrial::extend}))();
        for (const infiniopRequest_t request : requests_)
            OK(infiniopDestroyRequest(request));
        OK(infiniopDestroyDescriptor(batch_));
        OK(infiniopDestroyDescriptor(alone_));
    }

private:
    static constexpr size_t kRows = 3;

    void replace(infiniopRequest_t made) {
        infiniopRequest_t &place = requests_[in_.below(kRows)];
        OK(infiniopDestroyRequest(std::exchange(place, made)));
    }

    void create() {
        const infiniopSampleParams_t params = sample_params(call_, size_);
        infiniopRequest_t made;
        if (SUCCEEDS("request", infiniopCreateRequest(&made, &params))) replace(made);
    }

    void copy() {
        infiniopRequest_t made;
        OK(infiniopCopyRequests(&made, requests_ + in_.below(kRows), 1));
        replace(made);
    }

    void extend() {
        size_t length = 0;
        const int32_t *tokens = sequences_of(call_, size_, length);
        SUCCEEDS("request", infiniopExtendRequests(requests_, kRows, tokens, length / kRows));
    }

    void step() {
        std::vector<float> logits(kRows * size_);
        Random random{in_.bytes(1)};
        for (float &logit : logits)
            logit = float(random() % 1024) / 128;
        if (in_.one_in(8)) logits[random() % logits.size()] = in_.pick({NAN, INFINITY, -INFINITY});

        int64_t expected[kRows], tokens[kRows];
        bool is_fresh[kRows] = {};
        std::vector<char> workspace = workspace_of(alone_);
        for (size_t row = 0; row < kRows; ++row) {
            expected[row] = -1;
            infiniopSampleParams_t params;
            if (!requests_[row]) continue;
            OK(infiniopGetRequestParams(requests_[row], &params, sizeof params));
            is_fresh[row] = params.random_source == INFINIOP_RANDOM_FRESH;
            infiniopSample(alone_, workspace.data(), workspace.size(), expected + row, nullptr,
                           nullptr, nullptr, nullptr, nullptr, &logits[row * size_], &params, 1,
                           nullptr);
        }

        int32_t status[kRows];
        infiniopSampleBatchOptions_t options = {};
        options.size = sizeof options;
        options.status = status;
        workspace = workspace_of(batch_);
        OK(infiniopSampleBatch(batch_, workspace.data(), workspace.size(), tokens, logits.data(),
                               ptrdiff_t(size_), requests_, kRows, &options, nullptr));
        for (size_t row = 0; row < kRows; ++row) {
            expect(is_fresh[row] || tokens[row] == expected[row], "sample_batch", "Sample's token");
            if (!requests_[row]) continue;
            const bool drawn = SUCCEEDS("sample_batch", infiniopGetRequestStatus(requests_[row]));
            expect(drawn == (tokens[row] >= 0) && drawn == !status[row], "sample_batch",
                   "a token or else a status");
        }
    }

    Choices &in_;
    Call call_; // which owns the settings' arrays
    size_t size_;
    infiniopOperatorDescriptor_t batch_ = nullptr, alone_ = nullptr;
    infiniopRequest_t requests_[kRows] = {};
};

} // namespace fuzz
