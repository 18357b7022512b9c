"""A pretrained network, and where it runs."""

import copy
import hashlib
import itertools
import json
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import cached_property, partial
from operator import length_hint
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from lookalike.errors import ModelError
from lookalike.images.decoding import Decoded, PictureLike, read_picture
from lookalike.models.architectures import Architecture, Tower
from lookalike.models.checkpoints import find_checkpoint
from lookalike.models.choices import TEXT_MODELS, ModelChoice
from lookalike.models.devices import DevicePolicy, require_packages
from lookalike.models.encoder import Pixels, Vectors
from lookalike.models.heads import unit
from lookalike.models.onnx.runtime import open_session
from lookalike.models.preprocessing import Preprocessing
from lookalike.models.tokenizer import Tokenizer
from lookalike.models.weights import Weights
from lookalike.parallel import as_finished, cores
from lookalike.progress import log

if TYPE_CHECKING:
    from lookalike.models.torch.runner import Runner

Input = TypeVar("Input")
Pictures = Iterable[PictureLike | Decoded] | PictureLike
_FEW = 4  # up to this many inputs are a query, and more are a bulk job


class Backbone:
    """An `Encoder`. Each tower is loaded when it is first used.

    Texts, patches and the CPU's pictures go through ONNX Runtime. A GPU's pictures, and those of a model that only
    its library defines, go through torch.
    """

    def __init__(
        self, choice: ModelChoice, blocks: Mapping[str, Vectors] | None = None, device: str | None = None
    ) -> None:
        """`blocks` are tuned tensors, in the place of the picture tower's own."""
        self.blocks = dict(blocks or {})
        self.device_policy = DevicePolicy(device)
        self.checkpoint = find_checkpoint(choice.name, choice.revision)
        self.architecture = Architecture.read(self.checkpoint.folder)
        self._sessions: dict[tuple[str, bool], Any] = {}
        self._loading = threading.Lock()
        self._is_resident, self._askers, self._cores = False, set[int](), threading.Semaphore(cores())
        self.choice = replace(choice, revision=self.checkpoint.revision)
        self.precision = "fp32" if choice.speed == "exact" or not self.is_transformer else "int8"
        self._runners: dict[str, Runner] = {}
        self._network = None
        if self.architecture.family.library:
            from lookalike.models.torch.pretrained import load

            self._network, self.preprocessor, self.dimensions = load(self.checkpoint.folder, self.architecture, choice)
        else:
            self.dimensions = self.architecture.dimensions
            self.preprocessor = Preprocessing.read(self.checkpoint.folder, self.architecture, choice)
        changes = [hashlib.sha256(one.tobytes()).hexdigest() for _, one in sorted(self.blocks.items())]
        self.fingerprint = digest(self.checkpoint.digest, self.architecture.vision, asdict(self.preprocessor), *changes)

    @property
    def is_transformer(self) -> bool:
        return self.architecture.family.vision.pooling in ("class token", "attention")

    @property
    def device(self) -> str:
        """The device as it was asked for, so it may be auto."""
        return self.device_policy.device

    @property
    def gpu(self) -> str | None:  # OBSOLETE
        return self.device_policy.choose_gpu()

    def portable(self) -> "Callable[[str], Backbone]":
        return partial(Backbone, self.choice, self.blocks)

    @property
    def picture_weights(self) -> Weights:
        family = self.architecture.family
        return Weights(self.checkpoint.folder, family.vision.prefix, family.names, self.blocks)

    @property
    def takes_text(self) -> bool:
        return bool(self.architecture.text)

    def stay_resident(self) -> None:
        """Load all now. From then on a lone query gets every core, and queries side by side get one each."""
        self._is_resident, self._sessions = True, {key: one for key, one in self._sessions.items() if key[1]}
        kinds = ["pictures"] * (self.runner(1) is None) + ["texts"] * self.takes_text
        for kind, bulk in itertools.product(kinds, (False, True)):
            self._session(kind, bulk)
        if self.takes_text:
            self.embed_texts(["a"])

    def embed_images(self, pictures: Pictures) -> Vectors:
        pictures = _listed(pictures)
        if runner := self.runner(length_hint(pictures)):
            return self._embed_in_batches(runner, iter(pictures))
        return self._embed_pictures("pictures", pictures).reshape(-1, self.dimensions)

    def embed_patches(self, pictures: Pictures) -> Vectors:
        if self._network:
            raise ModelError(f"{self.choice.name} gives no patches to re-rank by")
        vision = self.architecture.vision
        grid = (side // vision["patch_size"] for side in (self.preprocessor.height, self.preprocessor.width))
        return self._embed_pictures("patches", _listed(pictures)).reshape(-1, *grid, vision["hidden_size"])

    def embed_pixels(self, pixels: Pixels) -> Vectors:
        """Preprocessed pictures to (pictures, dimensions), on the calling thread alone."""
        if runner := self.runner(1):
            return self._of_unit_length(runner(pixels))
        return np.concatenate([self._run("pictures", True, pixels=picture) for picture in pixels])

    def tokens(self, pixels: Pixels, block: int, with_vector: bool) -> list[Vectors]:
        """One picture's tokens as they enter a block, (tokens, width); then its vector, if that is wanted."""
        outputs = self._session(f"{'tapped' if with_vector else 'tokens'}-{block}", True).run(None, {"pixels": pixels})
        return [outputs[0][0], *(unit(vector).ravel() for vector in outputs[1:])]

    def embed_tokens(self, tokens: Vectors, block: int) -> Vectors:
        """From what `tokens` gave to the picture's vector."""
        return self._run(f"top-{block}", True, tokens=np.asarray(tokens[None], np.float32)).ravel()

    def embed_texts(self, texts: Iterable[str]) -> Vectors:
        tower = self.require_text()
        inputs = list(texts)
        if "_tokenizer" not in vars(self):
            with ThreadPoolExecutor(1) as loader:  # neither holds the interpreter's lock for long
                loader.submit(lambda: self._tokenizer)
                self._session("texts", bulk=len(inputs) > _FEW)
        tokenize, table = self._tokenizer, self._token_table

        def embed(text: str, bulk: bool) -> Vectors:
            ids, end = tokenize(text, bulk)
            words = np.concatenate([table[token : token + 1] for token in ids]).astype(np.float32)
            place = end if tower.pooling == "end token" else len(ids) - 1
            return self._run("texts", bulk, words=words[None], end=np.array([place], np.int64))

        return _each(embed, inputs).reshape(-1, self.dimensions)

    def tokenize(self, text: str) -> list[int]:
        """The padded token ids that the text tower is given."""
        return self._tokenizer(text)[0]

    def require_text(self) -> Tower:
        if self.architecture.family.text is None:
            raise ModelError(
                f"{self.choice.name} takes only pictures. The models that take text are "
                f"{', '.join(TEXT_MODELS)}. To switch: `lookalike reindex --model {TEXT_MODELS[0]}`"
            )
        return self.architecture.family.text

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        settings = self.require_text().defaults | self.architecture.text
        return Tokenizer(self.checkpoint.folder, settings["max_position_embeddings"])

    @cached_property
    def _token_table(self) -> Any:
        """SigLIP 2's is 786 MB, of which a query reads a few rows."""
        return self._weights(self.require_text()).rows("embeddings.token_embedding.weight")

    def _weights(self, tower: Tower) -> Weights:
        return Weights(self.checkpoint.folder, tower.prefix, self.architecture.family.names)

    def _pixels(self, picture: PictureLike | Decoded) -> Pixels:
        side = self.preprocessor.decode_side
        return self.preprocessor(picture if isinstance(picture, Decoded) else read_picture(picture, side))

    def _embed_pictures(self, kind: str, pictures: Iterable[PictureLike | Decoded]) -> Vectors:
        return _each(lambda picture, bulk: self._run(kind, bulk, pixels=self._pixels(picture)), pictures)

    def _embed_in_batches(self, runner: "Runner", pictures: Iterator[PictureLike | Decoded]) -> Vectors:
        """One batch is decoded while the one before is embedded."""
        vectors = [np.zeros((0, self.dimensions), np.float32)]
        with ThreadPoolExecutor(cores()) as pool:
            ahead = [pool.submit(self._pixels, one) for one in itertools.islice(pictures, runner.batch)]
            while batch := ahead:
                ahead = [pool.submit(self._pixels, one) for one in itertools.islice(pictures, runner.batch)]
                vectors.append(self._of_unit_length(runner(np.stack([one.result() for one in batch]))))
        return np.concatenate(vectors)

    def runner(self, pictures: int) -> "Runner | None":
        """For a job of this size, unless ONNX Runtime is to do it."""
        if runner := self.device_policy.start_gpu(self._runner_on, pictures):
            return runner
        return self._runner_on("cpu") if self._network else None

    def _runner_on(self, device: str) -> "Runner":
        with self._loading:
            if device not in self._runners:
                require_packages(f"the device {device}", "torch", *(() if self.is_transformer else ["timm"]))
                from lookalike.models.torch import pretrained, runner, towers

                runner.torch_device(device)
                if self._network:  # a runner moves its network to its device
                    network = self._network if device == "cpu" else copy.deepcopy(self._network)
                elif self.is_transformer:
                    network = towers.PictureTower(self.architecture, self.picture_weights, self.preprocessor)
                else:
                    network = pretrained.load_resnet(self.checkpoint.folder)
                self._runners[device] = runner.Runner(network, self.preprocessor, device, self.choice.speed != "exact")
            return self._runners[device]

    def _run(self, kind: str, bulk: bool, **inputs: Any) -> Vectors:
        is_shared = self._is_resident and not bulk
        self._askers.add(threading.get_ident())
        try:
            with self._cores if is_shared else nullcontext():
                session = self._session(kind, bulk or (is_shared and len(self._askers) > 1))
                vectors: Vectors = session.run(None, inputs)[0][0]
        finally:
            self._askers.discard(threading.get_ident())
        return self._of_unit_length(vectors)

    def _of_unit_length(self, vectors: Vectors) -> Vectors:
        lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
        if not (np.isfinite(lengths).all() and lengths.any()):
            raise ModelError(f"{self.choice.name} gave a vector that is zero or NaN: its weights are damaged")
        return vectors / np.maximum(lengths, 1e-20)  # type: ignore[no-any-return]

    def _session(self, kind: str, bulk: bool) -> Any:
        with self._loading:
            if (kind, bulk) not in self._sessions:
                text_key = digest(self.checkpoint.digest, self.architecture.text)
                name = f"{text_key if kind == 'texts' else self.fingerprint}-{kind}-{self.precision}"
                self._sessions[kind, bulk] = open_session(
                    name, lambda path: self._write(kind, path), bulk, self._is_resident
                )
            return self._sessions[kind, bulk]

    def _write(self, kind: str, path: Path) -> None:
        from lookalike.models.onnx.resnet import write_resnet
        from lookalike.models.onnx.transformer import Transformer

        kind, _, block = kind.partition("-")
        log.warning("Preparing %s for %s, once", self.choice, "tuning" if block else kind)
        architecture, int8 = self.architecture, self.precision == "int8"
        try:
            if kind == "texts":
                tower = self.require_text()
                Transformer(path, tower, architecture.text, self._weights(tower), int8).write_text()
            elif self.is_transformer:
                tower = architecture.family.vision
                transformer = Transformer(path, tower, architecture.vision, self.picture_weights, int8)
                transformer.write_vision(self.preprocessor, kind, int(block or 0))
            else:
                write_resnet(path, self.picture_weights, self.preprocessor, patches=kind == "patches")
        except ValueError as error:
            raise ModelError(f"{self.checkpoint.folder}: the weights do not fit config.json ({error})") from None


def _listed(pictures: Pictures) -> Iterable[PictureLike | Decoded]:
    return pictures if isinstance(pictures, Iterable) and not isinstance(pictures, str | bytes) else [pictures]


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _each(embed: Callable[[Input, bool], Vectors], inputs: Iterable[Input]) -> Vectors:
    """Embed a few inputs one after the other, and more of them side by side."""
    rest = iter(inputs)
    first = list(itertools.islice(rest, _FEW + 1))
    if len(first) <= _FEW:
        return np.array([embed(one, False) for one in first], np.float32)
    with ThreadPoolExecutor(cores()) as pool:
        jobs = enumerate(itertools.chain(first, rest))
        finished = as_finished(lambda job: pool.submit(embed, job[1], True), jobs, 2 * cores())
        vectors = {number: future.result() for (number, _), future in finished}
    return np.array([vectors[number] for number in range(len(vectors))])
