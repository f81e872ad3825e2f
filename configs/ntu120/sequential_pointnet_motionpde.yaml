extends: [../ntu60/sequential_pointnet_motionpde.yaml, ../parts/ntu120.yaml]
