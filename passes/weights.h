// Keeps weight data in the host while Python works on a module.
#pragma once

#include <vector>

#include "mlir_api.h"

namespace symfuse {

// While this object lives, each large constant of the module is a `dense_resource<symfuse_held_N>` with no
// data. The name alone identifies the weight, so a pass may move, clone or compare what refers to it.
class HeldWeights {
public:
  explicit HeldWeights(Operation module);
  HeldWeights(const HeldWeights &) = delete;
  ~HeldWeights();

private:
  Operation module;
  std::vector<Attribute> weights;
};

}  // namespace symfuse
