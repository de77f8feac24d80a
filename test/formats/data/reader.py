"""Reads data as Nopal does, through tool/dump_samples.cpp."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
DUMP = Path(os.environ.get("NOPAL_BIN", ROOT / "build/bin")).resolve().parent / "test/dump_samples"
SCHEMA = json.loads((ROOT / "schemas/preprocess.schema.json").read_text())


class Reader:
    def __init__(self, work):
        self.work, self.data = work, work / "data"
        self.data.mkdir()

    def call(self, shape, settings="imagenet", path=None, element="f32"):
        if not isinstance(settings, str):
            (self.work / "settings.json").write_text(json.dumps(settings))
            settings = self.work / "settings.json"
        words = [DUMP, path or self.data, settings, self.work, element, *map(str, shape)]
        return subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)

    def read(self, *args, **kwargs):
        done = self.call(*args, **kwargs)
        assert done.returncode == 0, done.stderr
        return [np.load(self.work / f"{i}.npy") for i in range(len(done.stdout.splitlines()))]

    def refusal(self, *args, **kwargs):
        done = self.call(*args, **kwargs)
        assert done.returncode == 2, done.stderr
        return done.stderr
