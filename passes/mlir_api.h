// The part of MLIR's C API that the plugin uses. IREE's wheel ships no headers, so it is declared here
// and looked up in the compiler library that the process has already loaded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace symfuse {

// Each handle of the C API is a struct of one pointer, which is passed exactly as a pointer is.
using Attribute = struct OpaqueAttribute *;
using Context = struct OpaqueContext *;
using Dialect = struct OpaqueDialect *;
using ExternalPass = struct OpaqueExternalPass *;
using Identifier = struct OpaqueIdentifier *;
using Location = struct OpaqueLocation *;
using OpPassManager = struct OpaqueOpPassManager *;
using Operation = struct OpaqueOperation *;
using Pass = struct OpaquePass *;
using Region = struct OpaqueRegion *;
using Trait = struct OpaqueTrait *;
using Type = struct OpaqueType *;
using TypeID = struct OpaqueTypeID *;

// Laid out as both MlirStringRef and llvm::StringRef are.
struct StringRef {
  const char *data;
  size_t length;

  std::string_view view() const { return {data, length}; }
};

inline StringRef stringRef(std::string_view text) { return {text.data(), text.size()}; }

struct NamedAttribute {
  Identifier name;
  Attribute value;
};

struct LogicalResult {
  bool succeeded;
};

struct PassCallbacks {
  void (*construct)(void *state);
  void (*destruct)(void *state);
  LogicalResult (*initialize)(Context, void *state);
  void *(*clone)(void *state);
  void (*run)(Operation, ExternalPass, void *state);
};

using StringCallback = void (*)(StringRef, void *state);
using WalkCallback = int (*)(Operation, void *state);

#define SYMFUSE_MLIR_FUNCTIONS(F)                                                                            \
  F(Attribute, ArrayAttrGetElement, Attribute, intptr_t)                                                     \
  F(intptr_t, ArrayAttrGetNumElements, Attribute)                                                            \
  F(Type, AttributeGetType, Attribute)                                                                       \
  F(bool, AttributeIsADenseFPElements, Attribute)                                                            \
  F(bool, AttributeIsADenseIntElements, Attribute)                                                           \
  F(bool, AttributeIsADenseResourceElements, Attribute)                                                      \
  F(Attribute, AttributeParseGet, Context, StringRef)                                                        \
  F(void, AttributePrint, Attribute, StringCallback, void *)                                                 \
  F(Dialect, ContextGetLoadedDialect, Context, StringRef)                                                    \
  F(Pass, CreateExternalPass, TypeID, StringRef, StringRef, StringRef, StringRef, intptr_t, void *,          \
    PassCallbacks, void *)                                                                                   \
  F(bool, DenseElementsAttrIsSplat, Attribute)                                                               \
  F(bool, DynamicOpTraitAttach, Trait, StringRef, Context)                                                   \
  F(int64_t, ElementsAttrGetNumElements, Attribute)                                                          \
  F(void, EmitError, Location, const char *)                                                                 \
  F(void, EmitRemark, Location, const char *)                                                                \
  F(void, EmitWarning, Location, const char *)                                                               \
  F(void, ExternalPassSignalFailure, ExternalPass)                                                           \
  F(StringRef, IdentifierStr, Identifier)                                                                    \
  F(Location, LocationFromAttribute, Attribute)                                                              \
  F(Location, LocationUnknownGet, Context)                                                                   \
  F(void, OpPassManagerAddOwnedPass, OpPassManager, Pass)                                                    \
  F(Operation, OperationCreateParse, Context, StringRef, StringRef)                                          \
  F(void, OperationDestroy, Operation)                                                                       \
  F(NamedAttribute, OperationGetAttribute, Operation, intptr_t)                                              \
  F(Attribute, OperationGetAttributeByName, Operation, StringRef)                                            \
  F(Context, OperationGetContext, Operation)                                                                 \
  F(Location, OperationGetLocation, Operation)                                                               \
  F(Identifier, OperationGetName, Operation)                                                                 \
  F(intptr_t, OperationGetNumAttributes, Operation)                                                          \
  F(Operation, OperationGetParentOperation, Operation)                                                       \
  F(Region, OperationGetRegion, Operation, intptr_t)                                                         \
  F(bool, OperationRemoveAttributeByName, Operation, StringRef)                                              \
  F(void, OperationSetAttributeByName, Operation, StringRef, Attribute)                                      \
  F(void, OperationWalk, Operation, WalkCallback, void *, int)                                               \
  F(void, OperationWriteBytecode, Operation, StringCallback, void *)                                         \
  F(void, RegionTakeBody, Region, Region)                                                                    \
  F(StringRef, StringAttrGetValue, Attribute)                                                                \
  F(TypeID, TypeIDCreate, const void *)                                                                      \
  F(bool, TypeIsARankedTensor, Type)                                                                         \
  F(void, TypePrint, Type, StringCallback, void *)

struct MlirApi {
#define SYMFUSE_DECLARE(Result, name, ...) Result (*name)(__VA_ARGS__);
  SYMFUSE_MLIR_FUNCTIONS(SYMFUSE_DECLARE)
#undef SYMFUSE_DECLARE
};

// Throws if the compiler library lacks one of the functions.
const MlirApi &mlir();

// Collects what one of the C API's printers or writers produces.
template <typename Handle> std::string collect(void (*write)(Handle, StringCallback, void *), Handle handle) {
  std::string text;
  write(
      handle, [](StringRef part, void *text) { static_cast<std::string *>(text)->append(part.view()); },
      &text);
  return text;
}

// Calls `visit` on `root` and on every operation inside it. `visit` must not throw.
template <typename Visit> void walk(Operation root, Visit visit) {
  constexpr int kAdvance = 0, kPreOrder = 0;
  auto callback = [](Operation operation, void *visit) {
    (*static_cast<Visit *>(visit))(operation);
    return kAdvance;
  };
  mlir().OperationWalk(root, callback, &visit, kPreOrder);
}

inline std::string_view nameOf(Operation operation) {
  return mlir().IdentifierStr(mlir().OperationGetName(operation)).view();
}

}  // namespace symfuse
