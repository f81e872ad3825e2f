extends: [../parts/hdm05.yaml, ../parts/spdnet.yaml]
