"""Families of programs and their schedules, as immutable data and as the `sgraph` dialect."""
