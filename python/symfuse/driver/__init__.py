"""Drives stock IREE tools, with the plugin or without it."""
