#include "defaults.h"

#include <cstring>
#include <string>

#include "symbols.h"

namespace symfuse {
namespace {

// The first members of IREE's InputDialectOptions.
struct InputOptions {
  std::string inputType;
  bool demoteI64ToI32;
  bool demoteF32ToF16;
  bool demoteF64ToF32;
};

}  // namespace

void keepDoubles(int argumentCount, char **arguments) {
  // --load opens the plugin halfway through the command line, when the flag may already have been read.
  for (int place = 1; place < argumentCount; ++place)
    if (std::strstr(arguments[place], "-iree-input-demote-f64-to-f32"))
      return;
  auto fromFlags = reinterpret_cast<InputOptions &(*)()>(
      hiddenFunction("_ZN4mlir13iree_compiler16OptionsFromFlagsINS0_19InputDialectOptionsEE3getEv"));
  fromFlags().demoteF64ToF32 = false;
}

}  // namespace symfuse
