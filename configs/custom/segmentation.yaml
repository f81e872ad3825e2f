# Per-frame classification, with labels from the manifest's frame_labels column.
extends: [compact.yaml]
model:
  class_path: lightning_modules.Segmentation
  init_args:
    head:
      class_path: motionfold.heads.FrameHead
data:
  init_args:
    labels_frames: true
    frames: 16
    frame_stride: 1
    clip_step: 4
