extends: [../parts/ntu.yaml, ../parts/sequential_pointnet.yaml]
