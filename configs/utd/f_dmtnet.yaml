extends: [../parts/utd_skeletons.yaml, ../parts/f_dmtnet.yaml]
