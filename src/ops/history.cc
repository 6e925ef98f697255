#include "ops/history.h"

#include "core/read_once.h"

#include <algorithm>

namespace infiniop {
namespace {

// An id that no row of logits has needs no count.
bool is_drawable(int32_t token) { return token < INFINIOP_MAX_VOCABULARY; }

// The least distance from `distance` on, before `end`, at which `token` lies; or else `limit`.
size_t find_back(const int32_t *end, size_t distance, size_t limit, int32_t token) {
    constexpr size_t kChunk = 32;
    for (; distance + kChunk <= limit; distance += kChunk) {
        const int32_t *chunk = end - distance - kChunk;
        int found = 0; // without an early exit, the loop is vectorised
        for (size_t i = 0; i < kChunk; ++i)
            found |= chunk[i] == token ? -1 : 0;
        if (found) break;
    }
    while (distance < limit && *(end - 1 - distance) != token)
        ++distance;
    return distance;
}

} // namespace

History::History(const SampleParams &params) {
    tokens_.reserve(params.prompt_length + params.history_length);
    for (size_t i = 0; i < params.prompt_length; ++i)
        if (const int32_t token = read_once(params.prompt[i]); token >= 0) tokens_.push_back(token);
    prompt_length_ = tokens_.size();
    for (size_t i = 0; i < params.history_length; ++i)
        push(read_once(params.history[i]));
}

void History::reserve(size_t more) {
    const size_t generated = tokens_.size() - prompt_length_ + more;
    require(generated <= INFINIOP_MAX_REQUEST_LENGTH, kBadParam,
            "the history would have length {}, expected at most {}", generated,
            INFINIOP_MAX_REQUEST_LENGTH);
    if (tokens_.size() + more > tokens_.capacity())
        tokens_.reserve(tokens_.size() + std::max(more, tokens_.size() / 2 + 64));
}

void History::push(int32_t token) noexcept {
    if (token < 0) return;
    tokens_.push_back(token);
    greatest_ = std::max(greatest_, token);
}

const std::vector<History::Seen> &History::seen(int32_t penalty_last_n) {
    // Each insertion may move the whole list, so many are quicker through a table.
    constexpr size_t kMostInsertions = 256;
    if (penalty_last_n != window_ || tokens_.size() - counted_ > kMostInsertions) {
        seen_.clear();
        counted_ = 0;
        window_ = penalty_last_n;
        recount();
    }
    for (; counted_ < tokens_.size(); ++counted_)
        count(counted_);
    return seen_;
}

std::vector<History::Seen>::iterator History::place_of(int32_t token) {
    return std::lower_bound(seen_.begin(), seen_.end(), token,
                            [](Seen seen, int32_t id) { return seen.token < id; });
}

void History::count(size_t position) {
    if (const int32_t token = tokens_[position]; is_drawable(token)) {
        auto place = place_of(token);
        if (place == seen_.end() || place->token != token) place = seen_.insert(place, {token, 0});
        place->count += window_ != kNoPenaltyWindow || position >= prompt_length_;
    }
    if (window_ < 0 || position < size_t(window_)) return;
    if (const int32_t leaving = tokens_[position - window_]; is_drawable(leaving)) {
        const auto place = place_of(leaving);
        if (--place->count == 0) seen_.erase(place);
    }
}

void History::recount() {
    const size_t size = tokens_.size();
    const size_t first = window_ < 0 ? 0 : size - std::min<size_t>(size, window_);
    const size_t first_counted = window_ == kNoPenaltyWindow ? prompt_length_ : first;
    // Only a token's presence and whether it counts are sorted: twice its id, plus 1 if it does.
    std::vector<int32_t> keys;
    keys.reserve(size - first);
    for (size_t i = first; i < size; ++i)
        if (is_drawable(tokens_[i])) keys.push_back(2 * tokens_[i] + (i >= first_counted));
    std::sort(keys.begin(), keys.end());
    std::vector<Seen> seen;
    for (const int32_t key : keys) {
        if (seen.empty() || seen.back().token != key / 2) seen.push_back({key / 2, 0});
        seen.back().count += key % 2;
    }
    seen_ = std::move(seen);
    counted_ = size;
}

// This is the Z-algorithm on the window read backwards. Comparing naively would take quadratic time
// on one repeated token, which is the very case that DRY is for.
std::vector<History::Repeat> History::repeats(size_t window, size_t least) const {
    window = std::min(window, tokens_.size());
    const int32_t *const end = tokens_.data() + tokens_.size();
    const auto back = [end](size_t distance) { return *(end - 1 - distance); };
    std::vector<Repeat> found;
    // The lengths that are not 0, by ascending shift. The match at `left` reaches to `right`.
    struct Match {
        size_t shift, length;
    };
    std::vector<Match> matches;
    size_t left = 0, right = 0, mirror = 0;
    for (size_t shift = 1; shift < window; ++shift) {
        if (least > 0) shift = find_back(end, shift, window, back(0));
        if (shift == window) break;
        size_t length = 0;
        if (shift < right && back(shift) == back(0)) {
            while (matches[mirror].shift < shift - left)
                ++mirror;
            length = std::min(matches[mirror].length, right - shift);
        }
        while (shift + length < window && back(shift + length) == back(length))
            ++length;
        if (shift + length > right) {
            left = shift;
            right = shift + length;
            mirror = 0;
        }
        if (length > 0) matches.push_back({shift, length});
        if (length >= least) found.push_back({back(shift - 1), length});
    }
    return found;
}

bool History::has_at(const int32_t *begin, const int32_t *end, size_t distance) const {
    const size_t span = size_t(end - begin) + distance;
    return span <= tokens_.size() && std::equal(begin, end, tokens_.end() - span);
}

} // namespace infiniop
