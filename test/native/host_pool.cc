// A handle on its host's parallel-for gives the same results, and starts no thread of its own.
#include "owned.h"

#include <cfenv>
#include <filesystem>
#include <thread>

namespace {

constexpr int kThreads = 3;
constexpr size_t kRows = 384, kDepth = 1024, kCount = 24;

struct Calls {
    int made = 0, most = 0;
    void note(int count) {
        ++made;
        most = std::max(most, count);
    }
};

// A pool is free to use one thread, and any order.
void backwards(void *context, int count, infiniopWork_t work, void *job) {
    static_cast<Calls *>(context)->note(count);
    for (int index = count; index-- > 0;)
        work(job, index);
}

// These threads round upward, which must neither matter nor change.
void on_new_threads(void *context, int count, infiniopWork_t work, void *job) {
    static_cast<Calls *>(context)->note(count);
    std::vector<std::thread> threads;
    for (int index = 0; index < count; ++index) {
        threads.emplace_back([=] {
            CHECK(fesetround(FE_UPWARD) == 0);
            work(job, index);
            volatile float tiny = 1e-30f;
            CHECK(1 + tiny > 1);
        });
    }
    for (std::thread &thread : threads)
        thread.join();
}

std::vector<float> product(infiniopHandle_t handle) {
    std::vector<float> w(kRows * kDepth), x(kCount * kDepth), y(kCount * kRows);
    for (size_t i = 0; i < w.size(); ++i)
        w[i] = x[i % x.size()] = 1.0f / float(1 + i % 997);
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateMulMatDescriptor(handle, &desc, Described({kCount, kRows}),
                                      Described({kRows, kDepth}), Described({kCount, kDepth}),
                                      INFINIOP_ACTIVATIONS_Q8));
    auto workspace = workspace_of(desc);
    OK(infiniopMulMat(desc, workspace.data(), workspace.size(), y.data(), w.data(), x.data(),
                      nullptr));
    OK(infiniopDestroyDescriptor(desc));
    return y;
}

auto running_threads() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

} // namespace

int main() {
    const std::vector<float> expected = product(Threads(1));
    const auto at_first = running_threads();
    const Threads handle(kThreads);

    Calls serial, parallel;
    OK(infiniopSetParallelFor(handle, backwards, &serial));
    CHECK(product(handle) == expected);
    CHECK(serial.made > 0 && serial.most == kThreads);
    CHECK(running_threads() == at_first);

    OK(infiniopSetParallelFor(handle, on_new_threads, &parallel));
    CHECK(product(handle) == expected);
    CHECK(parallel.made == serial.made);

    OK(infiniopSetParallelFor(handle, nullptr, nullptr));
    CHECK(product(handle) == expected);
    CHECK(parallel.made == serial.made && running_threads() >= at_first + kThreads - 1);

    REFUSED(infiniopSetParallelFor(nullptr, backwards, nullptr), NULL_POINTER, "handle");
}
