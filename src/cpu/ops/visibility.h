// Which keys each query of an attention call sees: by its position, or by a mask. The kernel asks
// about a run of keys at a time, and gets a bit for each.
#pragma once

#include "cpu/layout/staging.h"
#include "cpu/ops/attention_kernels.h"

namespace infiniop::cpu {

// Bit i stands for the i-th key of a run.
using KeySet = __uint128_t;
constexpr int kKeySetBits = 128;

inline KeySet first_keys(int64_t count) {
    return count >= kKeySetBits ? ~KeySet(0) : (KeySet(1) << std::max<int64_t>(count, 0)) - 1;
}
// These two need a set that is not empty.
inline int lowest_key(KeySet set) {
    return uint64_t(set) ? __builtin_ctzll(uint64_t(set)) : 64 + __builtin_ctzll(set >> 64);
}
inline int past_highest_key(KeySet set) {
    return set >> 64 ? 128 - __builtin_clzll(set >> 64) : 64 - __builtin_clzll(uint64_t(set));
}

// Widens `hull` to the keys that `sight` spans as well.
inline void widen(Sight &hull, const Sight &sight) {
    if (!sight.count) return;
    hull.begin = hull.count ? std::min(hull.begin, sight.begin) : sight.begin;
    hull.end = std::max(hull.end, sight.end);
    hull.count = hull.end - hull.begin;
}

// Which of the `count` keys from `first` are in sight.
inline KeySet seen_keys(const Sight &sight, int64_t first, int count) {
    const bool gapless = sight.count == sight.end - sight.begin;
    if (gapless && sight.begin <= first && first + count <= sight.end) return first_keys(count);
    const KeySet spanned =
        first_keys(std::min<int64_t>(sight.end - first, count)) & ~first_keys(sight.begin - first);
    if (gapless || !spanned) return spanned;
    const uint64_t *words = sight.bits + first / 64;
    const int shift = first % 64;
    const KeySet low = (KeySet(words[1]) << 64 | words[0]) >> shift;
    return spanned & (shift ? low | KeySet(words[2]) << (kKeySetBits - shift) : low);
}

// A batch of a paged call, whose tokens lie among the others' in one list.
struct Sequence {
    int64_t first_token, tokens;
    int64_t keys; // up to its first token's own
};

// What the queries of one run see. Each batch counts its tokens from 0.
struct Sights {
    Sight of(int64_t batch, int64_t head, int64_t token) const {
        if (scanned) return scanned[batch * batch_step + head * head_step + token];
        const int64_t end = sequences ? sequences[batch].keys + token : keys + (causal ? token : 0),
                      count = std::min(end, window);
        return {end - count, end, count, biased, nullptr, nullptr};
    }
    // The keys that `tokens` tokens from `first` span, in any of `heads` heads.
    Sight hull(int64_t batch, int64_t heads, int64_t first, int64_t tokens) const {
        Sight all = {};
        for (int64_t head = 0; head < (head_step ? heads : 1); ++head)
            for (int64_t token = first; token < first + tokens; ++token)
                widen(all, of(batch, head, token));
        return all;
    }

    // Without a mask, the first token sees this many keys. If `causal`, each next sees one more.
    int64_t keys = 0;
    bool causal = false;
    // Or each batch has a number of its own, and a token may see only the last few.
    const Sequence *sequences = nullptr;
    int64_t window = INT64_MAX;
    // With a mask, these are its rows. A step is 0 along an axis that is broadcast.
    const Sight *scanned = nullptr;
    int64_t batch_step = 0, head_step = 0;
    bool biased = false; // whether any row of the mask is, or the heads have slopes
};

// Reads a mask [1 or B, 1 or Hq, S, T] once for all the heads that share it, into a bit for each
// key. Only a mask that holds more than 0 and -inf is read again.
class MaskScan {
public:
    MaskScan(const CpuBackend &backend, WorkspaceLayout &workspace, const Tensor &mask)
        : mask_(backend, workspace, mask, Staged::kDenseRows), rows_(mask.row_count()),
          words_(divide_up(mask.shape[3], 64) + 2), // seen_keys reads two more
          sights_at_(workspace.reserve(rows_, sizeof(Sight))),
          bits_at_(workspace.reserve(rows_, words_ * sizeof(uint64_t))),
          team_(backend.team_for(rows_, 8.0 * mask.count)),
          scan_(attention_kernels(backend.isa()).for_type(mask.dtype).scan_mask),
          read_(backend.isa(), INFINI_DTYPE_F32, mask.dtype) {}

    Sights operator()(const void *data, Launch launch) const {
        const void *mask = mask_.read(data, launch);
        const Tensor &layout = mask_.layout();
        auto *sights = reinterpret_cast<Sight *>(launch.workspace + sights_at_);
        team_.for_ranges(rows_, [&](int64_t begin, int64_t end, int) {
            for (int64_t row = begin; row < end; ++row) {
                auto *bits =
                    reinterpret_cast<uint64_t *>(launch.workspace + bits_at_) + row * words_;
                std::byte *terms =
                    pointers(mask)[0] + layout.offset_of_row(row) * layout.element_bytes;
                Sight &sight = *new (sights + row) Sight(scan_(bits, terms, layout.shape[3]));
                sight.bits = bits;
                sight.terms = terms;
                bits[words_ - 2] = bits[words_ - 1] = 0;
            }
        });
        const int64_t heads = layout.shape[1], tokens = layout.shape[2];
        Sights all;
        all.scanned = sights;
        all.batch_step = layout.shape[0] > 1 ? heads * tokens : 0;
        all.head_step = heads > 1 ? tokens : 0;
        all.biased = std::any_of(sights, sights + rows_, [](const Sight &s) { return s.biased; });
        return all;
    }

    // A row's terms for the `count` keys from `first`.
    void read_terms(float *out, const Sight &sight, int64_t first, int count) const {
        const int64_t step = mask_.layout().element_bytes;
        read_({pointers(out)[0], sizeof(float)}, {sight.terms + first * step, step}, count);
    }

private:
    StagedInput mask_;
    int64_t rows_, words_;
    size_t sights_at_, bits_at_;
    Team team_;
    ScanMaskFn scan_;
    Transfer read_;
};

} // namespace infiniop::cpu
