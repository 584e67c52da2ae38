#include "cudnn_front.h"

enum { FORWARD_BYTES = 192, BACKWARD_BYTES = 320, RESERVE_BYTES = 64 };

static Tensor derived(const Tensor *x, cudnnBatchNormMode_t mode) {
    int each = mode == CUDNN_BATCHNORM_PER_ACTIVATION;
    return (Tensor){F32, 0, 1, x->c, each ? x->h : 1, each ? x->w : 1};
}

cudnnStatus_t cudnnDeriveBNTensorDescriptor(cudnnTensorDescriptor_t scale, const cudnnTensorDescriptor_t x,
                                            cudnnBatchNormMode_t mode) {
    *(Tensor *)scale = derived(TENSOR(x), mode);
    return injected(__func__, "");
}

/* Which parameter belongs to element `i`. */
static int owner(const Tensor *x, const Tensor *scale, int i) {
    return scale->h * scale->w > 1 ? i % elements(scale) : i / (x->h * x->w) % x->c;
}

static int epsilon_fits(double epsilon) { return epsilon >= (CUDNN_NUMBER < 7500 ? 1e-5 : 0); }

/* Takes the variance as E[x²] − E[x]², the least exact way that a real kernel might. */
static int forward(const char *function, cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alpha,
                   const void *beta, const Tensor *in, const void *x_data, const Tensor *out, void *y_data,
                   const Tensor *each, const float *scale, const float *bias, float momentum, void *running_mean,
                   void *running_variance, double epsilon, void *saved_mean, void *saved_inverse) {
    TRY(begin(function, "ops_train", handle, in, alpha, beta));
    Tensor expected = derived(in, mode);
    const void *parameters[] = {scale, bias, running_mean, running_variance, saved_mean, saved_inverse};
    REQUIRE(alike(in, out) && alike(each, &expected) && epsilon_fits(epsilon));
    REQUIRE(on_device(in, x_data) && on_device(in, y_data));
    FOR(i, 6) REQUIRE(on_device(each, parameters[i]));
    if (too_large(in)) return 0;
    float *x = fetch(in, x_data), *y = zeros(in), *mean = zeros(each), *inverse = zeros(each);
    float *means = fetch(each, running_mean), *variances = fetch(each, running_variance);
    float count = elements(in) / elements(each);
    FOR(i, elements(in)) mean[owner(in, each, i)] += x[i], inverse[owner(in, each, i)] += x[i] * x[i];
    FOR(p, elements(each)) {
        mean[p] /= count;
        float variance = inverse[p] / count - mean[p] * mean[p];
        inverse[p] = 1 / sqrtf(variance + (fault(function, "", "no-epsilon") ? 0 : (float)epsilon));
        means[p] += momentum * (mean[p] - means[p]);
        variances[p] += momentum * (variance * count / (count - 1) - variances[p]);
    }
    FOR(i, elements(in)) {
        int p = owner(in, each, i);
        y[i] = x[i] * (scale[p] * inverse[p]) + (bias[p] - mean[p] * scale[p] * inverse[p]);
    }
    deliver(function, in, y_data, y);
    deliver_also(function, "mean", each, saved_mean, mean);
    deliver_also(function, "inverse", each, saved_inverse, inverse);
    deliver_also(function, "running-mean", each, running_mean, means);
    deliver_also(function, "running-variance", each, running_variance, variances);
    free(x);
    return 0;
}

static int backward(const char *function, cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alpha,
                    const void *beta, const float *scale_alpha, const float *scale_beta, const Tensor *in,
                    const void *x_data, const Tensor *dy_desc, const void *dy_data, const Tensor *dx_desc,
                    void *dx_data, const Tensor *each, const float *scale, void *dscale_data, void *dbias_data,
                    double epsilon, const float *mean, const float *inverse) {
    TRY(begin(function, "ops_train", handle, in, alpha, beta));
    Tensor expected = derived(in, mode);
    const void *parameters[] = {scale, dscale_data, dbias_data, mean, inverse};
    REQUIRE(alike(in, dy_desc) && alike(in, dx_desc) && alike(each, &expected) && epsilon_fits(epsilon));
    REQUIRE(on_device(in, x_data) && on_device(in, dy_data) && on_device(in, dx_data));
    REQUIRE(*scale_alpha == 1 && *scale_beta == 0);
    FOR(i, 5) REQUIRE(on_device(each, parameters[i]));
    if (too_large(in)) return 0;
    float *x = fetch(in, x_data), *dy = fetch(in, dy_data), *dx = zeros(in);
    float *dscale = zeros(each), *dbias = zeros(each), count = elements(in) / elements(each);
    FOR(i, elements(in)) {
        int p = owner(in, each, i);
        dbias[p] += dy[i];
        dscale[p] += dy[i] * (x[i] - mean[p]);
    }
    FOR(i, elements(in)) {
        int p = owner(in, each, i);
        float dvariance = -0.5f * scale[p] * dscale[p] * inverse[p] * inverse[p] * inverse[p];
        float dmean = -scale[p] * inverse[p] * dbias[p];
        dx[i] = dy[i] * scale[p] * inverse[p] + (2 * dvariance * (x[i] - mean[p]) + dmean) / count;
    }
    FOR(p, elements(each)) dscale[p] *= inverse[p];
    deliver(function, in, dx_data, dx);
    deliver_also(function, "dscale", each, dscale_data, dscale);
    deliver_also(function, "dbias", each, dbias_data, dbias);
    free(x), free(dy);
    return 0;
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alpha, const void *beta,
    const cudnnTensorDescriptor_t x_desc, const void *x, const cudnnTensorDescriptor_t y_desc, void *y,
    const cudnnTensorDescriptor_t scale_desc, const void *scale, const void *bias, double momentum,
    void *running_mean, void *running_variance, double epsilon, void *mean, void *inverse) {
    return forward(__func__, handle, mode, alpha, beta, TENSOR(x_desc), x, TENSOR(y_desc), y, TENSOR(scale_desc),
                   scale, bias, momentum, running_mean, running_variance, epsilon, mean, inverse);
}

cudnnStatus_t cudnnBatchNormalizationBackward(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alpha, const void *beta, const void *scale_alpha,
    const void *scale_beta, const cudnnTensorDescriptor_t x_desc, const void *x,
    const cudnnTensorDescriptor_t dy_desc, const void *dy, const cudnnTensorDescriptor_t dx_desc, void *dx,
    const cudnnTensorDescriptor_t scale_desc, const void *scale, void *dscale, void *dbias, double epsilon,
    const void *mean, const void *inverse) {
    return backward(__func__, handle, mode, alpha, beta, scale_alpha, scale_beta, TENSOR(x_desc), x, TENSOR(dy_desc),
                    dy, TENSOR(dx_desc), dx, TENSOR(scale_desc), scale, dscale, dbias, epsilon, mean, inverse);
}

#if CUDNN_NUMBER >= 7401
static int has_room(const void *memory, size_t bytes, size_t needed) { return bytes >= needed && driver()->holds(memory, bytes); }

cudnnStatus_t cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, cudnnBatchNormOps_t ops, const cudnnTensorDescriptor_t x,
    const cudnnTensorDescriptor_t z, const cudnnTensorDescriptor_t y, const cudnnTensorDescriptor_t scale,
    const cudnnActivationDescriptor_t activation, size_t *bytes) {
    REQUIRE(handle && mode <= 2 && !ops && x && !z && y && scale && !activation);
    *bytes = FORWARD_BYTES;
    return 0;
}

cudnnStatus_t cudnnGetBatchNormalizationBackwardExWorkspaceSize(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, cudnnBatchNormOps_t ops, const cudnnTensorDescriptor_t x,
    const cudnnTensorDescriptor_t y, const cudnnTensorDescriptor_t dy, const cudnnTensorDescriptor_t dz,
    const cudnnTensorDescriptor_t dx, const cudnnTensorDescriptor_t scale,
    const cudnnActivationDescriptor_t activation, size_t *bytes) {
    REQUIRE(handle && mode <= 2 && !ops && x && !y && dy && !dz && dx && scale && !activation);
    *bytes = BACKWARD_BYTES;
    return 0;
}

cudnnStatus_t cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, cudnnBatchNormOps_t ops,
    const cudnnActivationDescriptor_t activation, const cudnnTensorDescriptor_t x, size_t *bytes) {
    REQUIRE(handle && mode <= 2 && !ops && !activation && x);
    *bytes = RESERVE_BYTES;
    return 0;
}

cudnnStatus_t cudnnBatchNormalizationForwardTrainingEx(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, cudnnBatchNormOps_t ops, const void *alpha, const void *beta,
    const cudnnTensorDescriptor_t x_desc, const void *x, const cudnnTensorDescriptor_t z_desc, const void *z,
    const cudnnTensorDescriptor_t y_desc, void *y, const cudnnTensorDescriptor_t scale_desc, const void *scale,
    const void *bias, double momentum, void *running_mean, void *running_variance, double epsilon, void *mean,
    void *inverse, cudnnActivationDescriptor_t activation, void *workspace, size_t workspace_bytes, void *reserve,
    size_t reserve_bytes) {
    REQUIRE(!ops && !z_desc && !z && !activation);
    REQUIRE(has_room(workspace, workspace_bytes, FORWARD_BYTES) && has_room(reserve, reserve_bytes, RESERVE_BYTES));
    memset(reserve, 1, RESERVE_BYTES);
    return forward(__func__, handle, mode, alpha, beta, TENSOR(x_desc), x, TENSOR(y_desc), y, TENSOR(scale_desc),
                   scale, bias, momentum, running_mean, running_variance, epsilon, mean, inverse);
}

cudnnStatus_t cudnnBatchNormalizationBackwardEx(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, cudnnBatchNormOps_t ops, const void *alpha, const void *beta,
    const void *scale_alpha, const void *scale_beta, const cudnnTensorDescriptor_t x_desc, const void *x,
    const cudnnTensorDescriptor_t y_desc, const void *y, const cudnnTensorDescriptor_t dy_desc, const void *dy,
    const cudnnTensorDescriptor_t dz_desc, void *dz, const cudnnTensorDescriptor_t dx_desc, void *dx,
    const cudnnTensorDescriptor_t scale_desc, const void *scale, const void *bias, void *dscale, void *dbias,
    double epsilon, const void *mean, const void *inverse, cudnnActivationDescriptor_t activation, void *workspace,
    size_t workspace_bytes, void *reserve, size_t reserve_bytes) {
    REQUIRE(!ops && !y_desc && !y && !dz_desc && !dz && !bias && !activation);
    REQUIRE(has_room(workspace, workspace_bytes, BACKWARD_BYTES) && has_room(reserve, reserve_bytes, RESERVE_BYTES));
    REQUIRE(*(char *)reserve == 1);
    return backward(__func__, handle, mode, alpha, beta, scale_alpha, scale_beta, TENSOR(x_desc), x, TENSOR(dy_desc),
                    dy, TENSOR(dx_desc), dx, TENSOR(scale_desc), scale, dscale, dbias, epsilon, mean, inverse);
}
#endif
