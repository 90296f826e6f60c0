// cuBLAS's products and cuDNN's convolution, as plain loops that follow their headers.

#include "emulator.h"
#include <vector>

namespace {

constexpr int BLAS_NOT_INITIALIZED = 1, BLAS_ALLOC_FAILED = 3, BLAS_INVALID_VALUE = 7, BLAS_EXECUTION_FAILED = 13;
constexpr int DNN_BAD_PARAM = 2000, DNN_NOT_SUPPORTED = 3000, DNN_INTERNAL_ERROR = 4000, DNN_ALLOC_FAILED = 4004;
constexpr int DEFAULT_MATH = 0, FMA_MATH = 3;

enum Type { F32, F64, F16, BF16 };

size_t size_of(Type type) { return type == F64 ? 8 : type == F32 ? 4 : 2; }

std::vector<double> load(Type type, const void* from, size_t count) {
    require_allocated(from, count * size_of(type));
    std::vector<double> values(count);
    for (size_t n = 0; n < count; n++) {
        values[n] = type == F64 ? ((double*)from)[n]
            : type == F32       ? ((float*)from)[n]
            : type == F16       ? from_f16(((uint16_t*)from)[n])
                                : __builtin_bit_cast(float, uint32_t(((uint16_t*)from)[n]) << 16);
    }
    return values;
}

void store(Type type, void* to, const std::vector<double>& values) {
    require_allocated(to, values.size() * size_of(type));
    for (size_t n = 0; n < values.size(); n++) {
        if (type == F64) ((double*)to)[n] = values[n];
        else if (type == F32) ((float*)to)[n] = values[n];
        else ((uint16_t*)to)[n] = type == F16 ? to_f16(values[n]) : to_bf16(values[n]);
    }
}

void require_overwrite(Type type, const void* alpha, const void* beta) {
    if (type == F64) { REQUIRE(*(double*)alpha == 1 && *(double*)beta == 0); }
    else { REQUIRE(*(float*)alpha == 1 && *(float*)beta == 0); }
}

template <class V> int take(V& field, const void* value, size_t size) {
    REQUIRE(size == sizeof field);
    return memcpy(&field, value, size), 0;
}

Type from_cuda(int type) { return type == 14 ? BF16 : Type(type); }
Type from_cudnn(int type) { return type == 9 ? BF16 : Type(type); }

// Column-major.
struct Layout {
    Type type;
    int64_t rows, columns, leading;
    int32_t batch = 1;
    int64_t stride = 0;

    size_t span() const { return (batch - 1) * stride + (columns - 1) * leading + rows; }
    size_t at(bool transposed, int64_t n, int64_t i, int64_t j) const {
        return n * stride + (transposed ? j + i * leading : i + j * leading);
    }
};

struct Product {
    int32_t transposed[2] = {0, 0};
    uint32_t epilogue = 1;
    const void* bias = nullptr;
};

struct Preference { uint32_t alignment[2] = {256, 256}; };
struct Choice { Preference promised; char rest[56]; size_t workspace; int state; };

// The handle of plain cuBLAS.
struct Blas { void *stream, *workspace; size_t size; int math; };

int multiply(Product p, Layout a, const void* as, Layout b, const void* bs, Layout d, void* ds, void* workspace, size_t size) {
    int64_t depth = p.transposed[0] ? a.rows : a.columns;
    REQUIRE(d.rows == (p.transposed[0] ? a.columns : a.rows) && d.columns == (p.transposed[1] ? b.rows : b.columns));
    REQUIRE(depth == (p.transposed[1] ? b.columns : b.rows) && a.batch == d.batch && b.batch == d.batch);
    REQUIRE(a.leading >= a.rows && b.leading >= b.rows && d.leading >= d.rows && uintptr_t(workspace) % 256 == 0);
    return queue([=] {
        require_allocated(workspace, size), memset(workspace, 0xff, size);
        std::vector<double> left = load(a.type, as, a.span()), right = load(b.type, bs, b.span()), sums(d.span());
        std::vector<double> bias = p.epilogue == 4 ? load(d.type, p.bias, d.rows) : std::vector<double>(d.rows);
        for (int64_t at = 0; at < d.batch * d.columns * d.rows; at++) {
            int64_t i = at % d.rows, j = at / d.rows % d.columns, n = at / d.rows / d.columns;
            double& sum = sums[d.at(false, n, i, j)] = bias[i];
            for (int64_t k = 0; k < depth; k++) sum += left[a.at(p.transposed[0], n, i, k)] * right[b.at(p.transposed[1], n, k, j)];
        }
        store(d.type, ds, sums);
    });
}

// Channels-last, for weights too.
struct Image {
    Type type;
    int n, c, h, w;

    size_t count() const { return size_t(n) * c * h * w; }
    size_t at(int i, int channel, int y, int x) const { return ((size_t(i) * h + y) * w + x) * c + channel; }
};

struct Convolution { int padding[2], stride[2], dilation[2], groups, math; };
struct Candidate { int algorithm, status; float time; size_t memory; int deterministic, math, reserved[3]; };

// The best candidate is not deterministic, and must be passed over.
int rank(Convolution* c, int* found, Candidate* ranking) {
    int math = fault("other_math", 0) ? DEFAULT_MATH : c->math;
    for (int n = 0; n < 4; n++) ranking[n] = {n, 0, 0, 0, n > 0, math, {}};
    return *found = 4, 0;
}

size_t workspace_of(int algorithm) { return 1000 * algorithm; }

// The status of an attempt to run `algorithm`.
int attempt(int algorithm, Type type, Convolution* c) {
    REQUIRE(algorithm > 0);
    if (starves("cudnnConvolution")) return DNN_ALLOC_FAILED;
    if (fault("other_math", 0)) {
        // The test leaves TF32 off, and the default math type would allow it.
        REQUIRE(c->math == (type == F32 ? FMA_MATH : DEFAULT_MATH));
        say(type == F32 ? "ran with FMA math" : "ran with the ranking's math");
    }
    int refused = fault("refuse_algorithms", 0), reasons[] = {DNN_BAD_PARAM, DNN_NOT_SUPPORTED, DNN_INTERNAL_ERROR};
    if (refused) say((algorithm <= refused ? "refused algorithm " : "ran algorithm ") + std::to_string(algorithm));
    return algorithm <= refused ? reasons[algorithm - 1] : 0;
}

// Computes the input (0), the weight (1) or the output (2) from the other two.
int convolve(int wanted, Image x, Image w, Image y, Convolution c, const void* xs, const void* ws, const void* ys) {
    REQUIRE(x.n == y.n && w.n == y.c && w.c * c.groups == x.c);
    REQUIRE(y.h == (x.h + 2 * c.padding[0] - (w.h - 1) * c.dilation[0] - 1) / c.stride[0] + 1);
    REQUIRE(y.w == (x.w + 2 * c.padding[1] - (w.w - 1) * c.dilation[1] - 1) / c.stride[1] + 1);
    REQUIRE((uintptr_t(xs) | uintptr_t(ws) | uintptr_t(ys)) % 16 == 0);
    return queue([=] {
        std::vector<double> all[] = {load(x.type, xs, x.count()), load(x.type, ws, w.count()), load(x.type, ys, y.count())};
        all[wanted].assign(all[wanted].size(), 0);
        for (size_t out = 0; out < y.count(); out++) {
            int k = out % y.c, q = out / y.c % y.w, p = out / y.c / y.w % y.h, n = out / y.c / y.w / y.h;
            for (int tap = 0; tap < w.h * w.w; tap++) {
                int row = p * c.stride[0] + tap / w.w * c.dilation[0] - c.padding[0];
                int column = q * c.stride[1] + tap % w.w * c.dilation[1] - c.padding[1];
                if (row < 0 || row >= x.h || column < 0 || column >= x.w) continue;
                size_t at[] = {x.at(n, k / (y.c / c.groups) * w.c, row, column), w.at(k, 0, tap / w.w, tap % w.w), out};
                int a = (wanted + 1) % 3, b = (wanted + 2) % 3;
                for (int i = 0; i < w.c; i++, at[0]++, at[1]++) all[wanted][at[wanted]] += all[a][at[a]] * all[b][at[b]];
            }
        }
        store(x.type, (void*)(wanted == 0 ? xs : wanted == 1 ? ws : ys), all[wanted]);
    });
}

} // namespace

#define DESCRIPTOR(Descriptor, create, destroy)                       \
    int create(Descriptor** made) { return *made = new Descriptor(), 0; } \
    int destroy(Descriptor* made) { return delete made, 0; }

extern "C" {

size_t cublasLtGetVersion() { return fault("cublaslt", 130403); }
int cublasLtCreate(void** handle) { return *handle = nullptr, 0; }
DESCRIPTOR(Product, cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy)
DESCRIPTOR(Preference, cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy)

int cublasLtMatrixLayoutCreate(Layout** layout, int type, int64_t rows, int64_t columns, int64_t leading) {
    REQUIRE(rows > 0 && columns > 0 && leading >= rows);
    return *layout = new Layout{from_cuda(type), rows, columns, leading}, 0;
}
int cublasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, 0; }

int cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value, size_t size) {
    REQUIRE(attribute == 5 || attribute == 6);
    return attribute == 5 ? take(layout->batch, value, size) : take(layout->stride, value, size);
}

int cublasLtMatmulDescSetAttribute(Product* product, int attribute, const void* value, size_t size) {
    if (attribute == 7) return take(product->epilogue, value, size);
    if (attribute == 8) return take(product->bias, value, size);
    REQUIRE(attribute == 3 || attribute == 4);
    return take(product->transposed[attribute - 3], value, size);
}

int cublasLtMatmulPreferenceSetAttribute(Preference* preference, int attribute, const void* value, size_t size) {
    if (attribute == 5 || attribute == 6) return take(preference->alignment[attribute - 5], value, size);
    REQUIRE((attribute == 1 && size == 8) || (attribute == 3 && size == 4));
    return 0;
}

// It declines a bias in f64, so that the tests also take the path without the epilogue.
int cublasLtMatmulAlgoGetHeuristic(void*, Product* product, Layout* a, Layout*, Layout*, Layout*,
                                   Preference* preference, int, Choice* choice, int* found) {
    if (starves("cublasLtMatmulAlgoGetHeuristic")) return BLAS_ALLOC_FAILED;
    if (fault("refuse_products") == "plan") return say("refused to plan a product"), BLAS_INVALID_VALUE;
    *choice = {*preference, {}, 1000, 0};
    return *found = a->type != F64 || product->epilogue == 1, 0;
}

int cublasLtMatmul(void*, Product* product, const void* alpha, const void* as, Layout* a_layout, const void* bs,
                   Layout* b_layout, const void* beta, const void*, Layout*, void* ds, Layout* d_layout,
                   Choice* choice, void* workspace, size_t size, void*) {
    REQUIRE(uintptr_t(as) % choice->promised.alignment[0] == 0 && uintptr_t(bs) % choice->promised.alignment[1] == 0);
    REQUIRE((uintptr_t(ds) | uintptr_t(product->bias)) % 256 == 0 && size >= 1000);
    require_overwrite(d_layout->type, alpha, beta);
    if (starves("cublasLtMatmul")) return BLAS_ALLOC_FAILED;
    if (fault("refuse_products") == "run") return say("refused to run a product"), BLAS_INVALID_VALUE;
    return multiply(*product, *a_layout, as, *b_layout, bs, *d_layout, ds, workspace, size);
}

int cublasGetProperty(int property, int* value) { return *value = property == 0 ? fault("cublas", 13) : 0, 0; }
int cublasCreate_v2(Blas** handle) { return starves("cublasCreate") ? BLAS_NOT_INITIALIZED : (*handle = new Blas(), 0); }
int cublasSetStream_v2(Blas* handle, void* stream) { return handle->stream = stream, handle->workspace = nullptr, 0; }
int cublasSetMathMode(Blas* handle, int math) { return handle->math = math, 0; }
int cublasSetWorkspace_v2(Blas* handle, void* workspace, size_t size) { return handle->workspace = workspace, handle->size = size, 0; }

int cublasGemmStridedBatchedEx(Blas* handle, int a_transposed, int b_transposed, int m, int n, int k, const void* alpha,
                               const void* as, int a_type, int lda, int64_t a_stride, const void* bs, int b_type, int ldb,
                               int64_t b_stride, const void* beta, void* cs, int c_type, int ldc, int64_t c_stride,
                               int batch, int compute, int algorithm) {
    Layout a{from_cuda(a_type), a_transposed ? k : m, a_transposed ? m : k, lda, batch, a_stride};
    Layout b{from_cuda(b_type), b_transposed ? n : k, b_transposed ? k : n, ldb, batch, b_stride};
    Layout c{from_cuda(c_type), m, n, ldc, batch, c_stride};
    // 16 keeps partial sums in the compute type, which is 70 for f64, 68 for f32 and 77 for TF32.
    REQUIRE(handle->stream && handle->workspace && handle->math == 16 && algorithm == -1);
    REQUIRE(c.type == F64 ? compute == 70 : compute == 68 || (compute == 77 && c.type == F32));
    require_overwrite(c.type, alpha, beta);
    if (starves("cublasGemm")) return BLAS_EXECUTION_FAILED;
    say("multiplied plainly");
    return multiply({{a_transposed, b_transposed}}, a, as, b, bs, c, cs, handle->workspace, handle->size);
}

size_t cudnnGetVersion() { return fault("cudnn", 92801); }
size_t cudnnGetCudartVersion() { return fault("cudnn_cuda", 13050); }
int cudnnCreate(void** handle) { return *handle = nullptr, starves("cudnnCreate") ? DNN_INTERNAL_ERROR : 0; }
int cudnnSetStream(void*, void*) { return 0; }
DESCRIPTOR(Image, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor)
DESCRIPTOR(Image, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor)
DESCRIPTOR(Convolution, cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor)

int cudnnSetTensor4dDescriptor(Image* image, int format, int type, int n, int c, int h, int w) {
    REQUIRE(format == 1 && n > 0 && c > 0 && h > 0 && w > 0);
    return *image = {from_cudnn(type), n, c, h, w}, 0;
}

int cudnnSetFilter4dDescriptor(Image* image, int type, int format, int k, int c, int h, int w) {
    return cudnnSetTensor4dDescriptor(image, format, type, k, c, h, w);
}

int cudnnSetConvolution2dDescriptor(Convolution* c, int pad_h, int pad_w, int u, int v, int dilation_h, int dilation_w, int mode, int) {
    REQUIRE(mode == 1);
    return *c = {{pad_h, pad_w}, {u, v}, {dilation_h, dilation_w}, 1, DEFAULT_MATH}, 0;
}

int cudnnSetConvolutionGroupCount(Convolution* c, int groups) { return c->groups = groups, 0; }
int cudnnSetConvolutionMathType(Convolution* c, int math) { return c->math = math, 0; }

#define DIRECTION(Name, wanted, x, w, y)                                                                          \
    int cudnnGetConvolution##Name##Algorithm_v7(void*, Image*, Image*, Convolution* c, Image*, int, int* found,   \
                                                Candidate* ranking) {                                             \
        return rank(c, found, ranking);                                                                           \
    }                                                                                                             \
    int cudnnGetConvolution##Name##WorkspaceSize(void*, Image*, Image*, Convolution*, Image*, int algorithm,      \
                                                 size_t* size) {                                                  \
        return *size = workspace_of(algorithm), starves("cudnnGetWorkspaceSize") ? DNN_ALLOC_FAILED : 0;          \
    }                                                                                                             \
    int cudnnConvolution##Name(void*, const void* alpha, Image* first, const void* first_data, Image* second,     \
                               const void* second_data, Convolution* c, int algorithm, void* workspace,           \
                               size_t size, const void* beta, Image* result, void* result_data) {                 \
        REQUIRE(size >= workspace_of(algorithm));                                                                 \
        require_allocated(workspace, size), require_overwrite(result->type, alpha, beta);                         \
        if (int status = attempt(algorithm, result->type, c)) return status;                                      \
        return convolve(wanted, *x, *w, *y, *c, x##_data, w##_data, y##_data);                                    \
    }

DIRECTION(BackwardData, 0, result, first, second)
DIRECTION(BackwardFilter, 1, first, result, second)
DIRECTION(Forward, 2, first, second, result)

} // extern "C"
