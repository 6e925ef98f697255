// A client keeps working when the parameter structs gain members.
#include "check.h"
#include "core/error.cc"
#include "ops/params_array.h"
#include "owned.h"

// The structs as the first release's headers have them. They must never be edited.
struct FirstSampleParams {
    size_t size;
    float temperature;
    int32_t top_k;
    float top_p, min_p;
    int32_t order, random_source;
    uint64_t seed, step;
    float uniform, repetition_penalty, frequency_penalty, presence_penalty;
    int32_t logprobs, top_logprobs;
    size_t vocab_size;
    const int32_t *history;
    size_t history_length;
    const int32_t *prompt;
    size_t prompt_length;
    const int32_t *bias_tokens;
    const float *bias_values;
    size_t bias_length;
    const int32_t *mask;
    size_t mask_words;
};
struct FirstDraftParams {
    size_t size;
    int32_t random_source, padding;
    uint64_t seed, step;
    const float *uniforms;
};

// What a later release might make of the first of those.
struct LaterParams : FirstSampleParams {
    float typical_p;
    int32_t min_keep;
};
template <>
struct infiniop::ParamsTraits<LaterParams> {
    static constexpr size_t kFirstSize = sizeof(FirstSampleParams);
    static constexpr LaterParams defaults() { return {{}, 1, 0}; }
};

static void first_client_samples(infiniopHandle_t handle) {
    FirstSampleParams params[4];
    memset(params, 0xff, sizeof params);
    for (int row = 0; row < 3; ++row)
        OK(infiniopInitSampleParams(reinterpret_cast<infiniopSampleParams_t *>(params + row),
                                    sizeof *params));
    CHECK(params[3].size == SIZE_MAX);
    const int32_t only_the_first = 1;
    params[0].top_k = 1;
    params[1].random_source = INFINIOP_RANDOM_GIVEN;
    params[1].uniform = 0.8f;
    params[2].mask = &only_the_first;
    params[2].mask_words = 1;

    const float logits[3][3] = {{0, 2, 1}, {0, 2, 1}, {0, 2, 1}};
    int32_t tokens[3];
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateSampleDescriptor(handle, &desc, Described({3}, INFINI_DTYPE_I32), nullptr,
                                      nullptr, nullptr, nullptr, nullptr, Described({3, 3})));
    size_t size;
    OK(infiniopGetWorkspaceSize(desc, &size));
    std::vector<char> workspace(size);
    OK(infiniopSample(desc, workspace.data(), size, tokens, nullptr, nullptr, nullptr, nullptr,
                      nullptr, logits, reinterpret_cast<infiniopSampleParams_t *>(params), 3,
                      nullptr));
    CHECK(tokens[0] == 1 && tokens[1] == 2 && tokens[2] == 0);
    OK(infiniopDestroyDescriptor(desc));
}

// Compiled again, a client that fills its struct by hand leaves the later members 0.
static void zeroed_members_have_their_defaults() {
    infiniopSampleParams_t params = {};
    params.size = sizeof params;
    params.temperature = params.top_p = params.repetition_penalty = 1;
    OK(infiniopCheckSampleParams(&params, 3));
    params.min_keep = 2;
    REFUSED(infiniopCheckSampleParams(&params, 3), BAD_PARAM, "typical_p is 0");
}

static void first_client_verifies(infiniopHandle_t handle) {
    const float uniforms[] = {0.25f, 0.75f}, probs[2][2][2] = {{{1, 0}, {0, 1}}, {{1, 0}, {0, 1}}};
    const FirstDraftParams params[] = {{sizeof *params, INFINIOP_RANDOM_GIVEN, 0, 0, 0, uniforms},
                                       {sizeof *params, INFINIOP_RANDOM_GIVEN, 1, 0, 0, uniforms}};
    const int32_t draft[2] = {0, 0};
    int32_t tokens[2][2], accepted[2];
    infiniopOperatorDescriptor_t desc;
    OK(infiniopCreateVerifyDraftDescriptor(handle, &desc, Described({2, 2}, INFINI_DTYPE_I32),
                                           Described({2}, INFINI_DTYPE_I32), Described({2, 2, 2}),
                                           Described({2, 1}, INFINI_DTYPE_I32), nullptr));
    OK(infiniopVerifyDraft(desc, nullptr, 0, tokens, accepted, probs, draft, nullptr,
                           reinterpret_cast<const infiniopVerifyDraftParams_t *>(params), 2,
                           nullptr));
    CHECK(accepted[0] == 1 && tokens[0][1] == 1 && accepted[1] == 0 && tokens[1][0] == 0);
    OK(infiniopDestroyDescriptor(desc));
}

static void later_library_reads_first_client() {
    using namespace infiniop;
    std::vector<FirstSampleParams> first(3);
    first[2].size = SIZE_MAX;
    for (int row = 0; row < 2; ++row) {
        write_params(&first[row], sizeof first[row], ParamsTraits<LaterParams>::defaults());
        first[row].mask_words = row + 5;
    }
    CHECK(first[1].size == sizeof first[1] && first[2].size == SIZE_MAX);

    const ParamsArray<LaterParams> array(first.data(), 2);
    array.check(2);
    for (size_t row = 0; row < 2; ++row)
        CHECK(array[row].mask_words == row + 5 && array[row].typical_p == 1);

    const auto check_size = [](size_t size) {
        return guard("sample", [=] { require_params_size<LaterParams>(size); });
    };
    OK(check_size(sizeof(LaterParams)));
    for (size_t size : {sizeof first[0] - 8, sizeof first[0] + 4, sizeof(LaterParams) + 8})
        REFUSED(check_size(size), BAD_PARAM, "expected its sizeof");
    first[1].size = sizeof(LaterParams);
    REFUSED(guard("sample", [&] { array.check(2); }), BAD_PARAM, "as in row 0");
}

int main() {
    const Threads handle(1);
    first_client_samples(handle);
    zeroed_members_have_their_defaults();
    first_client_verifies(handle);
    later_library_reads_first_client();
}
