// What a rank tells the others of its slice of one row, and what that can decide.
#pragma once

#include "ops/sample_params.h"

namespace infiniop {

// A record is this, an entry for each given token, and then the slice's best tokens by ascending
// id. It may lie at any address. Any change to it needs a new INFINIOP_SHARD_RECORD_VERSION.
struct RecordHeader {
    uint32_t version;
    uint32_t start, length, vocabulary;
    uint64_t digest;
    // Sums of weights, in which the slice's top weighs 1: of the edited logits at the outlook's
    // temperature, and of the raw ones. NaN if they are not wanted, or the top is not finite.
    double mass, raw_mass;
    float raw_top;
    // Of the best tokens: fewer than there is room for only if the slice has no more. Or a
    // RowFault.
    int32_t count;
};
struct RecordEntry {
    float logit, raw; // after the edits, and before
    int32_t token;
};
static_assert(sizeof(RecordHeader) == 48 && sizeof(RecordEntry) == 12);

// Equal for equal settings, wherever their arrays lie. It reads no array that a run would refuse.
uint64_t digest_of(const SampleParams &params);
uint64_t digest_with(uint64_t digest, uint64_t word);

// The settings that a row's distribution follows from. A raw score has next to none.
SampleParams settings_to_score(const SampleParams &params);

// The steps that decide by a count of the best tokens: top-k, top-h and a temperature of 0.
struct CountCut {
    int64_t count; // 0 for any other step
    bool ties;
};
CountCut count_cut(infiniopSampleStep_t step, const DrawRule &rule);

// What the first steps of a row's draw need of the slices.
struct Outlook {
    enum Chance { kNone, kHopeful, kSure };
    Outlook() = default;
    // `params` have been checked. `top_count` is how many top tokens are wanted.
    Outlook(const SampleParams &params, int vocabulary, int64_t top_count, bool scoring);

    Chance chance = kNone;
    int64_t depth = 0;     // the best tokens that each slice should list
    float temperature = 0; // at which the slices are weighed; 0 if they need not be
};

} // namespace infiniop
