extends: [../parts/utd.yaml, ../parts/sequential_pointnet.yaml]
