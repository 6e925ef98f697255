// A ready-made RandomSampleBatch call whose rows take every path of the kernel.
#pragma once

#include "check.h"

#include <infiniop.h>

#include <random>
#include <vector>

class Batch {
public:
    static constexpr size_t kRows = 12, kVocabulary = 20011;

    // What each calling thread needs for itself.
    struct Buffers {
        explicit Buffers(const Batch &batch)
            : workspace(batch.workspace_size_), tokens(kRows, -2) {}
        std::vector<char> workspace;
        std::vector<int32_t> tokens;
    };

    // Logits and temperatures are both multiplied by `scale`.
    Batch(const char *isa, int threads, float scale = 1) {
        std::mt19937 random(1);
        std::normal_distribution<float> normal(0, 3);
        for (size_t i = 0; i < kRows * kVocabulary; ++i)
            logits_.push_back(normal(random) * scale);
        for (size_t row = 0; row < kRows; ++row) {
            random_val_[row] = float(row) / kRows;
            topp_[row] = row % 2 ? 1 : 0.95f;
            topk_[row] = row % 3 == 0 ? 0 : row % 3 == 1 ? 50 : 5000;
            temperature_[row] = (row < kRows / 2 ? 0.3f : 2) * scale;
        }

        infiniopHandle_t handle;
        infiniopTensorDescriptor_t result, logits;
        const size_t shape[] = {kRows, kVocabulary};
        OK(infiniopCreateHandle(&handle));
        OK(infiniopSetIsa(handle, isa));
        OK(infiniopSetThreadCount(handle, threads));
        OK(infiniopCreateTensorDescriptor(&result, 1, shape, nullptr, INFINI_DTYPE_I32));
        OK(infiniopCreateTensorDescriptor(&logits, 2, shape, nullptr, INFINI_DTYPE_F32));
        OK(infiniopCreateRandomSampleBatchDescriptor(handle, &desc_, result, logits));
        OK(infiniopGetRandomSampleWorkspaceSize(desc_, &workspace_size_));
        OK(infiniopDestroyTensorDescriptor(result));
        OK(infiniopDestroyTensorDescriptor(logits));
        OK(infiniopDestroyHandle(handle));
    }
    Batch(const Batch &) = delete;
    ~Batch() { OK(infiniopDestroyRandomSampleDescriptor(desc_)); }

    void run(Buffers &buffers) const {
        OK(infiniopRandomSampleBatch(desc_, buffers.workspace.data(), workspace_size_,
                                     buffers.tokens.data(), logits_.data(), random_val_, topp_,
                                     topk_, temperature_, kRows, nullptr));
    }

    std::vector<int32_t> tokens() const {
        Buffers buffers(*this);
        run(buffers);
        return buffers.tokens;
    }

private:
    infiniopRandomSampleDescriptor_t desc_;
    size_t workspace_size_;
    std::vector<float> logits_;
    float random_val_[kRows], topp_[kRows], temperature_[kRows];
    int topk_[kRows];
};
