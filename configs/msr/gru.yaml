extends: [../parts/msr_skeletons.yaml, ../parts/gru.yaml]
