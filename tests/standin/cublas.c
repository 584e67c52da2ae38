/* libcublas, of the release CUDA_NUMBER. */
#include "common.h"

enum { NOT_INITIALIZED = 1, INVALID_VALUE = 7, NOT_SUPPORTED = 15 };

cublasStatus_t cublasGetProperty(libraryPropertyType property, int *value) {
    *value = property == 0 ? CUDA_NUMBER / 1000 : property == 1 ? CUDA_NUMBER % 1000 / 10 : 0;
    return injected(__func__, "");
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    TRY(injected(__func__, ""));
    if (!driver() || driver()->enter_context()) return NOT_INITIALIZED;
    *handle = malloc(1);
    return 0;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
    free(handle);
    return 0;
}

/* Matrices are column-major and packed. As a tensor, the `layout` fault transposes one. */
static int multiply(const char *function, Element element, int turn_a, int turn_b, int m, int n, int k,
                    const float *alpha, const void *a, int lda, const void *b, int ldb, const float *beta, void *c,
                    int ldc) {
    TRY(injected(function, element_name(element)));
    Tensor a_shape = {element, 0, 1, m, k, 1}, b_shape = {element, 0, 1, k, n, 1}, c_shape = {element, 0, 1, n, m, 1};
    if (lda != (turn_a ? k : m) || ldb != (turn_b ? n : k) || ldc != m || *alpha != 1 || *beta != 0) return INVALID_VALUE;
    if (!on_device(&a_shape, a) || !on_device(&b_shape, b) || !on_device(&c_shape, c)) return INVALID_VALUE;
    driver()->tick();
    if (too_large(&c_shape)) return 0;
    float *left = fetch(&a_shape, a), *right = fetch(&b_shape, b), *product = zeros(&c_shape);
    FOR(column, n) FOR(inner, k) FOR(row, m) {
        product[row + column * ldc] += left[turn_a ? inner + row * lda : row + inner * lda] *
                                       right[turn_b ? column + inner * ldb : inner + column * ldb];
    }
    deliver(function, &c_shape, c, product);
    free(left), free(right);
    return 0;
}

cublasStatus_t cublasSgemm_v2(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n,
                              int k, const float *alpha, const float *a, int lda, const float *b, int ldb,
                              const float *beta, float *c, int ldc) {
    if (!handle) return NOT_INITIALIZED;
    return multiply(__func__, F32, a_op, b_op, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n,
                            int k, const void *alpha, const void *a, cudaDataType a_type, int lda, const void *b,
                            cudaDataType b_type, int ldb, const void *beta, void *c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    int modern = CUDA_NUMBER >= 11000, bf16 = modern && a_type == 14;
    if (!handle) return NOT_INITIALIZED;
    if (compute != (modern ? 68 : 0) || algorithm != 99) return INVALID_VALUE;
    if (a_type != b_type || a_type != c_type || (a_type != 2 && !bf16)) return NOT_SUPPORTED;
    return multiply(__func__, bf16 ? BF16 : F16, a_op, b_op, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}
