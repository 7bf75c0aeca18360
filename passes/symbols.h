// Finds functions of the loaded libIREECompiler.so. A missing one throws "unsupported IREE build".
#pragma once

#include <filesystem>
#include <string>

namespace symfuse {

void *exportedFunction(const std::string &name);

// The C API cannot register a pass name or load IRDL, but the library is unstripped. The mangled name
// spells out the signature, so a function whose signature has changed is simply not found.
void *hiddenFunction(const char *mangledName);

// The folder that holds this plugin.
std::filesystem::path pluginFolder();

}  // namespace symfuse
