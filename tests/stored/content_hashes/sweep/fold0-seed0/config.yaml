# lightning.pytorch==2.6.6
seed_everything: 0
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 2
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 50
  num_sanity_val_steps: 0
  log_every_n_steps: 10
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: 1.0
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: lightning_modules.Classification
  init_args:
    vote: probabilities
    backbone:
      class_path: motionfold.backbones.SkeletonGRU
      init_args:
        hidden_size: 2
        velocity: true
        readout: mean
    head:
      class_path: motionfold.heads.ClipHead
      init_args:
        pooling: max
        norm: batch
        hidden_channels: 128
        activation: relu
        dropout: 0.0
    regularizer: null
    label_smoothing: 0.1
    optimizer:
      class_path: torch.optim.Adam
      init_args:
        lr: 0.003
        betas:
        - 0.9
        - 0.999
        eps: 1.0e-08
        weight_decay: 0.0
        amsgrad: false
        foreach: null
        maximize: false
        capturable: false
        differentiable: false
        fused: null
        decoupled_weight_decay: false
    schedule:
      warmup: 0.05
      decay: cosine
      stages: null
    compile: false
    activation_checkpointing: false
data:
  class_path: datamodules.CustomSkeletons
  init_args:
    bodies: 1
    left_right: null
    cleanup:
      unit: null
      depth_range: null
      crop_box: null
      background: null
      fps: null
      resample_fps: null
    protocol: null
    test_share: 0.3
    test_subjects:
    - bo
    repeats: 1
    subject_pattern: null
    frames: 4
    views: 5
    mirror: false
    crop: 0.15
    root: /data/example/content_hashes/data
    cache_dir: /data/example/content_hashes/cache
    fold: 0
    batch_size: 16
    workers: null
    augmentation:
      stretch: 0.0
      scale: 0.05
      rotation:
      - 15.0
      - 15.0
      - 15.0
      tilt: 0.0
      shift: 0.0
    clips_per_video: null
    validation_subjects: null
    monitor_clips: 2
    drop_short_videos: false
    skip_bad_files: false
    stage_dir: null
ckpt_path: null
test_after_fit: true
pretrained: null
new_geometry: false
checkpoint_minutes: 5.0
wandb: null
wandb_group: sweep
wandb_upload_data: false
ops_backend: auto
