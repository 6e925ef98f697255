// What bias, penalties and DRY do to one logit.
#pragma once

#include "cpu/ops/sampling_kernels.h"
#include "cpu/simd/base/vec.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

// The edits that are made at one place in a draw.
struct EditStage {
    // Worked out in F64 and rounded once. Finite stays finite.
    template <class Real>
    INFINIOP_INLINE Real apply(const Edit &edit, Real logit) const {
        const float added = bias ? edit.bias : 0;
        double value = double(logit) + added;
        if (!(__builtin_fabs(logit) <= kLargest<Real> && __builtin_fabs(added) <= __FLT_MAX__))
            return value != value && logit == logit ? -kInfinity<Real> : Real(value); // inf - inf
        if (penalties && edit.count != Edit::kUnseen) {
            const double penalty = params.repetition_penalty;
            value = value > 0 ? value / penalty : value * penalty;
            if (edit.count > 0)
                value -= (edit.count * double(params.frequency_penalty) + params.presence_penalty) *
                         temperature;
        }
        if (dry) value -= edit.dry * temperature;
        return Real(min<double>(max<double>(value, -kLargest<Real>), kLargest<Real>));
    }

    bool penalties_can_raise() const {
        return params.repetition_penalty < 1 || params.frequency_penalty < 0 ||
               params.presence_penalty < 0;
    }

    const infiniopSampleParams_t &params;
    bool bias, penalties, dry;
    // A draw never divides the logits, so after its temperature the amounts are multiplied instead.
    double temperature = 1;
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
