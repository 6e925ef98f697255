#include "cpu/ops/attention_forms.h"

namespace infiniop::cpu {
namespace {

// A block of keys is whole strips, within one chunk.
constexpr int kKeyBlock = 10 * kStripRows;
static_assert(kKeyBlock <= kChunk && kKeyBlock <= kKeySetBits);

Weights transposed(Weights w) { return {w.data, w.column_step, w.row_step, w.depth, w.rows}; }

Team team_of(const CpuBackend &backend, const AttentionProblem &problem) {
    const int64_t rows = problem.most_tokens * problem.group();
    const double tasks = double(problem.batches) * problem.kv_heads() * divide_up(rows, kQueryBand);
    return backend.team_for(int64_t(std::min<double>(tasks, INT32_MAX)),
                            problem.batches * problem.cost(problem.most_keys, rows));
}

} // namespace

FlashPrefill::FlashPrefill(const CpuBackend &backend, WorkspaceLayout &workspace,
                           const AttentionProblem &problem)
    : AttentionForm(backend, problem), strips_(divide_up(value_width_, kStripRows)),
      team_(team_of(backend, problem)),
      score_(
          matmul_kernels(backend.isa()).gemm({problem.k.dtype, INFINI_DTYPE_F32, Layout::kRows})),
      mix_(matmul_kernels(backend.isa())
               .gemm({problem.v.dtype, INFINI_DTYPE_F32, Layout::kColumns})) {
    constexpr size_t kLineBytes = kQueryBand * sizeof(float);
    WorkspaceLayout own;
    packed_at_ = own.reserve(divide_up(key_width_, kChunk) * kChunk, kLineBytes);
    scores_at_ = own.reserve(kKeyBlock, kLineBytes);
    weights_at_ = own.reserve(kChunk, kLineBytes);
    block_at_ = own.reserve(strips_ * kStripRows, kLineBytes);
    totals_at_ = own.reserve(strips_ * kStripRows, kLineBytes);
    // For a panel of queries, or a block of keys or of values.
    staged_at_ = own.reserve(kKeyBlock, std::max(key_width_, value_width_) * sizeof(float));
    own_bytes_ = own.size();
    ends_at_ = workspace.reserve(problem.batches, sizeof(int64_t));
    own_at_ = workspace.reserve(team_.size(), own_bytes_);
}

void FlashPrefill::operator()(const AttentionData &data, Launch launch) const {
    // A task is one band of one KV head. These say where each batch's tasks end.
    auto *ends = reinterpret_cast<int64_t *>(launch.workspace + ends_at_);
    int64_t tasks = 0;
    double cost = 0;
    for (int64_t batch = 0; batch < problem_.batches; ++batch) {
        if (const int64_t tokens = tokens_of(data, batch); tokens > data.few_tokens) {
            tasks += problem_.kv_heads() * divide_up(tokens * group_, kQueryBand);
            cost += problem_.cost(data.sights.hull(batch, 1, 0, tokens).count, tokens * group_);
        }
        ends[batch] = tasks;
    }
    team_.cut_to(cost).for_each(tasks, [&](int64_t task, int member) {
        Band band;
        band.batch = std::upper_bound(ends, ends + problem_.batches, task) - ends;
        // Later tokens see more keys, and come first so that the threads finish together.
        const int64_t rows = tokens_of(data, band.batch) * group_,
                      bands = divide_up(rows, kQueryBand), left = ends[band.batch] - 1 - task;
        band.kv_head = left / bands;
        band.first_row = left % bands * kQueryBand;
        band.rows = int(std::min<int64_t>(kQueryBand, rows - band.first_row));
        band.panels = int(divide_up(band.rows, score_.lanes));
        band.places = key_places(data, band.batch);
        band.own = launch.workspace + own_at_ + member * own_bytes_;
        for (int row = 0; row < band.rows; ++row)
            band.sights[row] = data.sights.of(band.batch, head_of(band, row), token_of(band, row));
        pack_queries(data, band);
        attend(data, band);
    });
}

void FlashPrefill::pack_queries(const AttentionData &data, const Band &band) const {
    float *staged = band.floats(staged_at_);
    for (int panel = 0; panel < band.panels; ++panel) {
        const int first = panel * score_.lanes, count = std::min(score_.lanes, band.rows - first);
        for (int row = first; row < first + count; ++row)
            read_query(staged + (row - first) * key_width_, data, band.batch, head_of(band, row),
                       token_of(band, row));
        score_.pack(band.own + packed_at_ + panel * score_.panel_bytes,
                    band.panels * score_.panel_bytes, staged, key_width_, count, key_width_);
    }
}

void FlashPrefill::attend(const AttentionData &data, const Band &band) const {
    RunningSoftmax running = {};
    std::fill_n(running.top, kQueryBand, -INFINITY);
    std::fill_n(band.floats(totals_at_), strips_ * kStripRows * band.panels * score_.lanes, 0.0f);
    Sight hull = {};
    for (int row = 0; row < band.rows; ++row)
        widen(hull, band.sights[row]);

    for (int64_t first = hull.begin; first < hull.end;) {
        KeySet seen = 0;
        for (int row = 0; row < band.rows; ++row) {
            const KeySet own = seen_keys(band.sights[row], first, kKeyBlock);
            seen |= own;
            for (int word = 0; word < kKeySetBits / 32; ++word)
                running.seen[word][row] = uint32_t(own >> 32 * word);
        }
        // A block starts and ends with a key that some row sees.
        if (!(seen & 1)) {
            first += seen ? lowest_key(seen) : kKeyBlock;
            continue;
        }
        const int count = past_highest_key(seen);
        const Weights keys = block_of(problem_.k, data.k, band, first, first_keys(count));
        score_.multiply(band.floats(scores_at_), keys, band.own + packed_at_, band.panels);
        if (adjusts(data)) adjust(data, band, first, count);
        softmax_.weigh_band(running, band.floats(weights_at_), band.floats(scores_at_), count,
                            band.panels, softmax_scale(data));
        // Values that no row sees may hold anything, and a weight of 0 does not cancel a NaN.
        const Weights values = block_of(problem_.v, data.v, band, first, seen);
        mix_.multiply(band.floats(block_at_), transposed(values), band.own + weights_at_,
                      band.panels);
        softmax_.add_block(band.floats(totals_at_), band.floats(block_at_), running, strips_,
                           band.panels);
        first += count;
    }

    for (int row = 0; row < band.rows; ++row) {
        const int lane = row % mix_.lanes;
        const int64_t head = head_of(band, row), step = strips_ * kStripRows;
        if (lane == 0)
            mix_.read_panel(band.floats(block_at_), step, band.floats(totals_at_), band.panels,
                            row / mix_.lanes, value_width_);
        float *result = band.floats(block_at_) + lane * step;
        const float factor = normalizer(data, head, running.top[row], running.sum[row]);
        for (int64_t i = 0; i < value_width_; ++i)
            result[i] *= factor;
        if (!band.sights[row].count) std::fill_n(result, value_width_, 0.0f);
        write(data, band.batch, head, token_of(band, row), result);
    }
}

void FlashPrefill::adjust(const AttentionData &data, const Band &band, int64_t first,
                          int count) const {
    const int lanes = score_.lanes, strip_floats = band.panels * kStripRows * lanes;
    const int64_t floats = divide_up(count, kStripRows) * strip_floats;
    // The mask's terms are laid out as the scores are, where the weights will be.
    float *bias = data.sights.biased ? band.floats(weights_at_) : nullptr;
    if (bias) std::fill_n(bias, floats, 0.0f);
    for (int row = 0; row < band.rows; ++row) {
        if (!band.sights[row].biased) continue;
        float terms[kKeyBlock] = {};
        read_bias(terms, data, band.sights[row], head_of(band, row), first, count);
        float *lane = bias + row / lanes * kStripRows * lanes + row % lanes;
        for (int key = 0; key < count; key += kStripRows, lane += strip_floats)
            for (int r = 0; r < kStripRows; ++r)
                lane[r * lanes] = terms[key + r];
    }
    kernels_.adjust_scores(band.floats(scores_at_), bias, floats, problem_.scale,
                           problem_.soft_cap);
}

// The keys from `first`, up to the last that is kept, as rows of weights. They are copied unless
// all are kept and lie an even step apart; the copy has zeros for the others.
Weights FlashPrefill::block_of(const Tensor &cache, const void *data, const Band &band,
                               int64_t first, KeySet kept) const {
    const int count = past_highest_key(kept);
    const int64_t width = cache.shape[3], row_bytes = width * cache.element_bytes;
    const std::byte *base = pointers(data)[0] + band.kv_head * cache.step(1);
    int64_t offsets[kKeyBlock];
    band.places.for_runs(cache, first, count, [&](int done, int64_t at, int run) {
        for (int i = 0; i < run; ++i)
            offsets[done + i] = at + i * cache.step(2);
    });
    const int64_t step = count > 1 ? offsets[1] - offsets[0] : row_bytes;
    int64_t uneven = 0;
    for (int key = 1; key < count; ++key)
        uneven |= offsets[key] - offsets[key - 1] - step;
    if (kept == first_keys(count) && !uneven)
        return {base + offsets[0], step, cache.element_bytes, count, width};
    std::byte *staged = band.own + staged_at_;
    for (int key = 0; key < count; ++key) {
        if (kept >> key & 1)
            std::memcpy(staged + key * row_bytes, base + offsets[key], row_bytes);
        else
            std::memset(staged + key * row_bytes, 0, row_bytes);
    }
    return {staged, row_bytes, cache.element_bytes, count, width};
}

} // namespace infiniop::cpu
