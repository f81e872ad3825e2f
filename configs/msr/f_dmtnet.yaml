extends: [../parts/msr_skeletons.yaml, ../parts/f_dmtnet.yaml]
