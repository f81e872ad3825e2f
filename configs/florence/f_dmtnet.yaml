extends: [../parts/florence.yaml, ../parts/f_dmtnet.yaml]
