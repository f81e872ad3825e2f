extends: [../parts/msr_skeletons.yaml, ../parts/spdnet.yaml]
