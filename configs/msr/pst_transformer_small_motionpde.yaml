# The small PST-Transformer with MotionPDE. The training hyperparameters, those of the large model,
# are our choice.
extends: [pst_transformer_motionpde.yaml, ../parts/pst_transformer_small.yaml]
