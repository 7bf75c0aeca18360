// Defines the sgraph dialect in the host, from its IRDL file.
#pragma once

#include <string>

#include "mlir_api.h"

namespace symfuse {

// Loads an IRDL file. IRDL has no traits, so an `irdl.operation` may name them in a `traits` attribute.
void loadIrdl(Context context, const std::string &path);

// Loads sgraph unless `context` has it. After a failure, which is a diagnostic, the result is null.
Dialect loadSgraph(Context context) noexcept;

// Makes an mlir::DialectRegistry offer sgraph, so that a tool can parse it before any pass runs.
void offerSgraph(void *registry);

}  // namespace symfuse
