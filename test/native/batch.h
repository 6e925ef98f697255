// A ready-made RandomSampleBatch call whose rows take every path of the kernel.
#pragma once

#include "owned.h"

#include <random>
#include <vector>

class Batch {
public:
    static constexpr size_t kRows = 12, kVocabulary = 20011;

    // What each calling thread needs for itself.
    struct Buffers {
        explicit Buffers(const Batch &batch)
            : workspace(workspace_of(batch.desc_)), tokens(kRows, -2) {}
        std::vector<char> workspace;
        std::vector<int32_t> tokens;
    };

    // Logits and temperatures are both multiplied by `scale`.
    Batch(const char *isa, int threads, float scale = 1) {
        std::mt19937 random(1);
        std::normal_distribution<float> normal(0, 3);
        for (size_t i = 0; i < kRows * kVocabulary; ++i)
            logits_.push_back(normal(random) * scale);
        constexpr int kTopK[] = {0, 50, 5000};
        for (size_t row = 0; row < kRows; ++row) {
            random_val_[row] = float(row) / kRows;
            topp_[row] = row % 2 ? 1 : 0.95f;
            topk_[row] = kTopK[row % 3];
            temperature_[row] = (row < kRows / 2 ? 0.3f : 2) * scale;
        }
        OK(infiniopCreateRandomSampleBatchDescriptor(Threads(threads, isa), &desc_,
                                                     Described({kRows}, INFINI_DTYPE_I32),
                                                     Described({kRows, kVocabulary})));
    }
    Batch(const Batch &) = delete;
    ~Batch() { OK(infiniopDestroyRandomSampleDescriptor(desc_)); }

    void run(Buffers &buffers) const {
        OK(infiniopRandomSampleBatch(desc_, buffers.workspace.data(), buffers.workspace.size(),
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
    std::vector<float> logits_;
    float random_val_[kRows], topp_[kRows], temperature_[kRows];
    int topk_[kRows];
};
