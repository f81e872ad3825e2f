extends: [../parts/florence.yaml, ../parts/spdnet.yaml]
