#include "ops/shards.h"

#include "core/descriptor.h"

#include <infiniop/ops/shards.h>

namespace infiniop {
namespace {

constexpr DtypeSet kIds = {INFINI_DTYPE_I32, INFINI_DTYPE_I64};

int64_t record_bytes(int64_t entries) {
    return sizeof(RecordHeader) + entries * sizeof(RecordEntry);
}

void require_vocabulary(size_t vocabulary) {
    require(vocabulary >= 1 && vocabulary <= INFINIOP_MAX_VOCABULARY, kBadParam,
            "vocabulary is {}, expected 1 to {}", vocabulary, INFINIOP_MAX_VOCABULARY);
}

bool is_valid(const SampleParams &params, size_t vocabulary) {
    try {
        check_members(params, vocabulary, {});
        return true;
    } catch (const Error &) {
        return false;
    }
}

} // namespace

void Sharded::take_records(const Operand &records, const Operand &given, size_t whole) {
    require_vocabulary(whole);
    vocabulary = int64_t(whole);
    batched = true;
    rows = records.shape[-2];
    records.require_dtype({INFINI_DTYPE_U8});
    records.require_unit_last_stride();
    require(rows <= INFINIOP_MAX_BATCH, kBadShape, "records has shape {}, expected at most {} rows",
            records.shape, INFINIOP_MAX_BATCH);
    scoring_ = bool(given);
    if (given) {
        given.require_dtype(kIds);
        given.require_rank(2);
        given_count = given.shape[1];
        given.require_shape({rows, given_count}, records);
    }
    const int64_t least = record_bytes(given_count + 1);
    require(records.shape[-1] >= least, kBadShape,
            "records has shape {}, expected {} bytes or more for each row", records.shape, least);
    depth = (records.shape[-1] - least) / int64_t(sizeof(RecordEntry)) + 1;
    require(depth + given_count <= INFINIOP_MAX_VOCABULARY, kBadShape,
            "records has shape {}, expected room for at most {} tokens in each row", records.shape,
            INFINIOP_MAX_VOCABULARY);
}

void Sharded::check_shared(const ParamsArray<SampleParams> &all, const CallMemory &memory) const {
    check_settings(all, memory);
    for (size_t i = 0; i < all.count(); ++i) {
        const SampleParams params = scoring_ ? settings_to_score(all[i]) : all[i];
        const bool draws = !scoring_ && (params.temperature != 0 || params.dynatemp_range != 0);
        require(params.random_source != INFINIOP_RANDOM_FRESH ||
                    !(draws || is_on(INFINIOP_STEP_XTC, params)),
                kBadParam,
                "random_source is FRESH{}, expected a seed or a uniform that all ranks share",
                all.where(i));
    }
}

SampleShardPlan::SampleShardPlan(Desc records_desc, Desc logits_desc, Desc given_desc, size_t first,
                                 size_t whole)
    : records(output("records", records_desc)), logits(input("logits", logits_desc)),
      given(input("given", given_desc, kOptional)), start(int64_t(first)) {
    records.require_rank(2);
    take_records(records, given, whole);
    logits.require_dtype(kNarrowFloats);
    logits.require_rank(2);
    logits.require_shape({rows, logits.shape[1]}, records);
    logits.require_unit_last_stride();
    require(first <= whole && logits.shape[1] <= vocabulary - start, kBadParam,
            "start is {} and logits has shape {}, expected a slice within the vocabulary of {}",
            first, logits.shape, vocabulary);
    fails_rows_alone = true;
}

MergeShardsPlan::MergeShardsPlan(Desc tokens_desc, Desc logprobs_desc, Desc top_tokens_desc,
                                 Desc top_logprobs_desc, Desc status_desc, Desc state_desc,
                                 Desc records_desc, Desc given_desc, size_t whole)
    : tokens(output("tokens", tokens_desc)),
      logprobs(output("logprobs", logprobs_desc, given_desc ? kRequired : kOptional)),
      top_tokens(output("top_tokens", top_tokens_desc, top_logprobs_desc ? kRequired : kOptional)),
      top_logprobs(output("top_logprobs", top_logprobs_desc, top_tokens ? kRequired : kOptional)),
      status(output("status", status_desc, kOptional)),
      state(output("state", state_desc, kOptional)), records(input("records", records_desc)),
      given(input("given", given_desc, kOptional)) {
    records.require_rank(3);
    take_records(records, given, whole);
    require(
        slices() >= 1 && slices() <= INFINIOP_MAX_VOCABULARY / depth, kBadShape,
        "records has shape {}, expected 1 slice or more, with room for {} tokens in all at most",
        records.shape, INFINIOP_MAX_VOCABULARY);
    take_status(status, {rows}, records);
    tokens.require_dtype(kIds);
    tokens.require_shape({rows}, records);
    for (const Operand *floats : {&logprobs, &top_logprobs, &state})
        if (*floats) floats->require_dtype({INFINI_DTYPE_F32});
    if (logprobs) logprobs.require_shape_of(given ? given : tokens);
    if (state) state.require_shape_of(tokens);
    for (const Operand *of_a_draw : {&top_tokens, &state})
        require(!(given && *of_a_draw), kBadParam, "{} is not NULL, expected none beside given",
                of_a_draw->name);
    if (top_tokens) {
        top_tokens.require_dtype(kIds);
        top_tokens.require_rank(2);
        top_count = top_tokens.shape[1];
        top_tokens.require_shape({rows, top_count}, records);
        top_logprobs.require_shape_of(top_tokens);
    }
}

void MergeShardsPlan::check_record(const RecordHeader &header, int64_t slice, int64_t row,
                                   int64_t start, uint64_t digest) const {
    require(header.version == INFINIOP_SHARD_RECORD_VERSION, kBadParam,
            "records has version {} at [{}, {}], expected {}", header.version, slice, row,
            INFINIOP_SHARD_RECORD_VERSION);
    const int64_t end = int64_t(header.start) + header.length;
    require(header.vocabulary == vocabulary && header.start == start &&
                (slice + 1 < slices() || end == vocabulary),
            kBadParam,
            "records has the logits [{}, {}) of {} at [{}, {}], expected slices that join up, this "
            "one from {}, and end at {}",
            header.start, end, header.vocabulary, slice, row, start, vocabulary);
    require(header.digest == digest, kBadParam,
            "records was written from other settings at [{}, {}], expected the same on every rank",
            slice, row);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopAdviseShards(infiniopShardAdvice_t *advice,
                                    const infiniopSampleParams_t *params, size_t params_count,
                                    size_t vocabulary, size_t top_count, size_t given_count) {
    return guard("advise_shards", [&] {
        const DefaultFloatMode mode;
        non_null(advice, "advice");
        require_vocabulary(vocabulary);
        require(given_count <= INFINIOP_MAX_REQUEST_LENGTH, kBadParam,
                "given_count is {}, expected at most {}", given_count, INFINIOP_MAX_REQUEST_LENGTH);
        const ParamsArray<SampleParams> all(params, params_count);
        all.check(int64_t(params_count));
        infiniopShardAdvice_t found = {};
        int64_t depth = 1;
        for (size_t i = 0; i < params_count; ++i) {
            const SampleParams given = all[i], own = given_count ? settings_to_score(given) : given;
            found.digest = digest_with(found.digest, digest_of(given));
            if (!is_valid(given, vocabulary)) {
                ++found.sure; // to fail
                continue;
            }
            const Outlook outlook(own, int(vocabulary), std::min(top_count, vocabulary),
                                  given_count);
            found.sure += outlook.chance == Outlook::kSure;
            found.hopeful += outlook.chance == Outlook::kHopeful;
            depth = std::max(depth, outlook.depth);
        }
        found.record_bytes = record_bytes(depth + given_count);
        *advice = found;
    });
}

infiniStatus_t infiniopCreateSampleShardDescriptor(infiniopHandle_t handle,
                                                   infiniopOperatorDescriptor_t *desc, Desc records,
                                                   Desc logits, Desc given, size_t start,
                                                   size_t vocabulary) {
    return create<SampleShardPlan>("sample_shard", handle, desc, records, logits, given, start,
                                   vocabulary);
}

infiniStatus_t infiniopSampleShard(infiniopOperatorDescriptor_t desc, void *workspace,
                                   size_t workspace_size, void *records, const void *logits,
                                   const void *given, const infiniopSampleParams_t *params,
                                   size_t params_count, void *stream) {
    return run<SampleShardPlan>("sample_shard", desc, workspace, workspace_size, stream, records,
                                logits, given, ParamsArray<SampleParams>{params, params_count});
}

infiniStatus_t infiniopCreateMergeShardsDescriptor(infiniopHandle_t handle,
                                                   infiniopOperatorDescriptor_t *desc, Desc tokens,
                                                   Desc logprobs, Desc top_tokens,
                                                   Desc top_logprobs, Desc status, Desc state,
                                                   Desc records, Desc given, size_t vocabulary) {
    return create<MergeShardsPlan>("merge_shards", handle, desc, tokens, logprobs, top_tokens,
                                   top_logprobs, status, state, records, given, vocabulary);
}

infiniStatus_t infiniopMergeShards(infiniopOperatorDescriptor_t desc, void *workspace,
                                   size_t workspace_size, void *tokens, void *logprobs,
                                   void *top_tokens, void *top_logprobs, void *status, void *state,
                                   const void *records, const void *given,
                                   const infiniopSampleParams_t *params, size_t params_count,
                                   void *stream) {
    return run<MergeShardsPlan>("merge_shards", desc, workspace, workspace_size, stream, tokens,
                                logprobs, top_tokens, top_logprobs, status, state, records, given,
                                ParamsArray<SampleParams>{params, params_count});
}
