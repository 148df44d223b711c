"""How a method runs beside the frames: what it predicts with, when it learns, and what it keeps."""
