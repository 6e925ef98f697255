// Each allocation and each thread start fails in turn. A status comes back, and nothing leaks.
#include "allocations.h"
#include "batch.h"

#include <infinirt.h>

#include <sys/wait.h>
#include <unistd.h>

namespace {

constexpr auto I32 = INFINI_DTYPE_I32, F32 = INFINI_DTYPE_F32;

// What replay.cc lacks: Gemm, omitted outputs, most quantized copies and the ggml-cuda checks.
void test_operators() {
    const Threads handle(2);
    const Described x({32, 32}, F32, {1, 32}), y({32, 32}), row({32}), ids({32}, I32),
        blocks({32, 32}, INFINI_DTYPE_Q4_0), packed({32, 32}, INFINI_DTYPE_Q4_0_PACKED);
    infiniopOperatorDescriptor_t desc;
#define FAIL(Name, ...)                                                                            \
    fail_each_creation(                                                                            \
        #Name, desc, [&] { return infiniopCreate##Name##Descriptor(handle, &desc, __VA_ARGS__); })
    FAIL(Sample, ids, row, nullptr, nullptr, y, nullptr, y);
    FAIL(Score, row, nullptr, y, ids);
    FAIL(BeamStep, row, ids, ids, y, row);
    FAIL(Gemm, y, x, y);
    FAIL(Cpy, blocks, x);
    FAIL(Cpy, x, blocks);
    FAIL(Cpy, packed, blocks);
    FAIL(GetRows, y, blocks, ids);
    FAIL(MulMat, y, blocks, x, INFINIOP_ACTIVATIONS_Q8);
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

// A step that runs out of memory leaves its request as it was.
void test_requests() {
    const int32_t tokens[] = {0, 1, 2, 0, 1, -1};
    infiniopSampleParams_t params;
    OK(infiniopInitSampleParams(&params, sizeof params));
    params.history = params.dry_breakers = tokens;
    params.history_length = 5;
    params.dry_breakers_length = 3;
    params.dry_multiplier = params.presence_penalty = 1;
    infiniopOperatorDescriptor_t desc;
    const Threads handle(1);
    const Described row({3});
    fail_each_creation("SampleBatch", desc,
                       [&] { return infiniopCreateSampleBatchDescriptor(handle, &desc, row); });
    OK(infiniopCreateSampleBatchDescriptor(handle, &desc, row));
    std::vector<char> workspace = workspace_of(desc);

    fail_each_allocation("request", [&] {
        infiniopRequest_t requests[2] = {};
        const float logits[3] = {};
        int64_t drawn[2];
        infiniStatus_t status = infiniopCreateRequest(requests, &params);
        if (!status) status = infiniopCopyRequests(requests + 1, requests, 1);
        if (!status) status = infiniopExtendRequests(requests, 2, tokens, 3);
        if (!status) status = infiniopExtendRequests(requests, 1, tokens, 2);
        if (!status) {
            status = infiniopSampleBatch(desc, workspace.data(), workspace.size(), drawn, logits, 0,
                                         requests, 2, nullptr, nullptr);
            infiniopSampleParams_t now;
            if (!infiniopGetRequestParams(requests[1], &now, sizeof now))
                CHECK(now.step == (status ? 2 : 3) && now.history_length == now.step + 5);
            else
                status = INFINI_STATUS_INTERNAL_ERROR;
        }
        for (const infiniopRequest_t request : requests)
            OK(infiniopDestroyRequest(request));
        return status;
    });
    OK(infiniopDestroyDescriptor(desc));
}

void test_thread_starts() {
    constexpr int kThreads = 4;
    const Threads handle(kThreads);
    const Described row({1 << 18});
    std::vector<float> x(1 << 18, 1);
    infiniopOperatorDescriptor_t desc = nullptr;

    // A handle whose count was never set makes do with the caller's thread.
    setenv("INFINIOP_NUM_THREADS", "4", true);
    infiniopHandle_t plain;
    OK(infiniopCreateHandle(&plain));
    unsetenv("INFINIOP_NUM_THREADS");
    starts_until_failure = 0;
    OK(infiniopCreateNegDescriptor(plain, &desc, row, row));
    OK(infiniopNeg(desc, nullptr, 0, x.data(), x.data(), nullptr));
    CHECK(x == std::vector<float>(x.size(), -1));
    OK(infiniopDestroyDescriptor(desc));
    OK(infiniopDestroyHandle(plain));
    x.assign(x.size(), 1);
    desc = nullptr;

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

// On any thread, even the first time.
void a_batch_allocates_nothing() {
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        for (int threads : {1, 4}) {
            const Batch batch(isa, threads);
            Batch::Buffers buffers(batch);
            allocations = 0;
            for (int repeat = 0; repeat < 5; ++repeat)
                batch.run(buffers);
            CHECK(allocations == 0);
        }
    }
}

} // namespace

int main() {
    test_thread_starts();
    a_batch_allocates_nothing();
    test_operators();
    test_runtime();
    test_requests();
}
