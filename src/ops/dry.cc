#include "ops/dry.h"

#include "core/read_once.h"
#include "ops/reproducible_math.h"

#include <algorithm>

namespace infiniop {
namespace {

class Breakers {
public:
    explicit Breakers(const SampleParams &params) {
        for_each_sequence(params.dry_breakers, params.dry_breakers_length,
                          [this](const int32_t *begin, const int32_t *end) {
                              if (end - begin > 1) return longer_.push_back({begin, end});
                              const uint32_t token = read_once(*begin);
                              if (token >= INFINIOP_MAX_VOCABULARY) return;
                              if (token >= alone_.size()) alone_.resize(2 * token + 1);
                              alone_[token] = true;
                          });
    }

    bool has_alone(size_t token) const { return token < alone_.size() && alone_[token]; }

    // How many tokens follow the breaker that starts last within the window, or else `enough`.
    size_t tokens_since(const History &history, size_t window, size_t enough) const {
        size_t longest = 1;
        for (const auto &[begin, end] : longer_)
            longest = std::max<size_t>(longest, end - begin);
        const std::vector<int32_t> &tokens = history.tokens();
        for (size_t span = 1; span <= std::min(window, enough + longest); ++span) {
            size_t length = has_alone(tokens[tokens.size() - span]);
            for (const auto &[begin, end] : longer_) {
                const size_t own = end - begin;
                if (own > length && own <= span && history.has_at(begin, end, span - own))
                    length = own;
            }
            if (length > 0) return std::min(span - length, enough);
        }
        return enough;
    }

private:
    std::vector<bool> alone_;
    std::vector<std::pair<const int32_t *, const int32_t *>> longer_;
};

} // namespace

std::vector<DryPenalty> dry_penalties(const SampleParams &params, const History &history) {
    const size_t window = std::min<size_t>(params.dry_penalty_last_n, history.tokens().size());
    const size_t allowed = params.dry_allowed_length;
    const std::vector<History::Repeat> repeats = history.repeats(window, allowed);
    if (repeats.empty()) return {};

    // The power stops growing where it would leave F32, as in llama.cpp.
    const double log_base = reproducible_log(params.dry_base);
    const double most_steps = params.dry_base > 1.000001f ? 88.7228391 / log_base : window;
    size_t longest = 0;
    for (const History::Repeat &repeat : repeats)
        longest = std::max(longest, repeat.length);
    const Breakers breakers(params);
    longest =
        breakers.tokens_since(history, window, std::min(longest, allowed + size_t(most_steps)));
    if (longest < allowed) return {};

    std::vector<float> amounts(longest - allowed + 1); // each is worked out once
    std::vector<DryPenalty> penalties;
    for (const auto [token, length] : repeats) {
        if (breakers.has_alone(token)) continue;
        const size_t steps = std::min(length, longest) - allowed;
        if (amounts[steps] == 0)
            amounts[steps] = float(std::min<double>(
                params.dry_multiplier * reproducible_exp(double(steps) * log_base), FLT_MAX));
        penalties.push_back({token, amounts[steps]});
    }
    return penalties;
}

} // namespace infiniop
