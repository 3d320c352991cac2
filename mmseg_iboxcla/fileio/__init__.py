"""Read and write images, masks, video, text and model files, without importing torch."""
