// The toolkit's header where it is installed, and otherwise the declarations of what symfuse_blas.h models.
#pragma once
#if __has_include_next(<cublas_v2.h>)
#include_next <cublas_v2.h>
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>

typedef struct cublasContext* cublasHandle_t;
enum cublasStatus_t { CUBLAS_STATUS_SUCCESS };
enum cublasOperation_t { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C };
enum cublasMath_t { CUBLAS_DEFAULT_MATH, CUBLAS_TENSOR_OP_MATH, CUBLAS_PEDANTIC_MATH, CUBLAS_TF32_TENSOR_OP_MATH };
enum cublasGemmAlgo_t { CUBLAS_GEMM_DEFAULT = -1, CUBLAS_GEMM_DFALT = -1, CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99 };
enum cublasComputeType_t {
  CUBLAS_COMPUTE_16F = 64, CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_32F_PEDANTIC, CUBLAS_COMPUTE_64F,
  CUBLAS_COMPUTE_32F_FAST_16F = 74, CUBLAS_COMPUTE_32F_FAST_16BF, CUBLAS_COMPUTE_32F_FAST_TF32 = 77
};

#define cublasCreate cublasCreate_v2
#define cublasDestroy cublasDestroy_v2
#define cublasSetStream cublasSetStream_v2
#define cublasSgemm cublasSgemm_v2
#define cublasDgemm cublasDgemm_v2
#define cublasSgemv cublasSgemv_v2
#define cublasDgemv cublasDgemv_v2
#define SYMFUSE_SIZES cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int
#define SYMFUSE_PRODUCTS(letter, suffix, T) \
  cublasStatus_t cublas##letter##gemm##suffix(SYMFUSE_SIZES, const T*, const T*, int, const T*, int, const T*, T*, int); \
  cublasStatus_t cublas##letter##gemmStridedBatched(SYMFUSE_SIZES, const T*, const T*, int, long long, const T*, int, \
                                                    long long, const T*, T*, int, long long, int); \
  cublasStatus_t cublas##letter##gemv_v2(cublasHandle_t, cublasOperation_t, int, int, const T*, const T*, int, \
                                         const T*, int, const T*, T*, int);

extern "C" {
cublasStatus_t cublasCreate_v2(cublasHandle_t*);
cublasStatus_t cublasDestroy_v2(cublasHandle_t);
cublasStatus_t cublasSetStream_v2(cublasHandle_t, cudaStream_t);
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t);
SYMFUSE_PRODUCTS(S, _v2, float)
SYMFUSE_PRODUCTS(D, _v2, double)
SYMFUSE_PRODUCTS(H, , __half)
cublasStatus_t cublasGemmEx(SYMFUSE_SIZES, const void*, const void*, cudaDataType, int, const void*, cudaDataType, int,
                            const void*, void*, cudaDataType, int, int, cublasGemmAlgo_t);
cublasStatus_t cublasGemmStridedBatchedEx(SYMFUSE_SIZES, const void*, const void*, cudaDataType, int, long long,
                                          const void*, cudaDataType, int, long long, const void*, void*, cudaDataType,
                                          int, long long, int, int, cublasGemmAlgo_t);
}
#endif
