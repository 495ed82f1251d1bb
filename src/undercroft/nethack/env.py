"""The NetHack Challenge as a seedable gymnasium environment."""

import errno
import os
import tempfile
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces
from nle import nethack
from nle.env.base import ASCII_ESC, NLE

from undercroft.errors import require, unknown
from undercroft.game import GameInterruptedError
from undercroft.game.base import StepInfo
from undercroft.nethack.fields import KEYS
from undercroft.nethack.library import GameFolder, set_start_time, share_pages, start_time_of
from undercroft.nethack.tasks import MAX_STEPS, NO_PROGRESS_STEPS, task_name

Observation = dict[str, np.ndarray]
Seeds = tuple[int, int, bool] | tuple[int, int, bool, int]

_DEFAULT_OBSERVATIONS = (
    *("glyphs", "chars", "colors", "specials", "blstats", "message", "misc"),
    *("inv_glyphs", "inv_strs", "inv_letters", "inv_oclasses", "tty_chars", "tty_colors", "tty_cursor"),
)
_ENDS = {"QUIT": "quit", "ESCAPED": "escaped", "ASCENDED": "ascended"}
_RUNNING = NLE.StepStatus.RUNNING
_GAME_OVER = 0  # its place in NLE's program_state
_FILE_ERROR = b"(errno"  # in the message for a level's file that cannot be made or opened
_MAKE_ROOM = "Check the free space there, or set TMPDIR to another folder."
_READING_A_LINE = 2  # its place in NLE's internal
_STANDING_IN = itemgetter(nethack.NLE_BL_SCORE, nethack.NLE_BL_DEPTH, nethack.NLE_BL_XP, nethack.NLE_BL_TIME)
_TERMINAL = ("tty_chars", "tty_colors", "tty_cursor")
_RENDERED_FROM = {
    "ansi": ("tty_chars",),
    "full": ("chars", "colors", "inv_strs", "inv_letters"),
    "human": _TERMINAL,
    "pixel": (),
    "rgb_array": _TERMINAL,
    "string": ("chars",),
}
# What belongs to one loaded copy of NetHack, its game and its files, and so is left out of a pickle.
_UNPICKLED = (
    *("nethack", "_close_nethack", "_random", "last_observation", "_playing"),
    *("savedir", "_ttyrec_pattern", "_episode", "_folder", "_lost"),
)


class NetHackChallenge(NLE):  # type: ignore[misc]
    """NetHack with all 121 keys, no menus skipped, and the change in score as the reward.

    `info` has `score`, `depth`, `experience_level` and `turns` as of the last frame in which the hero was
    in play. On the last step `info["end"]` is `death`, `ascended`, `escaped` or `quit` (terminated), or
    `no_progress` or `step_limit` (truncated).

    NetHack keeps its levels in a temporary folder. A game whose folder is removed or fills up raises
    `GameInterruptedError`, and has no score. The next `reset` begins in a new folder.

    The seed fixes the whole game, the time at which it starts included. To play a game that began at another
    time, give `reset` `options={"start_time": SECONDS}`. With `{"opening": True}` a game begins at the screens
    before play, as a ttyrec does.

    A pickle or a copy has the same settings and the same games to come, but not the game in progress.

    Args:
        character: A task such as `mon-hum-neu`, optionally with a gender, or `@` for a random one.
        observation_keys: Which of NLE's observations to return.
        max_episode_steps: The game is truncated after this many steps.
        no_progress_timeout: The game is truncated after this many steps in a row in which no turn passes.
        actions: The key that each action presses. Datasets and trained policies number the default 121.
        render_mode: `ansi` returns the terminal as text, and `rgb_array` as a picture. `human` prints it, and
            `full` prints the message, the inventory and the map. `pixel` returns the map in NLE's tiles.
        kwargs: Passed to `nle.env.NLE`, as `savedir` and `save_ttyrec_every` are for writing ttyrec files.
    """

    metadata = {"render_modes": ["ansi", "rgb_array", "human", "full", "pixel"], "render_fps": 30}  # noqa: RUF012
    np_random: np.random.Generator
    observation_space: spaces.Dict

    def __init__(
        self,
        *,
        character: str = "@",
        observation_keys: Sequence[str] = _DEFAULT_OBSERVATIONS,
        max_episode_steps: int = MAX_STEPS,
        no_progress_timeout: int = NO_PROGRESS_STEPS,
        actions: Sequence[int] | None = None,
        render_mode: str | None = None,
        **kwargs: Any,
    ) -> None:
        self._arguments = kwargs | {
            "character": character,
            "observation_keys": observation_keys,
            "max_episode_steps": max_episode_steps,
            "actions": actions,
            "render_mode": render_mode,
        }
        if character != "@":
            task_name(character)  # NetHack would swap an impossible character for another, silently
        character = character.strip().lower().removesuffix("-any")
        if kwargs.get("wizard"):
            kwargs["options"] = _naming_character(character, kwargs.get("options"))
        self._keys = KEYS if actions is None else _keys_of(actions)
        asked = tuple(observation_keys)
        only_rendered = [key for key in _RENDERED_FROM.get(render_mode or "", ()) if key not in asked]
        defaults = {"allow_all_yn_questions": True, "allow_all_modes": True, "fix_moon_phase": True}
        try:
            os.makedirs(tempfile.gettempdir(), 0o700, exist_ok=True)  # a cleaner can take this folder too
            super().__init__(
                actions=nethack.ACTIONS if actions is None else tuple(actions),
                character=character,
                observation_keys=(*asked, *only_rendered),
                max_episode_steps=max_episode_steps,
                render_mode=render_mode,
                **(defaults | kwargs),
            )
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise GameInterruptedError(f"NetHack cannot make its files ({error}). {_MAKE_ROOM}") from error
        self._folder = GameFolder(self.nethack._vardir)
        self._lost = False
        self._original_observation_keys = asked
        # Minari takes an array of this size that goes up to 255 for a picture, and stores it as a lossy JPEG.
        self.observation_space["inv_strs"] = spaces.Box(0, 254, **nethack.OBSERVATION_DESC["inv_strs"])
        self.observation_space = spaces.Dict({key: self.observation_space[key] for key in asked})
        self.no_progress_timeout = no_progress_timeout
        self._next_seeds: tuple[int, int, bool] | None = None
        self._next_level_seed: int | None = None
        self._standing = (0, 0, 0, 0)  # score, depth, experience level and turns
        self._idle_steps = 0
        self._playing = False
        self._opening_time: int | None = None  # the start time, while the screens before play are being shown

    def seed(
        self, core: int | None = None, disp: int | None = None, reseed: bool = False, lgen: int | None = None
    ) -> Seeds:
        """Choose the seeds of the next game, and return them. `disp` defaults to `core`.

        `lgen` gives the making of levels a generator of its own, so that they do not depend on how it is played.
        """
        self._next_level_seed = None if lgen is None else int(lgen)
        seeds = self._choose_seeds(core, disp, reseed)
        return seeds if lgen is None else (*seeds, int(lgen))

    def _choose_seeds(
        self, core: int | None, disp: int | None = None, reseed: bool = False
    ) -> tuple[int, int, bool]:
        core = int(self.np_random.integers(2**63) if core is None else core)
        self.np_random = np.random.default_rng(core)  # the games after that one follow from it too
        self._next_seeds = (core, core if disp is None else int(disp), reseed)
        return self._next_seeds

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        if self._lost or not self._folder.is_whole():
            self._load_afresh()
        seeds = self._next_seeds if seed is None and self._next_seeds else self._choose_seeds(seed)
        level_seed = self._next_level_seed
        self.nethack.set_initial_seeds(*seeds, level_seed)
        self._next_seeds = self._next_level_seed = None
        options = options or {}
        # The start time shapes levels, so it follows their seed.
        start_time = options.get("start_time", start_time_of(seeds[0] if level_seed is None else level_seed))
        self._opening_time = start_time if options.get("opening") else None
        self._standing = (0, 0, 0, 0)
        self._folder.clear_logs()
        # NLE needs this key among any options, and other tools pass options of their own.
        super().reset(seed=seed, options={"wizkit_items": options.get("wizkit_items")})
        set_start_time(self.nethack.dlpath, start_time)
        share_pages(self.nethack.dlpath, nethack.nethack.DLPATH)
        self._idle_steps, self._playing = 0, True
        self._read_standing()
        return self._observation(), self._info()

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        require(self._playing, "No game is in progress. Call reset() first.")
        if not 0 <= action < len(self.actions):
            raise ValueError(f"Action {action} is outside 0 to {len(self.actions) - 1}.")
        # NLE's own step counts its limits twice, and its copies of every array double the cost.
        score_before, _, _, turns_before = self._standing
        arrays, terminated = self._press(self._keys[action])
        score, _, _, turns = self._read_standing()
        self._steps += 1
        self._idle_steps = self._idle_steps + 1 if turns == turns_before else 0
        observation = self._observation()
        info = self._info()
        if terminated:
            end = _ENDS.get(self.nethack.how_done().name, "death")
            info |= {"end": end, "end_status": self.StepStatus.DEATH, "is_ascended": end == "ascended"}
        elif self._idle_steps >= self.no_progress_timeout or self._steps >= self._max_episode_steps:
            end = "no_progress" if self._idle_steps >= self.no_progress_timeout else "step_limit"
            info |= {"end": end, "end_status": self.StepStatus.ABORTED}
            self._check_folder()
            if self.savedir:  # only a game that ends gets its xlogfile line
                self._quit_game(arrays, False)
        self._playing = "end" not in info
        reward = float(score - score_before)
        return observation, reward, terminated, not (self._playing or terminated), info

    def render(self) -> str | np.ndarray | None:
        mode = self.render_mode
        if mode is None:
            return None
        if mode not in _RENDERED_FROM:
            raise unknown("render mode", mode, self.metadata["render_modes"])  # type: ignore[arg-type]
        require(bool(self.last_observation), "There is nothing to render yet. Call reset() first.")
        arrays = self._buffers()
        require(
            all(key in arrays for key in _RENDERED_FROM[mode]),
            f"To render these observations, give render_mode={mode!r} when the environment is made.",
        )
        if mode == "ansi":
            return "\n".join(row.tobytes().decode("latin-1") for row in arrays["tty_chars"])
        if mode == "rgb_array":
            from undercroft.nethack.pictures import draw_terminal

            return draw_terminal(arrays)
        if mode == "full":
            print(_message_inventory_and_map(arrays))
            return None
        return super().render()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _UNPICKLED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Gymnasium's EzPickle takes its state from a second object, whose collection would close NetHack.
        NetHackChallenge.__init__(self, **state["_arguments"])
        self.__dict__.update(state)

    @property
    def depth(self) -> int:
        return self._standing[1]

    def _press_once(self, key: int) -> tuple[Sequence[np.ndarray], bool]:
        arrays, terminated = self.nethack.step(key)
        if self._opening_time is not None:  # NetHack reads the clock at one of these keys
            set_start_time(self.nethack.dlpath, self._opening_time)
            if super()._in_moveloop(arrays):
                self._opening_time = None
        return arrays, terminated

    def _press(self, key: int) -> tuple[Sequence[np.ndarray], bool]:
        """One key, and those that pass over the screens after death. Also says whether the game has ended."""
        arrays, terminated = self._press_once(key)
        # The game would go on, with stairs that fail.
        if _FILE_ERROR in arrays[self._message_index].tobytes():
            raise self._lose(_text(arrays[self._message_index]))
        if arrays[self._program_state_index].item(_GAME_OVER) or not self._allow_all_modes:
            arrays, terminated = self._perform_known_steps(arrays, terminated)
        if terminated:
            self._check_ending()
        return arrays, terminated

    def _check_ending(self) -> None:
        """NetHack ends a game as if by a death when it cannot write a level's file, or read one back."""
        self._check_folder()
        how = self.nethack.how_done().name
        if how == "PANICKED" and not self._folder.logs_a_bug():
            raise self._lose("NetHack could not write or read a level.")
        if how == "TRICKED":
            raise self._lose("A level's file was removed or changed.")

    def _check_folder(self) -> None:
        if not self._folder.is_whole():
            raise self._lose("Its files were removed.")

    def _lose(self, cause: str) -> GameInterruptedError:
        self._playing = False
        self._lost = True
        return GameInterruptedError(
            f"The game was lost in NetHack's temporary folder, {self._folder.path}: {cause} {_MAKE_ROOM}"
        )

    def _load_afresh(self) -> None:
        """Another copy of NetHack, in a new folder, with the same settings and the same games to come."""
        state = self.__getstate__() | {"_episode": self._episode}
        state["_arguments"] = self._arguments | {"savedir": self.savedir}
        self.close()
        try:
            self.__setstate__(state)
        finally:
            self.__dict__.update(state)  # for the next attempt, if this one fails

    def _buffers(self) -> Observation:
        """NLE's own arrays, which every key overwrites."""
        return dict(zip(self._observation_keys, self.last_observation, strict=True))

    def _in_moveloop(self, arrays: Sequence[np.ndarray]) -> bool:
        """NLE's reset presses space until this is true, and then tries the same seed again, for ever.

        Space does not answer the question of a hero who starts on a scroll that turns to dust: what to call it.
        """
        if self._opening_time is not None:
            return True
        for _ in range(3):  # one for a --More--, one to clear the line, and one to leave it
            if arrays[self._internal_index][_READING_A_LINE]:
                arrays, _ = self.nethack.step(ASCII_ESC)
        return super()._in_moveloop(arrays)

    def _observation(self) -> Observation:
        # NLE reuses its arrays, and lists those that were asked for first.
        observation = {}
        for place, name in enumerate(self._original_observation_keys):
            observation[name] = self.last_observation[place].copy()
        return observation

    def _read_standing(self) -> tuple[int, int, int, int]:
        standing = _STANDING_IN(self.last_observation[self._blstats_index].tolist())
        if standing[-1] > 0:  # NLE zeroes the turns, and all the rest, once the game is over
            self._standing = standing
        return self._standing

    def _info(self) -> StepInfo:
        info = StepInfo()
        info["end_status"] = _RUNNING
        info["is_ascended"] = False
        info["score"], info["depth"], info["experience_level"], info["turns"] = self._standing
        return info


def _text(codes: np.ndarray) -> str:
    return codes.tobytes().partition(b"\0")[0].decode("latin-1")


def _message_inventory_and_map(arrays: Observation) -> str:
    items = zip(arrays["inv_letters"], arrays["inv_strs"], strict=True)
    inventory = [f"{chr(letter)} {_text(item)}" for letter, item in items if letter]
    # NLE's own `full` gives this unsigned colours, which overflow in it under NumPy 2.
    level = nethack.tty_render(arrays["chars"], arrays["colors"].astype(np.int8))
    return "\n".join([_text(arrays["message"]), *inventory, level])


def _keys_of(actions: Sequence[int]) -> bytes:
    require(
        len(actions) > 0 and all(isinstance(key, int | np.integer) and 0 <= key < 256 for key in actions),
        f"actions takes key codes from 0 to 255, such as those of nle.nethack.ACTIONS, not {actions!r}.",
    )
    return bytes(int(key) for key in actions)


def _naming_character(character: str, options: Sequence[str] | None) -> list[str]:
    """NLE puts the character in the hero's name, which wizard mode replaces before it is read."""
    parts = zip(("role", "race", "align", "gender"), character.split("-"), strict=False)
    named = [] if character == "@" else [f"{option}:{value}" for option, value in parts]
    return [*named, *(nethack.NETHACKOPTIONS if options is None else options)]
