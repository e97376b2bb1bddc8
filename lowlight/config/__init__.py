"""The schema of params.yaml, and the recipe of each run."""
