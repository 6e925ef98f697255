#include "cpu/ops/merged_head.h"

#include "cpu/ops/row_sampler.h"
#include "ops/reproducible_math.h"

#include <numeric>

namespace infiniop::cpu {
namespace {

// As a share of the mass: the sampler's own 2e-6, and the error of a slice's estimate.
constexpr double kMargin = 1e-5;

} // namespace

MergedHead::Scratch::Scratch(const SamplingKernels &kernels, int room) {
    WorkspaceLayout layout;
    entries_at = layout.reserve(room, sizeof(RecordEntry));
    logits_at = layout.reserve(room, sizeof(float));
    order_at = layout.reserve(room, sizeof(int32_t));
    kernel_at = layout.reserve(kernels.scratch_bytes(INFINI_DTYPE_F32, room, true));
    bytes = layout.size();
}

void MergedHead::Total::add(double other_top, double other_mass, float temperature) {
    if (other_top == -INFINITY) return;
    if (!(other_mass > 0 && std::isfinite(other_top))) {
        mass = NAN;
        return;
    }
    if (other_top > top) {
        std::swap(top, other_top);
        std::swap(mass, other_mass);
    }
    if (other_mass != 0) mass += other_mass * reproducible_exp((other_top - top) / temperature);
}

double MergedHead::Total::logprob(double logit, float temperature) const {
    return (logit - top) / temperature - reproducible_log(mass);
}

MergedHead::MergedHead(const MergeShardsPlan &plan, const std::byte *records, float temperature,
                       const SamplingKernels &kernels, const Scratch &layout, std::byte *memory)
    : kernels_(kernels), entries_(reinterpret_cast<RecordEntry *>(memory + layout.entries_at)),
      logits_(reinterpret_cast<float *>(memory + layout.logits_at)),
      order_(reinterpret_cast<int32_t *>(memory + layout.order_at)),
      kernel_scratch_(memory + layout.kernel_at), weighed_at_(temperature) {
    for (int64_t slice = 0; slice < plan.slices(); ++slice)
        read_slice(plan, records + slice * plan.records.step(0));
    const auto is_past = [&](const RecordEntry &entry) { return ranks_before(bound_, entry); };
    size_ = int(std::remove_if(entries_, entries_ + size_, is_past) - entries_);
    for (int i = 0; i < size_; ++i)
        logits_[i] = entries_[i].logit;
    closed_ = bound_.logit == -INFINITY;
    least_kept_ = most_kept_ = total_.mass;
}

void MergedHead::read_slice(const MergeShardsPlan &plan, const std::byte *record) {
    RecordHeader header;
    std::memcpy(&header, record, sizeof header);
    if (header.count < 0) fault_ = header.count == kRowOutOfMemory ? kRowOutOfMemory : kRowHasNan;
    const std::byte *listed = record + sizeof header + plan.given_count * sizeof(RecordEntry);
    RecordEntry last = {INFINITY, 0, -1};
    float top = -INFINITY;
    for (int64_t i = 0; i < std::min<int64_t>(header.count, plan.depth); ++i) {
        RecordEntry &entry = entries_[size_];
        std::memcpy(&entry, listed + i * sizeof entry, sizeof entry);
        // Only a damaged record has such an entry.
        if (!(entry.logit > -INFINITY) || uint32_t(entry.token) >= plan.vocabulary) continue;
        ++size_;
        last = std::max(last, entry, ranks_before);
        top = std::max(top, entry.logit);
    }
    if (header.count >= plan.depth && header.length > plan.depth)
        bound_ = std::min(bound_, last, ranks_before);
    total_.add(top, weighed_at_ ? header.mass : NAN, weighed_at_);
    raw_total_.add(header.raw_top, header.raw_mass, 1);
}

const RecordEntry &MergedHead::ranked(int rank) {
    if (!std::exchange(ordered_, true)) {
        std::iota(order_, order_ + size_, 0);
        std::sort(order_, order_ + size_,
                  [&](int a, int b) { return ranks_before(entries_[a], entries_[b]); });
    }
    return entries_[order_[rank]];
}

double MergedHead::weight(int rank) {
    return reproducible_exp((ranked(rank).logit - total_.top) / weighed_at_);
}

// Whether the head holds that many ranks and, with `ties`, all that tie with the last.
bool MergedHead::covers(int64_t count, bool ties) const {
    if (!ties) return count <= size_;
    return count <= std::count_if(entries_, entries_ + size_,
                                  [&](const RecordEntry &e) { return e.logit > bound_.logit; });
}

// The fewest ranks that weigh more than that; one more than the head has if it weighs too little.
int MergedHead::ranks_to_pass(double mass) {
    int count = 0;
    for (double sum = 0; count < size_; ++count)
        if ((sum += weight(count)) > mass) break;
    return count + 1;
}

// Goes through the steps until one cuts within the head. Returns false if one needs more than that.
bool MergedHead::follow(DrawRule &rule) {
    const SampleParams &params = rule.params;
    for (int i = 0; i < rule.step_count && !closed_; ++i) {
        const infiniopSampleStep_t step = rule.steps[i];
        if (const CountCut cut = count_cut(step, rule); cut.count) {
            closed_ = covers(cut.count, cut.ties);
            if (!closed_ && step == INFINIOP_STEP_TOP_H) return false;
            whole_ = false;
            least_kept_ = 0;
        } else if (step == INFINIOP_STEP_TEMPERATURE && params.dynatemp_range == 0) {
            temperature_ = params.temperature;
        } else if (step == INFINIOP_STEP_MIN_P) {
            if (!follow_min_p(params)) return false;
        } else if (step == INFINIOP_STEP_TOP_P && follow_top_p(params)) {
            // The kernel would take its share of the head's mass, so it must not see this step.
            std::copy(rule.steps + i + 1, rule.steps + rule.step_count--, rule.steps + i);
            --i;
        } else {
            return false;
        }
    }
    return true;
}

bool MergedHead::follow_min_p(const SampleParams &params) {
    const double top = *std::max_element(logits_, logits_ + size_);
    const double reach = -reproducible_log(params.min_p) * temperature_, gap = top - bound_.logit;
    whole_ = false;
    least_kept_ = 0;
    closed_ = gap > reach * (1 + kMargin) &&
              covers(params.min_keep, params.keep_ties == INFINIOP_KEEP_TIES_ALL);
    return closed_ || gap < reach * (1 - kMargin);
}

bool MergedHead::follow_top_p(const SampleParams &params) {
    if (!whole_ || temperature_ != weighed_at_ || !(total_.mass > 0)) return false;
    const bool ties = params.keep_ties == INFINIOP_KEEP_TIES_ALL;
    const double least = (params.top_p - kMargin) * total_.mass,
                 most = (params.top_p + kMargin) * total_.mass;
    const int fewest = std::max(ranks_to_pass(least), params.min_keep),
              count = std::max(ranks_to_pass(most), params.min_keep);
    whole_ = false;
    if (fewest > size_) {
        // The nucleus ends after the head, with a token that weighs no more than the head's last.
        least_kept_ = least;
        if (!ties && params.min_keep <= size_) most_kept_ = most + weight(size_ - 1);
        return true;
    }
    if (fewest != count || !covers(count, ties)) return false;
    for (int rank = count; rank < size_; ++rank)
        if (!ties || ranked(rank).logit < ranked(count - 1).logit)
            logits_[order_[rank]] = -INFINITY;
    return closed_ = true;
}

int32_t MergedHead::sample(DrawRule rule, Report &report) {
    if (!follow(rule)) return kUndecided;
    const bool raw = report.kind == INFINIOP_LOGPROBS_RAW;
    Report processed = report;
    if (raw) processed.kind = INFINIOP_LOGPROBS_NONE;
    const int32_t place = closed_ ? draw_closed(rule, processed) : draw_open(rule, processed);
    if (place < 0) return place;
    report.state = processed.state;
    if (raw) {
        if (!(raw_total_.mass > 0) || !list_top(report, raw_total_, 1)) return kUndecided;
        if (report.logprob) *report.logprob = float(raw_total_.logprob(entries_[place].raw, 1));
    } else {
        report.top = processed.top;
        report.top_count = processed.top_count;
    }
    return entries_[place].token;
}

// These two return the token's place in the head.

int32_t MergedHead::draw_closed(const DrawRule &rule, Report &report) {
    for (Candidate *scored = report.scored; scored < report.scored + report.scored_count;
         ++scored) {
        if (scored->token < 0) continue;
        const RecordEntry *found =
            std::partition_point(entries_, entries_ + size_,
                                 [&](const RecordEntry &e) { return e.token < scored->token; });
        const bool held = found < entries_ + size_ && found->token == scored->token;
        *scored = {0, -INFINITY, held ? int32_t(found - entries_) : -1};
    }
    report.top_count = std::min(report.top_count, size_);
    const int32_t place =
        kernels_.sample({logits_, INFINI_DTYPE_F32, size_}, nullptr, rule, report, kernel_scratch_);
    for (int i = 0; place >= 0 && i < report.top_count; ++i)
        report.top[i].token = entries_[report.top[i].token].token;
    return place;
}

int32_t MergedHead::draw_open(const DrawRule &rule, Report &report) {
    const bool described = report.kind != INFINIOP_LOGPROBS_NONE;
    if (rule.params.mirostat || rule.params.adaptive_target >= 0 || temperature_ != weighed_at_ ||
        !(total_.mass > 0) || (described && !whole_))
        return kUndecided;
    int count = 1;
    if (rule.uniform > 0) {
        double head = 0;
        for (int rank = 0; !whole_ && rank < size_; ++rank)
            head += weight(rank);
        count = ranks_to_pass((rule.uniform - kMargin) * std::max(least_kept_, head));
        if (count > size_ || count != ranks_to_pass((rule.uniform + kMargin) * most_kept_))
            return kUndecided;
    }
    const float logit = ranked(count - 1).logit;
    if (!described) report.top_count = 0;
    if (!list_top(report, total_, temperature_)) return kUndecided;
    if (described && report.logprob) *report.logprob = float(total_.logprob(logit, temperature_));
    for (Candidate *scored = report.scored; scored < report.scored + report.scored_count; ++scored)
        if (described && scored->token >= 0)
            scored->logprob = float(total_.logprob(scored->logit, temperature_));
    return order_[count - 1];
}

// Returns false if the head is too short.
bool MergedHead::list_top(Report &report, const Total &total, float temperature) {
    if (report.top_count > size_ && bound_.logit > -INFINITY) return false;
    report.top_count = std::min(report.top_count, size_);
    report.top = reinterpret_cast<Candidate *>(kernel_scratch_); // which the draw is done with
    for (int rank = 0; rank < report.top_count; ++rank) {
        const RecordEntry &entry = ranked(rank);
        report.top[rank] = {entry.logit, float(total.logprob(entry.logit, temperature)),
                            entry.token};
    }
    return true;
}

} // namespace infiniop::cpu
