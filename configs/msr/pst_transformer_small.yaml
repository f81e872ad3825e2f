# The small PST-Transformer. The training hyperparameters, those of the large model, are our choice.
extends: [pst_transformer.yaml, ../parts/pst_transformer_small.yaml]
