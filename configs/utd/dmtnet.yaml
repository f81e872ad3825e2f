extends: [../parts/utd_skeletons.yaml, ../parts/dmtnet.yaml]
