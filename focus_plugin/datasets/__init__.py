"""Image folders and tables, splits and phantoms."""
