extends: [../parts/utd_skeletons.yaml, ../parts/spdnet.yaml]
