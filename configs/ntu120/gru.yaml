extends: [../ntu60/gru.yaml, ../parts/ntu120.yaml]
