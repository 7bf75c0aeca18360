// The part of cuBLAS that is modelled: its matrix products. It serves the real header as well as the stand-in.
namespace {

struct Blas {
  int math_mode = 0;
};

struct Operand {
  const void* data;
  int type;
  long long leading, stride;
  int operation;

  std::string json() const {
    return "[" + number(data) + "," + to_string(type) + "," + to_string(leading) + "," + to_string(stride) + "," +
           (operation ? "true]" : "false]");
  }
};

constexpr int kF32 = 0, kF64 = 1, kF16 = 2, kTensorOpMath = 1, kTf32Math = 3;

std::string scale(const void* value, int type) {
  return "{\"float\":" + symfuse::hex(value, type == kF64 ? 8 : 4) + "}";
}

// `compute` is a cublasComputeType_t, or a cudaDataType as in older code.
int product(Blas* handle, int batches, int m, int n, int k, const void* alpha, Operand a, Operand b,
            const void* beta, Operand c, int compute) {
  int type = compute == 64 || compute == 65 ? kF16 : compute == 70 || compute == 71 ? kF64 : compute < 64 ? compute : kF32;
  int mode = handle->math_mode & 15;
  if (a.type == kF32 && (compute == 74 || compute == 75 || mode == kTensorOpMath))
    ask("unmodelled", "\"a cuBLAS product that rounds f32 to 16 bits\"");
  if (type == kF16) ask("unmodelled", "\"a cuBLAS product that accumulates in f16\"");
  bool is_tf32 = compute == 77 || (mode == kTf32Math && compute != 69);
  ask("product", "[" + to_string(batches) + "," + to_string(m) + "," + to_string(n) + "," + to_string(k) + "],[" +
                     a.json() + "," + b.json() + "," + c.json() + "],[" + scale(alpha, type) + "," +
                     scale(beta, type) + "]," + to_string(is_tf32));
  return 0;
}

}  // namespace

extern "C" {

#define WEAK __attribute__((weak))
WEAK int cublasCreate_v2(Blas** handle) { return *handle = new Blas, 0; }
WEAK int cublasDestroy_v2(Blas*) { return 0; }
WEAK int cublasSetStream_v2(Blas*, cudaStream_t) { return 0; }
WEAK int cublasSetMathMode(Blas* handle, int mode) { return handle->math_mode = mode, 0; }

WEAK int cublasGemmStridedBatchedEx(Blas* handle, int op_a, int op_b, int m, int n, int k, const void* alpha,
                                    const void* a, int a_type, int lda, long long a_stride, const void* b, int b_type,
                                    int ldb, long long b_stride, const void* beta, void* c, int c_type, int ldc,
                                    long long c_stride, int batches, int compute, int) {
  return product(handle, batches, m, n, k, alpha, {a, a_type, lda, a_stride, op_a}, {b, b_type, ldb, b_stride, op_b},
                 beta, {c, c_type, ldc, c_stride, 0}, compute);
}
WEAK int cublasGemmEx(Blas* handle, int op_a, int op_b, int m, int n, int k, const void* alpha, const void* a,
                      int a_type, int lda, const void* b, int b_type, int ldb, const void* beta, void* c, int c_type,
                      int ldc, int compute, int) {
  return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0, beta, c,
                                    c_type, ldc, 0, 1, compute, 0);
}

#define PRODUCTS(letter, suffix, type) \
  WEAK int cublas##letter##gemmStridedBatched(Blas* handle, int op_a, int op_b, int m, int n, int k, \
      const void* alpha, const void* a, int lda, long long a_stride, const void* b, int ldb, long long b_stride, \
      const void* beta, void* c, int ldc, long long c_stride, int batches) { \
    return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, type, lda, a_stride, b, type, ldb, \
                                      b_stride, beta, c, type, ldc, c_stride, batches, type, 0); \
  } \
  WEAK int cublas##letter##gemm##suffix(Blas* handle, int op_a, int op_b, int m, int n, int k, const void* alpha, \
      const void* a, int lda, const void* b, int ldb, const void* beta, void* c, int ldc) { \
    return cublasGemmEx(handle, op_a, op_b, m, n, k, alpha, a, type, lda, b, type, ldb, beta, c, type, ldc, type, 0); \
  }
PRODUCTS(S, _v2, kF32)
PRODUCTS(D, _v2, kF64)
PRODUCTS(H, , kF16)

// A vector is a matrix of one row, whose columns are its increment apart.
#define VECTOR_PRODUCT(letter, type) \
  WEAK int cublas##letter##gemv_v2(Blas*, int op, int m, int n, const void* alpha, const void* a, int lda, \
      const void* x, int x_step, const void* beta, void* y, int y_step) { \
    Blas exact; \
    if (x_step < 1 || y_step < 1) ask("unmodelled", "\"a cuBLAS vector that runs backward\""); \
    return product(&exact, 1, 1, op ? n : m, op ? m : n, alpha, {x, type, x_step, 0, 0}, {a, type, lda, 0, !op}, beta, \
                   {y, type, y_step, 0, 0}, type); \
  }
VECTOR_PRODUCT(S, kF32)
VECTOR_PRODUCT(D, kF64)
}
