"""Reading and writing image files, with their color profiles and metadata."""
