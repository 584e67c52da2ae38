/* libcuda. CUDA_NUMBER is the newest CUDA that it supports, as in 13000. */
#include "common.h"

#include <fcntl.h>
#ifndef _WIN32
#include <sys/mman.h>
#endif
#include <sys/stat.h>

#ifndef GPUS
#define GPUS 1
#endif

enum { INVALID_VALUE = 1, OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE = 100, INVALID_DEVICE };
enum { INVALID_IMAGE = 200, INVALID_CONTEXT, NO_BINARY = 209, INVALID_PTX = 218, PTX_TOO_NEW = 222, NOT_FOUND = 500 };
enum { ILLEGAL_ADDRESS = 700, MOST_DEVICES = 16, MOST_BLOCKS = 256, TOTAL_MIB = 16384 };

static int started, has_context, visible[MOST_DEVICES], visible_count;
static struct { char *start; size_t bytes; } blocks[MOST_BLOCKS];
static size_t used;
static double clock_us;

static int capability(void) { return setting("STANDIN_CAPABILITY", 90); }
static size_t free_bytes(void) { return ((size_t)setting("STANDIN_FREE_MIB", TOTAL_MIB) << 20) - used; }
static void tick(void) { clock_us += setting("STANDIN_CALL_US", 100); }

CUresult cuGetErrorName(CUresult status, const char **name) {
    static const struct { int code; const char *name; } names[] = {
        {1, "CUDA_ERROR_INVALID_VALUE"}, {2, "CUDA_ERROR_OUT_OF_MEMORY"}, {3, "CUDA_ERROR_NOT_INITIALIZED"},
        {46, "CUDA_ERROR_DEVICE_UNAVAILABLE"}, {100, "CUDA_ERROR_NO_DEVICE"}, {101, "CUDA_ERROR_INVALID_DEVICE"},
        {200, "CUDA_ERROR_INVALID_IMAGE"}, {201, "CUDA_ERROR_INVALID_CONTEXT"},
        {209, "CUDA_ERROR_NO_BINARY_FOR_GPU"}, {218, "CUDA_ERROR_INVALID_PTX"},
        {222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"}, {500, "CUDA_ERROR_NOT_FOUND"},
        {700, "CUDA_ERROR_ILLEGAL_ADDRESS"}, {803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"},
        {804, "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE"}, {999, "CUDA_ERROR_UNKNOWN"},
    };
    *name = NULL;
    FOR(i, (int)(sizeof names / sizeof *names)) if (names[i].code == (int)status) *name = names[i].name;
    return *name ? 0 : INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version) {
    *version = CUDA_NUMBER;
    return injected(__func__, "");
}

/* The device that one entry of CUDA_VISIBLE_DEVICES names, or -1. */
static int named_device(const char *entry) {
    int index;
    if (sscanf(entry, "GPU-00000000-0000-0000-0000-0000000000%2x", (unsigned *)&index) == 1) return index - 1;
    return sscanf(entry, "%d", &index) == 1 ? index : -1;
}

CUresult cuInit(unsigned flags) {
    TRY(injected(__func__, ""));
    TRY(setting("STANDIN_INIT_STATUS", 0));
    if (flags) return INVALID_VALUE;
    int installed = setting("STANDIN_GPUS", GPUS);
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    visible_count = 0;
    if (!entry) FOR(i, installed < MOST_DEVICES ? installed : MOST_DEVICES) visible[visible_count++] = i;
    for (; entry && visible_count < MOST_DEVICES; entry = strchr(entry, ',') ? strchr(entry, ',') + 1 : NULL) {
        int index = named_device(entry);
        if (index < 0 || index >= installed) break;
        visible[visible_count++] = index;
    }
    started = visible_count > 0;
    return started ? 0 : NO_DEVICE;
}

static int known(CUdevice device) {
    return !started ? NOT_INITIALIZED : device < 0 || device >= visible_count ? INVALID_DEVICE : 0;
}

CUresult cuDeviceGetCount(int *count) {
    *count = visible_count;
    return known(0);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return known(ordinal);
}

#ifndef MODEL
#define MODEL "GPU"
#endif

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    snprintf(name, length, "Stand-in " MODEL " (not a real device)");
    return known(device);
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    TRY(known(device));
    memset(uuid, 0, sizeof *uuid);
    uuid->bytes[15] = visible[device] + 1;
    return 0;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    if (attribute != 75 && attribute != 76) return INVALID_VALUE;
    *value = attribute == 75 ? capability() / 10 : capability() % 10;
    return known(device);
}

/* A real context maps /dev/nvidia-uvm, which is how a supervisor sees a process use the GPU. */
static int map_device_file(void) {
#ifdef _WIN32
    return 1;
#else
    char root[4096], folder[4200], file[4300];
    snprintf(root, sizeof root, "%s/standin-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (!mkdtemp(root)) return 0;
    snprintf(folder, sizeof folder, "%s/dev", root);
    snprintf(file, sizeof file, "%s/nvidia-uvm", folder);
    int descriptor = mkdir(folder, 0700) ? -1 : open(file, O_RDWR | O_CREAT, 0600);
    int mapped = descriptor >= 0 && mmap(NULL, 4096, PROT_READ, MAP_SHARED, descriptor, 0) != MAP_FAILED;
    close(descriptor);
    unlink(file);
    rmdir(folder);
    rmdir(root);
    return mapped;
#endif
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    TRY(injected(__func__, ""));
    TRY(known(device));
    if (!has_context && !map_device_file()) {
        perror("the stand-in cannot map its device file");
        return 999;
    }
    has_context = 1;
    *context = (CUcontext)&has_context;
    return 0;
}

CUresult cuCtxSetCurrent(CUcontext context) { return context == (CUcontext)&has_context ? 0 : INVALID_CONTEXT; }
/* A file in the working folder breaks a device while a run goes on. */
static int is_broken(void) {
    char name[40];
    snprintf(name, sizeof name, "standin-broken-%d", visible[0]);
    return !access(name, F_OK);
}

CUresult cuCtxSynchronize(void) {
    return !has_context ? INVALID_CONTEXT : is_broken() ? ILLEGAL_ADDRESS : injected(__func__, "");
}

static int allocate(void **memory, size_t bytes) {
    if (!has_context) return INVALID_CONTEXT;
    if (!bytes) return INVALID_VALUE;
    FOR(i, MOST_BLOCKS) if (!blocks[i].start && bytes <= free_bytes() && (*memory = calloc(bytes, 1))) {
        blocks[i].start = *memory;
        blocks[i].bytes = bytes;
        used += bytes;
        return 0;
    }
    return OUT_OF_MEMORY;
}

static int release(void *memory) {
    FOR(i, MOST_BLOCKS) if (memory && blocks[i].start == memory) {
        free(memory);
        blocks[i].start = NULL;
        used -= blocks[i].bytes;
        return 0;
    }
    return INVALID_VALUE;
}

static int holds(const void *memory, size_t bytes) {
    const char *start = memory;
    FOR(i, MOST_BLOCKS) {
        if (blocks[i].start && start >= blocks[i].start && start + bytes <= blocks[i].start + blocks[i].bytes) return 1;
    }
    return 0;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    void *memory;
    TRY(injected(__func__, ""));
    TRY(allocate(&memory, bytes));
    *address = (CUdeviceptr)memory;
    return 0;
}

CUresult cuMemFree_v2(CUdeviceptr address) { return release((void *)address); }

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
    *available = free_bytes();
    *total = (size_t)TOTAL_MIB << 20;
    return has_context ? 0 : INVALID_CONTEXT;
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char byte, size_t bytes) {
    if (!holds((void *)to, bytes)) return INVALID_VALUE;
    if (bytes <= LARGEST_WORK) memset((void *)to, byte, bytes);
    return 0;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
    if (!holds((void *)to, bytes)) return INVALID_VALUE;
    copy_bytes(__func__, (void *)to, from, bytes);
    return 0;
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) {
    if (!holds((void *)from, bytes)) return INVALID_VALUE;
    copy_bytes(__func__, to, (void *)from, bytes);
    return 0;
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    if (!holds((void *)to, bytes) || !holds((void *)from, bytes)) return INVALID_VALUE;
    copy_bytes(__func__, (void *)to, (void *)from, bytes);
    return 0;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    *event = calloc(1, sizeof(double));
    return flags ? INVALID_VALUE : 0;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    *(double *)event = clock_us;
    return stream ? INVALID_VALUE : injected(__func__, "");
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    *milliseconds = (*(double *)end - *(double *)start) / 1000;
    return 0;
}

CUresult cuEventDestroy_v2(CUevent event) {
    free(event);
    return 0;
}

/* An image from the stand-in NVRTC is the text "FORM ARCHITECTURE CUDA_NUMBER". */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    char form[5];
    int architecture, made_by;
    if (!has_context) return INVALID_CONTEXT;
    if (sscanf(image, "%4s %d %d", form, &architecture, &made_by) != 3) return INVALID_IMAGE;
    TRY(injected(__func__, form));
    if (!strcmp(form, "sass")) {
        if (architecture / 10 != capability() / 10 || architecture > capability()) return NO_BINARY;
    } else if (made_by > CUDA_NUMBER) {
        return PTX_TOO_NEW;
    } else if (architecture > capability()) {
        return INVALID_PTX;
    }
    *module = (CUmodule)(strcmp(form, "sass") ? "ptx" : "sass");
    return 0;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    *function = (CUfunction)module;
    return strcmp(name, "row_dots") ? NOT_FOUND : 0;
}

/* The one kernel that there is: row_dots(a, b, dots, columns), a block to a row. */
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **arguments,
                        void **extra) {
    TRY(injected(__func__, (const char *)function));
    if (grid_y * grid_z * block_y * block_z != 1 || block_x > 1024 || shared || stream || extra) return INVALID_VALUE;
    float *a = *(float **)arguments[0], *b = *(float **)arguments[1], *out = *(float **)arguments[2];
    Tensor matrix = {F32, 0, grid_x, *(int *)arguments[3], 1, 1}, column = {F32, 0, grid_x, 1, 1, 1};
    if (!on_device(&matrix, a) || !on_device(&matrix, b) || !on_device(&column, out)) return ILLEGAL_ADDRESS;
    float *dots = zeros(&column);
    FOR(i, elements(&matrix)) dots[i / matrix.c] += a[i] * b[i];
    deliver_as(__func__, (const char *)function, &column, out, dots);
    return 0;
}

static int count_devices(int *count) {
    TRY(cuInit(0));
    return cuDeviceGetCount(count);
}

static int enter_context(void) {
    CUcontext context;
    TRY(cuInit(0));
    return cuDevicePrimaryCtxRetain(&context, 0);
}

const Driver standin_driver = {CUDA_NUMBER, count_devices, enter_context, allocate, release, holds, tick};
