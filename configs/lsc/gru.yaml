extends: [../parts/lsc.yaml, ../parts/gru.yaml]
