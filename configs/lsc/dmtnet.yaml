extends: [../parts/lsc.yaml, ../parts/dmtnet_wide.yaml]
