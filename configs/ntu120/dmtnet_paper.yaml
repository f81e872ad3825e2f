extends: [../ntu60/dmtnet_paper.yaml, ../parts/ntu120.yaml]
