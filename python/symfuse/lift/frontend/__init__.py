"""Source text to imperative statements over terms."""
