// Makes the names of the passes known to MLIR's pipeline parser.
#pragma once

namespace symfuse {

// Does its work once, however often it is called.
void registerPasses();

}  // namespace symfuse
