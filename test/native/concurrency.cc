// Many threads use one handle, whose settings change under them, with more workers than cores.
#include "owned.h"

#include <atomic>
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
    size_t size;
    OK(infiniopCreateMulMatDescriptor(handle, &desc, Described({count, kRows}),
                                      Described({kRows, kDepth}), Described({count, kDepth}),
                                      INFINIOP_ACTIVATIONS_F32));
    OK(infiniopGetWorkspaceSize(desc, &size));
    std::vector<char> workspace(size);
    OK(infiniopMulMat(desc, workspace.data(), size, y.data(), w.data(), x.data(), nullptr));
    for (size_t i = 0; i < y.size(); ++i)
        CHECK(y[i] == float(kDepth * (i % kRows) * (i / kRows + 1)));

    // Each thread reads its own message.
    char words[32];
    snprintf(words, sizeof words, "is -%zu,", count);
    REFUSED(infiniopSetThreadCount(handle, -int(count)), BAD_PARAM, words);
    OK(infiniopDestroyDescriptor(desc));
}

} // namespace

int main() {
    const Threads handle(2);
    std::vector<std::thread> callers;
    for (size_t caller = 0; caller < 6; ++caller) {
        callers.emplace_back([&, caller] {
            for (int round = 0; round < 6; ++round) {
                OK(infiniopSetThreadCount(handle, 1 + (round + caller) % 6));
                if (const char *isa = infiniopAvailableIsa(round % 3))
                    OK(infiniopSetIsa(handle, isa));
                multiply(handle, 6 + 3 * caller);
            }
        });
    }
    for (std::thread &caller : callers)
        caller.join();
}
