extends: [../parts/custom_skeletons.yaml, ../parts/dmtnet.yaml]
