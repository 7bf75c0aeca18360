// A stand-in for the CUDA runtime that records what it is asked to do.
#include <cuda_runtime_api.h>
#include <sys/resource.h>

#include <cfenv>
#include <cstring>
#include <map>

#include "symfuse_host.h"
#include "symfuse_markers.h"

using std::to_string;

namespace symfuse {

void missing(const char* symbol) {
  ask("missing", "\"" + std::string(symbol) + "\"");
  std::abort();
}

__attribute__((constructor(101))) static void limit_memory() {
  if (const char* bytes = std::getenv("SYMFUSE_HOST_BYTES")) {
    rlimit limit{std::strtoull(bytes, nullptr, 10), std::strtoull(bytes, nullptr, 10)};
    setrlimit(RLIMIT_DATA, &limit);
  }
}

std::vector<int64_t> ask(const std::string& request, const std::string& arguments) {
  static FILE* requests = fdopen(std::atoi(std::getenv("SYMFUSE_REQUESTS")), "w");
  static FILE* answers = fdopen(std::atoi(std::getenv("SYMFUSE_ANSWERS")), "r");
  bool is_invalid = has_markers && std::fetestexcept(FE_INVALID);
  std::fprintf(requests, "[\"%s\",[%s]]\n", is_invalid ? "invalid" : request.c_str(), is_invalid ? "" : arguments.c_str());
  std::fflush(requests);
  char* line = nullptr;
  size_t capacity = 0;
  if (getline(&line, &capacity, answers) < 0) std::_Exit(1);
  std::vector<int64_t> numbers;
  for (char* at = line; *at != '\n' && *at;) numbers.push_back(std::strtoll(at, &at, 10));
  std::free(line);
  return numbers;
}

std::string hex(const void* data, size_t size) {
  std::string text = "\"";
  for (size_t i = 0; i < size; ++i) {
    unsigned byte = static_cast<const unsigned char*>(data)[i];
    text += "0123456789abcdef"[byte >> 4];
    text += "0123456789abcdef"[byte & 15];
  }
  return text + "\"";
}

}  // namespace symfuse

namespace {

using symfuse::ask;

struct Configuration {
  dim3 grid, block;
  size_t shared_bytes;
} pending;

std::map<const void*, std::string>& names() {
  static std::map<const void*, std::string> table;
  return table;
}

std::string number(const void* pointer) { return to_string(reinterpret_cast<uintptr_t>(pointer)); }
std::string list(dim3 d) { return "[" + to_string(d.x) + "," + to_string(d.y) + "," + to_string(d.z) + "]"; }
std::string quoted(const void* symbol) { return "\"" + names()[symbol] + "\""; }

// What the checker's model of a device has: an A100.
constexpr int kMultiprocessors = 108, kSharedBytes = 48 * 1024, kMostSharedBytes = 163 * 1024;

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void*) {
  static void* handle;
  return &handle;
}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }
void __cudaRegisterFunction(void**, const char* stub, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*,
                            int*) {
  names()[stub] = name;
}
void __cudaRegisterVar(void**, char* shadow, char*, const char* name, int, size_t, int, int) {
  names()[shadow] = name;
}
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void*) {
  pending = {grid, block, shared_bytes};
  return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void* stream) {
  *grid = pending.grid, *block = pending.block, *shared_bytes = pending.shared_bytes;
  *static_cast<void**>(stream) = nullptr;
  return cudaSuccess;
}
cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t) {
  std::string text = quoted(stub) + "," + list(grid) + "," + list(block) + "," + to_string(shared);
  for (int64_t size : ask("parameters", quoted(stub))) text += "," + symfuse::hex(*arguments++, size);
  ask("launch", text);
  return cudaSuccess;
}
cudaError_t __cudaGetKernel(void** kernel, const void* stub) {
  *kernel = const_cast<void*>(stub);
  return cudaSuccess;
}
cudaError_t __cudaLaunchKernel(void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t) {
  return cudaLaunchKernel(stub, grid, block, arguments, shared, nullptr);
}

cudaError_t cudaMalloc(void** pointer, size_t size) {
  *pointer = reinterpret_cast<void*>(ask("allocate", to_string(size))[0]);
  return cudaSuccess;
}
cudaError_t cudaMallocAsync(void** pointer, size_t size, cudaStream_t) { return cudaMalloc(pointer, size); }
cudaError_t cudaMallocHost(void** pointer, size_t size) {
  *pointer = std::malloc(size);
  return cudaSuccess;
}
cudaError_t cudaMemset(void* target, int byte, size_t size) {
  ask("fill", number(target) + "," + to_string(byte & 255) + "," + to_string(size));
  return cudaSuccess;
}
cudaError_t cudaMemsetAsync(void* target, int byte, size_t size, cudaStream_t) { return cudaMemset(target, byte, size); }
cudaError_t cudaMemcpy(void* target, const void* source, size_t size, cudaMemcpyKind) {
  enum { kDone, kWantsData, kDownloaded };
  int64_t answer = ask("copy", number(target) + "," + number(source) + "," + to_string(size))[0];
  if (answer == kWantsData) ask("upload", number(target) + "," + symfuse::hex(source, size));
  if (answer == kDownloaded) std::memset(target, 0, size);
  return cudaSuccess;
}
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t size, cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy(target, source, size, kind);
}
cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* source, size_t size, size_t offset, cudaMemcpyKind) {
  std::string place = quoted(symbol) + "," + to_string(offset);
  if (ask("symbol_source", number(source) + "," + to_string(size) + "," + place)[0])
    ask("symbol", place + "," + symfuse::hex(source, size));
  return cudaSuccess;
}
cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* source, size_t size, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpyToSymbol(symbol, source, size, offset, kind);
}

cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  properties->major = 8, properties->warpSize = 32, properties->multiProcessorCount = kMultiprocessors;
  properties->maxThreadsPerBlock = 1024, properties->maxThreadsPerMultiProcessor = 2048;
  properties->sharedMemPerBlock = kSharedBytes, properties->sharedMemPerBlockOptin = kMostSharedBytes;
  properties->maxGridSize[0] = INT32_MAX, properties->maxGridSize[1] = properties->maxGridSize[2] = 65535;
  return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const std::map<cudaDeviceAttr, int> known = {
      {cudaDevAttrMultiProcessorCount, kMultiprocessors}, {cudaDevAttrWarpSize, 32},
      {cudaDevAttrMaxThreadsPerBlock, 1024},              {cudaDevAttrMaxThreadsPerMultiProcessor, 2048},
      {cudaDevAttrMaxSharedMemoryPerBlock, kSharedBytes}, {cudaDevAttrMaxSharedMemoryPerBlockOptin, kMostSharedBytes},
      {cudaDevAttrComputeCapabilityMajor, 8},             {cudaDevAttrComputeCapabilityMinor, 0}};
  if (!known.count(attribute)) ask("unmodelled", "\"device attribute " + to_string(attribute) + "\"");
  return *value = known.at(attribute), cudaSuccess;
}
const char* cudaGetErrorString(cudaError_t) { return "no error"; }
const char* cudaGetErrorName(cudaError_t) { return "cudaSuccess"; }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) { return *milliseconds = 1, cudaSuccess; }

// Launches are taken to run in the order that they are made.
#define SUCCEEDS(name, ...) \
  cudaError_t name(__VA_ARGS__) { return cudaSuccess; }
SUCCEEDS(cudaFree, void*)
SUCCEEDS(cudaFreeAsync, void*, cudaStream_t)
SUCCEEDS(cudaFreeHost, void*)
SUCCEEDS(cudaSetDevice, int)
SUCCEEDS(cudaDeviceSynchronize)
SUCCEEDS(cudaDeviceReset)
SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaPeekAtLastError)
SUCCEEDS(cudaStreamSynchronize, cudaStream_t)
SUCCEEDS(cudaFuncSetAttribute, const void*, cudaFuncAttribute, int)
SUCCEEDS(cudaFuncSetCacheConfig, const void*, cudaFuncCache)
SUCCEEDS(cudaEventCreate, cudaEvent_t*)
SUCCEEDS(cudaEventRecord, cudaEvent_t, cudaStream_t)
SUCCEEDS(cudaEventSynchronize, cudaEvent_t)
SUCCEEDS(cudaEventDestroy, cudaEvent_t)
}

#include "symfuse_blas.h"
