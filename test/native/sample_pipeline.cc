// Sample and VerifyDraft against plain references, on every instruction set and dtype, and without
// allocating. RandomSampleBatch allocates nothing either. It is small enough for emulators.
#include "allocations.h"
#include "batch.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

namespace {

constexpr auto I32 = INFINI_DTYPE_I32;
constexpr double kTolerance = 2e-6;
constexpr size_t kRows = 16, kTop = 8, kDrafted = 2;

std::mt19937_64 generator(4);

float fraction() { return float(generator() >> 40) * 0x1p-24f; }
template <class T>
T pick(std::initializer_list<T> values) {
    return values.begin()[generator() % values.size()];
}

struct FloatType {
    infiniDtype_t dtype;
    int bits, fraction_bits;
};

// Random numbers below 8 in size, both as doubles and as a tensor stores them.
struct Numbers {
    Numbers(FloatType type, size_t count, bool with_signs) : stored(count * type.bits / 8) {
        const int bias = (1 << (type.bits - type.fraction_bits - 2)) - 1;
        for (size_t i = 0; i < count; ++i) {
            const uint64_t random = generator(), sign = with_signs & random;
            const uint64_t mantissa = random >> (64 - type.fraction_bits);
            const int exponent = 2 - int(random >> 1 & 3) * int(random >> 3 & 3);
            const double size = std::ldexp(1 + std::ldexp(mantissa, -type.fraction_bits), exponent);
            values.push_back(sign ? -size : size);
            const uint64_t bits = sign << (type.bits - 1) |
                                  uint64_t(exponent + bias) << type.fraction_bits | mantissa;
            memcpy(&stored[i * type.bits / 8], &bits, type.bits / 8); // little-endian
        }
    }

    std::vector<double> values;
    std::vector<char> stored;
};

// Whether `place` is where the running sum of the weights passes about `share` of their total.
bool is_drawn(const std::vector<double> &weights, size_t place, double share) {
    if (place >= weights.size() || weights[place] == 0) return false;
    const double before = std::accumulate(weights.begin(), weights.begin() + place, 0.0);
    const double total = std::accumulate(weights.begin() + place, weights.end(), before);
    return before <= (share + kTolerance) * total &&
           before + weights[place] >= (share - kTolerance) * total;
}

// A row's tokens that are above -inf, best first.
class Ranked {
public:
    explicit Ranked(const std::vector<double> &logits) : logits_(logits) {
        for (size_t token = 0; token < logits.size(); ++token)
            if (logits[token] > -HUGE_VAL) tokens.push_back(int(token));
        std::stable_sort(tokens.begin(), tokens.end(),
                         [&](int a, int b) { return logits[a] > logits[b]; });
    }

    // Of the first `count` ranks.
    std::vector<double> softmax(size_t count, double temperature) const {
        std::vector<double> chances(count);
        for (size_t rank = 0; rank < count; ++rank)
            chances[rank] = std::exp(-gap(rank) / temperature);
        const double total = std::accumulate(chances.begin(), chances.end(), 0.0);
        for (double &chance : chances)
            chance /= total;
        return chances;
    }

    // How many ranks the filters keep, if top-p is off by `slack`.
    size_t kept(const infiniopSampleParams_t &params, double slack) const {
        // Temperature, top-k, top-p and min-p, for each infiniopSampleOrder_t.
        constexpr const char *kSteps[] = {"tkpm", "tmkp", "kpmt", "tpkm"};
        size_t count = tokens.size();
        double temperature = 1;
        for (const char *step = kSteps[params.order]; *step; ++step) {
            if (*step == 't') temperature = params.temperature;
            if (*step == 'k' && params.top_k > 0) count = std::min<size_t>(count, params.top_k);
            while (*step == 'm' && gap(count - 1) > -std::log(params.min_p) * temperature)
                --count;
            if (*step != 'p' || params.top_p == 1) continue;
            std::vector<double> mass = softmax(count, temperature);
            std::partial_sum(mass.begin(), mass.end(), mass.begin());
            count =
                std::lower_bound(mass.begin(), mass.end(), params.top_p + slack) - mass.begin() + 1;
        }
        return count;
    }

    size_t rank_of(int token) const {
        return std::find(tokens.begin(), tokens.end(), token) - tokens.begin();
    }

    std::vector<int> tokens;

private:
    double gap(size_t rank) const { return logits_[tokens[0]] - logits_[tokens[rank]]; }

    std::vector<double> logits_;
};

// A random request, with the arrays that it points to.
struct Request {
    void choose(size_t row, size_t length) {
        OK(infiniopInitSampleParams(&params, sizeof params));
        params.order = row % 4;
        params.temperature = pick({0.7f, 1.0f, 3.0f});
        params.top_k = pick({0, 0, 5, 50, int(length / 2)});
        params.top_p = pick({1.0f, 0.95f, 0.5f});
        params.min_p = pick({0.0f, 0.0f, 0.02f});
        params.random_source = INFINIOP_RANDOM_GIVEN;
        params.uniform = fraction();
        params.logprobs = pick({INFINIOP_LOGPROBS_RAW, INFINIOP_LOGPROBS_PROCESSED});
        if (row & 4) {
            mask.resize(pick({(length + 31) / 32, length / 64 + 1}));
            for (int32_t &word : mask)
                word = int32_t(generator());
            params.mask = mask.data();
            params.mask_words = mask.size();
        }
        if (row & 8) {
            for (int32_t &token : ids)
                token = int32_t(generator() % length);
            params.repetition_penalty = pick({1.25f, 0.75f});
            params.frequency_penalty = 0.5;
            params.presence_penalty = pick({0.25f, -2.0f});
            params.history = ids;
            params.history_length = 60;
            params.prompt = ids + 50;
            params.prompt_length = 30;
            params.bias_tokens = ids + 58;
            params.bias_values = kBias;
            params.bias_length = 4;
        }
    }

    std::vector<double> edit(std::vector<double> logits, bool in_f64) const {
        std::vector<int> counts(logits.size(), -1);
        for (size_t i = 0; i < params.prompt_length; ++i)
            counts[params.prompt[i]] = 0;
        for (size_t i = 0; i < params.history_length; ++i)
            counts[ids[i]] = std::max(counts[ids[i]], 0) + 1;
        for (size_t i = 0; i < params.bias_length; ++i)
            logits[params.bias_tokens[i]] += kBias[i];
        for (size_t token = 0; token < logits.size(); ++token) {
            double &x = logits[token];
            const double penalty = params.repetition_penalty, count = counts[token];
            if (count >= 0) x = x > 0 ? x / penalty : x * penalty;
            if (count > 0) x -= count * params.frequency_penalty + params.presence_penalty;
            if (!in_f64) x = float(x);
            if (params.mask && (token / 32 >= mask.size() || !(mask[token / 32] >> token % 32 & 1)))
                x = -HUGE_VAL;
        }
        return logits;
    }

    static constexpr float kBias[] = {6, -HUGE_VALF, 1.5, -3};
    infiniopSampleParams_t params;
    std::vector<int32_t> mask;
    int32_t ids[80];
};

bool is_log_of(float logprob, double chance) {
    return std::fabs(logprob - std::log(chance)) <= kTolerance + 0x1p-23 * std::fabs(logprob);
}

void check_sample(FloatType type, size_t length) {
    const Numbers logits(type, kRows * length, true);
    Request requests[kRows];
    std::vector<infiniopSampleParams_t> params;
    std::vector<Ranked> raw, edited;
    for (size_t row = 0; row < kRows; ++row) {
        requests[row].choose(row, length);
        params.push_back(requests[row].params);
        const auto first = logits.values.begin() + row * length;
        raw.emplace_back(std::vector(first, first + length));
        edited.emplace_back(requests[row].edit({first, first + length}, type.bits == 64));
    }
    int32_t tokens[kRows], top_tokens[kRows][kTop], status[kRows];
    float logprobs[kRows], top_logprobs[kRows][kTop];
    std::vector<float> probs(kRows * length);

    const auto check_row = [&](size_t row) {
        const Ranked &ranked = edited[row];
        const float *row_probs = &probs[row * length];
        const size_t count = length - std::count(row_probs, row_probs + length, 0.0f);
        CHECK(status[row] == INFINI_STATUS_SUCCESS);
        CHECK(count >= ranked.kept(params[row], -kTolerance));
        CHECK(count <= ranked.kept(params[row], kTolerance));
        std::vector<double> chances = ranked.softmax(count, params[row].temperature);
        for (size_t rank = 0; rank < count; ++rank)
            CHECK(std::fabs(row_probs[ranked.tokens[rank]] / chances[rank] - 1) < 1e-5);
        CHECK(is_drawn(chances, ranked.rank_of(tokens[row]), params[row].uniform));

        const bool is_raw = params[row].logprobs == INFINIOP_LOGPROBS_RAW;
        const Ranked &reported = is_raw ? raw[row] : ranked;
        if (is_raw) chances = reported.softmax(length, 1);
        CHECK(is_log_of(logprobs[row], chances[reported.rank_of(tokens[row])]));
        for (size_t rank = 0; rank < kTop; ++rank) {
            CHECK(top_tokens[row][rank] == (rank < chances.size() ? reported.tokens[rank] : -1));
            CHECK(rank >= chances.size() || is_log_of(top_logprobs[row][rank], chances[rank]));
        }
    };
    const Described integers({kRows}, I32);
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        infiniopOperatorDescriptor_t desc;
        OK(infiniopCreateSampleDescriptor(Threads(2, isa), &desc, integers, Described({kRows}),
                                          Described({kRows, kTop}, I32), Described({kRows, kTop}),
                                          Described({kRows, length}), integers,
                                          Described({kRows, length}, type.dtype)));
        std::fill(probs.begin(), probs.end(), NAN);
        run_once(infiniopSample, desc, tokens, logprobs, top_tokens, top_logprobs, probs.data(),
                 status, logits.stored.data(), params.data(), kRows);
        for (size_t row = 0; row < kRows; ++row)
            check_row(row);
    }
}

// The operator does not need its probabilities to sum to 1.
void check_verify_draft(FloatType type, size_t length, bool random_draft) {
    const Numbers target(type, kRows * (kDrafted + 1) * length, false);
    const Numbers draft(type, kRows * kDrafted * length, false);
    int32_t drafted[kRows][kDrafted], tokens[kRows][kDrafted + 1], accepted[kRows];
    float uniforms[kRows][kDrafted + 1];
    infiniopVerifyDraftParams_t params[kRows];
    for (size_t row = 0; row < kRows; ++row) {
        for (int32_t &token : drafted[row])
            token = int32_t(generator() % length);
        std::generate_n(uniforms[row], kDrafted + 1, fraction);
        params[row] = {sizeof params[row], INFINIOP_RANDOM_GIVEN, 0, 0, 0, uniforms[row]};
    }

    const auto check_row = [&](size_t row) {
        const double *p = &target.values[row * (kDrafted + 1) * length];
        const double *q = &draft.values[row * kDrafted * length];
        size_t at = 0;
        for (; at < kDrafted; ++at, p += length, q += length) {
            const int32_t token = drafted[row][at];
            if (uniforms[row][at] * (random_draft ? q[token] : 1) >= p[token]) break;
            CHECK(tokens[row][at] == token);
        }
        CHECK(size_t(accepted[row]) == at);
        std::vector<double> weights(p, p + length);
        if (at < kDrafted) weights[drafted[row][at]] = 0;
        for (size_t token = 0; at < kDrafted && random_draft && token < length; ++token)
            weights[token] = std::max(p[token] - q[token], 0.0);
        CHECK(is_drawn(weights, tokens[row][at], uniforms[row][kDrafted]));
        for (size_t later = at + 1; later <= kDrafted; ++later)
            CHECK(tokens[row][later] == -1);
    };
    const Described draft_probs({kRows, kDrafted, length}, type.dtype);
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        infiniopOperatorDescriptor_t desc;
        OK(infiniopCreateVerifyDraftDescriptor(
            Threads(2, isa), &desc, Described({kRows, kDrafted + 1}, I32), Described({kRows}, I32),
            Described({kRows, kDrafted + 1, length}, type.dtype), Described({kRows, kDrafted}, I32),
            random_draft ? infiniopTensorDescriptor_t(draft_probs) : nullptr));
        run_once(infiniopVerifyDraft, desc, tokens, accepted, target.stored.data(), drafted,
                 draft.stored.data(), params, kRows);
        for (size_t row = 0; row < kRows; ++row)
            check_row(row);
    }
}

// On any thread, even the first time.
void a_batch_allocates_nothing() {
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        for (int threads : {1, 4}) {
            const Batch batch(isa, threads);
            Batch::Buffers buffers(batch);
            allocations = 0;
            for (int repeat = 0; repeat < 5; ++repeat)
                batch.run(buffers);
            CHECK(allocations == 0);
        }
    }
}

} // namespace

int main() {
    a_batch_allocates_nothing();
    constexpr FloatType kTypes[] = {{INFINI_DTYPE_F16, 16, 10},
                                    {INFINI_DTYPE_BF16, 16, 7},
                                    {INFINI_DTYPE_F32, 32, 23},
                                    {INFINI_DTYPE_F64, 64, 52}};
    for (const FloatType &type : kTypes) {
        for (size_t length : {45, 523, 5003})
            check_sample(type, length);
        for (size_t length : {45, 523})
            for (bool random_draft : {true, false})
                check_verify_draft(type, length, random_draft);
    }
}
