// A draw: the rule's steps in their order, then a token from what they have kept.
#pragma once

#include "cpu/simd/sampling/edits.h"
#include "cpu/simd/sampling/filters.h"

namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE {

template <class Real>
struct DrawScratch {
    KeptScratch<Real> kept;
    // For the steps that change logits.
    Real *edited, *edited_maxima, *adapted, *adapted_maxima;
};

template <class Real>
class Draw {
public:
    // The row has a token. `edits` may be NULL if the rule has no step for them.
    Draw(const Row<Real> &row, const Edits *edits, const DrawRule &rule, DrawScratch<Real> scratch)
        : rule_(rule), params_(rule.params), size_(row.size()), kept_(rule.uniform, scratch.kept),
          edited_(scratch.edited, scratch.edited_maxima),
          adapted_(scratch.adapted, scratch.adapted_maxima) {
        kept_.start(row);
        Filters<Real> filters(kept_, rule);
        for (int i = 0; i < rule.step_count && !kept_.is_single(); ++i) {
            switch (rule.steps[i]) {
            case INFINIOP_STEP_TEMPERATURE: filters.temperature(); break;
            case INFINIOP_STEP_TOP_K: filters.top_k(); break;
            case INFINIOP_STEP_TOP_P: filters.top_p(); break;
            case INFINIOP_STEP_MIN_P: filters.min_p(); break;
            case INFINIOP_STEP_TYPICAL_P: filters.typical_p(); break;
            case INFINIOP_STEP_TOP_N_SIGMA: filters.top_n_sigma(); break;
            case INFINIOP_STEP_XTC: filters.xtc(); break;
            case INFINIOP_STEP_EPSILON_CUTOFF: filters.epsilon_cutoff(); break;
            case INFINIOP_STEP_ETA_CUTOFF: filters.eta_cutoff(); break;
            case INFINIOP_STEP_TOP_H: filters.top_h(); break;
            case INFINIOP_STEP_PENALTIES:
            case INFINIOP_STEP_DRY: edit(edits, rule.steps[i] == INFINIOP_STEP_DRY); break;
            }
        }
        if (params_.mirostat)
            draw_with_mirostat(filters);
        else if (params_.adaptive_target >= 0)
            draw_adaptively();
        else
            token_ = kept_.draw();
    }

    int token() const { return token_; }
    // Mirostat's or adaptive-p's, after this token; else NaN.
    float state() const { return state_; }
    // What the token was drawn from.
    Kept<Real> &kept() { return kept_; }

private:
    using V = Vec<Real>;

    // An edit that follows a filter changes the ranking, so the draw starts again from a copy.
    void edit(const Edits *edits, bool is_dry) {
        if (!edits) return;
        Real *logits = edited_.data();
        kept_.distribution().write_logits(logits, 1);
        const EditStage stage = {params_, false, !is_dry, is_dry, kept_.temperature()};
        for (int i = 0; i < edits->count; ++i) {
            const Edit &edit = edits->list[i];
            logits[edit.token] = stage.apply(edit, logits[edit.token]);
        }
        restart(edited_, kept_.temperature());
    }

    void draw_with_mirostat(Filters<Real> &filters) {
        const double tau = params_.mirostat_tau;
        const double mu = __builtin_isnan(params_.state) ? 2 * tau : params_.state;
        if (!kept_.is_single()) filters.mirostat(mu);
        token_ = kept_.draw();
        const double surprise = -kept_.distribution().logprob(token_) / kLn2;
        set_state(mu - params_.mirostat_eta * (surprise - tau));
    }

    // Adaptive-p gives each kept token a new logit, by how near its probability lies to an aim.
    void draw_adaptively() {
        const double target = params_.adaptive_target, decay = min(params_.adaptive_decay, 0.99f);
        const double average = __builtin_isnan(params_.state) ? target : params_.state;
        const auto aim = Real(min(max(2 * target - average, 0.0), 1.0));
        const Distribution<Real> before = kept_.distribution();
        // Its constant term, which no softmax sees, would only cost precision.
        before.write_by_probs(adapted_.data(), -kInfinity<Real>, [=](V probability) {
            const V gap = abs(probability - aim) * Real(1 / 0.3);
            return -10 * gap * gap / (1 + gap);
        });
        restart(adapted_, 1);
        token_ = kept_.draw();
        set_state(decay * average + (1 - decay) * reproducible_exp(before.logprob(token_)));
    }

    void restart(ScratchRow<Real> &copy, float temperature) {
        const Row<Real> *row = &copy.summarize(size_);
        if (!(row->top() > -kInfinity<Real>)) { // The caller has rewritten the logits.
            copy.data()[0] = 0;
            row = &copy.summarize(1);
        }
        kept_.start(*row, temperature);
    }

    void set_state(double state) {
        state_ = float(min<double>(max<double>(state, -kLargest<float>), kLargest<float>));
    }

    const DrawRule &rule_;
    const infiniopSampleParams_t &params_;
    int size_;
    Kept<Real> kept_;
    ScratchRow<Real> edited_, adapted_;
    int token_ = 0;
    float state_ = kNan<float>;
};

} // namespace infiniop::cpu::INFINIOP_ISA_NAMESPACE
