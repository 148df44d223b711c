"""A frozen foundation model: its features, the heads that read them, and its vote."""
