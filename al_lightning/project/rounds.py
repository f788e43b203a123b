"""One round of a project: train on the labels so far, and pick the next ones."""

import hashlib
import inspect
import io
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import TensorDataset

from al_lightning.core.files import write_whole
from al_lightning.core.selector import shuffled
from al_lightning.core.text import brief
from al_lightning.datamodules import PoolDataModule
from al_lightning.datamodules.images import open_image
from al_lightning.labels.ledger import Request
from al_lightning.labels.requests import items_of, write_request
from al_lightning.labels.standing import Standing
from al_lightning.labels.validation import FORESEEN, in_drawing_order
from al_lightning.ops.geometry import Geometry
from al_lightning.project.classifier import Classifier, load_classifier
from al_lightning.project.directory import CACHE, MODEL, REPORT, Project
from al_lightning.project.encoding import Encoder
from al_lightning.project.quiet import quiet_trainer
from al_lightning.recipes import default
from al_lightning.report.page import MAPPED, Snapshot, write_report
from al_lightning.selection.standalone import select


class Round:
    """The project's images and labels, matched by content so that a label stays on its image."""

    def __init__(
        self, project: Project, root: Path, encoder: Encoder, say: Callable[[str], None]
    ) -> None:
        self.project, self.root, self.encoder = project, root, encoder
        self.encoded = encoder.encode_folder(root)
        self.standing = standing = Standing(project.ledger)
        self.digests = list(self.encoded.rows)
        on_record = {key: sample for key, (sample, _) in standing.requested.items()}
        on_record |= {key: entry.sample for key, entry in standing.labels.items()}
        # Of several copies, the one that people have seen keeps standing for the image.
        self.names = {digest: name for name, digest in reversed(self.encoded.digests.items())}
        self.names |= {
            d: name for name, d in self.encoded.digests.items() if on_record.get(d) == name
        }
        if on_record and not on_record.keys() & self.names.keys():
            raise ValueError(f"None of this project's images is in {root}. Is it the right folder?")
        moved = {
            key: self.names.get(str(key))
            for key, name in on_record.items()
            if self.names.get(str(key)) != name
        }
        project.move_images(root)
        project.ledger.update_settings(moved=moved, encoder=encoder.name, size=encoder.size)

        if unreadable := self.encoded.unreadable:
            say(f"Skipped {len(unreadable)} unreadable files: {brief(list(unreadable))}.")
        if copies := len(self.encoded.digests) - len(self.digests):
            say(f"{copies} files are exact copies of others, and share their labels.")
        if gone := [
            entry.sample for key, entry in standing.labels.items() if key not in self.names
        ]:
            say(
                f"{len(gone)} labeled images are gone or changed; their labels are kept but "
                f"unused: {brief(gone)}."
            )
        self.labels = {
            self.encoded.rows[str(key)]: standing.classes.index(entry.label)
            for key, entry in standing.training.items()
            if key in self.names
        }

    @cached_property
    def geometry(self) -> Geometry:
        """Kept from round to round while the images are the same, as it takes longest to make."""
        path, device = self.project.folder / CACHE / "geometry.pt", self.encoder.device
        made_from = _digest(inspect.getsource(Geometry), self.encoder.key, self.digests)
        if path.is_file():
            with torch.serialization.safe_globals([Geometry]):
                origin, geometry = torch.load(path, device)
            if origin == made_from:
                return geometry
        geometry = Geometry(self.encoded.features.to(device), seed=0)
        torch.save((made_from, geometry), content := io.BytesIO())
        write_whole(path, content.getvalue())
        return geometry

    @cached_property
    def classifier(self) -> Classifier | None:
        """Trained afresh, unless the saved one has seen these very labels and images."""
        if not self.labels:
            return None
        classes, folder = self.standing.classes, self.project.folder
        trained_on = _digest(self.encoder.key, classes, sorted(self.labels.items()), self.digests)
        saved = folder / MODEL
        if saved.is_file() and torch.load(saved, "cpu")["trained_on"] == trained_on:
            return load_classifier(folder)
        head = default.new_head(self.geometry, len(classes), seed=0)
        steps = 2 * default.steps_for(len(classes))  # the loop's cycles build on one another
        data = PoolDataModule(
            TensorDataset(self.encoded.features),
            labeled=self.labels,
            steps_per_epoch=steps,
            **default.BATCHES,
        )
        torch.manual_seed(0)
        quiet_trainer(max_epochs=1).fit(
            default.new_module(head, self.geometry, len(classes)), datamodule=data
        )
        classifier = Classifier(self.encoder, head.cpu(), classes, trained_on)
        foreseen = {
            *in_drawing_order(self.digests, FORESEEN),
            *(self.standing.validation & self.names.keys()),
        }
        guesses = classifier.classify(self.encoded.features[self._rows(foreseen)])
        predictions = {digest: name for digest, (name, _) in zip(foreseen, guesses, strict=True)}
        self.project.ledger.record_predictions(len(self.labels), predictions)
        classifier.save(folder)
        return classifier

    @cached_property
    def logits(self) -> Tensor | None:
        with torch.no_grad():
            return self.classifier.head(self.encoded.features) if self.classifier else None

    def new_request(self, count: int, validation_share: float) -> int | None:
        """Put the next picks on record, and return their cycle; None if no image is left."""
        standing = self.standing
        taken = (standing.requested.keys() | standing.labels.keys()) & self.names.keys()
        free = [digest for digest in self.digests if digest not in taken]
        if not (count := min(count, len(free))):
            return None
        # While classes have hardly any labels, each one is worth more for training.
        enough = len(taken) + count >= 4 * len(standing.classes)
        validation = in_drawing_order(free, int(validation_share * count) if enough else 0)
        shown = torch.ones(len(self.digests), dtype=torch.bool)
        shown[self._rows([*validation, *(standing.validation & taken)])] = False
        covered = torch.zeros_like(shown).index_fill_(0, self._rows(taken), True)
        cycle = max(standing.requests, default=-1) + 1
        picks = select(
            default.FIRST if self.logits is None else default.LATER,
            count - len(validation),
            features=self.geometry.for_selection[shown],
            logits=None if self.logits is None else self.logits[shown],
            labeled=covered[shown].nonzero().flatten(),
            seed=cycle,
        )
        picked = [self.digests[row] for row in shown.nonzero().flatten()[picks].tolist()]
        contents = {self.names[digest]: digest for digest in picked + validation}
        request = Request(sorted(contents), [self.names[digest] for digest in validation], contents)
        self.project.ledger.record_request(request, cycle)
        self.standing = Standing(self.project.ledger)
        return cycle

    def write_request(self, cycle: int) -> int:
        """Write the files of a request on record, and return how many images are in them."""
        request, classes = self.standing.requests[cycle], self.standing.classes
        present = {
            name: key for name in request.samples if (key := request.contents[name]) in self.names
        }
        logits = None if self.logits is None else self.logits[self._rows(present.values())]
        pictures = ((name, self._picture(digest)) for name, digest in present.items())
        items = [
            item._replace(renamed=self.names[request.contents[str(item.sample)]])
            for item in items_of(request, pictures, logits, classes)
        ]
        write_request(self.project.folder, cycle + 1, items, classes, self.root)
        return len(items)

    def write_report(self) -> None:
        if self.logits is None:
            return
        latest = [*self.standing.requests.values()][-1:]
        picked = [
            r.key(s)
            for r in latest
            for s in r.samples
            if s not in r.validation and r.key(s) in self.names
        ]
        some = shuffled(torch.arange(len(self.digests)), torch.Generator().manual_seed(0))[:MAPPED]
        rows = torch.cat([some, torch.tensor([*self.labels]), self._rows(picked)]).unique()
        digests = [self.digests[row] for row in rows.tolist()]
        snapshot = Snapshot(
            ids=[self.names[digest] for digest in digests],
            features=self.geometry.for_selection[rows].cpu(),
            predicted=self.logits[rows].argmax(1),
            labels=torch.tensor([self.labels.get(row, -1) for row in rows.tolist()]),
            picked=torch.searchsorted(rows, self._rows(picked)).tolist(),
            picture=lambda row: self._picture(digests[row]),
        )
        write_report(self.project.folder / REPORT, self.project.ledger, snapshot)

    def _rows(self, digests: Any) -> Tensor:
        return torch.tensor([self.encoded.rows[each] for each in digests], dtype=torch.int64)

    def _picture(self, digest: str) -> Image.Image:
        return open_image(self.root / self.names[digest], least=448)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()


def open_round(
    project: Project,
    say: Callable[[str], None],
    images: Path | None = None,
    encoder: str | None = None,
    size: int | None = None,
) -> Round:
    """With the project's own folder, encoder and size, where none is given."""
    settings, root = project.settings, images or project.images
    if root is None or not root.is_dir():
        raise FileNotFoundError(
            f"The images are no longer in {root}. Give their new folder: al-lightning next IMAGES "
            f"--project {project.folder}"
        )
    if encoder and Path(encoder).is_file():
        encoder = str(Path(encoder).resolve())
    name = encoder or settings.get("encoder") or default.DEFAULT_ENCODER
    if size is None and name == settings.get("encoder"):
        size = settings["size"]
    # On a CPU, half the side takes a quarter of the time.
    size = size or (224 if torch.cuda.is_available() or Path(name).is_file() else 112)
    return Round(project, root.resolve(), Encoder(name, size, project.folder / CACHE), say)
