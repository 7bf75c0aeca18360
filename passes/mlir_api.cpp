#include "mlir_api.h"

#include "symbols.h"

namespace symfuse {

const MlirApi &mlir() {
  static const MlirApi api = [] {
    MlirApi found;
#define SYMFUSE_FIND(Result, name, ...)                                                                      \
  found.name = reinterpret_cast<decltype(found.name)>(exportedFunction("mlir" #name));
    SYMFUSE_MLIR_FUNCTIONS(SYMFUSE_FIND)
#undef SYMFUSE_FIND
    return found;
  }();
  return api;
}

}  // namespace symfuse
