"""What the passes did to a module: as JSON, as one self-contained HTML page, and as a short summary."""

from symfuse.report.data import describe
from symfuse.report.output import check_path, save, summary, write

__all__ = ["check_path", "describe", "save", "summary", "write"]
