"""The commands behind dvc.yaml and the Makefile. They decide what runs, and compute no result themselves."""
