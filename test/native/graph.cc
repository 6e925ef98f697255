// Graphs on the CPU: what a capture records, what a launch does, and what either refuses.
#include "allocations.h"

#include <infinirt.h>

#include <cfenv>
#include <memory>
#include <thread>
#include <vector>

namespace {

using Floats = std::vector<float>;

void begin() { OK(infinirtStreamBeginCapture(nullptr, INFINIRT_STREAM_CAPTURE_MODE_GLOBAL)); }

// What record() does, in executable form. The graph that it came from is gone.
class Exec {
public:
    template <class Record>
    explicit Exec(Record record) {
        infinirtGraph_t graph;
        begin();
        record();
        OK(infinirtStreamEndCapture(nullptr, &graph));
        OK(infinirtGraphInstantiate(&exec_, graph, nullptr, nullptr, 0));
        OK(infinirtGraphDestroy(graph));
    }
    Exec(const Exec &) = delete;
    ~Exec() { OK(infinirtGraphExecDestroy(exec_)); }
    infiniStatus_t launch() const { return infinirtGraphLuanch(exec_, nullptr); }

private:
    infinirtGraphExec_t exec_;
};

// One call of an operator. Its handle and descriptors do not outlive it.
template <class Create, class Run, class... Tensors>
infiniStatus_t call(Create create, Run run, const Tensors &...tensors) {
    infiniopOperatorDescriptor_t desc;
    OK(create(Threads(2), &desc, tensors...));
    const infiniStatus_t status = run(desc);
    OK(infiniopDestroyDescriptor(desc));
    return status;
}

infiniStatus_t add(float *c, const float *a, const float *b, size_t count = 1) {
    const Described row({count});
    const auto run = [=](auto desc) { return infiniopAdd(desc, nullptr, 0, c, a, b, nullptr); };
    return call(infiniopCreateAddDescriptor, run, row, row, row);
}

infiniStatus_t look_up(float *out, const int32_t *id, const float (&table)[3]) {
    const auto run = [&](auto desc) { return infiniopEmbedding(desc, out, id, table, nullptr); };
    return call(infiniopCreateEmbeddingDescriptor, run, Described({1, 1}),
                Described({1}, INFINI_DTYPE_I32), Described({3, 1}));
}

const float kOne = 1;
void increment(float &count) { OK(add(&count, &count, &kOne)); }

void a_launch_sees_new_data_and_allocates_nothing() {
    const size_t count = 1 << 18; // enough for two threads
    Floats a(count, 1), b(count, 2), c(count, -1);
    allocations = 0;
    const Exec exec([&] {
        OK(add(c.data(), a.data(), b.data(), count));
        OK(add(c.data(), c.data(), a.data(), count));
    });
    CHECK(allocations > 0 && c == Floats(count, -1));
    for (float value : {1, 10}) {
        a.assign(count, value);
        allocations = 0;
        OK(exec.launch());
        CHECK(allocations == 0);
        CHECK(c == Floats(count, 2 * value + 2));
    }
}

void only_asynchronous_copies_are_recorded() {
    char source[] = "abcd", later[] = "....", now[] = "....";
    const Exec exec([&] {
        OK(infinirtMemcpyAsync(later, source, 4, INFINIRT_MEMCPY_D2D, nullptr));
        OK(infinirtMemsetAsync(later + 1, '-', 2, nullptr));
        REFUSED(infinirtMemcpy(now, source, 4, INFINIRT_MEMCPY_D2D), BAD_PARAM, "capturing");
        REFUSED(infinirtMemset(now, '+', 1), BAD_PARAM, "capturing");
    });
    CHECK(!strcmp(later, "....") && !strcmp(now, "...."));
    source[3] = 'z';
    OK(exec.launch());
    CHECK(!strcmp(later, "a--z") && !strcmp(now, "...."));
}

void a_refused_call_leaves_the_capture_open() {
    float count = 0, row[3] = {};
    infinirtEvent_t event;
    OK(infinirtEventCreate(&event));
    const auto sample = [&](auto desc) {
        int32_t token;
        std::vector<char> workspace = workspace_of(desc);
        return infiniopRandomSample(desc, workspace.data(), workspace.size(), &token, row, 0, 1, 0,
                                    1, nullptr);
    };
    const Exec exec([&] {
        increment(count);
        REFUSED(add(&count, nullptr, &kOne), NULL_POINTER, "add: a");
        REFUSED(add(row + 1, row, row, 2), BAD_PARAM, "overlap");
        REFUSED(infinirtMemsetAsync(nullptr, 0, 1, nullptr), NULL_POINTER, "ptr");
        REFUSED(call(infiniopCreateRandomSampleDescriptor, sample, Described({}, INFINI_DTYPE_I32),
                     Described({3})),
                NOT_IMPLEMENTED, "cannot hold a sampler");
        REFUSED(infinirtStreamSynchronize(nullptr), BAD_PARAM, "is capturing");
        REFUSED(infinirtDeviceSynchronize(), BAD_PARAM, "is capturing");
        REFUSED(infinirtEventRecord(event, nullptr), BAD_PARAM, "is capturing");
        REFUSED(infinirtFreeAsync(row, nullptr), BAD_PARAM, "is capturing");
        REFUSED(infinirtStreamBeginCapture(nullptr, INFINIRT_STREAM_CAPTURE_MODE_RELAXED),
                BAD_PARAM, "already capturing");
        increment(count);
    });
    OK(exec.launch());
    CHECK(count == 2);
    OK(infinirtEventRecord(event, nullptr));
    OK(infinirtEventDestroy(event));
}

void a_bad_id_stops_a_launch() {
    const float table[] = {10, 20, 30};
    float before = 0, out = -1, after = 0;
    int32_t id = 3;
    const Exec exec([&] {
        increment(before);
        OK(look_up(&out, &id, table));
        increment(after);
    });
    REFUSED(exec.launch(), BAD_PARAM, "embedding: ids holds 3 at position 0");
    CHECK(before == 1 && out == -1 && after == 0);
    id = 2;
    OK(exec.launch());
    CHECK(before == 2 && out == 30 && after == 1);
}

void the_graph_calls_check_their_arguments() {
    void *graph, *exec, *node = &node;
    REFUSED(infinirtStreamEndCapture(nullptr, &graph), BAD_PARAM, "not capturing");
    REFUSED(infinirtStreamBeginCapture(nullptr, infinirtStreamCaptureMode_t(3)), BAD_PARAM, "mode");
    begin();
    REFUSED(infinirtStreamEndCapture(nullptr, nullptr), NULL_POINTER, "graph");
    CHECK(!infinirtIsCapturing());

    begin();
    OK(infinirtStreamEndCapture(nullptr, &graph));
    REFUSED(infinirtGraphInstantiate(nullptr, graph, nullptr, nullptr, 0), NULL_POINTER, "exec");
    REFUSED(infinirtGraphInstantiate(&exec, nullptr, nullptr, nullptr, 0), NULL_POINTER, "graph");
    REFUSED(infinirtGraphLuanch(nullptr, nullptr), NULL_POINTER, "exec");
    char log[] = "old";
    OK(infinirtGraphInstantiate(&exec, graph, &node, log, sizeof log));
    CHECK(!node && !log[0]);
    OK(infinirtGraphLuanch(exec, nullptr));
    for (void *each : {graph, (void *)nullptr})
        OK(infinirtGraphDestroy(each));
    for (void *each : {exec, (void *)nullptr})
        OK(infinirtGraphExecDestroy(each));
}

void another_thread_is_unaffected() {
    float mine = 0, theirs = 0;
    const Exec exec([&] {
        increment(mine);
        std::thread([&] {
            increment(theirs);
            OK(infinirtDeviceSynchronize());
            OK(Exec([&] { increment(theirs); }).launch());
        }).join();
        increment(mine);
    });
    CHECK(mine == 0 && theirs == 2);
    OK(exec.launch());
    CHECK(mine == 2 && theirs == 2);
}

struct Probe {
    int calls = 0, releases = 0;
    infiniStatus_t record() {
        return infinirtCaptureCall(
            [](void *self) {
                ++static_cast<Probe *>(self)->calls;
                return INFINI_STATUS_SUCCESS;
            },
            [](void *self) { ++static_cast<Probe *>(self)->releases; }, this);
    }
};

void a_call_that_no_graph_holds_is_released() {
    Probe probe;
    REFUSED(probe.record(), BAD_PARAM, "not capturing");
    CHECK(probe.releases == 1);
    std::thread([&] {
        begin();
        OK(probe.record());
    }).join();
    CHECK(probe.calls == 0 && probe.releases == 2 && !infinirtIsCapturing());
}

void a_launch_can_be_captured() {
    Probe probe;
    auto inner = std::make_unique<Exec>([&] { OK(probe.record()); });
    {
        const Exec outer([&] {
            OK(inner->launch());
            OK(inner->launch());
        });
        inner.reset();
        CHECK(probe.calls == 0);
        OK(outer.launch());
        CHECK(probe.calls == 2 && probe.releases == 0);
    }
    CHECK(probe.releases == 1);
}

void a_launch_rounds_to_nearest_in_any_mode() {
    const float tiny = 1e-10f;
    float sum = 0;
    const Exec exec([&] { OK(add(&sum, &kOne, &tiny)); });
    CHECK(fesetround(FE_UPWARD) == 0);
    OK(exec.launch());
    volatile float own = kOne;
    own = own + tiny;
    CHECK(fesetround(FE_TONEAREST) == 0);
    CHECK(sum == 1 && own > 1);
}

} // namespace

int main() {
    a_launch_sees_new_data_and_allocates_nothing();
    only_asynchronous_copies_are_recorded();
    a_refused_call_leaves_the_capture_open();
    a_bad_id_stops_a_launch();
    the_graph_calls_check_their_arguments();
    another_thread_is_unaffected();
    a_call_that_no_graph_holds_is_released();
    a_launch_can_be_captured();
    a_launch_rounds_to_nearest_in_any_mode();
}
