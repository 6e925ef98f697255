// For test_bang_faults.py: the BANG driver, the kernel and the simulator as one program, which
// tries each once. The sources have been edited to make the mistake that the argument names.
#include <array>
#include <cmath>
#include <cstdio>
#include <string_view>
#include <thread>

static std::string_view mistake;

#include "bang/driver.cc"
#include "bang/sim/cnrt.cc"
#include "bang/sim/gdram.cc"
#include "bang/sim/grid.cc"
#include "bang/sim/intrinsics.cc"
#include "bang/sim/on_chip.cc"
#include "core/error.cc"

// Last, since it bans words that the others use.
#include "random_sample.mlu.cc"

namespace {

using namespace infiniop;
const Driver &mlu = bang_driver();

void expect(bool holds, const char *otherwise) { require(holds, kBadParam, otherwise); }

void events() {
    void *start = mlu.create_event(), *end = mlu.create_event();
    mlu.record_event(start, nullptr);
    while (!mlu.event_done(start)) {
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    mlu.record_event(end, nullptr);
    mlu.synchronize_event(end);
    expect(mlu.milliseconds_between(start, end) >= 2, "idle time did not count");
}

void null_queues() {
    void *event = mlu.create_event();
    std::thread([=] { mlu.record_event(event, nullptr); }).join();
    mlu.synchronize_stream(nullptr);
    expect(!mlu.event_done(event), "two threads share a null queue");
}

// Each of two jobs takes the row.
void sample(std::array<float, 8> row, int top_k, int32_t outcome) {
    struct Memory {
        std::array<float, 8> row;
        bang::RowRequest requests[2];
        int32_t tokens[2];
    };
    const bang::RowRequest request = {1, 1, top_k, {1, 1, 60, false}, bang::kNoOutcome};
    Memory host = {row, {request, request}, {}};
    char *device = static_cast<char *>(mlu.allocate(sizeof host));
    mlu.copy(device, &host, sizeof host, INFINIRT_MEMCPY_H2D, {false, nullptr});

    bang::SampleBatch batch = {};
    batch.logits = device;
    batch.requests = reinterpret_cast<bang::RowRequest *>(device + offsetof(Memory, requests));
    batch.results = device + offsetof(Memory, tokens);
    batch.result_step = batch.result_bytes = sizeof(int32_t);
    batch.rows = 2;
    batch.vocabulary = row.size();
    batch.logit_type = bang::LogitType::kF32;
    INFINIOP_CNRT(bang::launch_random_sample, batch, 2, nullptr);

    mlu.copy(&host, device, sizeof host, INFINIRT_MEMCPY_D2H, {false, nullptr});
    mlu.synchronize_stream(nullptr);
    for (const bang::RowRequest &answered : host.requests)
        expect(answered.outcome == outcome, "a wrong token");
}

} // namespace

int main(int, char **arguments) {
    mistake = arguments[1];
    try {
        events();
        null_queues();
        sample({0, 1, 3, 2}, 1, 2);
        sample({0, 1, 3, 2}, 3, 1);
        sample({0, 1, NAN}, 1, kRowHasNan);
        sample({0, 0x1p-149f}, 1, 1);
    } catch (const Error &error) {
        std::puts(error.message.c_str());
    }
}
