#include "ops/shard_record.h"

#include <algorithm>

namespace infiniop {
namespace {

// A deeper record would save little over a slice.
constexpr int64_t kMostDepth = 1024;
// This many hold nearly all the mass of a confident model's row.
constexpr int64_t kHopefulDepth = 64;
// For the tokens that tie with a cut's last, of which a BF16 row has a few.
constexpr int64_t kTieRoom = 14;

uint64_t digest_with(uint64_t digest, const void *data, size_t bytes) {
    // Four chains hide the latency of the products.
    uint64_t chains[4] = {digest, bytes, 0, 0}, words[4];
    const auto *from = static_cast<const std::byte *>(data);
    const auto add = [&] {
        for (int i = 0; i < 4; ++i)
            chains[i] = infiniop::digest_with(chains[i], words[i]);
    };
    for (; bytes >= sizeof words; bytes -= sizeof words, from += sizeof words, add())
        std::memcpy(words, from, sizeof words);
    std::memset(words, 0, sizeof words);
    std::memcpy(words, from, bytes);
    add();
    for (const uint64_t chain : chains)
        digest = infiniop::digest_with(digest, chain);
    return digest;
}

bool edits_after_a_filter(const DrawRule &rule) {
    return std::any_of(rule.steps, rule.steps + rule.step_count,
                       [](infiniopSampleStep_t step) { return step >= INFINIOP_STEP_PENALTIES; });
}

} // namespace

uint64_t digest_with(uint64_t digest, uint64_t word) {
    digest = (digest ^ word) * 0x9e3779b97f4a7c15 + 1;
    return digest ^ digest >> 29;
}

uint64_t digest_of(const SampleParams &params) {
    SampleParams members = params;
    members.size = 0;
    uint64_t digest = 0;
    // A bias comes from a hash table, whose order may differ between ranks.
    if (params.bias_tokens && params.bias_values &&
        params.bias_length <= INFINIOP_MAX_REQUEST_LENGTH) {
        for (size_t i = 0; i < params.bias_length; ++i) {
            uint32_t bits;
            std::memcpy(&bits, params.bias_values + i, sizeof bits);
            digest += digest_with(digest_with(0, params.bias_tokens[i]), bits);
        }
        members.bias_tokens = nullptr;
        members.bias_values = nullptr;
    }
    for_each_array(members, [&](const char *, auto &array, size_t length) {
        const bool readable = array && length <= INFINIOP_MAX_REQUEST_LENGTH;
        digest = readable ? digest_with(digest, array, 4 * length) : digest_with(digest, 0);
        array = nullptr;
    });
    return digest_with(digest, &members, sizeof members);
}

SampleParams settings_to_score(const SampleParams &params) {
    if (params.logprobs == INFINIOP_LOGPROBS_PROCESSED) return params;
    SampleParams plain = ParamsTraits<SampleParams>::defaults();
    plain.vocab_size = params.vocab_size;
    plain.random_source = INFINIOP_RANDOM_GIVEN;
    plain.logprobs = params.logprobs ? INFINIOP_LOGPROBS_PROCESSED : INFINIOP_LOGPROBS_NONE;
    return plain;
}

CountCut count_cut(infiniopSampleStep_t step, const DrawRule &rule) {
    const SampleParams &params = rule.params;
    if (step == INFINIOP_STEP_TOP_K)
        return {std::max(params.top_k, rule.min_keep_binds_top_k ? params.min_keep : 0),
                params.keep_ties != INFINIOP_KEEP_TIES_NONE};
    if (step == INFINIOP_STEP_TOP_H)
        return {kLeadingTokens, params.keep_ties == INFINIOP_KEEP_TIES_ALL};
    return {step == INFINIOP_STEP_TEMPERATURE && params.temperature == 0 &&
                params.dynatemp_range == 0,
            false};
}

Outlook::Outlook(const SampleParams &params, int vocabulary, int64_t top_count, bool scoring) {
    const DrawRule rule = rule_of(params, vocabulary);
    top_count = params.logprobs ? std::min<int64_t>(top_count, params.top_logprobs) : 0;
    // A record lists the best edited logits, and a merge draws from a short row of them.
    if (vocabulary > kMostCoarseVocabulary || edits_after_a_filter(rule) ||
        top_count > kMostDepth ||
        (top_count && params.logprobs == INFINIOP_LOGPROBS_RAW && has_edits(params)))
        return;

    float scale = 1;
    bool has_floor = false;
    const auto hope = [&](bool weighed, int64_t count) {
        chance = kHopeful;
        depth = std::max(count, top_count);
        temperature = weighed ? scale : 0;
    };
    for (int i = 0; i < rule.step_count; ++i) {
        const infiniopSampleStep_t step = rule.steps[i];
        if (const CountCut cut = count_cut(step, rule); cut.count && cut.count <= kMostDepth) {
            hope(false, cut.count + cut.ties * kTieRoom);
            chance = kSure;
            return;
        }
        if (step == INFINIOP_STEP_TEMPERATURE && params.dynatemp_range == 0) {
            scale = params.temperature;
        } else if (step == INFINIOP_STEP_MIN_P) {
            has_floor = true;
        } else if (step == INFINIOP_STEP_TOP_P && !has_floor) {
            hope(true, kHopefulDepth);
            return;
        } else {
            if (has_floor) hope(false, kHopefulDepth);
            return;
        }
    }
    if (has_floor) {
        hope(false, kHopefulDepth);
    } else if (!params.mirostat && params.adaptive_target < 0) {
        // Nothing is cut, so a given token's logprob needs only the mass.
        hope(true, scoring ? 1 : kHopefulDepth);
        if (scoring) chance = kSure;
    }
}

} // namespace infiniop
