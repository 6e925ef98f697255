#include "cpu/ops/attention_forms.h"

namespace infiniop::cpu {
namespace {

// Cohorts share out their segments this many at a time, which bounds the workspace.
constexpr int64_t kRoundCohorts = 8;
// The queries, scores and sums of this many rows take little of the L2 cache.
constexpr int64_t kTaskRows = 64;
// Enough to cover memory's latency.
constexpr int64_t kLeadBytes = 2048;

static_assert(kSegment <= kKeySetBits);

// The memory that a task reads, in order: its keys, its values, and the keys that follow.
class ReadingOrder {
public:
    void add(const std::byte *first, int64_t bytes) {
        const auto begin = uintptr_t(first);
        if (count_ && runs_[count_ - 1].end == begin)
            runs_[count_ - 1].end += bytes;
        else
            runs_[count_++] = {begin, begin + bytes};
    }
    // Some run has to have been added.
    Readahead start(int64_t lead) const {
        Readahead ahead = {runs_[0], runs_, runs_ + count_ - 1};
        for (int64_t done = 0; done < lead; done += 64)
            ahead.advance(64);
        return ahead;
    }

private:
    Readahead::Run runs_[2 * kSegment + CacheRows::kGroup];
    int count_ = 0;
};

// Whether the heads of a key lie side by side.
bool interleaves_heads(const Tensor &cache) { return cache.strides[1] == cache.shape[3]; }

// The keys of a segment that some query sees.
struct Listed {
    Listed(KeySet seen, int64_t first, KeyRows key_rows) {
        int found = 0;
        for (int half = 0; half < kKeySetBits; half += 64)
            for (auto bits = uint64_t(seen >> half); bits; bits &= bits - 1, ++found) {
                const int key = half + __builtin_ctzll(bits);
                keys[found] = uint8_t(key);
                rows[found] = key_rows[first + key];
            }
        count = found;
        consecutive = found && keys[found - 1] - keys[0] == found - 1 &&
                      key_rows.consecutive(first + keys[0], found);
    }

    uint8_t keys[kSegment]; // from the segment's first
    int64_t rows[kSegment]; // of the cache
    int count;
    bool consecutive;
};

// `first` is the first row of some heads of `cache`.
void list_rows(CacheRows &out, ReadingOrder &order, const Tensor &cache, const std::byte *first,
               int64_t heads, const Listed &listed) {
    const int count = listed.count;
    out.count = count;
    out.heads = heads;
    out.head_step = cache.step(1);
    out.width = cache.shape[3];
    const int64_t step = cache.step(2), bytes = heads * out.width * cache.element_bytes;
    for (int i = 0; i < count; ++i)
        out.rows[i] = first + listed.rows[i] * step;
    std::fill_n(out.rows + count, 3, out.rows[count - 1]);
    if (step == bytes && listed.consecutive) return order.add(out.rows[0], count * bytes);
    for (int i = 0; i < count; ++i)
        order.add(out.rows[i], bytes);
}

} // namespace

SplitKDecode::SplitKDecode(const CpuBackend &backend, WorkspaceLayout &workspace,
                           const AttentionProblem &problem, bool together)
    : AttentionForm(backend, workspace, problem, together ? Staged::kDense : Staged::kDenseRows),
      tokens_(together ? problem.tokens() : 1), rows_(tokens_ * group_),
      cohorts_(problem.batches() * problem.tokens() / tokens_),
      most_heads_(interleaves_heads(problem.k) && interleaves_heads(problem.v)
                      ? std::clamp<int64_t>(kTaskRows / rows_, 1, problem.kv_heads())
                      : 1),
      team_(backend.team_for(INT32_MAX, problem.cost(problem.most_keys, rows_) *
                                            std::min(cohorts_, kRoundCohorts))),
      score_(kernels_.for_type(problem.k.dtype).score_keys),
      mix_(kernels_.for_type(problem.v.dtype).mix_values),
      merge_(matmul_kernels(backend.isa())
                 .gemv({INFINI_DTYPE_F32, INFINI_DTYPE_F32, Layout::kColumns})),
      part_bytes_(aligned(value_width_ * sizeof(float) + sizeof(Mass))) {
    const int64_t most_segments = divide_up(problem.most_keys, kSegment);
    WorkspaceLayout segment;
    segment.reserve(problem.kv_heads() * rows_, part_bytes_);
    parts_at_ =
        workspace.reserve(std::min(cohorts_, kRoundCohorts) * most_segments, segment.size());
    WorkspaceLayout scores;
    scores.reserve(most_heads_ * rows_, kScoresStep * sizeof(float));
    scratch_bytes_ =
        std::max(scores.size(), aligned((most_segments + value_width_) * sizeof(float)));
    scratch_at_ = workspace.reserve(team_.size(), scratch_bytes_);
}

void SplitKDecode::operator()(const AttentionData &data, Launch launch) const {
    const void *queries = queries_.read(data.q, launch);
    const int64_t kv_heads = problem_.kv_heads();
    const auto scratch = [&](int member) {
        return reinterpret_cast<float *>(launch.workspace + scratch_at_ + member * scratch_bytes_);
    };
    for (int64_t done = 0; done < cohorts_; done += kRoundCohorts) {
        const int64_t count = std::min(kRoundCohorts, cohorts_ - done);
        Cohort round[kRoundCohorts];
        int64_t segments = 0, keys = 0;
        for (int64_t i = 0; i < count; ++i) {
            round[i] = cohort_at(data.sights, done + i);
            round[i].first_segment = segments;
            segments += round[i].segments;
            keys += round[i].hull.count;
        }

        // Threads share out the heads as well if the segments are too few for them.
        const Team team = team_.cut_to(problem_.cost(keys, rows_));
        const int64_t wanted = divide_up(team.ranges(), std::max<int64_t>(segments, 1)),
                      heads =
                          divide_up(kv_heads, std::max(wanted, divide_up(kv_heads, most_heads_)));
        team.for_ranges(
            divide_up(kv_heads, heads) * segments, [&](int64_t begin, int64_t end, int member) {
                for (int64_t task = begin; task < end; ++task) {
                    const int64_t segment = task % segments, head = task / segments * heads;
                    const Cohort *cohort = round;
                    while (segment >= cohort->first_segment + cohort->segments)
                        ++cohort;
                    attend(data, {*cohort, segment, head, std::min(heads, kv_heads - head)},
                           queries, scratch(member), launch);
                }
            });

        const int64_t rows = kv_heads * rows_;
        team.cut_to(double(rows) * (segments * part_bytes_ + count * 8 * kRowOverheadBytes))
            .for_ranges(count * rows, [&](int64_t begin, int64_t end, int member) {
                for (int64_t i = begin; i < end; ++i)
                    merge(data, round[i / rows], i % rows / rows_, i % rows_, scratch(member),
                          launch);
            });
    }
}

SplitKDecode::Cohort SplitKDecode::cohort_at(const Sights &sights, int64_t index) const {
    Cohort cohort = {};
    cohort.batch = index * tokens_ / problem_.tokens();
    cohort.token = index * tokens_ % problem_.tokens();
    cohort.hull = sights.hull(cohort.batch, problem_.q.shape[1], cohort.token, tokens_);
    cohort.segments = divide_up(cohort.hull.count, kSegment);
    return cohort;
}

void SplitKDecode::attend(const AttentionData &data, const Task &task, const void *queries,
                          float *scores, Launch launch) const {
    const Cohort &cohort = task.cohort;
    const int64_t first = cohort.hull.begin + (task.segment - cohort.first_segment) * kSegment;
    const int length = int(std::min<int64_t>(kSegment, cohort.hull.end - first));
    // Calls body(row, sight) for the rows of all the task's heads.
    const auto for_rows = [&](const auto &body) {
        int64_t row = 0;
        for (int64_t head = task.first_head; head < task.first_head + task.heads; ++head)
            for (int64_t token = cohort.token; token < cohort.token + tokens_; ++token)
                for (int64_t member = 0; member < group_; ++member)
                    body(row++, data.sights.of(cohort.batch, head * group_ + member, token));
    };

    // Only the keys that some row sees are read.
    const bool rows_differ = tokens_ > 1 || data.sights.head_step;
    KeySet seen = seen_keys(data.sights.of(cohort.batch, 0, cohort.token), first, length);
    if (rows_differ)
        for_rows([&](int64_t, const Sight &sight) { seen |= seen_keys(sight, first, length); });
    const KeyRows rows = key_rows(data, cohort.batch);
    const Listed listed(seen, first, rows);
    const int count = listed.count;

    float *parts = part(launch, task.segment, task.first_head, 0);
    const int64_t part_step = part_bytes_ / sizeof(float);
    if (!count) {
        for_rows([&](int64_t row, const Sight &) {
            new (std::fill_n(parts + row * part_step, value_width_, 0.0f)) Mass{-INFINITY, 0};
        });
        return;
    }

    const Tensor &k = problem_.k, &v = problem_.v;
    const auto row_at = [&](const Tensor &cache, const void *base, int64_t row) {
        return row_of(cache, base, cohort.batch, task.first_head, row);
    };
    CacheRows keys, values;
    ReadingOrder order;
    list_rows(keys, order, k, row_at(k, data.k, 0), task.heads, listed);
    list_rows(values, order, v, row_at(v, data.v, 0), task.heads, listed);
    const int64_t head_bytes = key_width_ * k.element_bytes,
                  next_end = std::min(first + kSegment + CacheRows::kGroup, cohort.hull.end);
    for (int64_t key = first + kSegment; key < next_end; ++key)
        order.add(row_at(k, data.k, rows[key]), task.heads * head_bytes);
    // The first pass over a group of keys needs it whole.
    Readahead ahead =
        order.start(kLeadBytes + std::min(count, CacheRows::kGroup) * task.heads * head_bytes);

    const Tensor &q = queries_.layout();
    score_(scores, keys, row_of(q, queries, cohort.batch, task.first_head, cohort.token), q.step(1),
           q.step(group_ > 1 ? 3 : 2), rows_, ahead);
    for_rows([&](int64_t row, const Sight &sight) {
        float *own = scores + row * kScoresStep;
        if (adjusts(data)) {
            float bias[kSegment];
            if (sight.biased) data.mask->read_terms(bias, sight, first, length);
            for (int i = 0; sight.biased && count < length && i < count; ++i)
                bias[i] = bias[listed.keys[i]];
            kernels_.adjust_scores(own, sight.biased ? bias : nullptr, count, problem_.scale,
                                   problem_.soft_cap);
        }
        const KeySet hidden = rows_differ ? seen & ~seen_keys(sight, first, length) : 0;
        for (int i = count - 1; i >= 0 && hidden << (kKeySetBits - 1 - listed.keys[i]); --i)
            if (hidden >> listed.keys[i] & 1) own[i] = -INFINITY;
        new (parts + row * part_step + value_width_)
            Mass(softmax_.weigh_row(own, count, softmax_scale(data)));
    });
    mix_(parts, part_step, values, scores, rows_, ahead);
}

void SplitKDecode::merge(const AttentionData &data, const Cohort &cohort, int64_t kv_head,
                         int64_t row, float *scratch, Launch launch) const {
    const int64_t head = kv_head * group_ + row % group_, token = cohort.token + row / group_;
    const Sight sight = data.sights.of(cohort.batch, head, token);
    const int64_t segments = sight.count ? cohort.segments : 0;
    const auto mass = [&](int64_t i) {
        return *reinterpret_cast<const Mass *>(
            part(launch, cohort.first_segment + i, kv_head, row) + value_width_);
    };
    float *shares = scratch, *result = shares + segments;
    for (int64_t i = 0; i < segments; ++i)
        shares[i] = mass(i).top;
    const float top = softmax_.weigh_row(shares, segments, softmax_scale(data)).top;
    double sum = 0;
    for (int64_t i = 0; i < segments; ++i)
        sum += shares[i] * mass(i).sum;
    const float factor = normalizer(data, head, top, sum);
    for (int64_t i = 0; i < segments; ++i)
        shares[i] *= factor;
    const Weights parts = {
        segments ? pointers(part(launch, cohort.first_segment, kv_head, row))[0] : nullptr,
        sizeof(float), int64_t(problem_.kv_heads() * rows_ * part_bytes_), value_width_, segments};
    merge_.multiply(result, 0, parts, pointers(shares)[0], 0, 1);
    write(data, cohort.batch, head, token, result);
}

float *SplitKDecode::part(Launch launch, int64_t segment, int64_t kv_head, int64_t row) const {
    const int64_t index = (segment * problem_.kv_heads() + kv_head) * rows_ + row;
    return reinterpret_cast<float *>(launch.workspace + parts_at_ + index * part_bytes_);
}

} // namespace infiniop::cpu
