extends: [../parts/hdm05.yaml, ../parts/dmtnet_wide.yaml]
