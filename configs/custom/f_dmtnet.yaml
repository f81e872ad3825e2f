extends: [../parts/custom_skeletons.yaml, ../parts/f_dmtnet.yaml]
