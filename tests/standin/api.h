/* The vendor's types and constants, as far as the stand-ins use them. */
#pragma once
#include <stddef.h>

#ifdef REAL_HEADERS
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cublas_v2.h>
#include <cudnn.h>
#include <nvml.h>
#include <nvrtc.h>
#if CUDNN_MAJOR < 8
#define CUDNN_DATA_BFLOAT16 9
#endif
#else
typedef int CUresult, CUdevice, CUdevice_attribute, cudaError_t, nvrtcResult, nvmlReturn_t, nvmlClockType_t;
typedef unsigned long long CUdeviceptr;
typedef void *CUcontext, *CUmodule, *CUfunction, *CUevent, *CUstream, *nvrtcProgram, *nvmlDevice_t;
typedef struct { char bytes[16]; } CUuuid;
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };

typedef int cublasStatus_t, cublasOperation_t, cublasGemmAlgo_t, cublasComputeType_t, cudaDataType,
    libraryPropertyType;
typedef void *cublasHandle_t;

typedef int cudnnStatus_t, cudnnDataType_t, cudnnTensorFormat_t, cudnnPoolingMode_t, cudnnNanPropagation_t,
    cudnnBatchNormMode_t, cudnnBatchNormOps_t, cudnnSoftmaxAlgorithm_t, cudnnSoftmaxMode_t,
    cudnnConvolutionMode_t, cudnnMathType_t, cudnnConvolutionFwdAlgo_t, cudnnConvolutionBwdDataAlgo_t,
    cudnnConvolutionBwdFilterAlgo_t;
typedef void *cudnnHandle_t, *cudnnTensorDescriptor_t, *cudnnFilterDescriptor_t, *cudnnPoolingDescriptor_t,
    *cudnnConvolutionDescriptor_t, *cudnnActivationDescriptor_t;
typedef struct {
    int algo, status;
    float time;
    size_t memory;
    int determinism, mathType, reserved[3];
} cudnnConvolutionFwdAlgoPerf_t, cudnnConvolutionBwdDataAlgoPerf_t, cudnnConvolutionBwdFilterAlgoPerf_t;
enum { CUDNN_DATA_FLOAT = 0, CUDNN_DATA_HALF = 2, CUDNN_DATA_BFLOAT16 = 9 };
enum { CUDNN_TENSOR_NCHW, CUDNN_TENSOR_NHWC };
enum {
    CUDNN_POOLING_MAX,
    CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING,
    CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING,
    CUDNN_POOLING_MAX_DETERMINISTIC
};
enum { CUDNN_BATCHNORM_PER_ACTIVATION };
enum { CUDNN_SOFTMAX_LOG = 2, CUDNN_SOFTMAX_MODE_INSTANCE = 0, CUDNN_CROSS_CORRELATION = 1 };
#endif
