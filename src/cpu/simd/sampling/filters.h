// The steps that narrow or rescale the kept tokens. docs/reference/sampling.md defines each.
#pragma once

#include "cpu/simd/sampling/typical.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class Real>
class Filters {
public:
    Filters(Kept<Real> &kept, const DrawRule &rule)
        : kept_(kept), rule_(rule), params_(rule.params),
          ties_(params_.keep_ties == INFINIOP_KEEP_TIES_ALL) {}

    void top_k() {
        const int least = rule_.min_keep_binds_top_k ? params_.min_keep : 0;
        kept_.keep_first(max(params_.top_k, least), params_.keep_ties != INFINIOP_KEEP_TIES_NONE);
    }

    void top_p() { kept_.keep_nucleus(params_.top_p, params_.min_keep, ties_); }

    void min_p() { keep_weights_from(reproducible_log(params_.min_p), params_.min_keep); }

    void typical_p() { Typical<Real>(kept_, params_.typical_p, params_.min_keep).apply(); }

    void top_n_sigma() {
        const double reach = params_.top_n_sigma * deviation_of(kept_.row());
        kept_.keep_from(least_within(kept_.top(), reach), 0, false);
    }

    void epsilon_cutoff() { keep_shares_from(params_.epsilon_cutoff, params_.min_keep); }

    void eta_cutoff() {
        const Entropy entropy = entropy_of(kept_);
        const double log_eta = reproducible_log(params_.eta_cutoff);
        keep_weights_from(min(log_eta, log_eta / 2 - entropy.nats()) + entropy.log_mass,
                          params_.min_keep);
    }

    void xtc() {
        const Real floor = floor_of_share(params_.xtc_threshold);
        if (floor > kept_.top()) return;
        const Prefix<Real> likely = kept_.first(kAnyCount, floor);
        if (likely.count < 2) return;
        const int64_t needed = int64_t(likely.count) - (ties_ ? likely.tie : 1) + params_.min_keep;
        if (needed > likely.count &&
            kept_.first(int(min<int64_t>(needed, kAnyCount))).count < needed)
            return;
        kept_.drop_before(likely, ties_);
    }

    void top_h() {
        const Values<Real> best = kept_.leading(kLeadingTokens);
        const double mass = double(mass_of(best, kept_.weigh()));
        const double log_mass = reproducible_log(mass / kept_.unit());
        double running[kLeadingTokens], entropy = 0;
        for (int i = 0; i < best.size; ++i) {
            if (const double share = double(kept_.weigh().mass(best.data[i])) / mass; share > 0)
                entropy += share * (log_mass + depth(best.data[0], best.data[i]));
            running[i] = entropy;
        }
        int count = 1;
        while (count < best.size && running[count] <= params_.top_h * entropy)
            ++count;
        kept_.keep_first(count, ties_);
    }

    void temperature() {
        const double middle = params_.temperature, range = params_.dynatemp_range;
        if (range == 0) return kept_.scale(params_.temperature);
        const int count = census_of(kept_.row()).count;
        if (count < 2) return;
        const double evenness = min(entropy_of(kept_).nats() / reproducible_log(count), 1.0);
        const double least = max(middle - range, 0.0), most = middle + range;
        const double share = reproducible_pow(max(evenness, 0.0), params_.dynatemp_exponent);
        kept_.scale(float(min<double>(least + (most - least) * share, kLargest<float>)));
    }

    // `mu` is the surprise, in bits, past which tokens are dropped.
    void mirostat(double mu) {
        if (params_.mirostat == 2) return keep_shares_from(reproducible_exp(-mu * kLn2), 0);
        const Values<Real> best = kept_.leading(kLeadingTokens);
        if (best.size > 1) kept_.keep_first(zipf_count(zipf_exponent(best), mu), ties_);
    }

private:
    double depth(Real upper, Real lower) const {
        return (double(upper) - lower) / kept_.temperature();
    }
    // Log-weights are relative to the top's.
    Real floor_at(double log_weight) const {
        return least_within(kept_.top(), max(-log_weight, 0.0) * kept_.temperature());
    }
    void keep_weights_from(double log_weight, int least_count) {
        kept_.keep_from(floor_at(log_weight), least_count, ties_);
    }

    // A floor that the tokens with this probability or more reach, and no others.
    Real floor_of_share(double share) {
        const auto floor_given = [&](Mass mass) {
            const double log_weight = reproducible_log(share * (double(mass) / kept_.unit()));
            return log_weight > 0 ? kInfinity<Real> : floor_at(log_weight);
        };
        const Bounds mass = kept_.estimate_mass();
        const Real lower = floor_given(mass.least), upper = floor_given(mass.most);
        if (lower == upper || kept_.first(kAnyCount, lower).value >= upper) return upper;
        return floor_given(kept_.mass());
    }
    void keep_shares_from(double share, int least_count) {
        kept_.keep_from(min(floor_of_share(share), kept_.top()), least_count, ties_);
    }

    // The least-squares fit of s in: probability ~ rank^-s.
    double zipf_exponent(Values<Real> best) const {
        double products = 0, squares = 0;
        for (int rank = 1; rank < best.size; ++rank) {
            const double step = reproducible_log((rank + 1.0) / rank);
            products += step * depth(best.data[rank - 1], best.data[rank]);
            squares += step * step;
        }
        return products / squares;
    }

    // How many tokens have a surprise of `mu` or less under that law.
    int zipf_count(double s, double mu) const {
        const double log_size = reproducible_log(rule_.vocabulary), excess = s - 1;
        // 1 / (the law's total weight), which is 1 / ln V in the limit of s = 1.
        const double best = __builtin_fabs(excess) < 1e-9
                                ? 1 / log_size
                                : excess / (1 - reproducible_exp(-excess * log_size));
        const double count = reproducible_exp((reproducible_log(best) + mu * kLn2) / s);
        return int(min<double>(max(count, 1.0), kAnyCount)); // NaN gives 1
    }

    Kept<Real> &kept_;
    const DrawRule &rule_;
    const infiniopSampleParams_t &params_;
    bool ties_;
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
