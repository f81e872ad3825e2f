extends: [../parts/hdm05.yaml, ../parts/f_dmtnet_wide.yaml]
