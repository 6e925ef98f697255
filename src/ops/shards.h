#pragma once

#include "ops/shard_record.h"

namespace infiniop {

// What the two operators share. `vocabulary` is that of the whole rows.
struct Sharded : SettingsPlan {
    void check_shared(const ParamsArray<SampleParams> &params, const CallMemory &memory) const;

    int64_t given_count = 0; // for each row
    int64_t depth;           // the best tokens that a record has room for

protected:
    void take_records(const Operand &records, const Operand &given, size_t vocabulary);

private:
    bool scoring_;
};

struct SampleShardPlan : Sharded {
    struct Args {
        void *records;
        const void *logits, *given;
        ParamsArray<SampleParams> params;
    };
    SampleShardPlan(Desc records, Desc logits, Desc given, size_t start, size_t vocabulary);
    void check(const Args &args, const CallMemory &memory) const {
        check_shared(args.params, memory);
    }

    Operand records, logits, given;
    int64_t start;
};

struct MergeShardsPlan : Sharded {
    struct Args {
        void *tokens, *logprobs, *top_tokens, *top_logprobs, *status, *state;
        const void *records, *given;
        ParamsArray<SampleParams> params;
    };
    MergeShardsPlan(Desc tokens, Desc logprobs, Desc top_tokens, Desc top_logprobs, Desc status,
                    Desc state, Desc records, Desc given, size_t vocabulary);
    void check(const Args &args, const CallMemory &memory) const {
        check_shared(args.params, memory);
    }

    int64_t slices() const { return records.shape[0]; }
    // A backend calls this on each record, before it writes anything. `start` is where the slices
    // before it end.
    void check_record(const RecordHeader &header, int64_t slice, int64_t row, int64_t start,
                      uint64_t digest) const;

    Operand tokens, logprobs, top_tokens, top_logprobs, status, state, records, given;
    int64_t top_count = 0;
};

} // namespace infiniop
