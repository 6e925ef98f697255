// Each allocation and each thread start fails in turn. A status comes back, and nothing leaks.
#include "allocations.h"
#include "owned.h"

#include <infinirt.h>

#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <functional>

namespace {

constexpr auto I32 = INFINI_DTYPE_I32, F32 = INFINI_DTYPE_F32;

// `attempt` makes something, frees whatever it got, and returns the first failure.
void fail_each_allocation(const char *name, const std::function<infiniStatus_t()> &attempt) {
    OK(attempt()); // Whatever is made once and kept is made here.
    int refusals = 0;
    for (const bool for_good : {false, true}) {
        for (long first = 1;; ++first) {
            const long before = live_blocks;
            infiniSetLastError("");
            allocations = 0, first_failing = first, last_failing = for_good ? LONG_MAX : first;
            const infiniStatus_t status = attempt();
            last_failing = 0;
            check(live_blocks == before, "nothing leaks", name, int(first));
            if (allocations < first) {
                OK(status);
                break;
            }
            // It may do without, as it does without a cgroup file that it cannot open.
            if (!status) continue;
            check(status == INFINI_STATUS_INTERNAL_ERROR && strstr(infiniLastError(), "memory"),
                  "the status tells why", name, int(first));
            ++refusals;
        }
    }
    check(refusals > 0, "some allocation failed", name, 0);
}

template <class Create, class... Arguments>
void fail_creation(const char *name, Create create, infiniopHandle_t handle,
                   const Arguments &...arguments) {
    fail_each_allocation(name, [&] {
        infiniopOperatorDescriptor_t desc = nullptr;
        const infiniStatus_t status = create(handle, &desc, arguments...);
        CHECK(!desc == (status != INFINI_STATUS_SUCCESS));
        infiniopDestroyDescriptor(desc);
        return status;
    });
}

// One operator for each type of plan. x is transposed, so that it is staged too.
void test_operators() {
    const Threads handle(2);
    const Described x({32, 32}, F32, {1, 32}), y({32, 32}), tall({64, 32}), row({32}), one({}),
        ids({32}, I32), id({}, I32), count({}, INFINI_DTYPE_I64), indices({32, 32}, I32),
        draft({31}, I32), blocks({32, 32}, INFINI_DTYPE_Q4_0),
        packed({32, 32}, INFINI_DTYPE_Q4_0_PACKED), heads({32, 32, 64}), token({32, 1, 64}),
        out({1, 32, 64});
    const int margins[] = {0, 0, 16, 16};
#define FAIL(Name, ...) fail_creation(#Name, infiniopCreate##Name##Descriptor, handle, __VA_ARGS__)
    FAIL(RandomSample, id, row);
    FAIL(Sample, ids, row, nullptr, nullptr, y, nullptr, y);
    FAIL(VerifyDraft, ids, id, y, draft, nullptr);
    FAIL(Silu, y, x);
    FAIL(Add, y, x, row);
    FAIL(Cpy, blocks, x);
    FAIL(Cpy, x, blocks);
    FAIL(Cpy, packed, blocks);
    FAIL(Repeat, tall, x);
    FAIL(Concat, tall, x, y, 0);
    FAIL(Pad, tall, x, const_cast<int *>(margins), sizeof margins, "reflect", 0.0);
    FAIL(Acc, x, y, row, nullptr, size_t(0));
    FAIL(GetRows, y, blocks, ids);
    FAIL(Embedding, y, ids, x);
    FAIL(GetRowsBack, y, x, ids);
    FAIL(Argmax, ids, x);
    FAIL(CountEqual, count, x, y);
    FAIL(RepeatBack, row, x);
    FAIL(TopK, y, indices, x, size_t(32), size_t(1), true, true);
    FAIL(RMSNorm, y, x, row, 0.0f);
    FAIL(AddRMSNorm, y, x, x, y, row, 0.0f);
    FAIL(LayerNorm, y, x, row, x, row, row, 0.0f);
    FAIL(GroupNorm, y, x, 1, 0.0f);
    FAIL(RMSNormBack, y, x, x, 0.0f);
    FAIL(Upscale, tall, x, INFINIOP_UPSCALE_BILINEAR);
    FAIL(Arange, row, 0.0, 32.0, 1.0);
    FAIL(TimestepEmbedding, y, row, 1e4);
    FAIL(MulMat, y, blocks, x, INFINIOP_ACTIVATIONS_Q8);
    FAIL(Gemm, y, x, y);
    FAIL(Softmax, y, x, 0);
    FAIL(RoPE, heads, heads, ids, y, y, INFINIOP_ROPE_ALGO_GPT_J);
    FAIL(Attention, heads, heads, heads, heads, heads, heads, size_t(0));
    FAIL(AttentionAt, out, token, token, token, heads, heads, id);
    FAIL(Linspace, row, one, one);
    OK(infiniopSetChecks(handle, "ggml-cuda"));
    FAIL(Add, y, y, y);
#undef FAIL
}

template <class Object, class Make, class Destroy>
void fail_making(const char *name, Make make, Destroy destroy) {
    fail_each_allocation(name, [&] {
        Object object = nullptr;
        const infiniStatus_t status = make(&object);
        OK(destroy(object));
        return status;
    });
}

void test_runtime() {
    fail_making<infiniopHandle_t>(
        "handle", [](auto *handle) { return infiniopCreateHandle(handle); }, infiniopDestroyHandle);
    fail_making<infiniopTensorDescriptor_t>(
        "tensor",
        [](auto *desc) { return infiniopCreateTensorDescriptor(desc, 0, nullptr, nullptr, F32); },
        infiniopDestroyTensorDescriptor);
#if !SANITIZED // it does not use `new`
    fail_making<void *>(
        "memory", [](void **block) { return infinirtMalloc(block, 100); }, infinirtFree);
#endif
    fail_making<void *>("event", infinirtEventCreate, infinirtEventDestroy);

    infiniopOperatorDescriptor_t negate;
    float x = 1;
    OK(infiniopCreateNegDescriptor(Threads(1), &negate, Described({}), Described({})));
    const auto capture = [&](infinirtGraphExec_t *exec) {
        infinirtGraph_t graph = nullptr;
        infiniStatus_t status =
            infinirtStreamBeginCapture(nullptr, INFINIRT_STREAM_CAPTURE_MODE_GLOBAL);
        if (status) return status;
        status = infinirtMemsetAsync(&x, 0, sizeof x, nullptr);
        if (!status) status = infiniopNeg(negate, nullptr, 0, &x, &x, nullptr);
        OK(infinirtStreamEndCapture(nullptr, &graph));
        if (!status) status = infinirtGraphInstantiate(exec, graph, nullptr, nullptr, 0);
        OK(infinirtGraphDestroy(graph));
        return status;
    };
    fail_making<infinirtGraphExec_t>("graph", capture, infinirtGraphExecDestroy);
    OK(infiniopDestroyDescriptor(negate));
}

void test_thread_starts() {
    constexpr int kThreads = 4;
    const Threads handle(kThreads);
    const Described row({1 << 18});
    std::vector<float> x(1 << 18, 1);
    infiniopOperatorDescriptor_t desc = nullptr;
    // Those that did start stay in the pool, so each attempt gets one further.
    for (int started = 0; started < kThreads - 1; ++started) {
        starts_until_failure = started > 0;
        REFUSED(infiniopCreateNegDescriptor(handle, &desc, row, row), INTERNAL_ERROR,
                "cannot start 4 threads");
        CHECK(!desc);
    }
    starts_until_failure = 1;
    OK(infiniopCreateNegDescriptor(handle, &desc, row, row));
    CHECK(starts_until_failure == 0);

    // A forked child that can start no thread does the work alone.
    const pid_t child = fork();
    OK(infiniopNeg(desc, nullptr, 0, x.data(), x.data(), nullptr));
    CHECK(x == std::vector<float>(x.size(), -1));
    if (child == 0) _Exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    starts_until_failure = -1;
    OK(infiniopDestroyDescriptor(desc));
}

} // namespace

int main() {
    test_thread_starts();
    test_operators();
    test_runtime();
}
