extends: [../ntu60/dmtnet.yaml, ../parts/ntu120.yaml]
