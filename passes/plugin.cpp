// The ways into the plugin: IREE's loader, LLVM's --load, MLIR's --load-dialect-plugin, and Python.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>

#include "defaults.h"
#include "dialect.h"
#include "registration.h"
#include "transport.h"

#define SYMFUSE_EXPORT extern "C" __attribute__((visibility("default")))

using namespace symfuse;

namespace {

// No exception may cross into the host. Returns null, or the reason for the failure.
template <typename Action> const char *attempt(Action action) noexcept {
  static thread_local std::string reason;
  try {
    action();
    return nullptr;
  } catch (const std::exception &error) {
    reason = error.what();
    return reason.c_str();
  }
}

// A tool that went on without the passes would write an unoptimized module and report success.
template <typename Action> void orExit(Action action) noexcept {
  if (const char *reason = attempt(action)) {
    std::fprintf(stderr, "error: symfuse: %s\n", reason);
    std::_Exit(1);
  }
}

// --load only opens the library. Python registers explicitly, so that a failure can be an exception.
__attribute__((constructor)) void onLoad(int argumentCount, char **arguments) {
  if (dlsym(RTLD_DEFAULT, "Py_IsInitialized"))
    return;
  orExit(registerPasses);
  orExit([&] { keepDoubles(argumentCount, arguments); });
}

}  // namespace

struct IreePluginInfo {
  uint64_t abiHash;
  const char *id;
  const char *version;
  bool (*registerPlugin)(void *registrar);
};

// --iree-load-plugin and IREE_LOAD_PLUGINS.
SYMFUSE_EXPORT const IreePluginInfo *iree_get_compiler_plugin_info() {
  constexpr uint64_t kHashOfRelease3_14 = 0x7d741bbcef443127;
  static const IreePluginInfo info{kHashOfRelease3_14, "symfuse", SYMFUSE_VERSION,
                                   [](void *) { return !attempt(registerPasses); }};
  return &info;
}

struct DialectPluginInfo {
  uint32_t apiVersion;
  const char *name;
  const char *version;
  void (*registerDialects)(void *registry);
};

// iree-opt's --load-dialect-plugin.
SYMFUSE_EXPORT DialectPluginInfo mlirGetDialectPluginInfo() {
  return {1, "symfuse", SYMFUSE_VERSION, [](void *registry) { orExit([&] { offerSgraph(registry); }); }};
}

SYMFUSE_EXPORT const char *symfuseRegisterPasses(PassHandler handler) {
  setPassHandler(handler);
  return attempt(registerPasses);
}

SYMFUSE_EXPORT const char *symfuseLoadIrdl(Context context, const char *path) {
  return attempt([&] { loadIrdl(context, path); });
}
