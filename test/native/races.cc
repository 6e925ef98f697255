// While a thread rewrites its inputs, a call may give any result or refusal, but stays within its
// buffers. These are the operators that take an index or a count from data, each with data that
// would mislead it. The fuzzer races all the others.
#include "owned.h"
#include "racer.h"

#include <sys/mman.h>

#include <cmath>
#include <random>

namespace {

constexpr auto I32 = INFINI_DTYPE_I32, I64 = INFINI_DTYPE_I64;
constexpr int kCalls = SANITIZED ? 100 : 1000;
constexpr size_t kVocabulary = 8000;

// An array that ends where a long stretch of inaccessible pages starts.
template <class T>
class Fenced {
public:
    explicit Fenced(size_t count)
        : count_(count), room_((count * sizeof(T) / kFence + 1) * kFence) {
        base_ = static_cast<char *>(
            mmap(nullptr, room_ + 2 * kFence, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        CHECK(mprotect(base_ + kFence, room_, PROT_READ | PROT_WRITE) == 0);
    }
    Fenced(const Fenced &) = delete;
    ~Fenced() { munmap(base_, room_ + 2 * kFence); }
    operator T *() const { return reinterpret_cast<T *>(base_ + kFence + room_) - count_; }

    // The array by turns, where value(turn, i) gives its elements.
    template <class Value>
    Racer::Region turns(int count, Value value) const {
        Racer::Region region = {*this, {}};
        std::vector<T> values(count_);
        for (int turn = 0; turn < count; ++turn) {
            for (size_t i = 0; i < count_; ++i)
                values[i] = T(value(turn, i));
            region.contents.push_back(Racer::bytes_of(values.data(), count_));
        }
        return region;
    }

private:
    static constexpr size_t kFence = 1 << 20;
    size_t count_, room_;
    char *base_;
};

// Repeats call(workspace, size) beside the writer, then destroys the descriptor.
template <class Call>
void race(infiniopOperatorDescriptor_t desc, std::vector<Racer::Region> regions, Call call) {
    size_t size;
    OK(infiniopGetWorkspaceSize(desc, &size));
    const Fenced<char> workspace(size);
    {
        const Racer racer(regions);
        for (int i = 0; i < kCalls; ++i) {
            const infiniStatus_t status = call(workspace, size);
            CHECK(status == INFINI_STATUS_SUCCESS || status == INFINI_STATUS_BAD_PARAM);
        }
    }
    OK(call(workspace, size));
    OK(infiniopDestroyDescriptor(desc));
}

// Rows of mean 0, of mean 10, of one value, and with infinities and NaN among them.
float logit(int turn, size_t) {
    static std::mt19937 random;
    const float value = std::normal_distribution<float>()(random);
    const float odd[] = {value, value, -INFINITY, INFINITY, NAN};
    if (turn % 6 == 5) return odd[random() % 5];
    return turn % 6 == 3 ? -5 : value + 10 * (turn % 2);
}

// Ids that are valid every other turn, and else far above or below.
int64_t id(int turn, size_t) { return turn % 2 ? (turn - 2) * 2'000'000'000 : 1; }

using Settings = void (*)(infiniopSampleParams_t &);

// Each takes another way through the kernel.
constexpr Settings kSettings[] = {
    [](infiniopSampleParams_t &p) { p.top_p = 0.9f; },
    [](infiniopSampleParams_t &p) { p.top_k = 3000; },
    [](infiniopSampleParams_t &p) {
        p.typical_p = 0.9f;
        p.xtc_probability = p.dynatemp_range = 1;
        p.xtc_threshold = 1e-3f;
        p.adaptive_target = 0.1f;
    },
    [](infiniopSampleParams_t &p) {
        static constexpr int32_t kSteps[] = {INFINIOP_STEP_TOP_N_SIGMA, INFINIOP_STEP_PENALTIES,
                                             INFINIOP_STEP_ETA_CUTOFF, INFINIOP_STEP_DRY,
                                             INFINIOP_STEP_TOP_H};
        p.steps = kSteps;
        p.steps_length = std::size(kSteps);
        p.top_n_sigma = p.dry_multiplier = 5;
        p.eta_cutoff = 1e-4f;
        p.top_h = 0.9f;
        p.min_keep = 9;
        p.keep_ties = p.mirostat = 1;
        p.no_repeat_ngram_size = 2;
    },
};

void sample(infiniopHandle_t handle, Settings set, bool edited) {
    const Fenced<float> logits(kVocabulary), probs(kVocabulary), top_logprobs(5), bias(64);
    const Fenced<int32_t> token(1), top_tokens(5), ids(64), mask(kVocabulary / 32);
    infiniopSampleParams_t params;
    OK(infiniopInitSampleParams(&params, sizeof params));
    set(params);
    params.logprobs = edited ? INFINIOP_LOGPROBS_PROCESSED : INFINIOP_LOGPROBS_RAW;
    std::vector<Racer::Region> regions = {logits.turns(6, logit)};
    if (edited) {
        params.repetition_penalty = 1.5;
        params.history = params.dry_breakers = params.stop_tokens = ids;
        params.history_length = params.stop_tokens_length = 64;
        params.dry_breakers_length = 3;
        params.min_tokens = 99;
        params.bias_tokens = ids;
        params.bias_values = bias;
        params.bias_length = 64;
        params.mask = mask;
        params.mask_words = kVocabulary / 32;
        infiniopSampleParams_t wild = params;
        wild.order = 1 << 28;
        wild.vocab_size = 1 << 20;
        wild.top_logprobs = -1;
        const std::string plain = Racer::bytes_of(&params, 1);
        regions.insert(regions.end(),
                       {ids.turns(4, id),
                        bias.turns(7, logit),
                        mask.turns(5, [](int turn, size_t i) { return ~(turn * i * 12345); }),
                        {&params, {plain, plain, Racer::bytes_of(&wild, 1)}}});
    }
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateSampleDescriptor(handle, &desc, Described({}, I32), nullptr,
                                      Described({5}, I32), Described({5}), Described({kVocabulary}),
                                      nullptr, Described({kVocabulary})));
    race(desc, regions, [&](void *workspace, size_t size) {
        const auto status =
            infiniopSample(desc, workspace, size, token, nullptr, top_tokens, top_logprobs, probs,
                           nullptr, logits, &params, 1, nullptr);
        CHECK(token[0] >= -1 && token[0] < int(kVocabulary));
        return status;
    });
}

void random_sample(infiniopHandle_t handle) {
    const Fenced<float> logits(2 * kVocabulary), settings(2);
    const Fenced<int32_t> tokens(2), top_k(2);
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateRandomSampleBatchDescriptor(handle, &desc, Described({2}, I32),
                                                 Described({2, kVocabulary})));
    const float values[] = {0.9f, 0.99f, NAN, 0.5f, -INFINITY};
    race(desc,
         {logits.turns(6, logit), top_k.turns(4, id),
          settings.turns(5, [&](int turn, size_t) { return values[turn]; })},
         [&](void *workspace, size_t size) {
             return infiniopRandomSampleBatch(desc, workspace, size, tokens, logits, settings,
                                              settings, top_k, settings, 2, nullptr);
         });
}

void verify_draft(infiniopHandle_t handle) {
    constexpr size_t kDrafts = 500;
    const Fenced<float> probs(2 * (kDrafts + 1));
    const Fenced<int32_t> draft(kDrafts), tokens(kDrafts + 1), accepted(1);
    infiniopVerifyDraftParams_t params = {sizeof params, INFINIOP_RANDOM_SEEDED, 0, 0, 0, nullptr};
    infiniopVerifyDraftParams_t wild = {sizeof wild, INFINIOP_RANDOM_GIVEN, -100'000, 0, 0,
                                        nullptr};
    const std::string plain = Racer::bytes_of(&params, 1);
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateVerifyDraftDescriptor(handle, &desc, Described({kDrafts + 1}, I32),
                                           Described({}, I32), Described({kDrafts + 1, 2}),
                                           Described({kDrafts}, I32), nullptr));
    race(desc,
         {probs.turns(1, [](int, size_t i) { return i % 2; }),
          draft.turns(4, id),
          {&params, {plain, plain, Racer::bytes_of(&wild, 1)}}},
         [&](void *workspace, size_t size) {
             return infiniopVerifyDraft(desc, workspace, size, tokens, accepted, probs, draft,
                                        nullptr, &params, 1, nullptr);
         });
}

void look_ups(infiniopHandle_t handle) {
    constexpr size_t kIds = 256, kWidth = 8;
    const Fenced<float> rows(kIds * kWidth), table(2 * kWidth);
    const Fenced<int64_t> ids(kIds);
    const Described of_rows({kIds, kWidth}), of_table({2, kWidth}), of_ids({kIds}, I64);
    const auto turns = ids.turns(4, id);
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateGetRowsDescriptor(handle, &desc, of_rows, of_table, of_ids));
    race(desc, {turns}, [&](void *workspace, size_t size) {
        return infiniopGetRows(desc, workspace, size, rows, table, ids, nullptr);
    });
    OK(infiniopCreateEmbeddingDescriptor(handle, &desc, of_rows, of_ids, of_table));
    race(desc, {turns},
         [&](void *, size_t) { return infiniopEmbedding(desc, rows, ids, table, nullptr); });
    OK(infiniopCreateGetRowsBackDescriptor(handle, &desc, of_table, of_rows, of_ids));
    race(desc, {turns}, [&](void *workspace, size_t size) {
        return infiniopGetRowsBack(desc, workspace, size, table, rows, ids, nullptr);
    });
    const Fenced<float> products(kIds);
    OK(infiniopCreateMulMatIdDescriptor(handle, &desc, Described({kIds, 1, 1}),
                                        Described({2, 1, kWidth}), Described({kIds, 1, kWidth}),
                                        Described({kIds, 1}, I64), INFINIOP_ACTIVATIONS_Q8));
    race(desc, {turns}, [&](void *workspace, size_t size) {
        return infiniopMulMatId(desc, workspace, size, products, table, rows, ids, nullptr);
    });
    const Described cache({1, 2, kWidth});
    for (const size_t tokens : {1, 20}) {
        const Described queries({1, tokens, kWidth});
        const Fenced<float> out(tokens * kWidth);
        OK(infiniopCreateFlashAttnExtDescriptor(handle, &desc, queries, queries, cache, cache,
                                                nullptr, nullptr, of_ids, 1, 0));
        race(desc, {turns}, [&](void *workspace, size_t size) {
            return infiniopFlashAttnExt(desc, workspace, size, out, rows, table, table, nullptr,
                                        nullptr, ids, nullptr);
        });
    }
    const Described blocks({2, 1, 1, kWidth}), new_rows({kIds, 1, kWidth});
    const Fenced<float> other_table(2 * kWidth);
    OK(infiniopCreatePagedCachingDescriptor(handle, &desc, blocks, blocks, new_rows, new_rows,
                                            of_ids));
    race(desc, {turns}, [&](void *workspace, size_t size) {
        return infiniopPagedCaching(desc, workspace, size, table, other_table, rows, rows, ids,
                                    nullptr);
    });
    // The ids are the tables and the lengths at once.
    const Fenced<float> attended(kIds * kWidth);
    OK(infiniopCreatePagedAttentionDescriptor(handle, &desc, new_rows, new_rows, blocks, blocks,
                                              Described({kIds, 1}, I64), of_ids, nullptr, 1));
    race(desc, {turns}, [&](void *workspace, size_t size) {
        return infiniopPagedAttention(desc, workspace, size, attended, rows, table, table, ids, ids,
                                      nullptr, nullptr);
    });
    const Described heads({kIds, 1, kWidth}), angles({2, kWidth / 2});
    OK(infiniopCreateRoPEDescriptor(handle, &desc, heads, heads, of_ids, angles, angles,
                                    INFINIOP_ROPE_ALGO_GPT_J));
    race(desc, {turns}, [&](void *workspace, size_t size) {
        return infiniopRoPE(desc, workspace, size, rows, rows, ids, table, table, nullptr);
    });
}

void attention_at(infiniopHandle_t handle) {
    const Fenced<float> out(8), q(8), k_cache(32), v_cache(32);
    const Fenced<int64_t> pos(1);
    const Described token({1, 1, 8}), cache({1, 4, 8});
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateAttentionAtDescriptor(handle, &desc, token, token, token, token, cache, cache,
                                           Described({}, I64)));
    race(desc, {pos.turns(4, id)}, [&](void *workspace, size_t size) {
        return infiniopAttentionAt(desc, workspace, size, out, q, q, q, k_cache, v_cache, pos,
                                   nullptr);
    });
}

void searches(infiniopHandle_t handle) {
    const Fenced<float> x(kVocabulary), values(20);
    const Fenced<int32_t> indices(20);
    const Fenced<char> blocks(kVocabulary / 32 * 18);
    const Described row({kVocabulary});
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateArgmaxDescriptor(handle, &desc, Described({}, I32), row));
    race(desc, {x.turns(6, logit)}, [&](void *workspace, size_t size) {
        const auto status = infiniopArgmax(desc, workspace, size, indices, x, nullptr);
        CHECK(uint32_t(indices[0]) < kVocabulary);
        return status;
    });
    OK(infiniopCreateTopKDescriptor(handle, &desc, Described({20}), Described({20}, I32), row, 20,
                                    0, true, true));
    race(desc, {x.turns(6, logit)}, [&](void *workspace, size_t size) {
        return infiniopTopK(desc, workspace, size, values, indices, x, 20, 0, true, true, nullptr);
    });
    // Rounding x reads it once for a scale and again for the codes, which may then be any size.
    OK(infiniopCreateMulMatDescriptor(handle, &desc, Described({1}),
                                      Described({1, kVocabulary}, INFINI_DTYPE_Q4_0), row,
                                      INFINIOP_ACTIVATIONS_Q8));
    race(desc, {x.turns(2, [](int turn, size_t) { return turn ? 1e30 : 1; })},
         [&](void *workspace, size_t size) {
             return infiniopMulMat(desc, workspace, size, values, blocks, x, nullptr);
         });
    // Quantizing looks again for the first of a value and its negative.
    OK(infiniopCreateCpyDescriptor(handle, &desc, Described({kVocabulary}, INFINI_DTYPE_Q4_0),
                                   row));
    race(desc, {x.turns(2, [](int turn, size_t i) { return (i % 2 ? 1 : -1) * (turn + 1); })},
         [&](void *workspace, size_t size) {
             return infiniopCpy(desc, workspace, size, blocks, x, nullptr);
         });
}

} // namespace

int main() {
    for (int isa = 0; kCanRace && infiniopAvailableIsa(isa); ++isa) {
        const Threads handle(1);
        OK(infiniopSetIsa(handle, infiniopAvailableIsa(isa)));
        for (const bool edited : {false, true})
            for (const Settings set : kSettings)
                sample(handle, set, edited);
        random_sample(handle);
        verify_draft(handle);
        look_ups(handle);
        attention_at(handle);
        searches(handle);
    }
}
