extends: [../parts/lsc.yaml, ../parts/f_dmtnet_wide.yaml]
