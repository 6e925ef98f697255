#include "cpu/ops/attention_forms.h"

namespace infiniop::cpu {
namespace {

// A block of keys is whole strips, within one chunk.
constexpr int kKeyBlock = 10 * kStripRows;
static_assert(kKeyBlock <= kChunk && kKeyBlock <= kKeySetBits);

Weights transposed(Weights w) { return {w.data, w.column_step, w.row_step, w.depth, w.rows}; }

} // namespace

FlashPrefill::FlashPrefill(const CpuBackend &backend, WorkspaceLayout &workspace,
                           const AttentionProblem &problem)
    : AttentionForm(backend, workspace, problem, Staged::kDenseRows),
      bands_(divide_up(problem.rows(), kQueryBand)), strips_(divide_up(value_width_, kStripRows)),
      team_(backend.team_for(problem.batches() * problem.kv_heads() * bands_,
                             problem.batches() * problem.cost(problem.most_keys, problem.rows()))),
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
    own_at_ = workspace.reserve(team_.size(), own_bytes_);
}

void FlashPrefill::operator()(const AttentionData &data, Launch launch) const {
    const void *queries = queries_.read(data.q, launch);
    team_.for_each(problem_.batches() * problem_.kv_heads() * bands_, [&](int64_t task,
                                                                          int member) {
        Band band;
        band.batch = task / bands_ / problem_.kv_heads();
        band.kv_head = task / bands_ % problem_.kv_heads();
        // Later tokens see more keys, and come first so that the threads finish together.
        band.first_row = (bands_ - 1 - task % bands_) * kQueryBand;
        band.rows = int(std::min<int64_t>(kQueryBand, problem_.rows() - band.first_row));
        band.panels = int(divide_up(band.rows, score_.lanes));
        band.key_rows = key_rows(data, band.batch);
        band.own = launch.workspace + own_at_ + member * own_bytes_;
        for (int row = 0; row < band.rows; ++row)
            band.sights[row] = data.sights.of(band.batch, head_of(band, row), token_of(band, row));
        pack_queries(band, queries);
        attend(data, band);
    });
}

void FlashPrefill::pack_queries(const Band &band, const void *queries) const {
    const Tensor &q = queries_.layout();
    float *staged = band.floats(staged_at_);
    for (int panel = 0; panel < band.panels; ++panel) {
        const int first = panel * score_.lanes, count = std::min(score_.lanes, band.rows - first);
        for (int row = first; row < first + count; ++row) {
            const std::byte *query =
                row_of(q, queries, band.batch, band.kv_head, token_of(band, row)) +
                head_of(band, row) % group_ * q.step(3);
            std::copy_n(reinterpret_cast<const float *>(query), key_width_,
                        staged + (row - first) * key_width_);
        }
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
        data.mask->read_terms(terms, band.sights[row], first, count);
        float *lane = bias + row / lanes * kStripRows * lanes + row % lanes;
        for (int key = 0; key < count; key += kStripRows, lane += strip_floats)
            for (int r = 0; r < kStripRows; ++r)
                lane[r * lanes] = terms[key + r];
    }
    kernels_.adjust_scores(band.floats(scores_at_), bias, floats, problem_.scale,
                           problem_.soft_cap);
}

// The keys from `first`, up to the last that is kept, as rows of weights. They are copied unless
// all are kept and lie in consecutive rows; the copy has zeros for the others.
Weights FlashPrefill::block_of(const Tensor &cache, const void *data, const Band &band,
                               int64_t first, KeySet kept) const {
    const int count = past_highest_key(kept);
    const int64_t width = cache.shape[3], row_bytes = width * cache.element_bytes;
    const auto row = [&](int key) {
        return row_of(cache, data, band.batch, band.kv_head, band.key_rows[first + key]);
    };
    if (kept == first_keys(count) && band.key_rows.consecutive(first, count))
        return {row(0), cache.step(2), cache.element_bytes, count, width};
    std::byte *staged = band.own + staged_at_;
    for (int key = 0; key < count; ++key) {
        if (kept >> key & 1)
            std::memcpy(staged + key * row_bytes, row(key), row_bytes);
        else
            std::memset(staged + key * row_bytes, 0, row_bytes);
    }
    return {staged, row_bytes, cache.element_bytes, count, width};
}

} // namespace infiniop::cpu
