"""Lightning callbacks, loggers and plugins: the side effects of training."""
