"""The list of what a run saved, and of the files that each array came from."""

import json
from pathlib import Path
from typing import Any

from plait._util.files import write_json_rows
from plait.graph.folder.run_spec import RunSpec

FORMAT, VERSION = "plait-graph-run", 1
MANIFEST, ARRAYS = "manifest.json", "arrays"


def write_manifest(run_spec: RunSpec, path: Path) -> None:
    head = {"format": FORMAT, "version": VERSION, "graph": str(run_spec.source)}
    head |= {
        "folder": str(run_spec.folder.resolve()),
        "ranks": run_spec.ranks,
        "images": run_spec.images,
    }
    rows = (json.dumps(_entry(batch)).encode() for batch in run_spec.batches())
    write_json_rows(path, head, "batches", rows)


def _entry(batch: list[dict[str, Any]]) -> dict[str, Any]:
    skipped = {name: reason for share in batch for name, reason in share["skipped"].items()}
    name_at = {
        (rank, position): name
        for rank, share in enumerate(batch)
        for position, name in enumerate(share["files"])
        if name not in skipped
    }
    arrays = []
    for rank, share in enumerate(batch):
        for array in share["arrays"]:
            files = [
                name_at[position]
                for position in map(tuple, array.pop("positions"))
                if position in name_at
            ]
            # The rows are fewer if an operator gave no result for a file.
            by_row = array["by_row"] and array["shape"][0] == len(files)
            path = f"{ARRAYS}/{array['path']}"
            arrays.append(array | {"path": path, "rank": rank, "by_row": by_row, "files": files})
    reasons = [{"file": name, "reason": reason} for name, reason in skipped.items()]
    return {"arrays": arrays, "skipped": reasons}
