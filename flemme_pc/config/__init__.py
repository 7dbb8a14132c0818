"""Losses, metrics and the best checkpoint, driven by Flemme's YAML files."""

from flemme_pc.config.loader import Config, load
from flemme_pc.config.weighted_loss import WeightedLoss
from flemme_pc.evaluation.checkpoint import BestCheckpoint
from flemme_pc.evaluation.evaluator import Evaluator, Summary

__all__ = ["BestCheckpoint", "Config", "Evaluator", "Summary", "WeightedLoss", "load"]
