/* libnvrtc, of the release CUDA_NUMBER. It compiles nothing: an image only says what it is for. */
#include "common.h"

enum { INVALID_INPUT = 3, INVALID_OPTION = 5, COMPILATION };

typedef struct { char ptx[32], sass[32], log[64]; } Program;

const char *nvrtcGetErrorString(nvrtcResult status) {
    switch ((int)status) {
    case INVALID_OPTION: return "NVRTC_ERROR_INVALID_OPTION";
    case COMPILATION: return "NVRTC_ERROR_COMPILATION";
    case 7: return "NVRTC_ERROR_BUILTIN_OPERATION_FAILURE";
    default: return "NVRTC_ERROR unknown";
    }
}

nvrtcResult nvrtcVersion(int *major, int *minor) {
    *major = CUDA_NUMBER / 1000;
    *minor = CUDA_NUMBER % 1000 / 10;
    return injected(__func__, "");
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name, int header_count,
                               const char *const *headers, const char *const *header_names) {
    if (!strstr(source, "row_dots") || !name || header_count || headers || header_names) return INVALID_INPUT;
    *program = calloc(1, sizeof(Program));
    return 0;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
    free(*program);
    return 0;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram handle, int option_count, const char *const *options) {
    Program *program = (Program *)handle;
    int oldest = CUDA_NUMBER >= 13000 ? 75 : 50, target = 0;
    int newest = CUDA_NUMBER >= 12080 ? 120 : CUDA_NUMBER >= 11080 ? 90 : CUDA_NUMBER >= 11010 ? 86 : 75;
    int sass = option_count == 1 && sscanf(*options, "--gpu-architecture=sm_%d", &target) == 1;
    if (option_count == 1) sscanf(*options, "--gpu-architecture=compute_%d", &target);
    strcpy(program->log, "stand-in: refused");
    TRY(injected(__func__, sass ? "sass" : "ptx"));
    if (target < oldest || target > newest) return INVALID_OPTION;
    snprintf(program->ptx, sizeof program->ptx, "ptx %d %d", target, CUDA_NUMBER);
    if (sass) snprintf(program->sass, sizeof program->sass, "sass %d %d", target, CUDA_NUMBER);
    program->log[0] = 0;
    return 0;
}

#define TEXT_OUTPUT(name, field)                                        \
    nvrtcResult nvrtcGet##name##Size(nvrtcProgram program, size_t *bytes) { \
        *bytes = strlen(((Program *)program)->field) + 1;               \
        return 0;                                                       \
    }                                                                   \
    nvrtcResult nvrtcGet##name(nvrtcProgram program, char *text) {      \
        strcpy(text, ((Program *)program)->field);                      \
        return 0;                                                       \
    }

TEXT_OUTPUT(ProgramLog, log)
TEXT_OUTPUT(PTX, ptx)
#if CUDA_NUMBER >= 11010
TEXT_OUTPUT(CUBIN, sass)
#endif
