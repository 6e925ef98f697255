// RandomSample against a reference that sorts, on every instruction set and dtype. It needs only
// the libraries, so it also serves under emulators that have no Python.
// usage: sampler_exact [rows for each shape and dtype]
#include "owned.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

namespace {

constexpr double kTolerance = 2e-6;

std::mt19937_64 generator(2);

// The standard distributions differ between libraries; these are the same everywhere.
double uniform() { return double(generator() >> 11) * 0x1p-53; }
double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * M_PI * uniform());
}
template <class T>
T one_of(std::initializer_list<T> values) {
    return values.begin()[generator() % values.size()];
}

// An IEEE format. Encoding by arithmetic keeps the test independent of conversion instructions.
struct Format {
    const char *name;
    infiniDtype_t dtype;
    int bytes, fraction_bits;

    int bias() const { return (1 << (8 * bytes - 2 - fraction_bits)) - 1; }
    double largest() const { return std::ldexp(2 - std::ldexp(1, -fraction_bits), bias()); }
    double smallest() const { return std::ldexp(1, 1 - bias() - fraction_bits); }

    // Rounds `value` towards zero in place, and returns its bits.
    uint64_t encode(double &value) const {
        const uint64_t sign = uint64_t(std::signbit(value)) << (8 * bytes - 1);
        if (std::isinf(value)) return sign | uint64_t(2 * bias() + 1) << fraction_bits;
        const double size = std::min(std::fabs(value), largest());
        const int exponent = std::max(std::ilogb(size), 1 - bias());
        const double steps = std::floor(std::ldexp(size, fraction_bits - exponent));
        value = std::copysign(std::ldexp(steps, exponent - fraction_bits), value);
        return sign | ((uint64_t(exponent + bias() - 1) << fraction_bits) + uint64_t(steps));
    }
};

constexpr Format kFormats[] = {{"F16", INFINI_DTYPE_F16, 2, 10},
                               {"BF16", INFINI_DTYPE_BF16, 2, 7},
                               {"F32", INFINI_DTYPE_F32, 4, 23},
                               {"F64", INFINI_DTYPE_F64, 8, 52}};

struct Place {
    size_t id, length;
    const Format &format;
};

struct Shape {
    const char *name;
    double (*logit)(Place);
};

const Shape kShapes[] = {
    {"normal", [](Place) { return 3 * normal(); }},
    {"flat", [](Place) { return 0.01 * normal(); }},
    {"equal", [](Place) { return -2.5; }},
    {"tied", [](Place) { return std::round(3 * normal()); }},
    {"few-valued", [](Place) { return uniform() < 0.01 ? 1 : one_of({-2.0, 0.5}); }},
    {"ascending", [](Place at) { return 20.0 * at.id / at.length; }},
    {"descending", [](Place at) { return -20.0 * at.id / at.length; }},
    {"periodic", [](Place at) { return at.id * 37 % 64 / 8.0; }},
    {"clustered", [](Place at) { return normal() + (at.id - at.length / 2 < 200 ? 10 : 0); }},
    {"shifted", [](Place) { return 3 * normal() - 320; }},
    {"mostly masked",
     [](Place at) {
         return at.id + 1 == at.length || uniform() < 0.02 ? 3 * normal() : -HUGE_VAL;
     }},
    {"heavy-tailed", [](Place) { return std::tan(M_PI * (uniform() - 0.5)); }},
    {"spike",
     [](Place at) { return at.id == at.length / 3 ? 0 : 0.1 * normal() - std::log(at.length); }},
    {"huge range", [](Place at) { return (2 * uniform() - 1) * at.format.largest(); }},
    {"subnormal", [](Place at) { return std::round(30 * normal()) * at.format.smallest(); }},
    {"neighbours",
     [](Place at) { return 1 + std::ldexp(generator() % 99, -at.format.fraction_bits); }},
    {"infinite", [](Place) { return uniform() < 0.02 ? HUGE_VAL : 3 * normal(); }},
    {"signed zeros", [](Place) { return one_of({-0.0, 0.0, -1.0}); }},
};

class Reference {
public:
    Reference(const std::vector<double> &logits, double temperature) : tokens_(logits.size()) {
        std::iota(tokens_.begin(), tokens_.end(), 0);
        std::stable_sort(tokens_.begin(), tokens_.end(),
                         [&](int a, int b) { return logits[a] > logits[b]; });
        const double top = logits[tokens_[0]];
        double sum = 0;
        for (int token : tokens_) {
            const double x = logits[token],
                         weight = x == top ? 1 : std::exp((x - top) / temperature);
            sum += weight;
            if (weight > 0) mass_.push_back(sum);
        }
    }

    // The rank rises with u and with p, and skips none, so two corners bound the right answers.
    bool accepts(int token, double u, double p, int k) const {
        const size_t found = std::find(tokens_.begin(), tokens_.end(), token) - tokens_.begin();
        if (u == 0) return found == 0;
        return found >= rank(u - kTolerance, p - kTolerance, k) &&
               found <= rank(u + kTolerance, p + kTolerance, k);
    }

private:
    size_t rank(double u, double p, int k) const {
        const auto first = mass_.begin();
        auto last = first + (k > 0 ? std::min<size_t>(k, mass_.size()) : mass_.size()) - 1;
        if (p < 1) last = std::lower_bound(first, last, p * mass_.back());
        return std::upper_bound(first, last, u * *last) - first;
    }

    std::vector<int> tokens_;  // by rank
    std::vector<double> mass_; // cumulative, over the ranks that have weight
};

// Returns the number of wrong tokens.
int check_row(const Shape &shape, const Format &format, size_t length) {
    std::vector<double> logits(length);
    std::vector<char> stored(length * format.bytes);
    for (size_t id = 0; id < length; ++id) {
        logits[id] = shape.logit({id, length, format});
        const uint64_t bits = format.encode(logits[id]);
        memcpy(&stored[id * format.bytes], &bits, format.bytes); // little-endian
    }
    const float t = one_of({1.0f, 1.0f, 0.8f, 0.8f, 0.05f, 1.5f, 30.0f, 1e-43f, 1e38f});
    const Reference reference(logits, t);

    int wrong = 0;
    const uint64_t seed = generator();
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i) {
        // The same rows and draws, however many instruction sets the processor has.
        generator.seed(seed);
        infiniopRandomSampleDescriptor_t desc;
        OK(infiniopCreateRandomSampleDescriptor(Threads(2, isa), &desc,
                                                Described({}, INFINI_DTYPE_I32),
                                                Described({length}, format.dtype)));
        std::vector<char> workspace = workspace_of(desc);
        for (int draw = 0; draw < 12; ++draw) {
            const float u = draw < 2 ? draw : uniform();
            const float p = one_of({1.0f, 1.0f, 0.9999f, 0.95f, 0.5f, 0.02f});
            const int k = one_of({0, 0, 0, 2, 50, 300, 1500, int(length / 2)});
            int32_t token = -2;
            OK(infiniopRandomSample(desc, workspace.data(), workspace.size(), &token, stored.data(),
                                    u, p, k, t, nullptr));
            if (reference.accepts(token, u, p, k)) continue;
            std::printf("%s, %s, %s row of %zu, u %.9g, p %g, k %d, T %g: wrong token %d\n", isa,
                        format.name, shape.name, length, u, p, k, t, token);
            ++wrong;
        }
        OK(infiniopDestroyRandomSampleDescriptor(desc));
    }
    return wrong;
}

} // namespace

int main(int argc, char **argv) {
    const int repeats = argc > 1 ? std::atoi(argv[1]) : 5;
    constexpr size_t kLongest[] = {70, 600, 3000, 12000, 40000};
    int rows = 0, wrong = 0;
    for (const Shape &shape : kShapes) {
        for (const Format &format : kFormats) {
            for (int repeat = 0; repeat < repeats; ++repeat) {
                ++rows;
                const size_t longest = kLongest[repeat % std::size(kLongest)];
                wrong += check_row(shape, format, longest - generator() % (longest * 3 / 4));
            }
        }
    }
    for (int i = 0; const char *isa = infiniopAvailableIsa(i); ++i)
        std::printf("%s ", isa);
    std::printf("on %d rows: %d wrong tokens\n", rows, wrong);
    return wrong > 0 || rows == 0;
}
