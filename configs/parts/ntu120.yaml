# Converts an NTU 60 config to NTU 120.
data:
  init_args:
    classes: 120
