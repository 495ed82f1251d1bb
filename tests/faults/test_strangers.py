"""Files made to mislead. Whatever is in them, the outcome is data or an `UndercroftError`."""

import bz2
import hashlib
import itertools
import json
import random
import shutil
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
from makers import game_metadata, make_hdf5, make_store, make_ttyrec, ttyrec_bytes
from minerl_files import make_trajectory

import undercroft
from undercroft import UndercroftError
from undercroft.data import layout
from undercroft.data.writer import EpisodeEncoder, store_writer
from undercroft.evaluation.worlds import stored_worlds
from undercroft.game import Formats
from undercroft.game.registry import load_game
from undercroft.report.own_results import read_teacher
from undercroft.runs.lineage import Lineage
from undercroft.sweep.spec import read_spec

ODD_VALUES = (None, -1, 0, 2**40, 1.5, "", "x", "O", True, [], [0], [2**31, 2**31], {}, {"a": 1})


def garblings(data, count, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        place, garbled = rng.randrange(len(data)), bytearray(data)
        garbled[place : place + rng.choice((1, 1, 4, 50))] = rng.randbytes(rng.choice((0, 1, 1, 4)))
        yield bytes(garbled)


def with_each_value_replaced(document):
    """Every way of putting an odd value in one place."""
    for key in (
        document if isinstance(document, dict) else range(len(document)) if isinstance(document, list) else ()
    ):
        for value in (*ODD_VALUES, *with_each_value_replaced(document[key])):
            changed = document.copy()
            changed[key] = value
            yield changed


def refusals(attempts):
    """How many raise an `UndercroftError`. Any other error fails the test."""
    refused = 0
    for attempt in attempts:
        try:
            attempt()
        except UndercroftError:
            refused += 1
    return refused


def test_a_store_whose_index_lies_under_a_good_checksum(tmp_path):
    data = make_store(tmp_path / "a.store", (3,), metadata=lambda n: {}).read_bytes()
    start = len(data) - 40 - int.from_bytes(data[-40:-32], "little")

    def read(index):
        packed = layout.compress(json.dumps(index).encode())
        packed += len(packed).to_bytes(8, "little")
        (tmp_path / "b.store").write_bytes(
            data[:start] + packed + hashlib.sha256(layout.HEADER + packed).digest()
        )
        with undercroft.open_dataset(tmp_path / "b.store") as dataset:
            assert all(len(array) == dataset.episodes[0].steps for array in dataset.read(0).values())
            dataset.final_observation(0)

    indexes = with_each_value_replaced(json.loads(layout.decompress(data[start:-40])))
    assert refusals(lambda index=index: read(index) for index in indexes) > 500


def test_a_store_with_actions_that_its_game_lacks(tmp_path):
    fields = load_game("toy").fields
    with store_writer(tmp_path / "a.store", load_game("toy"), fields) as store:
        encoder = EpisodeEncoder(fields, store.scratch)
        encoder.append({"sign": 0, "actions": 2, "rewards": 0, "dones": True})
        store.add(encoder.finish({}, end="cut", terminal=False))
    with pytest.raises(UndercroftError, match="actions that toy does not have"):
        undercroft.train("bc", data=tmp_path / "a.store", out=tmp_path / "run")


USES = {
    "info": lambda store, out: undercroft.store_info(store),
    "subset": lambda store, out: undercroft.subset_store(store, out, episodes=1, where="steps>0"),
    "own format": lambda store, out: undercroft.export_data(store, out, format=OWN_FORMATS[store.stem]),
    "minari": lambda store, out: undercroft.export_data(store, out, format="minari"),
    "watch": lambda store, out: undercroft.watch(store, out.with_suffix(".gif"), frames=1),
    "results": lambda store, out: read_teacher(store),
    "seeds": lambda store, out: stored_worlds(store, load_game(store.stem), FIRST_TASKS, 1, Lineage()),
}
OWN_FORMATS, FIRST_TASKS = {"nethack": "katakomba", "minecraft": "minerl"}, ("mon-hum-neu", "sandbox")
USUAL_METADATA = {
    "nethack": game_metadata(0, seed=1, deathlev=1, death="quit"),
    "minecraft": {"task": "sandbox", "score": 1, "reached": "log", "seed": 1},
}


def odd_store(folder, game, *, fields=None, metadata=None, action=0, final=True):
    """Two blank steps."""
    path, fields = folder / f"{game}.store", fields or load_game(game).fields
    path.unlink(missing_ok=True)
    arrays = {field.name: np.zeros((2, *field.shape), field.dtype) for field in fields}
    arrays["actions"][:] = action
    last = {name: arrays[name][0] for name in load_game(game).observations if name in arrays}
    with store_writer(path, load_game(game), fields) as store:
        encoder = EpisodeEncoder(fields, store.scratch)
        encoder.extend(arrays)
        metadata = USUAL_METADATA[game] if metadata is None else metadata
        store.add(
            encoder.finish(metadata, end="cut", terminal=False, final_observation=(final and last) or None)
        )
    return path


def refusing_uses(store):
    with tempfile.TemporaryDirectory(dir=store.parent) as folder:
        return {name for name, use in USES.items() if refusals([partial(use, store, Path(folder, name))])}


@pytest.mark.parametrize("game", OWN_FORMATS)
def test_a_whole_store_whose_contents_are_not_its_games(tmp_path, game):
    assert refusing_uses(odd_store(tmp_path, game)) == set()
    assert refusing_uses(odd_store(tmp_path, game, fields=load_game("toy").fields)) == USES.keys() - {"seeds"}
    assert refusing_uses(odd_store(tmp_path, game, action=125)) >= {"watch", "own format", "minari"}
    assert refusing_uses(odd_store(tmp_path, game, final=False)) <= {"own format"}
    assert refusing_uses(odd_store(tmp_path, game, metadata={})) >= {"results", "seeds"}
    for key, value in itertools.product(
        USUAL_METADATA[game], (None, "x\0", [1, "a"], float("nan"), -(10**400))
    ):
        refused = refusing_uses(odd_store(tmp_path, game, metadata=USUAL_METADATA[game] | {key: value}))
        assert {"points": "results", "score": "results", "seed": "seeds"}.get(key) in {*refused, None}


def convert_here(game, source, scratch):
    plan = Formats.of(load_game(game)).plan_import(source, ())
    for recording in plan.recordings:
        recording.convert(EpisodeEncoder(plan.fields, scratch, 16))


@pytest.mark.parametrize("name", ["recording.mp4", "rendered.npz", "metadata.json"])
def test_garbled_minerl_files(tmp_path, name):
    path = make_trajectory(tmp_path / "data", ticks=4, surplus=0) / name

    def attempt(data):
        path.write_bytes(data)
        convert_here("minecraft", tmp_path / "data", tmp_path)

    refused = refusals(lambda data=data: attempt(data) for data in garblings(path.read_bytes(), 80))
    assert (refused > 0) == (name != "metadata.json")


def test_garbled_ttyrecs_and_logs(tmp_path):
    steps = [(b"\x1b[2J\x1b[5;9HHello \x1b[1;31m@\x1b[0m\x1b[K\r\n", 3, b"s")] * 6
    recording, log = make_ttyrec(tmp_path / "nld/a.ttyrec3.bz2", steps), tmp_path / "nld/a.xlogfile"
    line = b"points=3\trole=Mon\trace=Hum\talign=Neu\tdeath=quit\tdeathlev=1\tttyrecname=a.ttyrec3.bz2\n"

    def attempt(records, entry):
        recording.write_bytes(bz2.compress(records))
        log.write_bytes(entry)
        convert_here("nethack", tmp_path / "nld", tmp_path)

    pairs = zip(garblings(ttyrec_bytes(steps), 150), garblings(line, 150), strict=True)
    assert 0 < refusals(lambda pair=pair: attempt(*pair) for pair in pairs) < 150


def test_garbled_specs_and_tables(tmp_path):
    spec = b"tasks: [base]\nalgorithms: bc\nseeds: [0, 1]\ngrid: &g\n  epochs: [1, 2]\nvariants: [*g, {a: !!int 3}]\n"
    table = b"algorithm;task;seed;score;step\nbc;t;0;1,5;10\nbc;t;0;2.000,5;10\n"

    def attempt(data, read):
        (tmp_path / "file").write_bytes(data)
        read(tmp_path / "file")

    assert (
        refusals(lambda d=d: attempt(d, lambda path: read_spec(path, {})) for d in garblings(spec, 300)) > 50
    )
    assert refusals(lambda d=d: attempt(d, undercroft.read_results) for d in garblings(table, 100)) > 20


def test_declared_sizes_are_refused_at_once(tmp_path, recall_run):
    aliases = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(12))
    (tmp_path / "a.yaml").write_text(f"k0: &k0 [0]\n{aliases}")
    with pytest.raises(UndercroftError, match="limit of 100,000 values"):
        read_spec(tmp_path / "a.yaml", {})
    with h5py.File(make_hdf5(tmp_path / "a.hdf5", (2,)), "a") as file:
        for name, array in list(file["1"].items()):
            del file["1"][name]
            file["1"].create_dataset(name, (10**12, *array.shape[1:]), array.dtype, chunks=array.shape)
    with pytest.raises(UndercroftError, match="limit of 5,000,000 steps"):
        undercroft.import_data(tmp_path / "a.hdf5", tmp_path / "a.store")
    run = shutil.copytree(recall_run, tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    for size, message in ((10**9, "at most 16,384"), (33, "do not fit the network")):
        config["settings"]["rnn_hidden_dim"] = size
        (run / "config.json").write_text(json.dumps(config))
        with pytest.raises(UndercroftError, match=message):
            undercroft.load_policy(run)


def test_a_zips_names_never_become_paths(tmp_path):
    folder = make_trajectory(tmp_path / "made")
    (tmp_path / "a/b").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "a/b/games.zip", "w") as archive:
        for prefix in ("../../escaped", f"{tmp_path}/absolute"):
            for file in folder.iterdir():
                archive.writestr(f"{prefix}/{file.name}", file.read_bytes())
    summary = undercroft.import_data(tmp_path / "a/b/games.zip", tmp_path / "a/b/a.store", workers=1)
    assert (summary.episodes, "1 game is a double" in summary.notices[-1].message) == (1, True)
    undercroft.export_data(tmp_path / "a/b/a.store", tmp_path / "a/b/again", format="minerl")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "made"]


def test_a_pickle_in_place_of_a_checkpoint_is_not_run(tmp_path, recall_run):
    run = shutil.copytree(recall_run, tmp_path / "run")
    (folder,) = run.glob("checkpoints/0*")
    (folder / "network.safetensors").write_bytes(f"cos\nmkdir\n(V{tmp_path}/ran\ntR.".encode())
    names = ("network.safetensors", "training.safetensors", "state.json")
    sums = (f"{hashlib.sha256((folder / name).read_bytes()).hexdigest()}  {name}\n" for name in names)
    (folder / "SHA256SUMS").write_text("".join(sums))
    with pytest.raises(UndercroftError, match="not a safetensors file"):
        undercroft.load_policy(run)
    assert not (tmp_path / "ran").exists()


def test_a_run_of_a_newer_format_is_refused_by_name(tmp_path, recall_run):
    run = shutil.copytree(recall_run, tmp_path / "run")
    (run / "config.json").write_text(
        json.dumps(json.loads((run / "config.json").read_text()) | {"version": 3})
    )
    for use in (undercroft.load_policy, undercroft.evaluate, undercroft.read_results):
        with pytest.raises(UndercroftError, match="run format version 3"):
            use(run)
