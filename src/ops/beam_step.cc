#include "ops/beam_step.h"

#include "core/descriptor.h"

#include <infiniop/ops/beam_step.h>

namespace infiniop {

BeamStepPlan::BeamStepPlan(Desc scores_desc, Desc beams_desc, Desc tokens_desc, Desc logits_desc,
                           Desc beam_scores_desc)
    : scores(output("scores", scores_desc)), beams(output("beams", beams_desc)),
      tokens(output("tokens", tokens_desc)), logits(input("logits", logits_desc)),
      beam_scores(input("beam_scores", beam_scores_desc)) {
    logits.require_dtype(kFloats);
    logits.require_rank(2, kMaxRank);
    take_rows(logits, true);
    rows = logits.row_count();
    width = logits.shape[-2];
    beam_scores.require_dtype({INFINI_DTYPE_F32});
    beam_scores.require_shape(logits.shape.without_last(), logits);

    scores.require_dtype({INFINI_DTYPE_F32});
    scores.require_rank(logits.rank() - 1);
    count = scores.shape[-1];
    scores.require_shape(beam_scores.shape.without_last().with(count), logits);
    beams.require_index_dtype(width);
    beams.require_shape_of(scores);
    tokens.require_index_dtype(vocabulary);
    tokens.require_shape_of(scores);
}

void BeamStepPlan::check_score(int64_t row, float score) const {
    require(score <= FLT_MAX, kBadParam, "beam_scores holds {}{}, expected a finite value or -inf",
            score, InRow{row});
}

void BeamStepPlan::fail_row(int64_t row) const {
    fail(kBadParam, "row {} of logits holds a NaN, so its search has no candidates", row);
}

} // namespace infiniop

using namespace infiniop;

infiniStatus_t infiniopCreateBeamStepDescriptor(infiniopHandle_t handle,
                                                infiniopOperatorDescriptor_t *desc, Desc scores,
                                                Desc beams, Desc tokens, Desc logits,
                                                Desc beam_scores) {
    return create<BeamStepPlan>("beam_step", handle, desc, scores, beams, tokens, logits,
                                beam_scores);
}

infiniStatus_t infiniopBeamStep(infiniopOperatorDescriptor_t desc, void *workspace,
                                size_t workspace_size, void *scores, void *beams, void *tokens,
                                const void *logits, const void *beam_scores, void *stream) {
    return run<BeamStepPlan>("beam_step", desc, workspace, workspace_size, stream, scores, beams,
                             tokens, logits, beam_scores);
}
