// One sequence in llama.cpp, and its quantiser.
#include <llama.h>

#include <cstdio>

namespace {

struct Sequence {
    llama_context *context;
    llama_batch_ext *batch;
    size_t vocabulary;
};

void start() {
    llama_log_set(
        [](ggml_log_level level, const char *text, void *) {
            if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
        },
        nullptr);
    llama_backend_init();
}

} // namespace

// To Q4_0 or Q8_0. Returns 0 on success.
extern "C" int quantize(const char *from, const char *to, int bits) {
    start();
    llama_model_quantize_params parameters = llama_model_quantize_default_params();
    parameters.ftype = bits == 4 ? LLAMA_FTYPE_MOSTLY_Q4_0 : LLAMA_FTYPE_MOSTLY_Q8_0;
    return llama_model_quantize(from, to, &parameters);
}

// Null on failure, as is `create`.
extern "C" void *load_model(const char *path) {
    start();
    llama_model_params parameters = llama_model_default_params();
    parameters.use_extra_bufts = true; // repacked weights
    return llama_model_load_from_file(path, parameters);
}

extern "C" void free_model(void *model) { llama_model_free(static_cast<llama_model *>(model)); }

extern "C" void *create(void *opaque, int length, int threads, int flash) {
    auto *model = static_cast<llama_model *>(opaque);
    llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = length;
    parameters.n_batch = parameters.n_ubatch = 512;
    parameters.n_threads = parameters.n_threads_batch = threads;
    parameters.flash_attn_type =
        flash ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    parameters.no_perf = true;
    llama_context *context = llama_init_from_model(model, parameters);
    if (!context) return nullptr;
    const size_t vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
    return new Sequence{context, llama_batch_ext_init(context), vocabulary};
}

extern "C" void destroy(void *opaque) {
    auto *sequence = static_cast<Sequence *>(opaque);
    llama_batch_ext_free(sequence->batch);
    llama_free(sequence->context);
    delete sequence;
}

// Forgets the positions from `begin` on, then feeds tokens[begin, end), `step` at a time.
// Returns the last logits, or null on failure.
extern "C" float *feed(void *opaque, const int *tokens, int begin, int end, int step) {
    const auto [context, batch, vocabulary] = *static_cast<Sequence *>(opaque);
    llama_memory_seq_rm(llama_get_memory(context), 0, begin, -1);
    float *logits = nullptr;
    for (llama_pos first = begin; first < end; first += step) {
        llama_batch_ext_clear(batch);
        for (llama_pos at = first; at < first + step; ++at)
            llama_batch_ext_set_pos(batch, llama_batch_ext_add_token(batch, 0, tokens[at]), &at);
        llama_batch_ext_set_output_logits(batch, step - 1, true);
        if (llama_process(context, LLAMA_PROCESS_TYPE_DECODE, batch) != 0) return nullptr;
        logits = llama_get_logits_ith(context, -1);
    }
    return logits;
}

extern "C" size_t vocabulary(void *opaque) { return static_cast<Sequence *>(opaque)->vocabulary; }
