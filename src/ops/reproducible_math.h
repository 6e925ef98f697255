// Functions that give the same bits on every machine. Those of libm differ between its versions,
// and between processors, so a cut that followed from them could fall on another token.
#pragma once

namespace infiniop {

constexpr double kLn2 = 0.6931471805599453;

// Both are within a few units in the last place, and exact at 1 and 0.
double reproducible_log(double x);
double reproducible_exp(double x);
// For a base of 0 or more.
double reproducible_pow(double base, double exponent);

} // namespace infiniop
