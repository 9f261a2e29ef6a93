"""The most that dtal reads. Past these, a mistake is likelier than a need."""

FILE_BYTES = 2 * 1024**3
CELL_CHARACTERS = 1_000_000
CLASSES = 200
CONFUSION_CELLS = 20_000_000  # annotators × classes²
