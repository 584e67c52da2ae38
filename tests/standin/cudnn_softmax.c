#include "cudnn_front.h"

/* Runs the next statement for each set of elements that is normalised together: AT(0) to AT(length - 1). */
#define EACH_SET(t, mode)                                                           \
    int step = (mode) == CUDNN_SOFTMAX_MODE_INSTANCE ? 1 : (t)->h * (t)->w;         \
    int length = elements(t) / (t)->n / step;                                       \
    FOR(image, (t)->n) FOR(pixel, step)
#define AT(i) ((image * length + (i)) * step + pixel)

cudnnStatus_t cudnnSoftmaxForward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm, cudnnSoftmaxMode_t mode,
                                  const void *alpha, const cudnnTensorDescriptor_t x_desc, const void *x_data,
                                  const void *beta, const cudnnTensorDescriptor_t y_desc, void *y_data) {
    const Tensor *t = TENSOR(x_desc);
    TRY(begin(__func__, "ops_infer", handle, t, alpha, beta));
    REQUIRE(alike(t, TENSOR(y_desc)) && on_device(t, x_data) && on_device(t, y_data));
    if (too_large(t)) return 0;
    float *y = fetch(t, x_data);
    EACH_SET(t, mode) {
        float most = -INFINITY, sum = 0;
        FOR(i, length) most = fmaxf(most, y[AT(i)]);
        FOR(i, length) sum += expf(y[AT(i)] -= most);
        FOR(i, length) y[AT(i)] = algorithm == CUDNN_SOFTMAX_LOG ? y[AT(i)] - logf(sum) : expf(y[AT(i)]) / sum;
    }
    deliver(__func__, t, y_data, y);
    return 0;
}

cudnnStatus_t cudnnSoftmaxBackward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algorithm, cudnnSoftmaxMode_t mode,
                                   const void *alpha, const cudnnTensorDescriptor_t y_desc, const void *y_data,
                                   const cudnnTensorDescriptor_t dy_desc, const void *dy_data, const void *beta,
                                   const cudnnTensorDescriptor_t dx_desc, void *dx_data) {
    const Tensor *t = TENSOR(y_desc);
    TRY(begin(__func__, "ops_train", handle, t, alpha, beta));
    REQUIRE(alike(t, TENSOR(dy_desc)) && alike(t, TENSOR(dx_desc)));
    REQUIRE(on_device(t, y_data) && on_device(t, dy_data) && on_device(t, dx_data));
    if (too_large(t)) return 0;
    float *y = fetch(t, y_data), *d = fetch(t, dy_data);
    int logarithmic = algorithm == CUDNN_SOFTMAX_LOG;
    EACH_SET(t, mode) {
        float sum = 0;
        FOR(i, length) sum += logarithmic ? d[AT(i)] : d[AT(i)] * y[AT(i)];
        FOR(i, length) d[AT(i)] = logarithmic ? d[AT(i)] - expf(y[AT(i)]) * sum : y[AT(i)] * (d[AT(i)] - sum);
    }
    deliver(__func__, t, dx_data, d);
    free(y);
    return 0;
}
