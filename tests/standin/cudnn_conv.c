#include "cudnn_front.h"

typedef struct { int pad_h, pad_w, stride_h, stride_w; } Convolution;
typedef enum { OUTPUT, DATA, FILTER } Result;

/* Each ranking has one algorithm that is refused, then a transform, then a direct one. */
enum { REFUSED = 5, TRANSFORM = 4, DIRECT = 1, BYTES_PER_ALGORITHM = 128 };

DESCRIPTOR(Convolution, Convolution)

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t conv, int pad_h, int pad_w, int stride_h,
                                              int stride_w, int dilation_h, int dilation_w,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t compute) {
    REQUIRE(pad_h >= 0 && pad_w >= 0 && stride_h > 0 && stride_w > 0);
    if (dilation_h != 1 || dilation_w != 1 || mode != CUDNN_CROSS_CORRELATION || compute != CUDNN_DATA_FLOAT) return NOT_SUPPORTED;
    *(Convolution *)conv = (Convolution){pad_h, pad_w, stride_h, stride_w};
    return injected(__func__, "");
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t conv, cudnnMathType_t math) {
    return conv && math <= 3 ? 0 : BAD_PARAM;
}

static Tensor convolved(const Convolution *conv, const Tensor *x, const Tensor *w) {
    Tensor y = *x;
    y.c = w->n;
    y.h = 1 + (x->h + 2 * conv->pad_h - w->h) / conv->stride_h;
    y.w = 1 + (x->w + 2 * conv->pad_w - w->w) / conv->stride_w;
    return y;
}

cudnnStatus_t cudnnGetConvolution2dForwardOutputDim(const cudnnConvolutionDescriptor_t conv,
                                                    const cudnnTensorDescriptor_t x, const cudnnFilterDescriptor_t filter,
                                                    int *n, int *c, int *h, int *w) {
    Tensor y = convolved((const Convolution *)conv, TENSOR(x), TENSOR(filter));
    *n = y.n, *c = y.c, *h = y.h, *w = y.w;
    return 0;
}

static int consistent(const void *conv, const void *x, const void *w, const void *y) {
    Tensor expected = convolved(conv, x, w);
    return alike(&expected, y) && TENSOR(w)->c == TENSOR(x)->c && TENSOR(w)->element == TENSOR(x)->element;
}

/* The last arguments declare conv, x, w and y in the order that the pass takes them. */
#define PLANNING(Pass, Short, ...)                                                                              \
    cudnnStatus_t cudnnGetConvolution##Pass##Algorithm_v7(cudnnHandle_t handle, __VA_ARGS__, const int room,    \
                                                          int *count, cudnnConvolution##Short##AlgoPerf_t *ranked) { \
        REQUIRE(handle && room >= 3 && consistent(conv, x, w, y));                                              \
        TRY(injected(__func__, element_name(TENSOR(x)->element)));                                              \
        int order[] = {REFUSED, TRANSFORM, DIRECT};                                                             \
        memset(ranked, 0, 3 * sizeof *ranked);                                                                  \
        FOR(i, *count = 3) ranked[i].algo = order[i], ranked[i].status = order[i] == REFUSED ? NOT_SUPPORTED : 0; \
        return 0;                                                                                               \
    }                                                                                                           \
    cudnnStatus_t cudnnGetConvolution##Pass##WorkspaceSize(cudnnHandle_t handle, __VA_ARGS__,                   \
                                                           cudnnConvolution##Short##Algo_t algorithm, size_t *bytes) { \
        REQUIRE(handle && consistent(conv, x, w, y));                                                           \
        *bytes = algorithm * BYTES_PER_ALGORITHM;                                                               \
        return (int)algorithm == REFUSED ? NOT_SUPPORTED : 0;                                                   \
    }

#define X const cudnnTensorDescriptor_t x
#define Y const cudnnTensorDescriptor_t y
#define W const cudnnFilterDescriptor_t w
#define CONV const cudnnConvolutionDescriptor_t conv
PLANNING(Forward, Fwd, X, W, CONV, Y)
PLANNING(BackwardData, BwdData, W, Y, CONV, X)
PLANNING(BackwardFilter, BwdFilter, X, Y, CONV, W)

/* Cuts a factor to TF32, as tensor cores do unless they are told not to. */
static float *cut(float *values, int count) {
    FOR(i, count) {
        uint32_t bits;
        memcpy(&bits, &values[i], 4);
        bits &= ~0x1fffu;
        memcpy(&values[i], &bits, 4);
    }
    return values;
}

/* All three passes walk the same products, and differ in which of the three tensors is written. */
static int convolve(const char *function, Result result, cudnnHandle_t handle, const void *alpha, const void *beta,
                    const void *descriptor, int algorithm, const void *workspace, size_t bytes, const Tensor *in,
                    const void *x_data, const Tensor *filter, const void *w_data, const Tensor *out,
                    const void *y_data) {
    const Convolution *conv = descriptor;
    TRY(begin(function, result == FILTER ? "cnn_train" : "cnn_infer", handle, in, alpha, beta));
    REQUIRE(consistent(conv, in, filter, out) && on_device(in, x_data) && on_device(filter, w_data) && on_device(out, y_data));
    REQUIRE(bytes >= (size_t)algorithm * BYTES_PER_ALGORITHM && driver()->holds(workspace, bytes));
    if (algorithm == REFUSED) return NOT_SUPPORTED;
    if (too_large(in)) return 0;
    float *x = result == DATA ? zeros(in) : cut(fetch(in, x_data), elements(in));
    float *w = result == FILTER ? zeros(filter) : cut(fetch(filter, w_data), elements(filter));
    float *y = result == OUTPUT ? zeros(out) : cut(fetch(out, y_data), elements(out));
    FOR(at, elements(out)) FOR(i, filter->h) FOR(j, filter->w) {
        int row = tapped(at / out->w % out->h, i, conv->stride_h, conv->pad_h, in->h);
        int column = tapped(at % out->w, j, conv->stride_w, conv->pad_w, in->w);
        int k = at / out->w / out->h % out->c, n = at / out->w / out->h / out->c;
        if (row >= 0 && column >= 0) FOR(c, in->c) {
            float *input = &x[((n * in->c + c) * in->h + row) * in->w + column];
            float *weight = &w[((k * in->c + c) * filter->h + i) * filter->w + j];
            if (result == OUTPUT) y[at] += *input * *weight;
            else if (result == DATA) *input += y[at] * *weight;
            else *weight += y[at] * *input;
        }
    }
    const char *tag = algorithm == TRANSFORM ? "transform" : element_name(in->element);
    if (result == OUTPUT) deliver_as(function, tag, out, (void *)y_data, y); else free(y);
    if (result == DATA) deliver_as(function, tag, in, (void *)x_data, x); else free(x);
    if (result == FILTER) deliver_as(function, tag, filter, (void *)w_data, w); else free(w);
    return 0;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha, X, const void *x_data, W,
                                      const void *w_data, CONV, cudnnConvolutionFwdAlgo_t algorithm, void *workspace,
                                      size_t bytes, const void *beta, Y, void *y_data) {
    return convolve(__func__, OUTPUT, handle, alpha, beta, conv, algorithm, workspace, bytes, TENSOR(x), x_data,
                    TENSOR(w), w_data, TENSOR(y), y_data);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha, W, const void *w_data, Y,
                                           const void *dy_data, CONV, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void *workspace, size_t bytes, const void *beta, X, void *dx_data) {
    return convolve(__func__, DATA, handle, alpha, beta, conv, algorithm, workspace, bytes, TENSOR(x), dx_data,
                    TENSOR(w), w_data, TENSOR(y), dy_data);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha, X, const void *x_data, Y,
                                             const void *dy_data, CONV, cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void *workspace, size_t bytes, const void *beta, W, void *dw_data) {
    return convolve(__func__, FILTER, handle, alpha, beta, conv, algorithm, workspace, bytes, TENSOR(x), x_data,
                    TENSOR(w), dw_data, TENSOR(y), dy_data);
}
