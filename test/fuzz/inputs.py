"""Values for a random program's arguments that tie, cancel, sit on thresholds or span the range."""

import numpy as np

_KINDS = ("normal",) * 5 + ("quarters", "quarters", "tenths", "tenths", "repeated", "cancelling", "offset")
_EXTENTS = ("ordinary",) * 3 + ("one", "all")


class Inputs:
    """One kind for a program. One argument may be scaled by 1e-30 to 1e30, or all by 1e-10 to 1e10."""

    def __init__(self, random):
        self.kind, self.extent = random.choice(_KINDS), random.choice(_EXTENTS)
        self.scaled, self.seen = random.choice((0, 0, 0, 1, 1, 2, 3)), 0
        self.reach = random.choice((-1, 1)) * random.choice((1, 1, 0.8, 0.6, 0.5, 0.35, 0.15))

    def __call__(self, array, dtype):
        array, place = getattr(self, self.kind)(array.astype(np.float64)), self.seen
        self.seen += 1
        if self.extent == "ordinary" or (self.extent == "one" and place != self.scaled):
            return array
        if dtype == "f16":
            return np.clip(array * 10 ** (self.reach * (4 if self.extent == "one" else 1.5)), -65504, 65504)
        return array * 10.0 ** round(self.reach * (30 if self.extent == "one" else 10))

    def normal(self, array):
        return array

    def quarters(self, array):
        """Sums and products of these are exact, so they tie and land on integers and halves."""
        return np.rint(array * 4) / 4

    def tenths(self, array):
        """Products and quotients of these are within one rounding of an integer or a half."""
        return np.rint(array * 10) / 10

    def repeated(self, array):
        return np.resize(array.ravel()[:3], array.shape)

    def cancelling(self, array):
        flat = array.flatten()
        flat[1::2] = -flat[: flat.size // 2 * 2 : 2]
        return flat.reshape(array.shape)

    def offset(self, array):
        return array + 1000 * (self.seen == 0)
