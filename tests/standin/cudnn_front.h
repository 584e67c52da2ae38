/* Shared by the files of the cuDNN front library. CUDNN_NUMBER is what cudnnGetVersion answers. */
#pragma once
#include "common.h"

enum { NINE = CUDNN_NUMBER >= 90000 };
enum {
    NOT_INITIALIZED = NINE ? 1001 : 1,
    BAD_PARAM = NINE ? 2000 : 3,
    NOT_SUPPORTED = NINE ? 3000 : 9,
    VERSION_MISMATCH = NINE ? 1002 : 14,
};

#define TENSOR(descriptor) ((const Tensor *)(descriptor))
#define REQUIRE(condition) do { if (!(condition)) return BAD_PARAM; } while (0)

#define DESCRIPTOR(Name, Type)                                                  \
    cudnnStatus_t cudnnCreate##Name##Descriptor(cudnn##Name##Descriptor_t *made) { \
        *made = calloc(1, sizeof(Type));                                        \
        return injected(__func__, "");                                          \
    }                                                                           \
    cudnnStatus_t cudnnDestroy##Name##Descriptor(cudnn##Name##Descriptor_t made) { \
        free(made);                                                             \
        return 0;                                                               \
    }

/* What each kernel does first. `part` is the cuDNN 8 sub-library that has it, such as "ops_train". */
__attribute__((visibility("hidden"))) int begin(const char *function, const char *part, cudnnHandle_t handle,
                                                const Tensor *x, const void *alpha, const void *beta);

/* Where `tap` of the window at `stop` falls along an axis of `length`, or -1 in the padding. */
static inline int tapped(int stop, int tap, int stride, int padding, int length) {
    int at = stop * stride - padding + tap;
    return at >= 0 && at < length ? at : -1;
}
