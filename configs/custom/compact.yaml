extends: [../parts/custom_points.yaml, ../parts/compact.yaml]
