"""Makes the fixture of today's formats: `python tests/stored/make.py`. Run it when a format changes, and keep the old.

The archive holds pictures drawn by code, a CLIP with random weights, a model tuned on them and a collection. Its
expected.json comes from this file's inputs, and its vectors from transformers and arithmetic on the tuned tensors.
"""

import io
import json
import os
import shutil
import sqlite3
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

from samples import picture, save_tiny_clip  # noqa: E402

BACKBONE, COMMIT, NOWHERE = "stored/tiny", "0" * 40, "/stored"
COLOURS = ["red", "green", "blue"]


def save_backbone(root):
    import torch
    import transformers

    repository = root / "hub" / "models--stored--tiny"
    folder = save_tiny_clip(repository / "snapshots" / COMMIT, seed=0)
    config = transformers.CLIPConfig.from_pretrained(folder)
    for tower in (config.text_config, config.vision_config):
        tower.hidden_size, tower.intermediate_size, tower.num_hidden_layers = 32, 32, 1
    model = transformers.CLIPModel(config)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    model.half().save_pretrained(folder)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    return folder


def draw_shop(folder):
    """Twenty patterns under five tints each, and one enlarged copy. Returns the table's rows."""
    folder.mkdir()
    rng, rows = np.random.default_rng(0), []
    for number in range(100):
        tint = Image.new("RGB", (32, 32), tuple(rng.integers(256, size=3).tolist()))
        Image.blend(picture(number // 5, (32, 32)), tint, 0.4).save(folder / f"{number}.jpg", optimize=True)
        rows.append(
            {"id": f"{number:03}", "path": f"{number}.jpg", "label": f"pattern {number // 5}"}
            | {"text": f"{COLOURS[number % 3]} thing №{number}", "price": number + 0.5, "tags": ["a", f"t{number % 2}"]}
        )
    (folder / "products.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


def draw_album(folder):
    (folder / "trip").mkdir(parents=True)
    grid = np.random.default_rng(1).integers(0, 256, (12, 16), np.uint8)
    scene = ImageOps.colorize(Image.fromarray(grid).resize((160, 120), Image.Resampling.BICUBIC), "navy", "gold")
    scene.save(folder / "scene.jpg", quality=90)
    scene.resize((128, 96)).save(folder / "trip" / "small.jpg", quality=80)
    for name in ("one.jpg", "trip/one copy.jpg"):
        picture(200).save(folder / name)
    for name in ("twin-a.jpg", "twin-b.jpg"):
        picture(201).save(folder / name)


def reference(backbone, tuned, pictures, texts):
    import torch
    import transformers
    from safetensors.numpy import load_file

    record = json.loads((tuned / "tuned.json").read_text())
    assert record["heads"] == {"pictures": ["linear"], "described": [], "texts": []}, record["heads"]
    tensors = load_file(tuned / record["tensors"])
    model = transformers.CLIPModel.from_pretrained(backbone, dtype=torch.float32)
    images = [Image.open(path).convert("RGB") for path in pictures]
    inputs = transformers.CLIPProcessor.from_pretrained(backbone)(images, texts, return_tensors="pt", padding=True)
    with torch.no_grad():
        out = model(**inputs)
    plain = out.image_embeds.numpy()
    headed = plain @ tensors["pictures/0/weight"] + tensors["pictures/0/bias"]
    return headed / np.linalg.norm(headed, axis=1, keepdims=True), out.text_embeds.numpy() @ plain.T


def forget_place(root):
    """A collection stores absolute paths. These then name a folder that is nowhere, as after a move."""
    with closing(sqlite3.connect(root / "collection" / "collection.sqlite", isolation_level=None)) as db:
        columns = {"items": "id location", "sources": "name location settings", "moves": "target origin"}
        for table, names in (columns | {"spaces": "model", "state": "previous_model"}).items():
            for name in names.split():
                new = f"replace({name}, ?1, ?2)"
                db.execute(
                    f"UPDATE {table} SET {name} = iif(typeof({name}) = 'blob', CAST({new} AS BLOB), {new})",
                    (str(root), NOWHERE),
                )
        db.execute("VACUUM")
    for record in (*root.rglob("tuned.json"), root / "aside" / ".lookalike-ignore"):
        record.write_text(record.read_text().replace(str(root), NOWHERE))


def main(root):
    os.environ |= {"HF_HUB_CACHE": str(root / "hub"), "HF_HUB_OFFLINE": "1", "LOOKALIKE_CACHE": str(root / "cache")}
    import lookalike
    from lookalike.store.migrations import FORMAT_VERSION

    backbone, rows, album = save_backbone(root), draw_shop(root / "shop"), root / "album"
    draw_album(album)
    table = root / "shop" / "products.jsonl"
    lookalike.tune(table, root / "tuned", BACKBONE, speed="exact", depth="linear", supervision="labels", dimensions=12)
    upload = io.BytesIO()
    picture(300, (32, 32)).save(upload, "PNG")
    with lookalike.Collection(root / "collection") as collection:
        collection.index(table, album, model=BACKBONE, speed="exact")
        collection.reindex(root / "tuned", speed="exact")
        collection.add(upload.getvalue(), "upload", {"price": 7.25, "text": "sent in"})
        collection.not_duplicates(album / "twin-a.jpg", album / "twin-b.jpg")
        collection.move_duplicates(collection.duplicates(), root / "aside", folders=album / "trip")
        first, second, other = (collection.items(lookalike.Item(name))[0] for name in ("000", "001", "050"))
        collection.mark(first, second, True)
        collection.mark(picture(0, (32, 32)), other, False)
        collection.remove("099")
    forget_place(root)
    with lookalike.Collection(root / "collection") as collection:
        collection.reindex(kind="hnsw")

    rows = rows[:99]
    pictures = [root / "shop" / row["path"] for row in rows] + [upload]
    vectors, text_scores = reference(backbone, root / "tuned", pictures, ["red thing"])
    names = [row["id"] for row in rows] + ["upload"]
    expected = {
        "rows": rows,
        "vectors": dict(zip(names, vectors.astype(float).round(5).tolist(), strict=True)),
        "red thing": dict(zip(names, text_scores[0].astype(float).round(5).tolist(), strict=True)),
    }
    (root / "expected.json").write_text(json.dumps(expected))
    (root / "upload.png").write_bytes(upload.getvalue())
    shutil.rmtree(root / "cache")
    unwanted = ("README.md", "report.html", "split.jsonl")
    with zipfile.ZipFile(HERE / f"format-{FORMAT_VERSION}.zip", "w", zipfile.ZIP_LZMA) as archive:
        for path in sorted(root.rglob("*")):
            if path.is_file() and not path.name.endswith((".lock", *unwanted)):
                assert os.fsencode(root.name) not in path.read_bytes(), path
                archive.writestr(
                    zipfile.ZipInfo(path.relative_to(root).as_posix()), path.read_bytes(), zipfile.ZIP_LZMA
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder).resolve())
