import shutil

import pytest
from samples import draw, save_tiny_clip

import lookalike


@pytest.fixture(scope="session", autouse=True)
def fresh_model_cache(tmp_path_factory):
    """Graphs are built by the code under test. Only downloads are shared with the user's cache."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOKALIKE_CACHE", str(folder))
        patch.delenv("LOOKALIKE_COLLECTION", raising=False)
        yield
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A CLIP with random weights: a real model that embeds a picture in a millisecond."""
    return save_tiny_clip(tmp_path_factory.mktemp("clip"), seed=0)


@pytest.fixture(scope="session")
def other_tiny(tmp_path_factory):
    return save_tiny_clip(tmp_path_factory.mktemp("clip"), seed=1)


@pytest.fixture
def photos(tmp_path):
    """photos/0.png to 3.png, and photos/trip/4.png and 5.png."""
    for number in range(6):
        draw(tmp_path / "photos" / ("trip" if number > 3 else "") / f"{number}.png", number)
    return tmp_path / "photos"


@pytest.fixture
def collection(tmp_path, tiny):
    """Empty, and set to the tiny model."""
    with lookalike.Collection(tmp_path / "collection") as collection:
        collection.index([], model=tiny)
        collection.remove(source="records")
        yield collection
