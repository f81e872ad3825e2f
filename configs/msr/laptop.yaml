extends: [../parts/msr.yaml, ../parts/laptop.yaml]
