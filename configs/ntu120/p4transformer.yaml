extends: [../ntu60/p4transformer.yaml, ../parts/ntu120.yaml]
