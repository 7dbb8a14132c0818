# A Flemme training file. flemme_pc.config reads the losses, the metrics and the score;
# train_segmenter.py reads the rest.
model:
  segmentation_losses:
    - {name: Dice, weight: 1.0}
    - {name: BCEL, weight: 1.0}
  loss_reduction: mean
evaluation_metrics:
  seg: [{name: Dice}, {name: ACC}, {name: mIoU}, {name: HD95}]
score_metric: {name: Dice, higher_is_better: true}
check_point_dir: checkpoints
max_epoch: 8
