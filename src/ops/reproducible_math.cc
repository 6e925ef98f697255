#include "ops/reproducible_math.h"

#include <cmath>

namespace infiniop {

double reproducible_log(double x) {
    if (!(x > 0 && x < INFINITY)) return x == 0 ? -INFINITY : x < 0 ? NAN : x;
    int exponent;
    double fraction = std::frexp(x, &exponent);
    if (fraction < M_SQRT1_2) {
        fraction *= 2;
        --exponent;
    }
    // The logarithm is 2 atanh(z), and |z| is below 0.18.
    const double z = (fraction - 1) / (fraction + 1);
    double series = 0;
#pragma GCC unroll 11
    for (int odd = 21; odd > 0; odd -= 2)
        series = series * (z * z) + 1.0 / odd;
    return exponent * kLn2 + 2 * z * series;
}

double reproducible_exp(double x) {
    if (!(std::fabs(x) < 800)) return x < 0 ? 0 : x * INFINITY;
    // ln 2 in two parts; the first has so few bits that its product with n is exact.
    const double n = std::floor(x / kLn2 + 0.5);
    const double r = x - n * 0x1.62e42feep-1 - n * 0x1.a39ef35793c76p-33;
    double series = 1;
#pragma GCC unroll 13
    for (int term = 13; term > 0; --term)
        series = 1 + series * (r * (1.0 / term));
    return std::ldexp(series, int(n));
}

double reproducible_pow(double base, double exponent) {
    return exponent == 0 ? 1 : reproducible_exp(exponent * reproducible_log(base));
}

} // namespace infiniop
