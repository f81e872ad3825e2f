extends: [../parts/florence.yaml, ../parts/gru.yaml]
