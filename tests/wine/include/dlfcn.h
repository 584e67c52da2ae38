/* What the stand-in libraries need of POSIX. They open each other by their Linux names. */
#pragma once
#include <stdio.h>

void *LoadLibraryA(const char *name);
void *GetProcAddress(void *library, const char *name);

#define RTLD_LAZY 0
#define pause() _sleep(1000)
#define dlsym GetProcAddress
#define dlerror() "it did not load"

static inline void *dlopen(const char *name, int flags) {
    char stem[64], dll[96];
    int major;
    if (sscanf(name, "lib%63[^.].so.%d", stem, &major) != 2) return NULL;
    snprintf(dll, sizeof dll, "%s64_%d.dll", stem, major);
    return LoadLibraryA(major == 1 ? "nvcuda.dll" : dll);
}
