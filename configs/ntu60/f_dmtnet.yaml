extends: [../parts/ntu_skeletons.yaml, ../parts/f_dmtnet_wide.yaml]
