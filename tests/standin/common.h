/* What all stand-ins share: the way to the driver, tensors, and injected faults. */
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api.h"

#define FOR(i, count) for (int i = 0; i < (count); i++)
#define TRY(call) do { int status_ = (call); if (status_) return status_; } while (0)

/* Larger work is checked and not done. */
enum { LARGEST_WORK = 1 << 20 };

static inline long setting(const char *name, long fallback) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 0) : fallback;
}

/* The stand-in driver's side door. */
typedef struct {
    int cuda_version;
    int (*count_devices)(int *count);
    int (*enter_context)(void);
    int (*allocate)(void **memory, size_t bytes);
    int (*release)(void *memory);
    int (*holds)(const void *memory, size_t bytes);
    void (*tick)(void);
} Driver;

static inline const Driver *driver(void) {
    static const Driver *found;
    void *library = found ? NULL : dlopen("libcuda.so.1", RTLD_LAZY);
    if (library) found = dlsym(library, "standin_driver");
    return found;
}

/* The text after `function:` or `function@tag:` in STANDIN_FAULT, if it starts with `kind`. */
static inline const char *fault(const char *function, const char *tag, const char *kind) {
    char plain[160], tagged[160];
    const char *entry = getenv("STANDIN_FAULT");
    if (!entry) return NULL;
    int plain_length = snprintf(plain, sizeof plain, "%s:%s", function, kind);
    int tagged_length = snprintf(tagged, sizeof tagged, "%s@%s:%s", function, tag, kind);
    for (; entry; entry = strchr(entry, ',') ? strchr(entry, ',') + 1 : NULL) {
        if (!strncmp(entry, plain, plain_length)) return entry + plain_length;
        if (!strncmp(entry, tagged, tagged_length)) return entry + tagged_length;
    }
    return NULL;
}

/* The status to return at once, if the process is to live that long. */
static inline int injected(const char *function, const char *tag) {
    if (fault(function, tag, "abort")) abort();
    if (fault(function, tag, "segv")) raise(SIGSEGV);
    if (fault(function, tag, "exit")) _exit(0);
    while (fault(function, tag, "hang")) pause();
    const char *status = fault(function, tag, "status=");
    return status ? atoi(status) : 0;
}

typedef enum { F32, F16, BF16 } Element;

static inline const char *element_name(Element element) {
    return element == F32 ? "f32" : element == F16 ? "f16" : "bf16";
}

typedef struct {
    Element element;
    int channels_last, n, c, h, w;
} Tensor;

static inline int elements(const Tensor *t) { return t->n * t->c * t->h * t->w; }
static inline size_t size_of(const Tensor *t) { return (size_t)elements(t) * (t->element == F32 ? 4 : 2); }
static inline int on_device(const Tensor *t, const void *data) { return driver()->holds(data, size_of(t)); }
static inline int too_large(const Tensor *t) { return size_of(t) > LARGEST_WORK; }
static inline int alike(const Tensor *a, const Tensor *b) { return a && b && !memcmp(a, b, sizeof *a); }

/* Where the element that is `i`th in NCHW order lies. */
static inline int place(const Tensor *t, int i) {
    int w = i % t->w, h = i / t->w % t->h, c = i / t->w / t->h % t->c, n = i / t->w / t->h / t->c;
    return t->channels_last ? ((n * t->h + h) * t->w + w) * t->c + c : i;
}

static inline float widen(Element element, uint16_t bits) {
    int fraction_bits = element == F16 ? 10 : 7, bias = element == F16 ? 15 : 127;
    int exponent = (bits & 0x7fff) >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
    float size = exponent == 2 * bias + 1 ? (fraction ? NAN : INFINITY)
                 : exponent ? ldexpf(fraction + (1 << fraction_bits), exponent - bias - fraction_bits)
                            : ldexpf(fraction, 1 - bias - fraction_bits);
    return bits >> 15 ? -size : size;
}

static inline uint16_t narrow(Element element, float value) {
    int fraction_bits = element == F16 ? 10 : 7, bias = element == F16 ? 15 : 127;
    long infinity = (2L * bias + 1) << fraction_bits;
    if (isnan(value)) return 0x7fff;
    int exponent = fabsf(value) < ldexpf(1, 1 - bias) ? 1 - bias : ilogbf(value);
    long bits = isinf(value) ? infinity
                             : ((long)(exponent + bias - 1) << fraction_bits) +
                                   lrintf(ldexpf(fabsf(value), fraction_bits - exponent));
    return (bits < infinity ? bits : infinity) | (signbit(value) ? 0x8000 : 0);
}

static inline float *zeros(const Tensor *t) { return calloc(elements(t), sizeof(float)); }

/* A tensor's values in NCHW order, for the caller to free. */
static inline float *fetch(const Tensor *t, const void *data) {
    float *values = zeros(t);
    FOR(i, elements(t)) {
        int at = place(t, i);
        values[i] = t->element == F32 ? ((const float *)data)[at] : widen(t->element, ((const uint16_t *)data)[at]);
    }
    return values;
}

/* Writes `values`, with any fault that is asked of `function@tag`, and frees them. */
static inline void deliver_as(const char *function, const char *tag, const Tensor *t, void *data, float *values) {
    Tensor written = *t;
    int victim = 7 % elements(t);
    if (fault(function, tag, "scale")) FOR(i, elements(t)) values[i] *= 1.01f;
    if (fault(function, tag, "element")) values[victim] += 1;
    if (fault(function, tag, "nan")) values[victim] = NAN;
    if (fault(function, tag, "layout")) written.channels_last = !written.channels_last;
    if (!fault(function, tag, "unwritten")) FOR(i, elements(t)) {
        if (t->element == F32) ((float *)data)[place(&written, i)] = values[i];
        else ((uint16_t *)data)[place(&written, i)] = narrow(t->element, values[i]);
    }
    free(values);
}

static inline void deliver(const char *function, const Tensor *t, void *data, float *values) {
    deliver_as(function, element_name(t->element), t, data, values);
}

/* A secondary output suffers only the faults that name it. */
static inline void deliver_also(const char *function, const char *name, const Tensor *t, void *data, float *values) {
    char full[160];
    snprintf(full, sizeof full, "%s@%s", function, name);
    deliver_as(full, "", t, data, values);
}

static inline void copy_bytes(const char *function, void *to, const void *from, size_t bytes) {
    if (bytes > LARGEST_WORK || fault(function, "", "unwritten")) return;
    memcpy(to, from, bytes);
    if (bytes >= 32 && fault(function, "", "element")) ((float *)to)[7] += 1;
}
