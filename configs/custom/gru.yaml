extends: [../parts/custom_skeletons.yaml, ../parts/gru.yaml]
