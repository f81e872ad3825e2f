extends: [../ntu60/spdnet.yaml, ../parts/ntu120.yaml]
