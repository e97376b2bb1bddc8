"""Custom models. docs/own-data-and-models.md shows how to train them."""
