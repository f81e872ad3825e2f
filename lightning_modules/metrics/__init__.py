"""The evaluation metrics of each task, and the results that they compute."""
