#include "registration.h"

#include <functional>
#include <string>

#include "mlir_api.h"
#include "symbols.h"
#include "transport.h"

namespace symfuse {
namespace {

struct PassKind {
  const char *name;
  const char *summary;
};

// python/symfuse/passes/registry.py lists the same names.
constexpr PassKind kPasses[] = {
    {"sgraph-lift", "Lift affine and scf loops over memrefs to linalg, with a proof"},
    {"sgraph-import", "Cut regions out of linalg and write them as tensor algebra"},
    {"sgraph-rewrite", "Find algebraically different variants of each region"},
    {"sgraph-generate", "Generate families of fused kernels with symbolic sizes"},
    {"sgraph-prune", "Drop the families that no sizes make legal or fastest"},
    {"sgraph-verify", "Keep the families that are proved equal to the source"},
    {"sgraph-tune", "Choose a family and its sizes for the device"},
    {"sgraph-lower", "Emit the chosen kernels as scheduled executables"},
    {"sgraph-superoptimize", "Run the seven passes from sgraph-import to sgraph-lower"},
    {"sgraph-validate", "Check that sgraph operations are well formed"},
};

// The options stay text until the pass runs, because iree-compile ignores a pipeline that fails to parse.
struct PassState {
  std::string name;
  std::string options;
};

constexpr PassCallbacks kCallbacks = {
    /*construct=*/[](void *) {},
    /*destruct=*/[](void *state) { delete static_cast<PassState *>(state); },
    /*initialize=*/nullptr,
    /*clone=*/[](void *state) -> void * { return new PassState(*static_cast<PassState *>(state)); },
    /*run=*/
    [](Operation module, ExternalPass pass, void *state) {
      const auto &[name, options] = *static_cast<PassState *>(state);
      if (!runPythonPass(module, name, options))
        mlir().ExternalPassSignalFailure(pass);
    },
};

// Laid out as llvm::function_ref is. The plugin never calls one.
struct FunctionRef {
  void *callback;
  void *callable;
};

// A std::function hands each argument on by reference, so the pass manager must arrive as a reference too.
using PipelineBuilder = std::function<LogicalResult(char &passManager, StringRef options, FunctionRef)>;
using RegisterPipeline = void (*)(StringRef name, StringRef summary, const PipelineBuilder &,
                                  std::function<void(FunctionRef)> listOptions);

// Each pass is a pipeline of one: a registered pass would need MLIR's own option classes.
void registerPass(RegisterPipeline registerPipeline, const PassKind &kind) {
  auto build = [&kind](char &passManager, StringRef options, FunctionRef) {
    Pass pass =
        mlir().CreateExternalPass(mlir().TypeIDCreate(&kind), stringRef(kind.name), stringRef(kind.name),
                                  stringRef(kind.summary), /*anchor=*/stringRef(""), 0, nullptr, kCallbacks,
                                  new PassState{kind.name, std::string(options.view())});
    mlir().OpPassManagerAddOwnedPass(reinterpret_cast<OpPassManager>(&passManager), pass);
    return LogicalResult{true};
  };
  registerPipeline(stringRef(kind.name), stringRef(kind.summary), build, [](FunctionRef) {});
}

}  // namespace

void registerPasses() {
  [[maybe_unused]] static const bool registered = [] {
    mlir();
    auto registerPipeline = reinterpret_cast<RegisterPipeline>(hiddenFunction(
        "_ZN4mlir20registerPassPipelineEN4llvm9StringRefES1_RKSt8functionIFNS0_13LogicalResultERNS_"
        "13OpPassManagerES1_NS0_12function_refIFS3_RKNS0_5TwineEEEEEES2_IFvNS6_IFvRKNS_"
        "6detail11PassOptionsEEEEEE"));
    for (const PassKind &kind : kPasses)
      registerPass(registerPipeline, kind);
    return true;
  }();
}

}  // namespace symfuse
