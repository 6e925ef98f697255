/* A small Llama, called as InfiniLM's C++ engine calls one: with its types, its strides and its
 * uses in place, in either cache mode. test_infinilm_client.py defines the sizes.
 *
 * usage: infinilm_client static|paged DTYPE
 * It reads the weights, and a text for each sequence. It prefills the start of each text and
 * decodes the rest, and after each step writes each sequence's logits and its greedy token. */
#include "../native/check.h"

#include <infiniccl.h>
#include <infiniop.h>

enum { GROUP = HEADS / KV_HEADS, QKV = (HEADS + 2 * KV_HEADS) * WIDTH, PAGE = 8, BLOCKS = 16 };
enum { SEQUENCES = 2, COLUMNS = BLOCKS / SEQUENCES };
static const int kPrompts[SEQUENCES] = {FIRST_PROMPT, SECOND_PROMPT};

static infiniopHandle_t handle;
static infinirtStream_t stream;
static infiniDtype_t dtype;
static size_t bytes; /* of an element */

/* All memory and descriptors last until the end of the program. */

static char *allocate(size_t size) {
    void *memory;
    OK(infinirtMalloc(&memory, size));
    OK(infinirtMemsetAsync(memory, 0xff, size, stream)); /* NaN in any float type */
    return memory;
}
static char *floats(size_t count) { return allocate(count * bytes); }
static char *read_floats(size_t count) {
    char *memory = floats(count);
    CHECK(fread(memory, bytes, count, stdin) == count);
    return memory;
}

/* `axes` are pairs of a length and a stride. */
static infiniopTensorDescriptor_t describe(infiniDtype_t type, size_t ndim, const ptrdiff_t *axes) {
    size_t shape[4];
    ptrdiff_t strides[4];
    for (size_t axis = 0; axis < ndim; ++axis) {
        shape[axis] = axes[2 * axis];
        strides[axis] = axes[2 * axis + 1];
    }
    infiniopTensorDescriptor_t tensor;
    OK(infiniopCreateTensorDescriptor(&tensor, ndim, shape, strides, type));
    return tensor;
}
#define OF(type, ...)                                                                              \
    describe(type, sizeof((ptrdiff_t[]){__VA_ARGS__}) / sizeof(ptrdiff_t) / 2,                     \
             (ptrdiff_t[]){__VA_ARGS__})
#define VIEW(...) OF(dtype, __VA_ARGS__)
#define I32(...) OF(INFINI_DTYPE_I32, __VA_ARGS__)
#define I64(...) OF(INFINI_DTYPE_I64, __VA_ARGS__)

/* `tensors` and `data` are lists in parentheses. */
#define LIST(...) __VA_ARGS__
#define CALL(Name, tensors, data)                                                                  \
    do {                                                                                           \
        infiniop##Name##Descriptor_t desc;                                                         \
        size_t size;                                                                               \
        OK(infiniopCreate##Name##Descriptor(handle, &desc, LIST tensors));                         \
        OK(infiniopGet##Name##WorkspaceSize(desc, &size));                                         \
        OK(infiniop##Name(desc, allocate(size), size, LIST data, stream));                         \
        OK(infiniopDestroy##Name##Descriptor(desc));                                               \
    } while (0)
#define CALL_WITHOUT_WORKSPACE(Name, tensors, data)                                                \
    do {                                                                                           \
        infiniop##Name##Descriptor_t desc;                                                         \
        OK(infiniopCreate##Name##Descriptor(handle, &desc, LIST tensors));                         \
        OK(infiniop##Name(desc, LIST data, stream));                                               \
        OK(infiniopDestroy##Name##Descriptor(desc));                                               \
    } while (0)

static struct Layer {
    char *attention_norm, *qkv, *output, *mlp_norm, *gate_up, *down;
    char *k_cache, *v_cache; /* the halves of one allocation */
} layers[LAYERS];
static char *embeddings, *final_norm, *lm_head, *sines, *cosines;

/* One step's tokens, packed. */
typedef struct {
    int sequences, count;
    int32_t offsets[SEQUENCES + 1], lengths[SEQUENCES], tables[SEQUENCES][COLUMNS];
    int64_t tokens[CONTEXT], positions[CONTEXT], slots[CONTEXT];
} Step;

static char *linear(const char *x, int rows, int in, const char *weights, int out) {
    char *y = floats(rows * out);
    CALL(Gemm, (VIEW(rows, out, out, 1), VIEW(rows, in, in, 1), VIEW(in, 1, out, in)),
         (y, x, weights, 1, 0));
    return y;
}

static void rotate(const Step *step, infiniopTensorDescriptor_t slice, char *heads) {
    infiniopTensorDescriptor_t table = VIEW(CONTEXT, WIDTH / 2, WIDTH / 2, 1);
    CALL(RoPE, (slice, slice, I64(step->count, 1), table, table, INFINIOP_ROPE_ALGO_GPT_NEOX),
         (heads, heads, step->positions, sines, cosines));
}

static void attend_statically(const Step *step, const struct Layer *layer, char *out, char *q,
                              char *k, char *v) {
    const int n = step->count, length = step->lengths[0], past = length - n, rows = GROUP * n;
    const int head = CONTEXT * WIDTH;
    rotate(step, VIEW(1, n * QKV, n, QKV, HEADS, WIDTH, WIDTH, 1), q);
    rotate(step, VIEW(1, n * QKV, n, QKV, KV_HEADS, WIDTH, WIDTH, 1), k);
    infiniopTensorDescriptor_t stored = VIEW(1, 0, KV_HEADS, head, n, WIDTH, WIDTH, 1),
                               fresh = VIEW(1, 0, KV_HEADS, WIDTH, n, QKV, WIDTH, 1);
    CALL_WITHOUT_WORKSPACE(Rearrange, (stored, fresh), (layer->k_cache + past * WIDTH * bytes, k));
    CALL_WITHOUT_WORKSPACE(Rearrange, (stored, fresh), (layer->v_cache + past * WIDTH * bytes, v));

    char *queries = floats(HEADS * n * WIDTH), *scores = floats(HEADS * n * length),
         *mixed = floats(HEADS * n * WIDTH);
    infiniopTensorDescriptor_t by_head = VIEW(1, 0, HEADS, n * WIDTH, n, WIDTH, WIDTH, 1),
                               by_group = VIEW(KV_HEADS, rows * WIDTH, rows, WIDTH, WIDTH, 1),
                               grouped_scores =
                                   VIEW(KV_HEADS, rows * length, rows, length, length, 1),
                               squares = VIEW(HEADS, n * length, n, length, length, 1);
    CALL_WITHOUT_WORKSPACE(Rearrange, (by_head, VIEW(1, 0, HEADS, WIDTH, n, QKV, WIDTH, 1)),
                           (queries, q));
    CALL(Gemm, (grouped_scores, by_group, VIEW(KV_HEADS, head, WIDTH, 1, length, WIDTH)),
         (scores, queries, layer->k_cache, SCALE, 0));
    CALL(CausalSoftmax, (squares, squares), (scores, scores));
    CALL(Gemm, (by_group, grouped_scores, VIEW(KV_HEADS, head, length, WIDTH, WIDTH, 1)),
         (mixed, scores, layer->v_cache, 1, 0));
    CALL_WITHOUT_WORKSPACE(
        Rearrange, (VIEW(1, 0, HEADS, WIDTH, n, HEADS * WIDTH, WIDTH, 1), by_head), (out, mixed));
}

static void attend_in_pages(const Step *step, const struct Layer *layer, char *out, char *q,
                            char *k, char *v) {
    const int n = step->count, r = step->sequences;
    infiniopTensorDescriptor_t queries = VIEW(n, QKV, HEADS, WIDTH, WIDTH, 1),
                               fresh = VIEW(n, QKV, KV_HEADS, WIDTH, WIDTH, 1),
                               dense = VIEW(n, HEADS * WIDTH, HEADS, WIDTH, WIDTH, 1),
                               cache = VIEW(BLOCKS, KV_HEADS * PAGE * WIDTH, KV_HEADS, PAGE * WIDTH,
                                            PAGE, WIDTH, WIDTH, 1),
                               tables = I32(r, COLUMNS, COLUMNS, 1);
    rotate(step, queries, q);
    rotate(step, fresh, k);
    CALL(PagedCaching, (cache, cache, fresh, fresh, I64(n, 1)),
         (layer->k_cache, layer->v_cache, k, v, step->slots));
    if (n == r)
        CALL(PagedAttention, (dense, queries, cache, cache, tables, I32(r, 1), NULL, SCALE),
             (out, q, layer->k_cache, layer->v_cache, step->tables, step->lengths, NULL));
    else
        CALL(PagedAttentionPrefill,
             (dense, queries, cache, cache, tables, I32(r, 1), I32(r + 1, 1), NULL, SCALE),
             (out, q, layer->k_cache, layer->v_cache, step->tables, step->lengths, step->offsets,
              NULL));
}

static void forward(const Step *step, bool paged) {
    const int n = step->count, r = step->sequences;
    infiniopTensorDescriptor_t rows = VIEW(1, n * HIDDEN, n, HIDDEN, HIDDEN, 1),
                               weight = VIEW(HIDDEN, 1),
                               half = VIEW(1, 2 * n * MLP, n, 2 * MLP, MLP, 1);
    char *residual = floats(n * HIDDEN), *x = floats(n * HIDDEN);
    const size_t row = HIDDEN * bytes;
    for (int t = 0; t < n; ++t)
        OK(infinirtMemcpy(residual + t * row, embeddings + step->tokens[t] * row, row,
                          INFINIRT_MEMCPY_D2D));
    CALL(RMSNorm, (rows, rows, weight, EPS), (x, residual, layers[0].attention_norm));

    for (const struct Layer *layer = layers; layer < layers + LAYERS; ++layer) {
        char *q = linear(x, n, HIDDEN, layer->qkv, QKV), *k = q + HEADS * WIDTH * bytes,
             *v = k + KV_HEADS * WIDTH * bytes;
        char *attended = floats(n * HEADS * WIDTH), *gated = floats(n * MLP);
        (paged ? attend_in_pages : attend_statically)(step, layer, attended, q, k, v);
        x = linear(attended, n, HEADS * WIDTH, layer->output, HIDDEN);
        CALL(AddRMSNorm, (rows, rows, rows, rows, weight, EPS),
             (x, residual, x, residual, layer->mlp_norm));
        const char *gate = linear(x, n, HIDDEN, layer->gate_up, 2 * MLP);
        CALL(SwiGLU, (VIEW(1, n * MLP, n, MLP, MLP, 1), half, half),
             (gated, gate + MLP * bytes, gate));
        x = linear(gated, n, MLP, layer->down, HIDDEN);
        const char *norm = layer + 1 < layers + LAYERS ? layer[1].attention_norm : final_norm;
        CALL(AddRMSNorm, (rows, rows, rows, rows, weight, EPS), (x, residual, x, residual, norm));
    }

    char *last = floats(r * HIDDEN);
    CALL_WITHOUT_WORKSPACE(SelectLastTokenHidden,
                           (VIEW(1, r * HIDDEN, r, HIDDEN, HIDDEN, 1), rows, I32(r + 1, 1)),
                           (last, x, step->offsets));
    const char *logits = linear(last, r, HIDDEN, lm_head, VOCABULARY);
    for (int i = 0; i < r; ++i, logits += VOCABULARY * bytes) {
        int64_t token;
        CALL(RandomSample, (describe(INFINI_DTYPE_I64, 0, NULL), VIEW(VOCABULARY, 1)),
             (&token, logits, 0.5f, 0.8f, 1, 1));
        OK(infinirtStreamSynchronize(stream));
        CHECK(fwrite(logits, bytes, VOCABULARY, stdout) == VOCABULARY);
        CHECK(fwrite(&token, sizeof token, 1, stdout) == 1);
    }
}

static void read_model(bool paged) {
    const size_t cache = (paged ? BLOCKS * PAGE : CONTEXT) * KV_HEADS * WIDTH;
    for (struct Layer *layer = layers; layer < layers + LAYERS; ++layer) {
        layer->attention_norm = read_floats(HIDDEN);
        layer->qkv = read_floats(QKV * HIDDEN);
        layer->output = read_floats(HIDDEN * HEADS * WIDTH);
        layer->mlp_norm = read_floats(HIDDEN);
        layer->gate_up = read_floats(2 * MLP * HIDDEN);
        layer->down = read_floats(HIDDEN * MLP);
        layer->k_cache = floats(2 * cache);
        layer->v_cache = layer->k_cache + cache * bytes;
    }
    embeddings = read_floats(VOCABULARY * HIDDEN);
    final_norm = read_floats(HIDDEN);
    lm_head = read_floats(VOCABULARY * HIDDEN);
    sines = read_floats(CONTEXT * WIDTH / 2);
    cosines = read_floats(CONTEXT * WIDTH / 2);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    const bool paged = !strcmp(argv[1], "paged");
    int counts[INFINI_DEVICE_TYPE_COUNT];
    size_t one;
    dtype = atoi(argv[2]);
    OK(infiniopGetDtypeBlock(dtype, &one, &bytes));
    OK(infinirtGetAllDeviceCount(counts));
    OK(infinirtSetDevice(INFINI_DEVICE_CPU, counts[INFINI_DEVICE_CPU] - 1));
    OK(infinirtStreamCreate(&stream));
    OK(infiniopCreateHandle(&handle));
    read_model(paged);
    int64_t texts[SEQUENCES][FIRST_PROMPT + STEPS];
    CHECK(fread(texts, sizeof texts, 1, stdin) == 1);

    Step step = {.sequences = paged ? SEQUENCES : 1};
    memset(step.tables, -1, sizeof step.tables);
    for (int done = 0, free_blocks = BLOCKS; done <= STEPS; ++done) {
        step.count = 0;
        for (int r = 0; r < step.sequences; ++r) {
            for (int32_t *at = step.lengths + r; *at < kPrompts[r] + done; ++*at, ++step.count) {
                if (*at % PAGE == 0) step.tables[r][*at / PAGE] = --free_blocks;
                step.tokens[step.count] = texts[r][*at];
                step.positions[step.count] = *at;
                step.slots[step.count] = step.tables[r][*at / PAGE] * PAGE + *at % PAGE;
            }
            step.offsets[r + 1] = step.count;
        }
        forward(&step, paged);
    }
    OK(infinicclCommDestroy(NULL));
    OK(infiniopDestroyHandle(handle));
    OK(infinirtStreamDestroy(stream));
    return 0;
}
