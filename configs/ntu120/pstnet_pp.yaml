extends: [../ntu60/pstnet_pp.yaml, ../parts/ntu120.yaml]
