#include "weights.h"

#include <cstdlib>
#include <unordered_map>

namespace symfuse {
namespace {

// Up to this many elements, a constant reaches Python with its values.
constexpr int64_t kLargestSent = 256;
constexpr std::string_view kPlaceholder = "dense_resource<symfuse_held_";

bool isWeight(std::string_view name, Attribute value) {
  // Only constants and globals are known to accept a resource in place of inline data.
  bool isInline = (name == "value" || name == "initial_value") &&
                  (mlir().AttributeIsADenseFPElements(value) || mlir().AttributeIsADenseIntElements(value)) &&
                  !mlir().DenseElementsAttrIsSplat(value);
  return (isInline || mlir().AttributeIsADenseResourceElements(value)) &&
         mlir().TypeIsARankedTensor(mlir().AttributeGetType(value)) &&
         mlir().ElementsAttrGetNumElements(value) > kLargestSent;
}

// Sets each attribute under `root` to what `replace` gives for it, unless that is null.
template <typename Replace> void replaceAttributes(Operation root, Replace replace) {
  walk(root, [&](Operation operation) {
    for (intptr_t index = 0, count = mlir().OperationGetNumAttributes(operation); index < count; ++index) {
      NamedAttribute attribute = mlir().OperationGetAttribute(operation, index);
      StringRef name = mlir().IdentifierStr(attribute.name);
      if (Attribute replacement = replace(name.view(), attribute.value))
        mlir().OperationSetAttributeByName(operation, name, replacement);
    }
  });
}

}  // namespace

HeldWeights::HeldWeights(Operation module) : module(module) {
  std::unordered_map<Attribute, Attribute> placeholders;
  replaceAttributes(module, [&](std::string_view name, Attribute value) -> Attribute {
    if (!isWeight(name, value))
      return nullptr;
    Attribute &placeholder = placeholders[value];
    if (!placeholder) {
      std::string text = std::string(kPlaceholder) + std::to_string(weights.size()) +
                         "> : " + collect(mlir().TypePrint, mlir().AttributeGetType(value));
      placeholder = mlir().AttributeParseGet(mlir().OperationGetContext(module), stringRef(text));
      weights.push_back(value);
    }
    return placeholder;
  });
}

HeldWeights::~HeldWeights() {
  replaceAttributes(module, [&](std::string_view, Attribute value) -> Attribute {
    if (!mlir().AttributeIsADenseResourceElements(value))
      return nullptr;
    std::string text = collect(mlir().AttributePrint, value);
    if (text.compare(0, kPlaceholder.size(), kPlaceholder))
      return nullptr;
    // Each parse makes the name unique again by a suffix such as `_1`, at which strtoul stops.
    size_t index = std::strtoul(text.c_str() + kPlaceholder.size(), nullptr, 10);
    bool held =
        index < weights.size() && mlir().AttributeGetType(weights[index]) == mlir().AttributeGetType(value);
    return held ? weights[index] : nullptr;
  });
}

}  // namespace symfuse
