"""Tables, readers, features and data sets. Nothing here knows a model or imports torch."""
