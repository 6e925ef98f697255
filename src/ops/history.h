// A sequence's tokens, prompt first, and what penalties, DRY and bans need to know of them.
#pragma once

#include "ops/sample_params.h"

#include <vector>

namespace infiniop {

class History {
public:
    // Copies the prompt and the history, without their placeholders.
    explicit History(const SampleParams &params);

    const std::vector<int32_t> &tokens() const { return tokens_; }
    size_t prompt_length() const { return prompt_length_; }
    // Of the generated tokens; -1 if there are none.
    int32_t greatest() const { return greatest_; }

    // Makes room, so that as many calls of `push` cannot fail.
    void reserve(size_t more);
    void push(int32_t token) noexcept;

    // A token that the penalties see. Without a window, its uses in the prompt are not counted.
    struct Seen {
        int32_t token, count;
    };
    // By ascending id. Only the tokens since the last call are counted, if the window is the same.
    const std::vector<Seen> &seen(int32_t penalty_last_n);

    // An earlier place where the last tokens occur, and what followed them there.
    struct Repeat {
        int32_t next;
        size_t length;
    };
    // The places within the last `window` tokens at which `least` or more of them repeat.
    std::vector<Repeat> repeats(size_t window, size_t least) const;

    // Whether these tokens end `distance` before the end of the history.
    bool has_at(const int32_t *begin, const int32_t *end, size_t distance = 0) const;

private:
    void count(size_t position);
    void recount();
    std::vector<Seen>::iterator place_of(int32_t token);

    std::vector<int32_t> tokens_;
    size_t prompt_length_;
    int32_t greatest_ = -1;

    std::vector<Seen> seen_;
    int32_t window_ = kNoPenaltyWindow;
    size_t counted_ = 0; // the tokens that seen_ knows of
};

// Calls visit(begin, end) on each of the sequences that -1 separates.
template <class Visit>
void for_each_sequence(const int32_t *tokens, size_t length, Visit visit) {
    for (const int32_t *const last = tokens + length; tokens != last;) {
        const int32_t *end = tokens;
        while (end != last && *end >= 0)
            ++end;
        if (end != tokens) visit(tokens, end);
        tokens = end + (end != last);
    }
}

} // namespace infiniop
