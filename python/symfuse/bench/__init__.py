"""Builds what `symfuse bench` measures: modules, inputs and references, in a bundle for `symfuse.runner`."""
