#include "core/overlap.h"

#include <cstdlib>
#include <numeric>

namespace infiniop {
namespace {

// Asks whether sum(step * x) can equal a target, with each x an integer in [0, most].
class BoundedSum {
public:
    void add(int64_t step, int64_t most) {
        if (step == 0 || most == 0) return;
        int at = size_++;
        for (; at > 0 && terms_[at - 1].step < step; --at)
            terms_[at] = terms_[at - 1];
        terms_[at] = {step, most, 0, 0};
    }

    bool can_equal(int64_t target) {
        merge();
        int64_t reach = 0, divisor = 0;
        for (int i = size_ - 1; i >= 0; --i) {
            terms_[i].reach_after = reach;
            reach += terms_[i].step * terms_[i].most;
            divisor = std::gcd(divisor, terms_[i].step);
            terms_[i].divisor = divisor;
        }
        return target >= 0 && search(0, target);
    }

private:
    struct Term {
        int64_t step, most;
        int64_t reach_after; // the most that later terms can add
        int64_t divisor;     // of this step and all later ones
    };

    // A term whose step is within reach of a smaller one that divides it only lengthens that one.
    // This leaves the layouts that slicing and transposing make with next to nothing to search.
    void merge() {
        for (int small = size_ - 1; small > 0; --small) {
            for (int large = small - 1; large >= 0; --large) {
                const int64_t ratio = terms_[large].step / terms_[small].step;
                if (terms_[large].step % terms_[small].step || ratio > terms_[small].most + 1)
                    continue;
                terms_[small].most += ratio * terms_[large].most;
                std::copy(terms_ + large + 1, terms_ + size_--, terms_ + large);
                --small;
            }
        }
    }

    bool search(int first, int64_t target) {
        if (first == size_) return target == 0;
        const Term &term = terms_[first];
        if (target % term.divisor) return false;
        const int64_t needed = std::max<int64_t>(target - term.reach_after, 0);
        const int64_t most = std::min(term.most, target / term.step);
        for (int64_t x = (needed + term.step - 1) / term.step; x <= most; ++x)
            if (--budget_ < 0 || search(first + 1, target - x * term.step)) return true;
        return false;
    }

    Term terms_[2 * (kMaxRank + 1)];
    int size_ = 0;
    int budget_ = 1 << 20; // a few milliseconds
};

} // namespace

bool overlaps_itself(const Tensor &tensor) {
    if (tensor.empty()) return false;
    // Two indices meet if their difference d has sum(stride * d) = 0. Let `lead` be the first axis
    // on which they differ: d is positive there, and has either sign on the later axes.
    for (int lead = 0; lead < tensor.rank(); ++lead) {
        if (tensor.shape[lead] == 1) continue;
        BoundedSum sum;
        sum.add(std::abs(tensor.strides[lead]), tensor.shape[lead] - 2);
        int64_t target = -std::abs(tensor.strides[lead]);
        for (int axis = lead + 1; axis < tensor.rank(); ++axis) {
            sum.add(std::abs(tensor.strides[axis]), 2 * (tensor.shape[axis] - 1));
            target += std::abs(tensor.strides[axis]) * (tensor.shape[axis] - 1);
        }
        if (sum.can_equal(target)) return true;
    }
    return false;
}

bool overlap(const Tensor &a, const void *a_data, const Tensor &b, const void *b_data) {
    if (!ranges_meet(a_data, a.bytes, b_data, b.bytes)) return false;
    // A shared byte lies some way above a's first byte, and the rest of the way below b's last.
    BoundedSum sum;
    for (const Tensor *tensor : {&a, &b}) {
        sum.add(1, tensor->element_bytes - 1);
        for (int axis = 0; axis < tensor->rank(); ++axis)
            sum.add(std::abs(tensor->strides[axis]) * tensor->element_bytes,
                    tensor->shape[axis] - 1);
    }
    const auto distance = int64_t(uintptr_t(b_data) - uintptr_t(a_data));
    return sum.can_equal(distance + b.bytes.end - 1 - a.bytes.begin);
}

} // namespace infiniop
