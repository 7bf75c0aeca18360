"""Random linalg programs through the whole pipeline. `python -m fuzz --help`, in `test/`, runs many."""
