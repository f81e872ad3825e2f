"""Small utilities without domain knowledge."""
