extends: [../parts/ntu_skeletons.yaml, ../parts/gru.yaml]
