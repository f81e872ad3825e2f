extends: [../ntu60/sequential_pointnet.yaml, ../parts/ntu120.yaml]
