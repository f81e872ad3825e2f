extends: [../parts/custom_points.yaml, ../parts/laptop.yaml]
