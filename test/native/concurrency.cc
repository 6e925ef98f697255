// Many threads use one handle or one descriptor at once, and compete for the pool of workers.
#include "batch.h"

#include <algorithm>
#include <thread>

namespace {

constexpr size_t kRows = 96, kDepth = 512;

// Small whole numbers, so that the product is exact on any instruction set.
void multiply(infiniopHandle_t handle, size_t count) {
    std::vector<float> w(kRows * kDepth), x(count * kDepth), y(count * kRows);
    for (size_t i = 0; i < w.size(); ++i)
        w[i] = float(i / kDepth);
    for (size_t i = 0; i < x.size(); ++i)
        x[i] = float(i / kDepth + 1);
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateMulMatDescriptor(handle, &desc, Described({count, kRows}),
                                      Described({kRows, kDepth}), Described({count, kDepth}),
                                      INFINIOP_ACTIVATIONS_F32));
    std::vector<char> workspace = workspace_of(desc);
    OK(infiniopMulMat(desc, workspace.data(), workspace.size(), y.data(), w.data(), x.data(),
                      nullptr));
    for (size_t i = 0; i < y.size(); ++i)
        CHECK(y[i] == float(kDepth * (i % kRows) * (i / kRows + 1)));

    // Each thread reads its own message.
    char words[32];
    snprintf(words, sizeof words, "is -%zu,", count);
    REFUSED(infiniopSetThreadCount(handle, -int(count)), BAD_PARAM, words);
    OK(infiniopDestroyDescriptor(desc));
}

template <class Work>
void on_threads(size_t count, const Work &work) {
    std::vector<std::thread> callers;
    for (size_t caller = 0; caller < count; ++caller)
        callers.emplace_back(work, caller);
    for (std::thread &caller : callers)
        caller.join();
}

// Its settings change under the callers, and there are more workers than cores.
void share_a_handle() {
    const Threads handle(2);
    on_threads(6, [&](size_t caller) {
        for (int round = 0; round < 6; ++round) {
            OK(infiniopSetThreadCount(handle, 1 + (round + caller) % 6));
            if (const char *isa = infiniopAvailableIsa(round % 3)) OK(infiniopSetIsa(handle, isa));
            multiply(handle, 6 + 3 * caller);
        }
    });
}

void share_a_descriptor(const char *isa) {
    const std::vector<int32_t> expected = Batch(isa, 1).tokens();
    for (int threads : {1, 3}) {
        const Batch batch(isa, threads);
        on_threads(8, [&](size_t) {
            Batch::Buffers buffers(batch);
            for (int repeat = 0; repeat < 2; ++repeat) {
                std::fill(buffers.tokens.begin(), buffers.tokens.end(), -2);
                batch.run(buffers);
                CHECK(buffers.tokens == expected);
            }
        });
    }
}

} // namespace

int main() {
    share_a_handle();
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i)
        share_a_descriptor(isa);
}
