"""Exports of real architectures that fail to build, and a judge of their fixes. See docs/zoo.md."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"  # a few default configurations name a backbone to download
