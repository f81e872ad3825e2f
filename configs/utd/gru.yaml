extends: [../parts/utd_skeletons.yaml, ../parts/gru.yaml]
