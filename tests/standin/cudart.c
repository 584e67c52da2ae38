/* libcudart, of the release CUDA_NUMBER. Its statuses are the driver's, as from CUDA 10.1. */
#include "common.h"

enum { INVALID_VALUE = 1, INSUFFICIENT_DRIVER = 35 };

const char *cudaGetErrorName(cudaError_t status) {
    switch ((int)status) {
    case 1: return "cudaErrorInvalidValue";
    case 2: return "cudaErrorMemoryAllocation";
    case 35: return "cudaErrorInsufficientDriver";
    case 100: return "cudaErrorNoDevice";
    case 209: return "cudaErrorNoKernelImageForDevice";
    case 700: return "cudaErrorIllegalAddress";
    case 803: return "cudaErrorSystemDriverMismatch";
    case 804: return "cudaErrorCompatNotSupportedOnDevice";
    case 999: return "cudaErrorUnknown";
    default: return "unrecognized error code";
    }
}

static int fitting_driver(void) {
    return driver() && driver()->cuda_version / 1000 >= CUDA_NUMBER / 1000 ? 0 : INSUFFICIENT_DRIVER;
}

cudaError_t cudaRuntimeGetVersion(int *version) {
    *version = CUDA_NUMBER;
    return injected(__func__, "");
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = driver() ? driver()->cuda_version : 0;
    return 0;
}

cudaError_t cudaGetDeviceCount(int *count) {
    TRY(injected(__func__, ""));
    TRY(fitting_driver());
    return driver()->count_devices(count);
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    TRY(injected(__func__, ""));
    TRY(fitting_driver());
    TRY(driver()->enter_context());
    return driver()->allocate(memory, bytes);
}

cudaError_t cudaFree(void *memory) {
    TRY(fitting_driver());
    return memory ? driver()->release(memory) : driver()->enter_context();
}

cudaError_t cudaMemset(void *memory, int byte, size_t bytes) {
    TRY(fitting_driver());
    if (!driver()->holds(memory, bytes)) return INVALID_VALUE;
    if (bytes <= LARGEST_WORK) memset(memory, byte, bytes);
    return 0;
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind) {
    TRY(injected(__func__, ""));
    TRY(fitting_driver());
    if (driver()->holds(to, bytes) != (kind != cudaMemcpyDeviceToHost)) return INVALID_VALUE;
    if (driver()->holds(from, bytes) != (kind != cudaMemcpyHostToDevice)) return INVALID_VALUE;
    driver()->tick();
    copy_bytes(__func__, to, from, bytes);
    return 0;
}
