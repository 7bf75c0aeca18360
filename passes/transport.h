// Hands a module to a pass written in Python, and takes the result back.
#pragma once

#include <string>

#include "mlir_api.h"

namespace symfuse {

// Keep in step with `_Outcome` in python/symfuse/passes/in_process.py.
enum class Outcome : int { Failed = 0, Succeeded = 1, Declined = 2 };

// Set when the host is Python itself. It declines the contexts that it does not own.
using PassHandler = Outcome (*)(Context, Operation, const char *name, const char *options);
void setPassHandler(PassHandler handler);

// Reports any failure as a diagnostic, and returns whether the pass succeeded.
bool runPythonPass(Operation module, const std::string &name, const std::string &options) noexcept;

}  // namespace symfuse
