extends: [../parts/msr_skeletons.yaml, ../parts/dmtnet.yaml]
