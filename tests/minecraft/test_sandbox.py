import gymnasium
import numpy as np
import pytest

from undercroft import UndercroftError
from undercroft.minecraft import AgentView, SandboxEnv
from undercroft.minecraft.actions import choose
from undercroft.minecraft.sandbox import rays
from undercroft.minecraft.sandbox.blocks import HEIGHT, KIND, WIDTH
from undercroft.minecraft.sandbox.demonstrator import Demonstrator
from undercroft.minecraft.sandbox.env import world_of
from undercroft.minecraft.sandbox.world import World, make_world
from undercroft.minecraft.spaces import whole_action

AHEAD = (11, 7, 5)


def flat_world(ahead=None, **items):
    """The player stands at (5.5, 10, 5.5) on stone, facing along z. `ahead` is at eye level, 1.5 away."""
    blocks = np.zeros((HEIGHT, WIDTH, WIDTH), np.uint8)
    blocks[:10] = KIND["stone"]
    blocks[AHEAD] = KIND[ahead or "air"]
    world = World(blocks, (5.5, 10, 5.5))
    for item, count in items.items():
        world.inventory.add(item, count)
    return world


def do(world, ticks=1, **action):
    for _ in range(ticks):
        world.tick(whole_action(action))
    return dict(+world.inventory.counts)


def test_it_has_obtain_diamonds_spaces():
    env = SandboxEnv(5)
    sizes = {name: len(space.values) for name, space in env.action_space.items() if hasattr(space, "values")}
    assert sizes == {"craft": 5, "equip": 8, "nearbyCraft": 8, "nearbySmelt": 3, "place": 7}
    assert (len(env.action_space), len(env.observation_space["inventory"])) == (14, 18)
    env.reset(seed=0)
    assert [env.step({})[2:] for _ in range(5)][-2:] == [
        (False, False, {}),
        (False, True, {"end": "step_limit"}),
    ]


@pytest.mark.filterwarnings("error")
def test_noop_is_a_fresh_whole_action_that_does_nothing():
    env = gymnasium.make("undercroft/Sandbox-v0")
    env.action_space.noop()["camera"][1] = 90
    action = env.action_space.noop()
    assert action in env.action_space
    before = env.reset(seed=0)[0]["pov"]
    np.testing.assert_array_equal(env.step(action)[0]["pov"], before)
    action["camera"][1] = 90
    assert (env.step(action)[0]["pov"] != before).any()


def test_the_spaces_answer_minerls_calls():
    env = SandboxEnv()
    actions, craft = env.action_space, env.action_space.spaces["craft"]
    assert (craft.n, len(craft), craft["none"], craft.no_op(), craft.default) == (5, 5, 1, "none", "none")
    assert (actions["attack"].no_op(), actions["camera"].no_op().tolist()) == (0, [0, 0])
    assert actions.no_op() in actions
    assert env.observation_space.no_op() in env.observation_space
    batch = actions.no_op(batch_shape=(3,))
    assert (batch["camera"].shape, batch["jump"].tolist(), batch["place"].tolist()) == (
        (3, 2),
        [0] * 3,
        ["none"] * 3,
    )
    craft.seed(0)
    assert {craft.sample() for _ in range(60)} == set(craft.values)
    assert "nonce" not in craft
    action = actions.no_op() | {"craft": "stick"}
    flat = gymnasium.spaces.flatten(actions, action)
    assert gymnasium.spaces.unflatten(actions, flat)["craft"] == "stick"


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"craft": 3}, "one of the names"),
        ({"foward": 1}, "'forward'"),
        ({"camera": (np.nan, 0)}, "-180 to 180"),
    ],
)
def test_a_bad_action_is_refused(action, message):
    with pytest.raises(UndercroftError, match=message):
        whole_action(action)


def test_worlds_follow_their_seeds_and_keep_their_ores_deep():
    first, again, other = (make_world(np.random.default_rng(seed))[0] for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()
    highest = {
        name: np.flatnonzero((first == KIND[name]).any((1, 2)))[-1]
        for name in ("diamond_ore", "iron_ore", "log")
    }
    assert highest["diamond_ore"] < 16 < highest["iron_ore"] < 64 < highest["log"]


@pytest.mark.parametrize(
    ("block", "tool", "ticks", "drop"),
    [
        ("log", None, 60, "log"),
        ("log", "iron_axe", 10, "log"),
        ("stone", None, 150, None),
        ("stone", "wooden_pickaxe", 23, "cobblestone"),
        ("iron_ore", "wooden_pickaxe", 150, None),
        ("iron_ore", "stone_pickaxe", 23, "iron_ore"),
        ("diamond_ore", "stone_pickaxe", 75, None),
        ("diamond_ore", "iron_pickaxe", 15, "diamond"),
    ],
)
def test_breaking_takes_its_time_and_needs_its_tier(block, tool, ticks, drop):
    tools = {tool: 1} if tool else {}
    world = flat_world(block, **tools)
    do(world, ticks - 1, attack=1)
    do(world)  # letting go starts it afresh
    do(world, ticks - 1, attack=1)
    assert world.blocks[AHEAD] == KIND[block]
    assert do(world, attack=1) == tools | ({drop: 1} if drop else {})
    assert (world.blocks[AHEAD], world.inventory.hand()[1]) == (KIND["air"], len(tools))


def test_a_tool_wears_out():
    inventory = flat_world(wooden_pickaxe=1).inventory
    for _ in range(59):
        inventory.wear_tool()
    assert inventory.hand() == ("wooden_pickaxe", 59, 59)
    inventory.wear_tool()
    assert inventory.hand() == ("air", 0, 0)


def test_crafting_needs_materials_and_a_placed_table_in_view():
    world = flat_world(log=3)
    assert do(world, craft="stick") == {"log": 3}
    do(world, 4, craft="planks")
    do(world, craft="stick")
    ready = {"planks": 6, "stick": 4}
    assert do(world, craft="crafting_table", nearbyCraft="wooden_pickaxe") == ready | {"crafting_table": 1}
    assert do(world, place="crafting_table", camera=(40, 0)) == ready | {
        "crafting_table": 1
    }  # it saw only sky
    assert do(world, place="crafting_table", camera=(0, 180)) == ready
    assert do(world, nearbyCraft="wooden_pickaxe", camera=(0, 180)) == ready
    assert do(world, nearbyCraft="wooden_pickaxe") == {"planks": 3, "stick": 2, "wooden_pickaxe": 1}


def test_smelting_burns_the_first_thing_that_burns():
    world = flat_world("stone", furnace=1, iron_ore=3, stick=2, coal=1)
    do(world, place="furnace")
    assert do(world, nearbySmelt="iron_ingot") == {"iron_ore": 2, "iron_ingot": 1, "coal": 1}
    assert do(world, 2, nearbySmelt="iron_ingot") == {"iron_ore": 1, "iron_ingot": 2}


def test_the_body_walks_jumps_falls_and_is_stopped():
    world = flat_world()
    do(world, 20, back=1)
    assert world.body.z == pytest.approx(5.5 - 4.3)
    heights = [(do(world, jump=tick == 0), world.body.y)[1] for tick in range(14)]
    assert (max(heights), heights[-1]) == (pytest.approx(11.25, abs=0.01), 10)
    world.blocks[10, 3:], world.blocks[11:13, 6] = KIND["stone"], KIND["stone"]
    do(world, 30, forward=1)
    assert (world.body.y, world.body.z) == (10, pytest.approx(2.7))
    do(world, 60, forward=1, jump=1)
    do(world, 20)
    assert (world.body.y, world.body.z) == (11, pytest.approx(5.7))
    do(world, camera=(90, 0))
    world.inventory.add("dirt")
    assert do(world, place="dirt") == {"dirt": 1}  # not into its own feet
    do(world, 160, attack=1)
    assert world.body.y == 10


def test_turning_right_moves_the_picture_left_and_a_positive_pitch_looks_down():
    world = flat_world("log")

    def middle_of_log():
        world.picture()
        return np.argwhere((world.faces >= 0) & (world.flat[world.faces >> 2] == KIND["log"])).mean(0)

    before = middle_of_log()
    do(world, camera=(15, 15))
    assert (middle_of_log() < before - 5).all()


def test_the_short_cuts_in_drawing_change_few_pixels():
    rng = np.random.default_rng(0)
    world = World(*make_world(rng))
    for _ in range(4):
        do(world, camera=(rng.uniform(-15, 15), 90))
        world.picture()
        wrong = 0
        for row, column in np.ndindex(64, 64):
            ray = rays.pixel_ray(world.axes, row, column)
            place, _, _ = rays.cast(
                world.flat, world.body.eye, ray, rays.VIEW_DISTANCE / np.linalg.norm(ray), HEIGHT
            )
            wrong += place != world.faces[row, column] >> 2
        assert wrong < 0.01 * 64**2


def test_rewards_are_paid_once_and_a_diamond_ends_the_game():
    env = SandboxEnv()
    env.reset(seed=0)
    inventory, rewards = world_of(env).inventory, []
    for item in ("log", "log", "stone_pickaxe"):
        inventory.add(item)
        rewards.append(env.step({})[1])
    held = [
        env.step(action)[0]["equipped_items"]["mainhand"]["type"]
        for action in ({"equip": "stone_pickaxe"}, {})
    ]
    assert (rewards, held) == ([1, 0, 32], ["other", "stone_pickaxe"])
    inventory.add("diamond")
    assert env.step({})[1:] == (1024, True, False, {"end": "diamond"})


def play_until(env, player, item):
    observation, info = env.reset(seed=2)
    act = player(world_of(env))
    while item not in info["milestones"] and "end" not in info:
        observation, _, _, _, info = env.step(act(observation))
    return info


def test_the_demonstrator_reaches_an_iron_pickaxe():
    info = play_until(
        AgentView(SandboxEnv(3000)), lambda w: Demonstrator(w, np.random.default_rng(0)).act, "iron_pickaxe"
    )
    assert info["score"] == 547


def test_the_assist_crafts_for_a_player_that_only_gathers():
    def gatherer(world):
        for item, count in (("log", 6), ("cobblestone", 11), ("iron_ore", 3), ("coal", 3)):
            world.inventory.add(item, count)
        world.body.pitch = 30
        return lambda observation: choose(yaw="right")

    scores = [
        play_until(AgentView(SandboxEnv(200), assist=on), gatherer, "iron_pickaxe")["score"] for on in (0, 1)
    ]
    assert scores == [1 + 16 + 64, 547 - 8]  # it has no need of a wooden pickaxe
