extends: [../ntu60/f_dmtnet.yaml, ../parts/ntu120.yaml]
