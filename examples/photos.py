"""Tag a folder of photos. Each subfolder is a label, and holds about five examples of it.

pip install transformers torchvision
python examples/photos.py FOLDER > tags.jsonl
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from PIL import Image, ImageOps
from transformers import AutoImageProcessor, AutoModel

MODEL = "facebook/dinov2-small"
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")

folder = Path(sys.argv[1])
processor, network = AutoImageProcessor.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)


@torch.no_grad()
def vector(path: Path) -> list[float]:
    """Encode one photo with DINOv2."""
    with Image.open(path) as photo:
        pixels = processor(ImageOps.exif_transpose(photo).convert("RGB"), return_tensors="pt")
    return network(**pixels).pooler_output[0].tolist()


with TemporaryDirectory() as scratch:
    items, examples = Path(scratch, "items.jsonl"), Path(scratch, "examples.jsonl")
    with items.open("w") as to_tag, examples.open("w") as to_teach:
        for path in sorted(x for x in folder.rglob("*") if x.suffix.lower() in SUFFIXES):
            name = path.relative_to(folder)
            row = {"id": str(name), "features": vector(path), "labels": name.parts[:-1][:1]}
            print(json.dumps(row), file=to_teach if row["labels"] else to_tag)
    # With no model named, `tag` calibrates on the vectors that it is given.
    command = Path(sys.executable).with_name("sin-streamer"), "tag", items, "--examples", examples
    sys.exit(subprocess.run(command, check=False).returncode)
