# LSC, loaded from a manifest, because no file in its native format was available. A random 50/50
# split of the subjects (RCSub) is our interpretation of the paper. --data.protocol sample splits
# each class 50/50 (RCSam).
extends: [custom_skeletons.yaml]
data:
  init_args:
    protocol: subject
    test_share: 0.5
