"""Finding and decoding image files. Nothing here imports MM or torch."""
