extends: [../parts/utd.yaml, ../parts/laptop.yaml]
