#include "transport.h"

#include <atomic>
#include <mutex>
#include <optional>
#include <stdexcept>

#include "dialect.h"
#include "weights.h"
#include "worker.h"

namespace symfuse {
namespace {

std::atomic<PassHandler> passHandler{nullptr};

void emit(Operation module, std::string_view severity, const std::string &place, const std::string &message) {
  Attribute parsed = mlir().AttributeParseGet(mlir().OperationGetContext(module), stringRef(place));
  Location location = parsed ? mlir().LocationFromAttribute(parsed) : mlir().OperationGetLocation(module);
  auto emitter = severity == "remark"    ? mlir().EmitRemark
                 : severity == "warning" ? mlir().EmitWarning
                                         : mlir().EmitError;
  emitter(location, message.c_str());
}

// The pass manager holds on to `module`, so its contents are replaced and the operation stays.
bool replaceContents(Operation module, const std::string &bytecode) {
  // Not loaded sooner: iree-compile parses its input's sgraph operations as unregistered ones, which are
  // invalid from the moment that their dialect is known.
  Context context = mlir().OperationGetContext(module);
  if (!loadSgraph(context))
    return false;
  Operation result = mlir().OperationCreateParse(context, stringRef(bytecode), stringRef("symfuse"));
  if (!result)
    return false;
  mlir().RegionTakeBody(mlir().OperationGetRegion(module, 0), mlir().OperationGetRegion(result, 0));
  for (intptr_t index = mlir().OperationGetNumAttributes(module); index-- > 0;) {
    NamedAttribute attribute = mlir().OperationGetAttribute(module, index);
    mlir().OperationRemoveAttributeByName(module, mlir().IdentifierStr(attribute.name));
  }
  for (intptr_t index = 0; index < mlir().OperationGetNumAttributes(result); ++index) {
    NamedAttribute attribute = mlir().OperationGetAttribute(result, index);
    mlir().OperationSetAttributeByName(module, mlir().IdentifierStr(attribute.name), attribute.value);
  }
  mlir().OperationDestroy(result);
  return true;
}

bool converse(Worker &worker, Operation module, const std::string &name, const std::string &options) {
  worker.send(name);
  worker.send(options);
  worker.send(collect(mlir().OperationWriteBytecode, module));
  for (;;) {
    std::string kind = worker.receive();
    if (kind == "module")
      return replaceContents(module, worker.receive());
    if (kind == "failed")
      return false;
    std::string place = worker.receive();
    emit(module, kind, place, worker.receive());
  }
}

// One worker serves every pass of this process, so Python and the solvers are loaded once.
bool runInWorker(Operation module, const std::string &name, const std::string &options) {
  static std::mutex turn;
  static std::optional<Worker> worker;
  std::lock_guard<std::mutex> lock(turn);
  if (!worker)
    worker.emplace();
  try {
    return converse(*worker, module, name, options);
  } catch (...) {
    worker.reset();
    throw;
  }
}

}  // namespace

void setPassHandler(PassHandler handler) { passHandler = handler; }

bool runPythonPass(Operation module, const std::string &name, const std::string &options) noexcept {
  try {
    // Checked here because MLIR aborts when a pass that is anchored on modules is nested elsewhere.
    if (nameOf(module) != "builtin.module")
      throw std::runtime_error("must run on builtin.module, not on " + std::string(nameOf(module)));
    HeldWeights weights(module);
    Outcome outcome = Outcome::Declined;
    if (PassHandler handler = passHandler)
      outcome = handler(mlir().OperationGetContext(module), module, name.c_str(), options.c_str());
    return outcome == Outcome::Declined ? runInWorker(module, name, options) : outcome == Outcome::Succeeded;
  } catch (const std::exception &error) {
    mlir().EmitError(mlir().OperationGetLocation(module), (name + ": " + error.what()).c_str());
    return false;
  }
}

}  // namespace symfuse
