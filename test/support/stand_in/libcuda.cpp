// A CUDA driver with no GPU, complete enough for IREE's runtime and for the benchmark runner.
//
// Device memory is a file that interpreter.py also maps, and that process runs each kernel. Work is done as it
// is queued. The clock is virtual: a microsecond for each launch, copy or fill. The functions are compiled
// against the toolkit's own declarations.

#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

using Work = std::function<CUresult()>;

struct CUmod_st { CUdeviceptr text; size_t size; };
struct CUfunc_st { CUmodule module; std::string name; std::vector<bool> isPointer; unsigned sharedLimit; };
struct CUgraph_st { std::vector<Work> nodes; };
struct CUgraphExec_st { std::vector<Work> nodes; };
struct CUstream_st { CUgraph capture = nullptr; };
struct CUevent_st { double microseconds = 0; };

namespace {

constexpr size_t kMemoryBytes = size_t{1} << 33;
// A graph this long is there to be timed, and would take the interpreter minutes.
constexpr size_t kTimedGraphNodes = 100;

std::recursive_mutex mutex;
int memoryFile;
CUdeviceptr memory, unused;
std::map<CUdeviceptr, size_t> allocations;
FILE *requests, *answers;
double now;
CUresult fault = CUDA_SUCCESS;

CUresult allocate(CUdeviceptr *address, size_t size) {
  std::lock_guard lock(mutex);
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (unused + size > memory + kMemoryBytes) return CUDA_ERROR_OUT_OF_MEMORY;
  allocations[*address = unused] = size;
  unused += (size / 256 + 2) * 256;
  return CUDA_SUCCESS;
}

CUresult release(CUdeviceptr address) {
  std::lock_guard lock(mutex);
  return allocations.erase(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// The bytes from an address to the end of its allocation.
size_t room(CUdeviceptr address) {
  std::lock_guard lock(mutex);
  auto next = allocations.upper_bound(address);
  if (next == allocations.begin()) return 0;
  auto [start, size] = *--next;
  return address < start + size ? start + size - address : 0;
}

bool interpret(const std::string &request) {
  if (!requests) {
    int down[2], up[2];
    if (pipe(down) || pipe(up)) return false;
    auto file = std::to_string(memoryFile);
    if (fork() == 0) {
      dup2(down[0], 0), dup2(up[1], 1), close(down[1]), close(up[0]);
      execl(PYTHON, PYTHON, INTERPRETER, file.c_str(), nullptr);
      _exit(1);
    }
    close(down[0]), close(up[1]);
    requests = fdopen(down[1], "w"), answers = fdopen(up[0], "r");
  }
  fprintf(requests, "%s\n", request.c_str());
  fflush(requests);
  return fgetc(answers) == '+';
}

// As on a device, a fault shows at a later call, and at every call after it.
CUresult enqueue(CUstream stream, Work work) {
  std::lock_guard lock(mutex);
  if (fault) return fault;
  if (stream && stream->capture) {
    stream->capture->nodes.push_back(work);
  } else {
    now += 1;
    fault = work();
  }
  return CUDA_SUCCESS;
}

CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  for (auto address : {to, from})
    if (address - memory < kMemoryBytes && room(address) < size) return CUDA_ERROR_INVALID_VALUE;
  return enqueue(stream, [=] { return memmove((void *)to, (void *)from, size), CUDA_SUCCESS; });
}

template <typename T> CUresult fill(CUdeviceptr to, T value, size_t count, CUstream stream) {
  if (room(to) < count * sizeof(T) || to % sizeof(T)) return CUDA_ERROR_INVALID_VALUE;
  return enqueue(stream, [=] { return std::fill_n((T *)to, count, value), CUDA_SUCCESS; });
}

template <typename T, typename Value> CUresult give(T *result, Value value) {
  *result = (T)value;
  return CUDA_SUCCESS;
}

CUresult unsupported() { return CUDA_ERROR_NOT_SUPPORTED; }

}  // namespace

CUresult cuInit(unsigned) {
  std::lock_guard lock(mutex);
  if (memory) return CUDA_SUCCESS;
  memoryFile = memfd_create("device", 0);
  if (ftruncate(memoryFile, kMemoryBytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  void *mapped = mmap(nullptr, kMemoryBytes, PROT_READ | PROT_WRITE, MAP_SHARED, memoryFile, 0);
  unused = memory = (CUdeviceptr)mapped;
  return CUDA_SUCCESS;
}

// The header has only the second versions of these two, and the driver exports the first as well.
#undef cuGetProcAddress
#undef cuEventElapsedTime

extern "C" CUresult cuGetProcAddress(const char *name, void **function, int, cuuint64_t) {
  Dl_info self;
  dladdr((void *)&unsupported, &self);
  void *library = dlopen(self.dli_fname, RTLD_NOW);
  for (auto suffix : {"_v2", ""})
    if ((*function = dlsym(library, (std::string(name) + suffix).c_str()))) return CUDA_SUCCESS;
  return give(function, &unsupported);
}

CUresult cuGetErrorName(CUresult status, const char **name) {
  return give(name, status == CUDA_ERROR_ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                    : status == CUDA_ERROR_NOT_SUPPORTED ? "CUDA_ERROR_NOT_SUPPORTED"
                                                         : "CUDA_ERROR_INVALID_VALUE");
}
CUresult cuGetErrorString(CUresult status, const char **text) { return cuGetErrorName(status, text); }
CUresult cuDriverGetVersion(int *version) { return give(version, CUDA_VERSION); }
CUresult cuDeviceGetCount(int *count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice *device, int) { return memory ? give(device, 0) : CUDA_ERROR_NOT_INITIALIZED; }
CUresult cuDeviceGetName(char *name, int size, CUdevice) { return snprintf(name, size, "Stand-in"), CUDA_SUCCESS; }
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice) { return give(uuid, CUuuid{}); }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
  static const std::map<int, int> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 2},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 1 << 17},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 64},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 * 1024},
      {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 1},
      {CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1},
  };
  return give(value, values.count(attribute) ? values.at(attribute) : 0);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { return give(context, &memory); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext *) { return CUDA_SUCCESS; }

CUresult cuStreamCreate(CUstream *stream, unsigned) { return give(stream, new CUstream_st); }
CUresult cuStreamDestroy(CUstream) { return CUDA_SUCCESS; }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) { return fault; }
CUresult cuStreamSynchronize(CUstream stream) {
  return stream && stream->capture ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : fault;
}

CUresult cuEventCreate(CUevent *event, unsigned) { return give(event, new CUevent_st); }
CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream) { return give(&event->microseconds, now); }
CUresult cuEventQuery(CUevent) { return fault; }
CUresult cuEventSynchronize(CUevent) { return fault; }
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return give(milliseconds, (end->microseconds - start->microseconds) / 1000);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) { return allocate(address, size); }
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned) { return allocate(address, size); }
CUresult cuMemHostAlloc(void **address, size_t size, unsigned) { return allocate((CUdeviceptr *)address, size); }
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool, CUstream) {
  return allocate(address, size);
}
CUresult cuMemFree(CUdeviceptr address) { return release(address); }
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) { return release(address); }
CUresult cuMemFreeHost(void *address) { return release((CUdeviceptr)address); }
CUresult cuMemHostRegister(void *, size_t, unsigned) { return CUDA_SUCCESS; }
CUresult cuMemHostUnregister(void *) { return CUDA_SUCCESS; }
CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned) { return give(address, host); }
CUresult cuMemPrefetchAsync_v2(CUdeviceptr, size_t, CUmemLocation, unsigned, CUstream) { return CUDA_SUCCESS; }
CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *) { return give(pool, &memory); }
CUresult cuMemPoolDestroy(CUmemoryPool) { return CUDA_SUCCESS; }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void *) { return CUDA_SUCCESS; }
CUresult cuMemPoolTrimTo(CUmemoryPool, size_t) { return CUDA_SUCCESS; }

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream on) { return copy(to, from, size, on); }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream on) {
  return copy(to, from, size, on);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream on) {
  return copy(to, (CUdeviceptr)from, size, on);
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream on) {
  return copy((CUdeviceptr)to, from, size, on);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream on) {
  return fill(to, value, count, on);
}
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream on) {
  return fill(to, value, count, on);
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream on) {
  return fill(to, value, count, on);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned, CUjit_option *, void **) {
  *module = new CUmod_st{0, strlen((const char *)image)};
  if (auto status = allocate(&(*module)->text, (*module)->size + 1)) return status;
  strcpy((char *)(*module)->text, (const char *)image);
  return CUDA_SUCCESS;
}
CUresult cuModuleUnload(CUmodule module) { return release(module->text); }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  const char *entry = strstr((const char *)module->text, (".entry " + std::string(name) + "(").c_str());
  if (!entry) return CUDA_ERROR_NOT_FOUND;
  *function = new CUfunc_st{module, name, {}, 48 * 1024};
  for (const char *at = entry; (at = strstr(at + 1, ".param .")) && at < strchr(entry, ')');)
    (*function)->isPointer.push_back(at[strlen(".param .u")] == '6');
  return CUDA_SUCCESS;
}
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute, CUfunction) { return give(value, 0); }
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_NOT_SUPPORTED;
  return give(&function->sharedLimit, value);
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX,
                        unsigned blockY, unsigned blockZ, unsigned sharedBytes, CUstream stream, void **parameters,
                        void **) {
  if (sharedBytes > function->sharedLimit) return CUDA_ERROR_INVALID_VALUE;
  std::ostringstream request;
  request << function->name << ' ' << function->module->text - memory << ':' << function->module->size;
  for (auto number : {gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes}) request << ' ' << number;
  for (bool isPointer : function->isPointer) {
    if (!isPointer) {
      request << ' ' << *(unsigned *)*parameters++;
      continue;
    }
    auto address = *(CUdeviceptr *)*parameters++;
    if (!room(address)) return CUDA_ERROR_INVALID_VALUE;
    request << ' ' << address - memory << ':' << room(address);
  }
  return enqueue(stream, [text = request.str()] { return interpret(text) ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS; });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) { return give(&stream->capture, new CUgraph_st); }
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  *graph = stream->capture;
  return give(&stream->capture, nullptr);
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long) {
  return give(executable, new CUgraphExec_st{graph->nodes});
}
CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return delete executable, CUDA_SUCCESS; }
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  if (executable->nodes.size() >= kTimedGraphNodes) return give(&now, now + executable->nodes.size());
  for (auto &node : executable->nodes) enqueue(stream, node);
  return CUDA_SUCCESS;
}
