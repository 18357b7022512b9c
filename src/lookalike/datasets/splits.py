"""The names that datasets give their splits and roles."""

SPLITS = {  # each spelling's standard name
    **dict.fromkeys(["train", "training", "bounding_box_train"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
ROLE_FOLDERS = {"query": "query", "gallery": "gallery", "bounding_box_test": "gallery"}
