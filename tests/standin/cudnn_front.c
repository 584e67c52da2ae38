/* libcudnn: versions, sub-libraries, handles and tensors. */
#include "cudnn_front.h"

enum { MAJOR = CUDNN_NUMBER / (NINE ? 10000 : 1000), MINOR = CUDNN_NUMBER % (NINE ? 10000 : 1000) / 100 };

/* The release of a part, opened by its most exact name. Like the real one, this aborts without it. */
static int release_of(const char *part) {
    static const char *const patterns[] = {"libcudnn_%s.so.%d.%d.%d", "libcudnn_%s.so.%d.%d", "libcudnn_%s.so.%d"};
    static struct { const char *part; int release; } opened[32];
    int slot = 0;
    char name[96];
    if (MAJOR < 8) return CUDNN_NUMBER;
    for (; opened[slot].part; slot++) if (!strcmp(opened[slot].part, part)) return opened[slot].release;
    FOR(i, 3) {
        snprintf(name, sizeof name, patterns[i], part, MAJOR, MINOR, CUDNN_NUMBER % 100);
        void *library = dlopen(name, RTLD_LAZY);
        if (!library) continue;
        opened[slot].part = part;
        return opened[slot].release = *(const int *)dlsym(library, "standin_release");
    }
    fprintf(stderr, "Could not load library %s. Error: %s\n", name, dlerror());
    abort();
}

size_t cudnnGetVersion(void) {
    injected(__func__, "");
    return release_of(NINE ? "graph" : "ops_infer");
}

size_t cudnnGetCudartVersion(void) { return CUDA_NUMBER; }

static int check_part(const char *part) { return release_of(part) == (int)cudnnGetVersion() ? 0 : VERSION_MISMATCH; }

#define VERSION_CHECK(Name, part)                   \
    cudnnStatus_t cudnn##Name##VersionCheck(void) { \
        TRY(injected(__func__, ""));                \
        return check_part(part);                    \
    }

#if CUDNN_NUMBER >= 90000
VERSION_CHECK(Graph, "graph")
VERSION_CHECK(Ops, "ops")
VERSION_CHECK(Cnn, "cnn")
VERSION_CHECK(Adv, "adv")
#elif CUDNN_NUMBER >= 8000
VERSION_CHECK(OpsInfer, "ops_infer")
VERSION_CHECK(OpsTrain, "ops_train")
VERSION_CHECK(CnnInfer, "cnn_infer")
VERSION_CHECK(CnnTrain, "cnn_train")
VERSION_CHECK(AdvInfer, "adv_infer")
VERSION_CHECK(AdvTrain, "adv_train")
#endif

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    TRY(injected(__func__, ""));
    if (!driver() || driver()->enter_context()) return NOT_INITIALIZED;
    *handle = malloc(1);
    return 0;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    free(handle);
    return 0;
}

int begin(const char *function, const char *part, cudnnHandle_t handle, const Tensor *x, const void *alpha,
          const void *beta) {
    int convolves = !strncmp(part, "cnn", 3);
    TRY(check_part(!NINE ? part : convolves ? "cnn" : "ops"));
    if (NINE && convolves) release_of("heuristic"), release_of("engines_precompiled"), release_of("engines_runtime_compiled");
    REQUIRE(handle && x && x->n > 0);
    TRY(injected(function, element_name(x->element)));
    if (*(const float *)alpha != 1 || *(const float *)beta != 0) return NOT_SUPPORTED;
    driver()->tick();
    return 0;
}

static int describe(Tensor *tensor, cudnnTensorFormat_t layout, cudnnDataType_t type, int n, int c, int h, int w) {
    int bf16 = type == CUDNN_DATA_BFLOAT16 && CUDNN_NUMBER >= 8100;
    REQUIRE(tensor && n > 0 && c > 0 && h > 0 && w > 0 && layout <= CUDNN_TENSOR_NHWC);
    REQUIRE(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || bf16);
    *tensor = (Tensor){bf16 ? BF16 : type == CUDNN_DATA_HALF ? F16 : F32, layout == CUDNN_TENSOR_NHWC, n, c, h, w};
    return 0;
}

DESCRIPTOR(Tensor, Tensor)
DESCRIPTOR(Filter, Tensor)

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t layout,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
    TRY(injected(__func__, ""));
    return describe((Tensor *)tensor, layout, type, n, c, h, w);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t layout, int k, int c, int h, int w) {
    return describe((Tensor *)filter, layout, type, k, c, h, w);
}
