"""Use of trained models: the export format, prediction, and upstream checkpoints."""
