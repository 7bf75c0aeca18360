// Changes the defaults of IREE's flags where they would narrow the user's types.
#pragma once

namespace symfuse {

// Makes --iree-input-demote-f64-to-f32 false, unless the tool's command line names that flag.
void keepDoubles(int argumentCount, char **arguments);

}  // namespace symfuse
