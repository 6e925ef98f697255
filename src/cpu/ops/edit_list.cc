#include "cpu/ops/edit_list.h"

#include "core/backend.h"
#include "core/read_once.h"
#include "ops/dry.h"

#include <cmath>
#include <cstring>

namespace infiniop::cpu {
namespace {

// A bitmap takes whole cache lines, which are whole blocks too.
size_t words_for(int size) { return size_t(size + 511) / 512 * 16; }

uint32_t bit_of(uint32_t token) { return 1u << token % 32; }

} // namespace

size_t EditList::bytes(int size) {
    return aligned(2 * words_for(size) * 4 + size * sizeof(int32_t) + (size + 1) * sizeof(Edit));
}

EditList::EditList(const SampleParams &params, int size, std::byte *memory)
    : params_(params), size_(size), words_(words_for(size)),
      untouched_(reinterpret_cast<uint32_t *>(memory)), edited_(untouched_ + words_),
      places_(reinterpret_cast<int32_t *>(edited_ + words_)),
      list_(reinterpret_cast<Edit *>(places_ + size)) {}

EditList::EditList(const EditList &whole, int start, int size, std::byte *memory)
    : EditList(whole.params_, size, memory) {
    const size_t used = (size_ + 31) / 32, first = start / 32;
    std::memset(untouched_, 0, 2 * words_ * 4); // and `edited_`, which follows
    for (size_t word = 0; word < used; ++word) {
        // The word after the last of `whole` is in its other bitmap, and none of its bits is kept.
        uint64_t pair;
        std::memcpy(&pair, whole.untouched_ + first + word, sizeof pair);
        untouched_[word] = uint32_t(pair >> start % 32);
    }
    if (size_ % 32) untouched_[used - 1] &= bit_of(size_) - 1;
    for (const Edit *edit = whole.list_; edit < whole.list_ + whole.count_; ++edit) {
        const uint32_t token = edit->token - start;
        if (token >= size_) continue;
        edited_[token / 32] |= bit_of(token);
        places_[token] = count_;
        list_[count_++] = {int32_t(token), edit->count, edit->bias, edit->dry};
    }
}

EditList::EditList(const SampleParams &params, History *history, int size, std::byte *memory)
    : EditList(params, size, memory) {
    start_from_mask();
    if (history) forbid_repeats(*history);
    if (params.min_tokens > 0) forbid_stops();
    std::memset(edited_, 0, words_ * 4);

    if (is_on(INFINIOP_STEP_PENALTIES, params)) {
        if (history)
            add_seen(history->seen(params.penalty_last_n));
        else
            add_occurrences();
    }
    for (size_t i = 0; i < params.bias_length; ++i) {
        if (Edit *edit = edit_of(read_once(params.bias_tokens[i]))) {
            const float sum = edit->bias + params.bias_values[i];
            edit->bias = std::isnan(sum) ? -INFINITY : sum; // -inf overrules +inf
        }
    }
    if (is_on(INFINIOP_STEP_DRY, params))
        for (const auto [token, amount] : dry_penalties(params, *history))
            if (Edit *edit = edit_of(token)) edit->dry = std::max(edit->dry, amount);
}

void EditList::start_from_mask() {
    const size_t used = (size_ + 31) / 32;
    const size_t given = params_.mask ? std::min(params_.mask_words, used) : used;
    if (params_.mask)
        std::memcpy(untouched_, params_.mask, given * 4);
    else
        std::memset(untouched_, 0xff, given * 4);
    std::memset(untouched_ + given, 0, (words_ - given) * 4);
    if (size_ % 32) untouched_[used - 1] &= bit_of(size_) - 1;

    if (!params_.allowed_tokens) return;
    uint32_t *const listed = edited_; // which is not yet in use
    std::memset(listed, 0, words_ * 4);
    for (size_t i = 0; i < params_.allowed_tokens_length; ++i)
        if (const uint32_t token = read_once(params_.allowed_tokens[i]); token < size_)
            listed[token / 32] |= bit_of(token);
    for (size_t word = 0; word < used; ++word)
        untouched_[word] &= listed[word];
}

void EditList::forbid(uint32_t token) {
    if (token < size_) untouched_[token / 32] &= ~bit_of(token);
}

void EditList::forbid_repeats(const History &history) {
    for_each_sequence(params_.bad_words, params_.bad_words_length,
                      [&](const int32_t *begin, const int32_t *end) {
                          if (history.has_at(begin, end - 1)) forbid(read_once(end[-1]));
                      });
    if (params_.no_repeat_ngram_size == 1) {
        for (const int32_t token : history.tokens())
            forbid(token);
    } else if (params_.no_repeat_ngram_size > 1) {
        for (const auto &repeat : history.repeats(SIZE_MAX, params_.no_repeat_ngram_size - 1))
            forbid(repeat.next);
    }
}

void EditList::forbid_stops() {
    int32_t generated = 0;
    for (size_t i = 0; i < params_.history_length && generated < params_.min_tokens; ++i)
        generated += params_.history[i] >= 0;
    if (generated == params_.min_tokens) return;

    uint32_t *const before = edited_; // which is not yet in use
    std::memcpy(before, untouched_, words_ * 4);
    for (size_t i = 0; i < params_.stop_tokens_length; ++i)
        forbid(read_once(params_.stop_tokens[i]));
    // A grammar that allows nothing else may end, as in vLLM.
    if (std::all_of(untouched_, untouched_ + words_, [](uint32_t word) { return word == 0; }))
        std::memcpy(untouched_, before, words_ * 4);
}

// The list is still empty, and the ids ascend. A mask makes a branch on each token's bit
// unpredictable, so the allowed ones are found 64 at a time.
void EditList::add_seen(const std::vector<History::Seen> &seen) {
    const auto is_in_row = [this](History::Seen one) { return uint32_t(one.token) < size_; };
    const size_t length = std::partition_point(seen.begin(), seen.end(), is_in_row) - seen.begin();
    uint32_t *const untouched = untouched_, *const edited = edited_;
    int32_t *const places = places_;
    Edit *const list = list_;
    int count = 0;
    uint32_t word = 0, bits = 0;
    for (size_t first = 0; first < length; first += 64) {
        const History::Seen *chunk = seen.data() + first;
        uint64_t allowed = 0;
        for (int i = int(std::min<size_t>(length - first, 64)) - 1; i >= 0; --i) {
            const uint32_t token = chunk[i].token;
            allowed += allowed + (untouched[token / 32] >> token % 32 & 1);
        }
        for (; allowed; allowed &= allowed - 1) {
            const auto [id, uses] = chunk[__builtin_ctzll(allowed)];
            const uint32_t token = id;
            // The word stays in a register, since reading it back would wait for the last store.
            bits = (bits & -uint32_t(token / 32 == word)) | bit_of(token);
            word = token / 32;
            edited[word] = bits;
            places[token] = count;
            list[count++] = {id, uses, 0, 0};
        }
    }
    count_ = count;
    for (size_t i = 0, words = words_; i < words; ++i)
        untouched[i] &= ~edited[i];
}

void EditList::add_occurrences() {
    for (size_t i = 0; i < params_.prompt_length && params_.repetition_penalty != 1; ++i)
        if (Edit *edit = edit_of(read_once(params_.prompt[i]))) edit->count = 0;
    for (size_t i = 0; i < params_.history_length; ++i)
        if (Edit *edit = edit_of(read_once(params_.history[i])))
            edit->count = std::max(edit->count, 0) + 1;
}

inline Edit *EditList::edit_of(uint32_t token) {
    if (token >= size_) return nullptr;
    const uint32_t word = token / 32, bit = bit_of(token);
    if (edited_[word] & bit) return list_ + places_[token];
    if (!(untouched_[word] & bit)) return nullptr;
    untouched_[word] ^= bit;
    edited_[word] |= bit;
    places_[token] = count_;
    list_[count_] = {int32_t(token), Edit::kUnseen, 0, 0};
    return list_ + count_++;
}

} // namespace infiniop::cpu
