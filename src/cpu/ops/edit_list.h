// Gathers a row's masks, bans, bias, penalties and DRY, as the kernels take them. Beyond two bits
// for each token, that takes time in proportion to their number.
#pragma once

#include "cpu/ops/sampling_kernels.h"
#include "ops/history.h"

namespace infiniop::cpu {

class EditList {
public:
    // The memory that it takes for rows of up to `size` tokens, a multiple of 64 bytes.
    static size_t bytes(int size);

    // Tokens from `size` on are padding, and their edits are dropped. It may allocate only if it
    // has a history.
    EditList(const SampleParams &params, History *history, int size, std::byte *memory);
    // Those of `whole` for the `size` tokens from `start`, counted from there.
    EditList(const EditList &whole, int start, int size, std::byte *memory);

    Edits edits() const { return {untouched_, edited_, places_, list_, count_}; }

private:
    EditList(const SampleParams &params, int size, std::byte *memory);
    void start_from_mask();
    void forbid(uint32_t token);
    void forbid_repeats(const History &history);
    void forbid_stops();
    void add_seen(const std::vector<History::Seen> &seen);
    void add_occurrences();
    // The token's edit, or NULL if it is forbidden.
    Edit *edit_of(uint32_t token);

    const SampleParams &params_;
    uint32_t size_;
    size_t words_;
    uint32_t *untouched_, *edited_;
    int32_t *places_;
    Edit *list_;
    int count_ = 0;
};

} // namespace infiniop::cpu
