extends: [../parts/ntu_skeletons.yaml, ../parts/dmtnet_wide.yaml]
