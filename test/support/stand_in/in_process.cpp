// The entry points of a CUDA driver that lives in the test's own process: see lent_gpu.py.
//
// Each is compiled against the toolkit's declaration, and hands its arguments to Python as plain numbers.

#include <cuda.h>
#include <dlfcn.h>

#include <cstdint>
#include <initializer_list>
#include <string>

using Word = uint64_t;

namespace {

int (*handler)(const char *name, const Word *words, int count);

template <typename... Arguments> CUresult send(const char *name, Arguments... arguments) {
  Word words[] = {(Word)arguments..., 0};
  return (CUresult)handler(name, words, sizeof...(arguments));
}

}  // namespace

extern "C" void setHandler(decltype(handler) given) { handler = given; }

CUresult cuGetProcAddress(const char *name, void **function, int, cuuint64_t, CUdriverProcAddressQueryResult *) {
  Dl_info self;
  dladdr((void *)&setHandler, &self);
  void *library = dlopen(self.dli_fname, RTLD_NOW);
  for (auto suffix : {"_v3", "_v2", "WithFlags", ""})
    if ((*function = dlsym(library, (std::string(name) + suffix).c_str()))) break;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) { return send("version", version); }
CUresult cuDeviceGet(CUdevice *device, int index) { return *device = index, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int size, CUdevice) { return send("name", name, size); }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice) { return send("attribute", value, which); }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { return send("retain", context, device); }
CUresult cuCtxPushCurrent(CUcontext context) { return send("push", context); }
CUresult cuCtxPopCurrent(CUcontext *) { return send("pop"); }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) { return send("create_stream", stream, flags); }
CUresult cuStreamSynchronize(CUstream stream) { return send("synchronize", stream); }
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return send("is_capturing", stream, status);
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) { return send("begin_capture", stream); }
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) { return send("end_capture", stream, graph); }
CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *, CUgraph *,
                                const CUgraphNode **nodes, const CUgraphEdgeData **edges, size_t *count) {
  static CUgraphNode last;
  static const CUgraphEdgeData edge = {};
  *status = CU_STREAM_CAPTURE_STATUS_ACTIVE, *nodes = &last, *edges = &edge, *count = 1;
  return send("last_node", stream, &last);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
  void *log = nullptr, *size = nullptr;
  for (unsigned i = 0; i < count; i++) {
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = values[i];
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) size = values[i];
  }
  return send("load", module, image, log, size);
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return send("function", function, module, name);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_ERROR_NOT_SUPPORTED;
  return send("allow_shared", function, value);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *it, CUfunction function, void **parameters, void **extra) {
  bool isDependent = false;
  for (unsigned i = 0; i < it->numAttrs; i++) {
    if (it->attrs[i].id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) return CUDA_ERROR_NOT_SUPPORTED;
    isDependent = it->attrs[i].value.programmaticStreamSerializationAllowed;
  }
  if (extra) return CUDA_ERROR_NOT_SUPPORTED;
  return send("launch", it->hStream, isDependent, function, parameters, it->sharedMemBytes, it->gridDimX,
              it->gridDimY, it->gridDimZ, it->blockDimX, it->blockDimY, it->blockDimZ);
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long) {
  return send("instantiate", executable, graph);
}
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *it) {
  if (it->extra || it->kern) return CUDA_ERROR_NOT_SUPPORTED;
  return send("set_node", executable, node, it->func, it->kernelParams, it->sharedMemBytes, it->gridDimX,
              it->gridDimY, it->gridDimZ, it->blockDimX, it->blockDimY, it->blockDimZ);
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) { return send("replay", executable, stream); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return send("destroy", executable); }
CUresult cuGraphDestroy(CUgraph graph) { return send("destroy", graph); }
