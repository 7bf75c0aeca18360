"""Lets lit run a single folder or file from here, with the configuration at the repository's root."""

import os

root = os.path.join(os.path.dirname(__file__), "..", "..")
globals()["lit_config"].load_config(globals()["config"], os.path.join(root, "lit.cfg.py"))
