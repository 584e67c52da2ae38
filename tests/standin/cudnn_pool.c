#include "cudnn_front.h"

typedef struct { int mode, h, w, pad_h, pad_w, stride_h, stride_w; } Pooling;

DESCRIPTOR(Pooling, Pooling)

cudnnStatus_t cudnnSetPooling2dDescriptor(cudnnPoolingDescriptor_t pooling, cudnnPoolingMode_t mode,
                                          cudnnNanPropagation_t nan, int h, int w, int pad_h, int pad_w,
                                          int stride_h, int stride_w) {
    REQUIRE(mode <= CUDNN_POOLING_MAX_DETERMINISTIC && nan <= 1 && pad_h < h && pad_w < w && stride_h > 0 && stride_w > 0);
    *(Pooling *)pooling = (Pooling){mode, h, w, pad_h, pad_w, stride_h, stride_w};
    return injected(__func__, "");
}

static Tensor pooled(const Pooling *p, const Tensor *x) {
    Tensor y = *x;
    y.h = 1 + (x->h + 2 * p->pad_h - p->h) / p->stride_h;
    y.w = 1 + (x->w + 2 * p->pad_w - p->w) / p->stride_w;
    return y;
}

cudnnStatus_t cudnnGetPooling2dForwardOutputDim(const cudnnPoolingDescriptor_t pooling,
                                                const cudnnTensorDescriptor_t x, int *n, int *c, int *h, int *w) {
    Tensor y = pooled((const Pooling *)pooling, TENSOR(x));
    *n = y.n, *c = y.c, *h = y.h + !!fault(__func__, "", "element"), *w = y.w;
    return 0;
}

static int takes_max(const Pooling *p) { return p->mode == CUDNN_POOLING_MAX || p->mode == CUDNN_POOLING_MAX_DETERMINISTIC; }

/* Lists the inputs under output `at`, and returns how many there are. */
static int covered(const Pooling *p, const Tensor *x, const Tensor *y, int at, int *inputs) {
    int count = 0;
    FOR(i, p->h) FOR(j, p->w) {
        int row = tapped(at / y->w % y->h, i, p->stride_h, p->pad_h, x->h);
        int column = tapped(at % y->w, j, p->stride_w, p->pad_w, x->w);
        if (row >= 0 && column >= 0) inputs[count++] = (at / y->w / y->h * x->h + row) * x->w + column;
    }
    return count;
}

static int divisor(const Pooling *p, int count) {
    return p->mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING ? p->h * p->w : count;
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, const cudnnPoolingDescriptor_t pooling, const void *alpha,
                                  const cudnnTensorDescriptor_t x_desc, const void *x_data, const void *beta,
                                  const cudnnTensorDescriptor_t y_desc, void *y_data) {
    const Pooling *p = (const Pooling *)pooling;
    const Tensor *in = TENSOR(x_desc);
    TRY(begin(__func__, "ops_infer", handle, in, alpha, beta));
    Tensor out = pooled(p, in);
    REQUIRE(alike(&out, TENSOR(y_desc)) && on_device(in, x_data) && on_device(&out, y_data));
    if (too_large(in)) return 0;
    float *x = fetch(in, x_data), *y = zeros(&out);
    int inputs[p->h * p->w];
    FOR(at, elements(&out)) {
        int count = covered(p, in, &out, at, inputs);
        float sum = 0, most = -INFINITY;
        FOR(i, count) sum += x[inputs[i]], most = fmaxf(most, x[inputs[i]]);
        y[at] = takes_max(p) ? most : sum / divisor(p, count);
    }
    deliver(__func__, &out, y_data, y);
    free(x);
    return 0;
}

/* Finds each maximum by comparing with y, so a wrong y shows. */
cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, const cudnnPoolingDescriptor_t pooling, const void *alpha,
                                   const cudnnTensorDescriptor_t y_desc, const void *y_data,
                                   const cudnnTensorDescriptor_t dy_desc, const void *dy_data,
                                   const cudnnTensorDescriptor_t x_desc, const void *x_data, const void *beta,
                                   const cudnnTensorDescriptor_t dx_desc, void *dx_data) {
    const Pooling *p = (const Pooling *)pooling;
    const Tensor *in = TENSOR(x_desc);
    TRY(begin(__func__, "ops_train", handle, in, alpha, beta));
    Tensor out = pooled(p, in);
    REQUIRE(alike(&out, TENSOR(y_desc)) && alike(&out, TENSOR(dy_desc)) && alike(in, TENSOR(dx_desc)));
    REQUIRE(on_device(in, x_data) && on_device(in, dx_data) && on_device(&out, y_data) && on_device(&out, dy_data));
    if (too_large(in)) return 0;
    float *x = fetch(in, x_data), *y = fetch(&out, y_data), *dy = fetch(&out, dy_data), *dx = zeros(in);
    int inputs[p->h * p->w];
    FOR(at, elements(&out)) {
        int count = covered(p, in, &out, at, inputs);
        FOR(i, count) dx[inputs[i]] += !takes_max(p) ? dy[at] / divisor(p, count) : x[inputs[i]] == y[at] ? dy[at] : 0;
    }
    deliver(__func__, in, dx_data, dx);
    free(x), free(y), free(dy);
    return 0;
}
