extends: [../parts/florence.yaml, ../parts/dmtnet.yaml]
