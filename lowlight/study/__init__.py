"""A study directory: its settings, runs, records and provenance."""
