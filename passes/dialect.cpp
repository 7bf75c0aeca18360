#include "dialect.h"

#include <fstream>
#include <functional>
#include <iterator>
#include <stdexcept>
#include <vector>

#include "symbols.h"

namespace symfuse {
namespace {

constexpr std::string_view kNamespace = "sgraph";

std::string irdlPath() {
#ifdef SYMFUSE_CHECKOUT_IRDL
  return SYMFUSE_CHECKOUT_IRDL;
#else
  return pluginFolder() / "sgraph.irdl.mlir";
#endif
}

std::string textOf(Attribute string) { return std::string(mlir().StringAttrGetValue(string).view()); }

std::string symbolName(Operation operation) {
  return textOf(mlir().OperationGetAttributeByName(operation, stringRef("sym_name")));
}

void attachTraits(Context context, const std::string &path) {
  std::ifstream file(path);
  std::string text(std::istreambuf_iterator<char>(file), {});
  Operation definitions = mlir().OperationCreateParse(context, stringRef(text), stringRef(path));
  if (!definitions)
    throw std::runtime_error("cannot read the dialect in " + path);

  std::vector<std::pair<std::string, std::string>> wanted;
  walk(definitions, [&](Operation definition) {
    Attribute traits = mlir().OperationGetAttributeByName(definition, stringRef("traits"));
    if (!traits || nameOf(definition) != "irdl.operation")
      return;
    std::string name =
        symbolName(mlir().OperationGetParentOperation(definition)) + "." + symbolName(definition);
    for (intptr_t index = 0; index < mlir().ArrayAttrGetNumElements(traits); ++index)
      wanted.emplace_back(name, textOf(mlir().ArrayAttrGetElement(traits, index)));
  });
  mlir().OperationDestroy(definitions);

  for (const auto &[operation, trait] : wanted) {
    auto create = reinterpret_cast<Trait (*)()>(exportedFunction("mlirDynamicOpTrait" + trait + "Create"));
    mlir().DynamicOpTraitAttach(create(), stringRef(operation), context);
  }
}

}  // namespace

void loadIrdl(Context context, const std::string &path) {
  static auto load = reinterpret_cast<LogicalResult (*)(StringRef, Context)>(
      hiddenFunction("_Z16loadIRDLDialectsN4llvm9StringRefERN4mlir11MLIRContextE"));
  if (!load(stringRef(path), context).succeeded)
    throw std::runtime_error("cannot load the dialect in " + path);
  attachTraits(context, path);
}

Dialect loadSgraph(Context context) noexcept {
  try {
    if (!mlir().ContextGetLoadedDialect(context, stringRef(kNamespace)))
      loadIrdl(context, irdlPath());
    return mlir().ContextGetLoadedDialect(context, stringRef(kNamespace));
  } catch (const std::exception &error) {
    mlir().EmitError(mlir().LocationUnknownGet(context), error.what());
    return nullptr;
  }
}

void offerSgraph(void *registry) {
  using Allocator = std::function<Dialect(Context)>;
  auto insert = reinterpret_cast<void (*)(void *, TypeID, StringRef, const Allocator &)>(
      hiddenFunction("_ZN4mlir15DialectRegistry6insertENS_6TypeIDEN4llvm9StringRefERKSt8functionIFPNS_"
                     "7DialectEPNS_11MLIRContextEEE"));
  alignas(8) static const char identity = 0;
  insert(registry, mlir().TypeIDCreate(&identity), stringRef(kNamespace), loadSgraph);
}

}  // namespace symfuse
