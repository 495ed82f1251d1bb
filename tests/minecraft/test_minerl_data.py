import json
import shutil
import sys
import threading
from http.server import ThreadingHTTPServer

import av
import numpy as np
import pytest
from makers import assert_same_arrays, make_hdf5
from minerl_files import ZenodoHandler, make_trajectory, npz_arrays, picture_numbers, write_video

import undercroft
from undercroft import UndercroftError
from undercroft.cli import main
from undercroft.data import video
from undercroft.minecraft.actions import FIELDS


def imported(source, tmp_path, **options):
    summary = undercroft.import_data(source, tmp_path / "out.store", workers=1, **options)
    return undercroft.open_dataset(tmp_path / "out.store"), dict(summary.notices)


def test_the_three_spellings_give_the_same_game(tmp_path):
    for spelling in ("2019", "zenodo", "0.4.4"):
        make_trajectory(tmp_path / "data", spelling, spelling=spelling, ticks=20 + len(spelling))
    for name in ("VERSION", "notes.txt"):
        (tmp_path / "data" / name).write_text("3")
    dataset, notices = imported(tmp_path / "data", tmp_path)
    assert (len(dataset), list(notices)) == (3, ["data/notes.txt"])
    for game in dataset:
        # attack, yaw, pitch, craft, equip, forward, jump, nearbyCraft, nearbySmelt, place
        assert game["actions"][:4].tolist() == [
            [0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
            [1, 1, 2, 3, 5, 0, 0, 7, 1, 6],
            [1, 0, 1, 0, 0, 0, 0, 0, 0, 0],
            [1, 2, 0, 0, 0, 0, 0, 0, 0, 0],
        ]
        assert game["held"][1:3].tolist() == [[0, 0, 0], [5, 7, 131]]
        assert (game["inventory"][1].sum(), game["inventory"][2, 9]) == (0, 3)
        assert (game["buttons"][0].tolist(), game["camera"][3].tolist()) == (
            [0, 0, 0, 0, 0, 1, 0, 0],
            [0, 40],
        )
    assert (dataset.episodes[0].end, dataset.metadata(0)["score"]) == ("cut", 1)  # whatever `success` says


def test_video_is_aligned_from_its_end_and_stays_as_small(tmp_path):
    folder = make_trajectory(tmp_path / "data", ticks=330, surplus=170)
    dataset, _ = imported(tmp_path / "data", tmp_path)
    assert len(dataset.episodes[0].chunks) > 1
    assert picture_numbers(dataset[0]["pov"]) == list(range(170, 500))
    assert picture_numbers(dataset.final_observation(0)["pov"][None]) == [499]
    assert dataset.path.stat().st_size < sum(path.stat().st_size for path in folder.iterdir())


def test_video_of_another_codec_is_kept_as_pictures(tmp_path):
    write_video(make_trajectory(tmp_path / "data") / "recording.mp4", 24, codec="mpeg4")
    assert picture_numbers(imported(tmp_path / "data", tmp_path)[0][0]["pov"]) == list(range(3, 23))


def test_the_real_video_is_counted_by_decoding_and_kept_exactly(real_data, tmp_path):
    """Its header says 1,195 frames, and 1,162 decode."""
    real = real_data / "minerl/video_only/recording.mp4"
    for name, ticks in (("fits", 1161), ("too_long", 1162)):
        folder = make_trajectory(tmp_path / "data", name, ticks=4, **npz_arrays(ticks, "zenodo"))
        shutil.copyfile(real, folder / "recording.mp4")
    dataset, notices = imported(tmp_path / "data", tmp_path)
    assert list(notices.values()) == ["skipped: its video has 1162 frames, and 1162 steps need 1163"]
    with av.open(str(real)) as container:
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    np.testing.assert_array_equal(dataset[0]["pov"], frames[:-1])
    assert dataset.path.stat().st_size < 1.02 * real.stat().st_size


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("v3", "VectorObf variant"),
        ("video_only", "a video alone"),
        ("video_only/recording.mp4", "a video alone"),
    ],
)
def test_real_files_that_cannot_be_used_are_named_for_what_they_are(real_data, tmp_path, source, message):
    with pytest.raises(UndercroftError, match=message):
        imported(real_data / "minerl" / source, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_bad_trajectories_are_named_and_skipped(tmp_path):
    root = tmp_path / "data"
    make_trajectory(root, "good")
    make_trajectory(root, "v3_tempting_capers_shapeshifter-14_1-2")
    make_trajectory(root, "short_video", surplus=-1)
    make_trajectory(root, "short_inventory", **{"observation$inventory$log": np.zeros(20, int)})
    make_trajectory(root, "nan", **{"action$camera": np.full((20, 2), np.nan)})
    make_trajectory(root, "bad_number", spelling="2019", action_craft=np.full(20, 5))
    make_trajectory(root, "pickled", reward=np.array([{}] * 20))
    make_trajectory(root, "scrambled", **{"action$vector": np.zeros((20, 64))})
    make_trajectory(root, env="MineRLNavigate-v0")
    make_trajectory(root, env="MineRLObtainDiamondDense-v0")
    (make_trajectory(root, "no_video") / "recording.mp4").unlink()
    write_video(make_trajectory(root, "wide") / "recording.mp4", 22, side=96)
    for name, file in (("cut_video", "recording.mp4"), ("cut_npz", "rendered.npz")):
        path = make_trajectory(root, name) / file
        path.write_bytes(path.read_bytes()[:-900])
    path = make_trajectory(root, "odd_codec") / "recording.mp4"
    path.write_bytes(path.read_bytes().replace(b"avc1", b"avcX"))
    shutil.copytree(root / "MineRLObtainDiamond-v0/good", root / "more/MineRLObtainDiamond-v0/good")
    dataset, notices = imported(root, tmp_path)
    expected = {
        "v3_tempting_capers_shapeshifter-14_1-2": "own loaders leave out",
        "short_video": "20 frames",
        "short_inventory": "inventory.log has the shape (20,)",
        "nan": "not numbers",
        "bad_number": "from 0 to 4",
        "pickled": "cannot be read",
        "scrambled": "VectorObf",
        "MineRLNavigate-v0": "can be imported",
        "MineRLObtainDiamondDense-v0": "with other rewards",
        "no_video": "actions but no recording.mp4",
        "odd_codec": "does not decode",
        "good": "a copy of",
        "wide": "96 x 96",
        "cut_video": "does not decode",
        "cut_npz": "cannot be read",
    }
    found = {source.rpartition("/")[2]: message for source, message in notices.items()}
    assert (dataset.gameids, found.keys()) == (["good"], expected.keys())
    assert {name: found[name] for name in expected if expected[name] not in found[name]} == {}


def test_several_sources_go_into_one_store(tmp_path, capsys):
    won = np.eye(20, dtype=np.float32)[-1] * 256
    make_trajectory(tmp_path / "iron", env="MineRLObtainIronPickaxe-v0", reward=won)
    make_trajectory(tmp_path / "trees", env="MineRLTreechop-v0")
    archive = shutil.make_archive(tmp_path / "iron", "zip", tmp_path / "iron")
    assert (
        main(["data", "import", archive, str(tmp_path / "trees"), "--out", str(tmp_path / "a"), "--json"])
        == 0
    )
    assert json.loads(capsys.readouterr().out)["steps"] == 40
    episodes = undercroft.open_dataset(tmp_path / "a").episodes
    assert [(e.metadata["task"], e.end, e.terminal) for e in episodes] == [
        ("obtain-iron-pickaxe", "iron_pickaxe", True),
        ("treechop", "cut", False),
    ]
    assert len(undercroft.open_dataset(tmp_path / "a", character="MineRLTreechop-v0")) == 1
    with pytest.raises(UndercroftError, match="minecraft and nethack"):
        imported([archive, make_hdf5(tmp_path / "monk.hdf5", (5,))], tmp_path)
    once, notices = imported([tmp_path / "trees", tmp_path / "trees/MineRLTreechop-v0"], tmp_path)
    assert (len(once), ["a copy of" in message for message in notices.values()]) == (1, [True])


def test_a_garbled_video_chunk_is_an_error_and_never_a_crash(tmp_path):
    write_video(tmp_path / "a.mp4", 3)
    with av.open(str(tmp_path / "a.mp4")) as container:
        packets = [bytes(packet) for packet in container.demux() if packet.size]
        payload = video.pack_h264(container.streams[0].codec_context.extradata, packets, 1)
    assert picture_numbers(video.unpack(payload, FIELDS[:1], 2)[0]) == [1, 2]
    for garbled in (
        payload[:5],
        payload[:20],
        payload[:70],
        b"\2" + payload[1:],
        b"\1\xff" + payload[2:],
        b"\0ab",
    ):
        with pytest.raises(ValueError, match=r"\w"):
            video.unpack(garbled, FIELDS[:1], 2)


def test_from_the_sandbox_through_mp4_and_npz_to_a_playing_agent(sandbox_store, tmp_path):
    undercroft.export_data(sandbox_store, tmp_path / "minerl", format="minerl")
    recorded, again = undercroft.open_dataset(sandbox_store), undercroft.open_dataset(tmp_path / "minerl")
    assert_same_arrays(again[1], {name: array for name, array in recorded[1].items() if name != "pov"})
    assert np.abs(again[1]["pov"].astype(int) - recorded[1]["pov"]).mean() < 5
    assert (again.metadata(1)["task"], again.metadata(1)["reached"]) == (
        "sandbox",
        recorded.metadata(1)["reached"],
    )
    run = undercroft.train(
        "bc", data=tmp_path / "minerl", out=tmp_path / "run", update_steps=40, batch_size=32
    ).run
    policy, game = undercroft.load_policy(run, greedy=True), again[0]
    played, _, _ = policy.decide(
        {name: array[::3] for name, array in game.items()}, policy.initial_state(100)
    )
    assert (played[:, 0] == game["actions"][::3, 0]).mean() > 0.7
    result = undercroft.evaluate(run, episodes=1, max_steps=40)
    assert (result.episodes[0]["task"], result.episodes[0]["steps"]) == ("sandbox", 40)


def test_a_download_resumes_and_is_checked(tmp_path, monkeypatch):
    make_trajectory(tmp_path / "data", env="MineRLTreechop-v0")
    shutil.make_archive(tmp_path / "data", "zip", tmp_path / "data")
    with ThreadingHTTPServer(("127.0.0.1", 0), ZenodoHandler) as server:
        server.data, server.faults, server.requests = (
            (tmp_path / "data.zip").read_bytes(),
            ["corrupt", "cut"],
            [],
        )
        monkeypatch.setenv("UNDERCROFT_MINERL_URL", f"http://127.0.0.1:{server.server_port}/files")
        monkeypatch.setenv("HF_TOKEN", "meant-for-the-hub")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        with monkeypatch.context() as without_video:
            without_video.setitem(sys.modules, "av", None)
            with pytest.raises(UndercroftError, match=r"install 'undercroft-rl\[video\]'"):
                undercroft.download_data("Treechop")
        with pytest.raises(UndercroftError, match="fails the zip's checksums"):
            undercroft.download_data("Treechop")
        store = undercroft.download_data("Treechop")["treechop"]
        with pytest.raises(UndercroftError, match=r"answered 404 for .*MineRLObtainDiamond-v0\.zip"):
            undercroft.train("bc", game="minecraft", preset="paper", out=tmp_path / "run")
        server.shutdown()
    assert server.requests == [(0, None), (0, None), (len(server.data) // 2, None)]
    assert undercroft.store_info(store)["tasks"] == {"treechop": 1}
    assert [data["task"] for data in undercroft.list_data("minecraft") if data["path"]] == ["treechop"]
