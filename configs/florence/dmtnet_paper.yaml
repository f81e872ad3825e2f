extends: [dmtnet.yaml, ../parts/dmtnet_paper_training.yaml]
