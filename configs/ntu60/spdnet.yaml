extends: [../parts/ntu_skeletons.yaml, ../parts/spdnet.yaml]
