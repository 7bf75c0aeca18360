"""`python -m symfuse` is the `symfuse` command."""

import sys

from symfuse.cli.main import main

sys.exit(main())
