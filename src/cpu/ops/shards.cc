#include "ops/shards.h"

#include "cpu/layout/elements.h"
#include "cpu/ops/first_fault.h"
#include "cpu/ops/merged_head.h"
#include "cpu/ops/row_sampler.h"

#include <infiniop/ops/shards.h>

namespace infiniop::cpu {
namespace {

// One row's settings and given tokens, as both operators see them.
class ShardedRequest {
public:
    ShardedRequest(const Sharded &plan, const ParamsArray<SampleParams> &all, const Operand &given,
                   const void *tokens, int64_t row)
        : plan_(plan), asked_(all[row]), params_(given ? settings_to_score(asked_) : asked_),
          given_(given), tokens_(given.empty() ? nullptr : row_at(given, tokens, row)) {}

    const SampleParams &params() const { return params_; }
    int size() const { return unpadded_size(params_, plan_.vocabulary); }
    int64_t token(int64_t i) const { return load_integer(given_, tokens_, i * given_.strides[1]); }
    Outlook outlook(int64_t top_count) const { return {params_, size(), top_count, bool(given_)}; }

    infiniStatus_t status() const {
        for (int64_t i = 0; i < plan_.given_count; ++i)
            if (!plan_.is_token(token(i))) return kBadParam;
        return plan_.row_status(asked_);
    }

    uint64_t digest() const {
        uint64_t all = digest_with(digest_of(asked_), plan_.given_count);
        for (int64_t i = 0; i < plan_.given_count; ++i)
            all = digest_with(all, token(i));
        return all;
    }

private:
    const Sharded &plan_;
    SampleParams asked_, params_;
    const Operand &given_;
    const void *tokens_;
};

// `given` has room for the row's tokens.
void write_record(const SampleShardPlan &plan, const SampleShardPlan::Args &args, int64_t row,
                  const SliceSampler &sampler, std::byte *scratch, Candidate *given) {
    const ShardedRequest request(plan, args.params, plan.given, args.given, row);
    auto *record = static_cast<std::byte *>(row_at(plan.records, args.records, row));
    std::memset(record, 0, plan.records.shape[1]);
    const int64_t start = plan.start, length = plan.logits.shape[1];
    RecordHeader header = {INFINIOP_SHARD_RECORD_VERSION,
                           uint32_t(start),
                           uint32_t(length),
                           uint32_t(plan.vocabulary),
                           request.digest(),
                           NAN,
                           NAN,
                           -INFINITY,
                           0};
    // The merge meets the same bad setting, or sees that no record could decide the row.
    const bool valid = request.status() == INFINI_STATUS_SUCCESS;
    const int size = valid ? int(std::clamp<int64_t>(request.size() - start, 0, length)) : 0;
    const Outlook outlook = size > 0 ? request.outlook(0) : Outlook();
    if (outlook.chance != Outlook::kNone) {
        for (int64_t i = 0; i < plan.given_count; ++i) {
            const uint64_t own = uint64_t(request.token(i)) - start;
            given[i] = {-INFINITY, 0, own < uint64_t(size) ? int32_t(own) : -1};
        }
        SliceReport report = {
            outlook.temperature, request.params().logprobs == INFINIOP_LOGPROBS_RAW,
            int(std::min<int64_t>(plan.depth, size)), given, int(plan.given_count)};
        const LogitRow slice = {row_at(plan.logits, args.logits, row), plan.logits.dtype, size};
        header.count =
            sampler.summarize(slice, int(start), request.params(), request.size(), report, scratch);
        header.mass = report.mass;
        header.raw_mass = report.raw_mass;
        header.raw_top = report.raw_top;

        std::byte *next = record + sizeof header;
        const auto append = [&](const Candidate &found) {
            RecordEntry entry = {float(found.logit), -INFINITY, -1};
            if (found.token >= 0) {
                entry.raw = float(sampler.value_at(slice, found.token));
                entry.token = int32_t(start + found.token);
            }
            std::memcpy(std::exchange(next, next + sizeof entry), &entry, sizeof entry);
        };
        std::for_each(given, given + plan.given_count, append);
        std::for_each(report.best, report.best + std::max(header.count, 0), append);
    }
    std::memcpy(record, &header, sizeof header);
}

const std::byte *record_at(const MergeShardsPlan &plan, const void *records, int64_t slice,
                           int64_t row) {
    return pointers(records)[0] + slice * plan.records.step(0) + row * plan.records.step(1);
}

void check_records(const MergeShardsPlan &plan, const MergeShardsPlan::Args &args) {
    for (int64_t row = 0; row < plan.rows; ++row) {
        const ShardedRequest request(plan, args.params, plan.given, args.given, row);
        const uint64_t digest = request.digest();
        for (int64_t slice = 0, start = 0; slice < plan.slices(); ++slice) {
            RecordHeader header;
            std::memcpy(&header, record_at(plan, args.records, slice, row), sizeof header);
            plan.check_record(header, slice, row, start, digest);
            start += header.length;
        }
        for (int64_t i = 0; i < plan.given_count && !plan.status; ++i)
            plan.check_token(plan.given, row, request.token(i));
    }
}

// The i-th given token of a row, with the edited logit that its slice has noted.
Candidate given_token(const MergeShardsPlan &plan, const void *records, int64_t row, int64_t i,
                      int64_t token) {
    if (token < 0) return {0, NAN, -1};
    for (int64_t slice = 0; slice < plan.slices(); ++slice) {
        const std::byte *record = record_at(plan, records, slice, row);
        RecordHeader header;
        RecordEntry entry;
        std::memcpy(&header, record, sizeof header);
        std::memcpy(&entry, record + sizeof header + i * sizeof entry, sizeof entry);
        if (header.count > 0 && entry.token == token) return {entry.logit, NAN, entry.token};
    }
    return {0, -INFINITY, -1}; // It is padding, or its whole slice is ruled out.
}

// Returns a RowFault, or else 0. `given` has room for the row's tokens.
int32_t merge_row(const MergeShardsPlan &plan, const MergeShardsPlan::Args &args, int64_t row,
                  const SamplingKernels &kernels, const MergedHead::Scratch &layout,
                  std::byte *scratch, Candidate *given) {
    const ShardedRequest request(plan, args.params, plan.given, args.given, row);
    const SampleParams &params = request.params();
    const infiniStatus_t status = request.status();
    float logprob = NAN;
    Report report;
    int32_t outcome = status == INFINI_STATUS_SUCCESS ? MergedHead::kUndecided : kRowHasNoCandidate;
    const Outlook outlook =
        status == INFINI_STATUS_SUCCESS ? request.outlook(plan.top_count) : Outlook();
    if (outlook.chance != Outlook::kNone) {
        DrawRule rule = rule_of(params, request.size());
        if (plan.given) rule.uniform = 0; // which takes the best token, without a search
        for (int64_t i = 0; i < plan.given_count; ++i)
            given[i] = given_token(plan, args.records, row, i, request.token(i));
        report.scored = given;
        report.scored_count = int(plan.given_count);
        report.logprob = &logprob;
        if (plan.logprobs || plan.top_count) report.kind = infiniopLogprobs_t(params.logprobs);
        if (report.kind)
            report.top_count = int(std::min<int64_t>(plan.top_count, params.top_logprobs));
        MergedHead head(plan, record_at(plan, args.records, 0, row), outlook.temperature, kernels,
                        layout, scratch);
        outcome = head.fault() ? head.fault() : head.sample(rule, report);
    }

    const bool drawn = outcome >= 0, undecided = outcome == MergedHead::kUndecided;
    const auto store = [](const Operand &output, void *data, int64_t index, float value) {
        if (output) static_cast<float *>(data)[output.offset_of(index)] = value;
    };
    store_integer(plan.tokens, args.tokens, plan.tokens.offset_of(row),
                  drawn       ? outcome
                  : undecided ? INFINIOP_TOKEN_UNDECIDED
                              : INFINIOP_TOKEN_FAILED);
    if (plan.status)
        store_integer(plan.status, args.status, plan.status.offset_of(row),
                      status_after(status, undecided ? 0 : outcome));
    store(plan.state, args.state, row, drawn ? report.state : NAN);
    if (!plan.given) store(plan.logprobs, args.logprobs, row, drawn ? logprob : NAN);
    for (int64_t i = 0; i < plan.given_count; ++i)
        store(plan.logprobs, args.logprobs, row * plan.given_count + i,
              drawn && params.logprobs ? given[i].logprob : NAN);
    const RowResult result = {outcome, 0, 0, report.top, drawn ? report.top_count : 0};
    std::sort(report.top, report.top + result.top_count, ranks_before);
    result.store_top(plan.top_tokens, args.top_tokens, plan.top_logprobs, args.top_logprobs, row);
    return drawn || undecided ? 0 : outcome;
}

} // namespace

Kernel<SampleShardPlan> CpuBackend::prepare(const SampleShardPlan &plan) const {
    const SliceSampler sampler(isa_, plan.logits.dtype, plan.logits.shape[1], plan.vocabulary);
    const size_t share = sampler.scratch_bytes() + aligned(plan.given_count * sizeof(Candidate));
    const Team team = team_for_sampling(plan.rows, plan.logits.shape[1]);
    return {team.size() * share, [=, &plan](const SampleShardPlan::Args &args, Launch launch) {
                team.for_each(plan.rows, [&](int64_t row, int member) {
                    std::byte *scratch = launch.workspace + member * share;
                    write_record(plan, args, row, sampler, scratch,
                                 reinterpret_cast<Candidate *>(scratch + sampler.scratch_bytes()));
                });
            }};
}

Kernel<MergeShardsPlan> CpuBackend::prepare(const MergeShardsPlan &plan) const {
    const SamplingKernels &kernels = sampling_kernels(isa_);
    const int room = int(plan.slices() * plan.depth);
    const MergedHead::Scratch layout(kernels, room);
    const size_t share = layout.bytes + aligned(plan.given_count * sizeof(Candidate));
    const Team team = team_for_sampling(plan.rows, room);

    const auto run = [=, &plan, &kernels](const MergeShardsPlan::Args &args, Launch launch) {
        check_records(plan, args);
        FirstFault failed;
        team.for_each(plan.rows, [&](int64_t row, int member) {
            std::byte *scratch = launch.workspace + member * share;
            failed.note(row, merge_row(plan, args, row, kernels, layout, scratch,
                                       reinterpret_cast<Candidate *>(scratch + layout.bytes)));
        });
        if (failed && !plan.status) fail_row(failed.row(), failed.fault());
    };
    return {team.size() * share, run};
}

} // namespace infiniop::cpu
