#include "cpu/ops/attention_forms.h"

#include <numeric>

namespace infiniop::cpu {
namespace {

// Cohorts share out their segments in rounds. A round has at most this many of them, and this many
// segments unless one cohort has more, which bounds the workspace.
constexpr int64_t kRoundCohorts = 32, kRoundSegments = 128;
// The queries, scores and sums of this many rows take little of the L2 cache.
constexpr int64_t kTaskRows = 64;
// Enough to cover memory's latency.
constexpr int64_t kLeadBytes = 2048;
// A group of keys, and that lead.
constexpr int kKeysAhead = CacheRows::kGroup + 16;

static_assert(kSegment <= kKeySetBits);

// The memory that a task reads, in order: its keys, its values, and the next task's first keys.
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
    Readahead::Run runs_[2 * kSegment + kKeysAhead];
    int count_ = 0;
};

double most_cohorts(const AttentionProblem &problem, int64_t together) {
    return double(problem.batches) *
           (problem.ragged ? 1 : divide_up(problem.most_tokens, together));
}

int64_t segments_in_a_round(const AttentionProblem &problem, int64_t together) {
    // Under a window, each further token of a cohort sees one more key.
    const int64_t longest = divide_up(problem.most_keys + together - 1, kSegment);
    const double all = most_cohorts(problem, together) * longest;
    return std::max(longest, int64_t(std::min<double>(all, kRoundSegments)));
}

// Whether the heads of a key lie side by side.
bool interleaves_heads(const Tensor &cache) { return cache.strides[1] == cache.shape[3]; }

// The keys of a segment that some query sees.
struct Listed {
    Listed(KeySet seen, int64_t segment_start, int segment_length, KeyPlaces key_places)
        : first(segment_start), length(segment_length), places(key_places) {
        if (seen == first_keys(length)) {
            count = length;
            std::iota(keys, keys + kSegment, 0);
            return;
        }
        int found = 0;
        for (int half = 0; half < kKeySetBits; half += 64)
            for (auto bits = uint64_t(seen >> half); bits; bits &= bits - 1)
                keys[found++] = uint8_t(half + __builtin_ctzll(bits));
        count = found;
    }

    int64_t first;
    int length, count;
    KeyPlaces places;
    uint8_t keys[kSegment]; // from the first
};

// `base` is the start of the first of some heads of `cache`.
void list_rows(CacheRows &out, ReadingOrder &order, const Tensor &cache, const std::byte *base,
               int64_t heads, const Listed &listed) {
    out.count = listed.count;
    out.heads = heads;
    out.head_step = cache.step(1);
    out.width = cache.shape[3];
    const int64_t step = cache.step(2), bytes = heads * out.width * cache.element_bytes;
    const bool gapless = step == bytes && listed.count == listed.length;
    int next = 0;
    listed.places.for_runs(cache, listed.first, listed.length, [&](int done, int64_t at, int run) {
        if (gapless) {
            for (int i = 0; i < run; ++i)
                out.rows[done + i] = base + at + i * step;
            return order.add(base + at, run * bytes);
        }
        for (; next < listed.count && listed.keys[next] < done + run; ++next)
            order.add(out.rows[next] = base + at + (listed.keys[next] - done) * step, bytes);
    });
    std::fill_n(out.rows + listed.count, 3, out.rows[listed.count - 1]);
}

} // namespace

SplitKDecode::SplitKDecode(const CpuBackend &backend, WorkspaceLayout &workspace,
                           const AttentionProblem &problem, int64_t together)
    : AttentionForm(backend, problem), together_(together),
      most_heads_(interleaves_heads(problem.k) && interleaves_heads(problem.v)
                      ? std::clamp<int64_t>(kTaskRows / (together * group_), 1, problem.kv_heads())
                      : 1),
      round_segments_(segments_in_a_round(problem, together)),
      team_(backend.team_for(INT32_MAX,
                             problem.cost(problem.most_keys, together * group_) *
                                 std::min<double>(most_cohorts(problem, together), kRoundCohorts))),
      score_(kernels_.for_type(problem.k.dtype).score_keys),
      mix_(kernels_.for_type(problem.v.dtype).mix_values),
      merge_(matmul_kernels(backend.isa())
                 .gemv({INFINI_DTYPE_F32, INFINI_DTYPE_F32, Layout::kColumns})),
      part_bytes_(aligned(value_width_ * sizeof(float) + sizeof(Mass))) {
    const int64_t rows = together * group_;
    WorkspaceLayout segment, task;
    segment.reserve(problem.kv_heads() * rows, part_bytes_);
    segment_bytes_ = segment.size();
    parts_at_ = workspace.reserve(round_segments_, segment_bytes_);
    task.reserve(most_heads_ * rows, kScoresStep * sizeof(float));
    queries_at_ = task.reserve(problem.kv_heads() * rows, key_width_ * sizeof(float));
    scratch_bytes_ =
        std::max(task.size(), aligned((round_segments_ + value_width_) * sizeof(float)));
    scratch_at_ = workspace.reserve(team_.size(), scratch_bytes_);
}

void SplitKDecode::operator()(const AttentionData &data, Launch launch) const {
    Cohort round[kRoundCohorts];
    int64_t count = 0, segments = 0;
    for (int64_t batch = 0; batch < problem_.batches; ++batch) {
        const int64_t tokens = tokens_of(data, batch);
        for (int64_t token = 0; tokens <= data.few_tokens && token < tokens; token += together_) {
            const int64_t members = std::min(together_, tokens - token);
            const Sight hull = data.sights.hull(batch, problem_.q.shape[1], token, members);
            const int64_t own = divide_up(hull.count, kSegment);
            if (count == kRoundCohorts || segments + own > round_segments_) {
                run_round(data, round, count, launch);
                count = segments = 0;
            }
            round[count++] = {batch, token, members, members * group_, hull, segments, own};
            segments += own;
        }
    }
    if (count) run_round(data, round, count, launch);
}

template <class Body>
void SplitKDecode::for_rows(const Task &task, const Body &body) const {
    const Cohort &cohort = *task.cohort;
    int64_t row = 0;
    for (int64_t head = task.first_head; head < task.first_head + task.heads; ++head)
        for (int64_t token = cohort.token; token < cohort.token + cohort.tokens; ++token)
            for (int64_t member = 0; member < group_; ++member)
                body(row++, head * group_ + member, token);
}

void SplitKDecode::run_round(const AttentionData &data, const Cohort *round, int64_t count,
                             Launch launch) const {
    const int64_t kv_heads = problem_.kv_heads(),
                  segments = round[count - 1].first_segment + round[count - 1].segments;
    const auto scratch = [&](int member, size_t at) {
        return reinterpret_cast<float *>(launch.workspace + scratch_at_ + member * scratch_bytes_ +
                                         at);
    };
    double cost = 0, merging = 0;
    for (const Cohort *cohort = round; cohort < round + count; ++cohort) {
        cost += problem_.cost(cohort->hull.count, cohort->rows);
        merging += double(kv_heads * cohort->rows) *
                   (cohort->segments * part_bytes_ + 8 * kRowOverheadBytes);
    }

    // Threads share out the heads as well if the segments are too few for them.
    const Team team = team_.cut_to(cost);
    const int64_t wanted = divide_up(team.ranges(), std::max<int64_t>(segments, 1)),
                  heads = divide_up(kv_heads, std::max(wanted, divide_up(kv_heads, most_heads_))),
                  shares = divide_up(kv_heads, heads);
    // The heads of a segment come one after another, since in a paged cache they share its blocks,
    // and so the pages of memory.
    const auto task_at = [&](int64_t index, const Cohort *cohort) -> Task {
        const int64_t segment = index / shares, head = index % shares * heads;
        while (segment >= cohort->first_segment + cohort->segments)
            ++cohort;
        return {cohort, segment - cohort->first_segment, head, std::min(heads, kv_heads - head)};
    };
    team.for_ranges(shares * segments, [&](int64_t begin, int64_t end, int member) {
        Task next = task_at(begin, round);
        for (int64_t index = begin; index < end; ++index) {
            const Task task = next;
            const bool last = index + 1 == end;
            if (!last) next = task_at(index + 1, task.cohort);
            float *queries = scratch(member, queries_at_) + task.first_row() * key_width_;
            if (task.segment == 0 || index < begin + shares)
                for_rows(task, [&](int64_t row, int64_t head, int64_t token) {
                    read_query(queries + row * key_width_, data, task.cohort->batch, head, token);
                });
            attend(data, task, last ? nullptr : &next, queries, scratch(member, 0), launch);
        }
    });

    const int64_t most_rows = kv_heads * together_ * group_;
    team.cut_to(merging).for_ranges(count * most_rows, [&](int64_t begin, int64_t end, int member) {
        for (int64_t i = begin; i < end; ++i)
            if (const Cohort &cohort = round[i / most_rows]; i % most_rows < kv_heads * cohort.rows)
                merge(data, cohort, i % most_rows, scratch(member, 0), launch);
    });
}

void SplitKDecode::attend(const AttentionData &data, const Task &task, const Task *next,
                          const float *queries, float *scores, Launch launch) const {
    const Cohort &cohort = *task.cohort;
    const int64_t first = task.first_key();
    const int length = task.length();

    // Only the keys that some row sees are read.
    const bool rows_differ = cohort.tokens > 1 || data.sights.head_step;
    KeySet seen = seen_keys(data.sights.of(cohort.batch, 0, cohort.token), first, length);
    if (rows_differ)
        for_rows(task, [&](int64_t, int64_t head, int64_t token) {
            seen |= seen_keys(data.sights.of(cohort.batch, head, token), first, length);
        });
    const Listed listed(seen, first, length, key_places(data, cohort.batch));
    const int count = listed.count;

    float *parts = part(launch, cohort.first_segment + task.segment, task.first_row());
    const int64_t part_step = part_bytes_ / sizeof(float);
    if (!count) {
        for (int64_t row = 0; row < task.heads * cohort.rows; ++row)
            new (std::fill_n(parts + row * part_step, value_width_, 0.0f)) Mass{-INFINITY, 0};
        return;
    }

    const Tensor &k = problem_.k, &v = problem_.v;
    const auto start_of = [](const Tensor &cache, const void *base, const Task &of) {
        return pointers(base)[0] + of.first_head * cache.step(1);
    };
    CacheRows keys, values;
    ReadingOrder order;
    list_rows(keys, order, k, start_of(k, data.k, task), task.heads, listed);
    list_rows(values, order, v, start_of(v, data.v, task), task.heads, listed);
    const int64_t head_bytes = key_width_ * k.element_bytes;
    if (next)
        key_places(data, next->cohort->batch)
            .for_runs(k, next->first_key(), std::min(next->length(), kKeysAhead),
                      [&](int, int64_t at, int run) {
                          const std::byte *row = start_of(k, data.k, *next) + at;
                          for (int i = 0; i < run; ++i)
                              order.add(row + i * k.step(2), next->heads * head_bytes);
                      });
    // The first pass over a group of keys needs it whole.
    Readahead ahead =
        order.start(kLeadBytes + std::min(count, CacheRows::kGroup) * task.heads * head_bytes);

    score_(scores, keys, queries, cohort.rows, ahead);
    for_rows(task, [&](int64_t row, int64_t head, int64_t token) {
        const Sight sight = data.sights.of(cohort.batch, head, token);
        float *own = scores + row * kScoresStep;
        if (adjusts(data)) {
            float bias[kSegment];
            if (sight.biased) read_bias(bias, data, sight, head, first, length);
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
    mix_(parts, part_step, values, scores, cohort.rows, ahead);
}

void SplitKDecode::merge(const AttentionData &data, const Cohort &cohort, int64_t row,
                         float *scratch, Launch launch) const {
    const int64_t head = row / cohort.rows * group_ + row % group_,
                  token = cohort.token + row % cohort.rows / group_;
    const Sight sight = data.sights.of(cohort.batch, head, token);
    const int64_t segments = sight.count ? cohort.segments : 0;
    const auto mass = [&](int64_t i) {
        return *reinterpret_cast<const Mass *>(part(launch, cohort.first_segment + i, row) +
                                               value_width_);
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
    const Weights parts = {segments ? pointers(part(launch, cohort.first_segment, row))[0]
                                    : nullptr,
                           sizeof(float), int64_t(segment_bytes_), value_width_, segments};
    merge_.multiply(result, 0, parts, pointers(shares)[0], 0, 1);
    write(data, cohort.batch, head, token, result);
}

float *SplitKDecode::part(Launch launch, int64_t segment, int64_t row) const {
    return reinterpret_cast<float *>(launch.workspace + parts_at_ + segment * segment_bytes_ +
                                     row * part_bytes_);
}

} // namespace infiniop::cpu
