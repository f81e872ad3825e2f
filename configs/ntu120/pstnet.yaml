extends: [../ntu60/pstnet.yaml, ../parts/ntu120.yaml]
