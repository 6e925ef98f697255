// RandomSample's host side: it writes the rows' requests, launches the kernel and reads its
// verdicts.
#include "ops/random_sample.h"

#include "bang/backend.h"
#include "bang/cnrt_calls.h"
#include "bang/kernels/random_sample.h"

#include <algorithm>
#include <cmath>
#include <optional>

namespace infiniop::bang {
namespace {

// Bounds the workspace and the host's stack at 8 KiB, whatever the batch.
constexpr int64_t kRowsPerLaunch = 256;

int attribute(cnrtDeviceAttr_t which, int device_id) {
    int value;
    INFINIOP_CNRT(cnrtDeviceGetAttribute, &value, which, device_id);
    return value;
}

LogitType logit_type(const Operand &logits) {
    if (logits.dtype == INFINI_DTYPE_F16) return LogitType::kF16;
    if (logits.dtype == INFINI_DTYPE_BF16) return LogitType::kBf16;
    if (logits.dtype == INFINI_DTYPE_F32) return LogitType::kF32;
    fail(kBadDtype, "{} has dtype {}, expected {} on BANG, which has no double arithmetic",
         logits.name, logits.dtype, kNarrowFloats);
}

Temperature split_temperature(double temperature) {
    constexpr double kLn2 = 0.693147180559945309;
    const bool magnified = temperature < kLeastPlainTemperature;
    if (magnified) temperature *= kMagnification;
    const double unit = std::ldexp(1.0, -std::min(std::ilogb(temperature), 126));
    return {float(unit), float(1 / (kLn2 * temperature * unit)),
            float(kNegligibleBits * kLn2 * temperature), magnified};
}

RowRequest request_for(const RandomSamplePlan::Args &args, int64_t row, int top_k) {
    if (top_k == 1) return {0, 0, 1, {}, kNoOutcome};
    return {args.random_val[row], args.topp[row], top_k, split_temperature(args.temperature[row]),
            kNoOutcome};
}

// Sends `requests` to the device, and returns when they are back with their outcomes.
void execute(const SampleBatch &batch, RowRequest *requests, int clusters, cnrtQueue_t queue) {
    const size_t bytes = batch.rows * sizeof(RowRequest);
    copy_in_queue(batch.requests, requests, bytes, queue, cnrtMemcpyHostToDev);
    try {
        INFINIOP_CNRT(launch_random_sample, batch, std::min(clusters, batch.rows), queue);
        copy_in_queue(requests, batch.requests, bytes, queue, cnrtMemcpyDevToHost);
    } catch (...) {
        // The first copy must not outlive `requests`. The failure to report is the earlier one.
        static_cast<void>(cnrtQueueSync(queue));
        throw;
    }
    INFINIOP_CNRT(cnrtQueueSync, queue);
}

} // namespace

Kernel<RandomSamplePlan> BangBackend::prepare(const RandomSamplePlan &plan) const {
    SampleBatch layout{};
    layout.logit_type = logit_type(plan.logits);
    layout.vocabulary = int(plan.vocabulary);
    layout.result_bytes = plan.result.element_bytes;

    // The kernel's offsets have 32 bits, so rows that lie far apart take more launches.
    const int64_t row_step = plan.row_stride(plan.logits) * plan.logits.element_bytes;
    const int64_t result_step = plan.row_stride(plan.result) * plan.result.element_bytes;
    const int64_t longest_step = std::max({std::abs(row_step), std::abs(result_step), int64_t(1)});
    const int64_t launch_rows = std::min(kRowsPerLaunch, INT32_MAX / longest_step + 1);
    layout.row_step = launch_rows > 1 ? int32_t(row_step) : 0;
    layout.result_step = launch_rows > 1 ? int32_t(result_step) : 0;

    const int cores = attribute(cnrtAttrMcorePerCluster, device_id_);
    require(cores == kTasksPerRow, INFINI_STATUS_DEVICE_ARCHITECTURE_NOT_SUPPORTED,
            "the device has {} cores in a cluster, expected {}", cores, kTasksPerRow);
    const int clusters = attribute(cnrtAttrClusterCount, device_id_);

    const auto run = [=, device_id = device_id_, &plan](const RandomSamplePlan::Args &args,
                                                        Launch launch) {
        const DeviceScope scope(device_id);
        std::optional<std::pair<int64_t, RowFault>> failed;
        for (int64_t first = 0; first < plan.rows; first += launch_rows) {
            SampleBatch batch = layout;
            batch.rows = int(std::min(plan.rows - first, launch_rows));
            batch.logits = static_cast<const char *>(args.logits) + first * row_step;
            batch.results = static_cast<char *>(args.result) + first * result_step;
            batch.requests = reinterpret_cast<RowRequest *>(launch.workspace);

            RowRequest requests[kRowsPerLaunch];
            for (int i = 0; i < batch.rows; ++i)
                requests[i] = request_for(args, first + i, plan.top_k(args, first + i));
            execute(batch, requests, clusters, static_cast<cnrtQueue_t>(launch.stream));
            for (int i = 0; i < batch.rows; ++i) {
                require(requests[i].outcome != kNoOutcome, INFINI_STATUS_INTERNAL_ERROR,
                        "the device found no token for row {}", first + i);
                if (requests[i].outcome < 0 && !failed)
                    failed = {first + i, RowFault(requests[i].outcome)};
            }
        }
        if (failed) plan.fail_row(failed->first, failed->second);
    };
    return {size_t(std::min(plan.rows, kRowsPerLaunch)) * sizeof(RowRequest), run};
}

} // namespace infiniop::bang
