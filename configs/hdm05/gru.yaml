extends: [../parts/hdm05.yaml, ../parts/gru.yaml]
