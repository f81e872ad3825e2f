extends: [../ntu60/pst_transformer.yaml, ../parts/ntu120.yaml]
